include { MARKER_SELECT } from '../../modules/marker_select'
include { READ_CALL as CALL_PURIFIED } from '../../modules/read_call'
include { READ_CALL } from '../../modules/read_call'
include { REGRESS_DECONV } from '../../modules/regress_deconv'
include { UDMR_SCAN } from '../../modules/udmr_scan'
include { USER_COMMAND as USER_SELECTOR } from '../../modules/user_command'
include { getOptionalFile ; getUserCommand ; readInputRules } from '../parameters'
include { appendExtendedReference ; appendGroups ; collectPurified ; collectSingleFile ; groupIntoBatches ; selectMixtures ; selectPurified } from '../planning/rows'
include { hasCoordinates } from '../samplesheet/detection'
include { LANES } from './lanes'

workflow SEQUENCING {
    take:
    rows // a list of [meta, files]: aligned reads, counts or fragments
    input_reference // a value channel, used when no row is purified, or with --extend; [] for components, purity or no fractions
    probes // a value channel: probe positions, a cache directory of them and of any atlases for --components, or []
    settings

    main:
    fasta = getOptionalFile(settings, 'fasta')
    read_rows = rows.findAll { row -> row[0].type in ['reads', 'long_reads'] }
    alignment_rows = settings.caller ? [] : read_rows
    LANES(rows.findAll { row -> row[0].type in ['counts', 'fragments'] }, settings.caller ? read_rows : [], settings)

    // A reference built from fragments cannot be applied to counts, so it is built from counts if any row has counts.
    // A user's command always gets counts.
    CALL_PURIFIED(channel.fromList(selectPurified(alignment_rows)), fasta, [])
    purified_calls = settings.selector || settings.estimator || rows.any { row -> row[0].type == 'counts' } ? CALL_PURIFIED.out.counts : CALL_PURIFIED.out.fragments
    purified = collectPurified(purified_calls.mix(LANES.out.calls.filter { meta, _file -> meta.cell_type != '' }), selectPurified(rows), 'sequencing')
    marker_inputs = settings.extend ? appendExtendedReference(purified, input_reference, probes) : purified
    marker_tool = settings.selector ? null : settings.marker_tool
    MARKER_SELECT(marker_inputs.filter { _item -> marker_tool == 'marker-select' }, fasta)
    UDMR_SCAN(purified.filter { _item -> marker_tool == 'udmr-scan' }, fasta)
    USER_SELECTOR(purified.filter { _item -> settings.selector != null }.map { meta, files -> [meta, files, []] }, [], fasta, getUserCommand(settings, 'selector', 'reference.tsv'))
    reference = selectPurified(rows) ? collectSingleFile(MARKER_SELECT.out.reference.mix(UDMR_SCAN.out.reference, USER_SELECTOR.out.table)) : input_reference

    // Without subpopulations, only the reads that overlap markers are needed, if those are on the reads' assembly.
    regions = settings.subpopulations || settings.needs_positions || settings.estimator ? [] : reference.map { table -> (table instanceof Path) && table.isFile() && hasCoordinates(table, readInputRules()) ? table : [] }
    READ_CALL(channel.fromList(selectMixtures(alignment_rows)), fasta, regions)
    other_calls = LANES.out.calls.filter { meta, _file -> meta.cell_type == '' }
    mixtures = READ_CALL.out.fragments.mix(other_calls)
    counts = READ_CALL.out.counts.mix(other_calls)

    batches = groupIntoBatches(mixtures, selectMixtures(rows), settings.single_batch ? 0 : settings.batch_size)
    // A reference that was built from sequencing has coordinates of its own, and no probes.
    positions = selectPurified(rows) && !settings.extend ? [] : probes
    REGRESS_DECONV(batches.filter { _batch -> settings.deconvolve && !settings.estimator }, appendGroups(reference, settings), positions, fasta, getOptionalFile(settings, 'calibrate'), getOptionalFile(settings, 'calibration'))

    fractions = REGRESS_DECONV.out.all
    markers = MARKER_SELECT.out.all.mix(UDMR_SCAN.out.all, USER_SELECTOR.out.table)
    calls = CALL_PURIFIED.out.qc.mix(READ_CALL.out.qc)
    user_calls = LANES.out.user_calls
    versions = READ_CALL.out.versions.mix(LANES.out.versions, CALL_PURIFIED.out.versions, MARKER_SELECT.out.versions, UDMR_SCAN.out.versions, REGRESS_DECONV.out.versions)

    emit:
    fractions // [meta, a batch's files]
    mixtures // [meta, fragments or counts]
    counts // the same, with read-call's counts instead of its fragments
    reference // a value channel
    markers // [meta, the files of the tool that built the reference]
    calls // [meta, read-call's QC]
    user_calls // [meta, the output of --caller for a lane]
    versions
}
