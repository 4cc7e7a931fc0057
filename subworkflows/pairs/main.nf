include { EP_PAIRS_BUILD } from '../../modules/ep_pairs_build'
include { EP_PAIRS_COUNT } from '../../modules/ep_pairs_count'
include { EP_PAIRS_DECONV } from '../../modules/ep_pairs_deconv'
include { READ_CALL } from '../../modules/read_call'
include { getOptionalFile } from '../parameters'
include { collectPurified ; groupIntoBatches ; selectMixtures ; selectPurified } from '../planning/rows'

// A channel of [meta, patterns of a batch of mixtures, meta, patterns of the purified samples], for the rows of `type`.
def combineWithPurified(patterns, rows, type, batchSize) {
    def typeRows = rows.findAll { row -> row[0].type == type }
    def batches = groupIntoBatches(patterns.filter { meta, _file -> meta.type == type && !meta.cell_type }, selectMixtures(typeRows), batchSize)
    def purified = collectPurified(patterns.filter { meta, _file -> meta.type == type && meta.cell_type }, selectPurified(typeRows), type)
    return batches.combine(purified)
}

workflow PAIRS {
    take:
    rows // a list of [meta, files]: optical maps and long reads
    settings

    main:
    // Each technology has separate pairs, since each measures different sites.
    assays = channel.fromList(rows.collect { meta, _files -> meta.type }.unique()).map { type -> [id: "for_${type}".toString(), type: type, assay: type == 'optical' ? type : 'reads'] }
    links = assays.filter { _assay -> settings.links != null }.map { assay -> [assay, settings.links] }
    EP_PAIRS_BUILD(links, getOptionalFile(settings, 'genes'), getOptionalFile(settings, 'blacklist'), getOptionalFile(settings, 'fasta'))
    pairs = settings.links != null ? EP_PAIRS_BUILD.out.pairs : assays.map { assay -> [assay, settings.pairs] }

    READ_CALL(channel.fromList(rows.findAll { row -> row[0].type == 'long_reads' }), getOptionalFile(settings, 'fasta'), [])
    count_inputs = READ_CALL.out.fragments
        .mix(channel.fromList(rows.findAll { row -> row[0].type == 'optical' }))
        .map { meta, files -> [meta.type, meta, files] }
        .combine(pairs.map { assay, bedpe -> [assay.type, bedpe] }, by: 0)
        .multiMap { item ->
            molecules: item[1..2]
            bedpe: item[3]
        }
    EP_PAIRS_COUNT(count_inputs.molecules, count_inputs.bedpe)

    deconv_inputs = combineWithPurified(EP_PAIRS_COUNT.out.patterns, rows, 'optical', settings.batch_size)
        .mix(combineWithPurified(EP_PAIRS_COUNT.out.patterns, rows, 'long_reads', settings.batch_size))
        .multiMap { item ->
            mixtures: item[0..1]
            purified: [item[2], item[3] + (settings.groups != null ? [settings.groups] : [])]
        }
    EP_PAIRS_DECONV(deconv_inputs.mixtures, deconv_inputs.purified)

    fractions = EP_PAIRS_DECONV.out.all
    build_qc = EP_PAIRS_BUILD.out.qc
    patterns = EP_PAIRS_COUNT.out.all
    calls = READ_CALL.out.qc
    versions = EP_PAIRS_BUILD.out.versions.mix(READ_CALL.out.versions, EP_PAIRS_COUNT.out.versions, EP_PAIRS_DECONV.out.versions)

    emit:
    fractions // [meta, a batch's files]
    build_qc // [meta, the QC of ep-pairs build]
    patterns // [meta, the files of ep-pairs count]
    calls // [meta, read-call's QC]
    versions
}
