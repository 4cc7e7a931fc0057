// Writes what the pipeline's functions return for the launch directory's inputs to parsed.json, so that many cases
// share one launch. cases.json has the parameters of each plan, and the variables of each environment.

include { parseParameters ; readInputRules } from '../../subworkflows/parameters'
include { planRoutes } from '../../subworkflows/planning'
include { getCacheDirectory ; listFetches } from '../../subworkflows/references'
include { readSampleSheet } from '../../subworkflows/samplesheet'
include { hasCoordinates } from '../../subworkflows/samplesheet/detection'

def getRootCause(exception) {
    return exception.cause ? getRootCause(exception.cause) : exception
}

// The result of `action`, or its error message.
def catchError(action) {
    try {
        return action.call()
    }
    catch (Exception exception) {
        return getRootCause(exception).message
    }
}

def describeRows(rows) {
    return rows.collect { meta, paths -> meta.subMap(['id', 'sample', 'type', 'cell_type', 'control', 'lane_count']) + [files: (meta.idats ?: paths)*.name] }
}

// `parameters.config` has those that are not on the command line.
def describePlan(parameters) {
    def explicit = parameters.findAll { name, _value -> name != 'config' }
    def settings = parseParameters([marker_tool: 'marker-select'] + (parameters.config ?: [:]) + explicit, explicit.keySet())
    def plan = planRoutes(readSampleSheet(settings.input, false, settings.fasta != null), settings)
    return [rows: describeRows(plan.rows), fetches: listFetches(plan, settings)*.id]
}

workflow {
    cases = new groovy.json.JsonSlurper().parseText(file('cases.json').getText('UTF-8'))
    parsed = [
        sheets: files('sheets/*.csv').collectEntries { sheet -> [sheet.baseName, catchError { describeRows(readSampleSheet(sheet, true, true)) }] },
        has_coordinates: files('references/*').collectEntries { path -> [path.name, hasCoordinates(path, readInputRules())] },
        plans: cases.plans.collectEntries { name, parameters -> [name, catchError { describePlan(parameters) }] },
        caches: cases.environments.collect { environment -> getCacheDirectory(environment).toString() },
    ]
    file('parsed.json').setText(groovy.json.JsonOutput.toJson(parsed), 'UTF-8')
}
