// A task that fails on invalid input does not stop the others: conf/base.config records the failure and ignores it.

include { formatMessages } from '../parameters'

// The last line of the task's standard error if `exitStatus` is 1, and otherwise a message with the status.
def readFailureReason(taskDirectory, exitStatus) {
    def stderrFile = exitStatus == '1' ? file("${taskDirectory}/.command.err", glob: false) : null
    def lines = stderrFile?.exists() ? stderrFile.getText('UTF-8').readLines().findAll { line -> line.trim() } : []
    return lines ? lines.last() : "the task exited with status ${exitStatus}. If it was killed, raise its memory or time limit."
}

// This run's failed tasks so far, except the fetching of optional tables, as maps of processName, id, directory and reason.
def listFailedTasks() {
    def recordDirectory = workflow.workDir.resolve("failures/${workflow.runName}")
    def records = recordDirectory.exists() ? recordDirectory.listFiles().collect { path -> path.getText('UTF-8').split('\n') as List } : []
    return records
        .collect { qualifiedName, id, exitStatus, directory ->
            [processName: qualifiedName.tokenize(':').last(), id: id, directory: directory, reason: readFailureReason(directory, exitStatus)]
        }
        .findAll { failure -> !failure.id.endsWith(' (optional)') }
        .sort { failure -> failure.id + failure.processName }
}

// The sheet for `methcensus gather`: the samples in order, with a failure reason for each not in `finishedSamples`.
def buildGatherSheet(rows, finishedSamples) {
    def failures = listFailedTasks()
    def failuresById = failures.groupBy { failure -> failure.id }
    def mixtures = rows.findAll { row -> !row[0].cell_type }
    def mixtureIds = mixtures.collect { meta, _files -> meta.id } as Set
    def upstreamFailure = failures.find { failure -> !(failure.id in mixtureIds) }
    def upstreamReason = upstreamFailure ? "the upstream process ${upstreamFailure.processName} failed on ${upstreamFailure.id}: ${upstreamFailure.reason}" : 'an upstream process failed'
    def mixtureFiles = mixtures.collect { _meta, files -> files } as Set
    def fittedFiles = mixtures.findAll { row -> row[0].sample in finishedSamples }.collect { _meta, files -> files } as Set
    // Purified columns of a matrix that also has mixtures are fitted with them, and are listed so that gather excludes them.
    def sheetRows = rows.findAll { row -> row[1] in mixtureFiles }
    def reasons = sheetRows.collect { meta, files ->
        meta.cell_type || files in fittedFiles ? '' : failuresById[meta.id]?.first()?.reason ?: upstreamReason
    }
    return [sample: sheetRows.collect { meta, _files -> meta.sample }, cell_type: sheetRows.collect { meta, _files -> meta.cell_type }, failure: reasons]
}

// The mixtures in `rows` that have no result from `route`. `finished` has [route, sample] for those that have one.
// Rows that share a matrix are fitted once, under the first row's name.
def findMissingSamples(rows, route, finished) {
    def rowsByFiles = rows.findAll { row -> !row[0].cell_type }.groupBy { row -> row[1] }
    return rowsByFiles.values()*.first().collect { row -> row[0].sample }.findAll { sample -> !([route, sample] in finished) }
}

// A line for each task that failed, and for each file that regress-deconv could not read. Empty if there are none.
// A result that is missing without a recorded failure is also reported.
def describeFailures(plan, gatherQcFiles, finished, hasReport) {
    def samplesById = plan.rows.collectEntries { meta, _files -> [meta.id, meta.sample] }
    def reasonsBySample = gatherQcFiles.findAll { qc -> qc.size() > 0 }.collectEntries { qc -> new groovy.json.JsonSlurper().parseText(qc.getText('UTF-8')).samples.failed }
    def taskLines = listFailedTasks().collect { failure -> "${samplesById[failure.id] ?: failure.id}: ${failure.reason} (${failure.processName}, in ${failure.directory})" }
    def missingResults = [deconvolved: 'fractions', profiled: 'profiles'].collectMany { route, result ->
        findMissingSamples(plan[route], route, finished).collect { sample -> "${sample}: it has no ${result}" }
    }
    def advice = 'Check the errorStrategy and ext settings in your config.'
    def missingLines = (missingResults ?: hasReport ? [] : ['There is no report']).collect { text -> "${text}, though no failure was recorded. ${advice}" }
    def lines = (taskLines ?: missingLines) +
        reasonsBySample.findAll { _sample, reason -> reason.startsWith('unreadable') }.collect { sample, reason -> "${sample}: ${reason}" }
    return lines ? "These samples or tasks failed. All other results are published.\n${formatMessages(lines)}\n".toString() : ''
}

// Failing in a separate, final task lets the engine finish publishing.
process FAILED_SAMPLES {
    executor 'local'
    errorStrategy 'finish'
    cache false

    input:
    val message

    exec:
    throw new nextflow.exception.ProcessException(message)
}
