include { GATHER } from '../../modules/gather'
include { REPORT } from '../../modules/report'
include { SCORE } from '../../modules/score'
include { getOptionalFile } from '../parameters'
include { collectSortedFiles } from '../planning/rows'
include { STUDY } from '../study'
include { buildGatherSheet ; describeFailures ; FAILED_SAMPLES } from './failures'
include { formatManifestLine ; listManifestLines ; recordRun ; replaceResults } from './publishing'

def findQcFile(files) {
    return findPaths([files]).find { path -> path.name.endsWith('.qc.json') }
}

// The paths in `values`, whose items are paths, lists of paths or other values.
def findPaths(values) {
    return values.collectMany { value -> (value instanceof List) ? value : [value] }.findAll { value -> value instanceof Path }
}

workflow SUMMARY {
    take:
    plan // a map of lists of [meta, files]: all `rows`, and those that should be `deconvolved` or `profiled`
    results // a map of channels of [meta, files]: fractions, markers, idats, calls, user_calls, profiles, cohort, pairs, patterns, matrices
    probes // a value channel, for STUDY
    tool_versions
    settings

    main:
    rows = plan.deconvolved
    runs = collectSortedFiles(results.fractions)
    calls = collectSortedFiles(results.calls)
    sheet = results.fractions.flatMap { meta, _files -> meta.samples }.toList().map { finished -> buildGatherSheet(rows, finished as Set) }
    GATHER(runs.filter { files -> files }.map { files -> [[id: 'methcensus'], files] }, calls, sheet)
    SCORE(GATHER.out.estimates.filter { _item -> settings.truth != null }.map { _meta, table -> [[id: 'accuracy'], table] }, getOptionalFile(settings, 'truth'))
    STUDY(GATHER.out.fractions.join(GATHER.out.samples), results.matrices, probes, settings)

    summaries = collectSortedFiles(GATHER.out.all.mix(SCORE.out.all, STUDY.out.results, results.cohort))
    markers = collectSortedFiles(results.markers.filter { _meta, files -> findQcFile(files) != null })
    report_inputs = summaries.map { files -> [[id: 'methcensus'], files] }.combine(markers.map { files -> [files] })
    REPORT(report_inputs.filter { item -> item[1] || item[2] }.map { item -> item[0..1] }, runs, markers, collectSortedFiles(results.calls.mix(results.idats)), collectSortedFiles(results.profiles), collectSortedFiles(results.patterns))

    versions = tool_versions.mix(GATHER.out.versions, SCORE.out.versions, STUDY.out.versions, REPORT.out.versions).map { path -> path.text }.unique()
    directories = [
        fractions: 'fractions/',
        markers: 'references/',
        idats: 'arrays/',
        calls: 'calls/',
        user_calls: 'calls/',
        profiles: 'subpopulations/',
        cohort: 'subpopulations/',
        pairs: 'pairs/',
        patterns: 'pairs/',
    ]
    manifest_lines = directories
        .collect { name, directory -> results[name].flatMap { _meta, files -> findQcFile(files) ? listManifestLines(directory, findQcFile(files), true) : [formatManifestLine(directory, files)] } }
        .inject(GATHER.out.qc.flatMap { _meta, qc -> listManifestLines('', qc, true) }) { merged, lines -> merged.mix(lines) }
        .mix(STUDY.out.results.flatMap { _meta, files -> listManifestLines('study/', findQcFile(files), true) })
        .mix(SCORE.out.qc.mix(REPORT.out.qc).flatMap { _meta, qc -> listManifestLines('', qc, false) })
    outdir = file(settings.outdir, glob: false)
    inputs = [plan.rows.collect { row -> row[1] }, settings.values() as List].collectMany { group -> findPaths(group) }
    recorded = replaceResults(manifest_lines, outdir, inputs).combine(recordRun(versions, settings.raw_values ?: [:], outdir))

    finished = results.fractions
        .flatMap { meta, _files -> meta.samples.collect { sample -> ['deconvolved', sample] } }
        .mix(results.profiles.map { meta, _files -> ['profiled', meta.sample] })
        .toList()
    failures = recorded
        .combine(collectSortedFiles(GATHER.out.qc).map { files -> [files] })
        .combine(finished.map { items -> [items as Set] })
        .combine(REPORT.out.report.count())
        .map { _published, _versions, files, items, report_count -> describeFailures(plan, files, items, report_count > 0) }
    FAILED_SAMPLES(failures.filter { message -> message })
    fractions = GATHER.out.fractions
    report = REPORT.out.report

    emit:
    fractions // [meta, the gathered table]
    report // [meta, the HTML report]
}
