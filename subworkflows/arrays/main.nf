include { IDAT } from '../../modules/idat'
include { MARKER_SELECT } from '../../modules/marker_select'
include { REGRESS_DECONV } from '../../modules/regress_deconv'
include { USER_COMMAND as USER_SELECTOR } from '../../modules/user_command'
include { getOptionalFile ; getUserCommand } from '../parameters'
include { appendExtendedReference ; appendGroups ; collectPurified ; collectSingleFile ; groupIntoBatches ; selectMixtures ; selectPurified } from '../planning/rows'

// Controls have an IDAT task of their own, since regress-deconv takes them as a separate matrix.
def getIdatTaskId(meta) {
    return meta.control ? 'idat_controls' : 'idat'
}

// The input of an IDAT task, in which all its samples' genotypes are compared. A cohort's row names no sample.
def buildIdatInput(metas) {
    def names = metas.collectMany { meta -> meta.containsKey('idat_sheet') ? [] : [meta.sample] * meta.idats.size() }
    return [[id: getIdatTaskId(metas[0]), samples: names], metas.collectMany { meta -> meta.idats }]
}

// `items` is a channel of rows. Those of IDAT files get their task's matrix from `betas`, a channel of [meta, file].
def replaceIdats(items, betas) {
    def idatMetas = items.filter { row -> row[0].idats }.map { meta, _files -> [getIdatTaskId(meta), meta] }
    def idatRows = idatMetas.combine(betas.map { meta, path -> [meta.id, path] }, by: 0).map { _id, meta, path -> [meta, [path]] }
    return items.filter { row -> !row[0].idats }.mix(idatRows)
}

workflow ARRAYS {
    take:
    rows // a list of [meta, [beta matrix]]; a purified row names one of its matrix's columns, or has IDAT files
    input_reference // a value channel, used when no row is purified, or with --extend; [] for components or purity
    manifests // a value channel: a cache directory, or []
    atlases // likewise, for --components
    settings

    main:
    idat_metas = rows.collect { row -> row[0] }.findAll { meta -> meta.idats }
    IDAT(
        channel.fromList(idat_metas.groupBy { meta -> getIdatTaskId(meta) }.values().collect { metas -> buildIdatInput(metas) }),
        idat_metas.findResult([]) { meta -> meta.idat_sheet },
        getOptionalFile(settings, 'manifest'),
        getOptionalFile(settings, 'control_probes'),
        getOptionalFile(settings, 'mirror_directory'),
        manifests,
    )
    betas = IDAT.out.betas

    purified = collectPurified(replaceIdats(channel.fromList(selectPurified(rows)), betas), selectPurified(rows), 'arrays')
    matrices = purified.map { meta, groups -> [meta + [type: 'array'], groups*.first().unique()] }
    marker_inputs = settings.extend ? appendExtendedReference(matrices, input_reference, channel.value([])) : matrices
    MARKER_SELECT(marker_inputs.filter { _item -> !settings.selector }, [])
    USER_SELECTOR(matrices.filter { _item -> settings.selector != null }.map { meta, files -> [meta, files, []] }, [], [], getUserCommand(settings, 'selector', 'reference.tsv'))
    reference = selectPurified(rows) ? collectSingleFile(MARKER_SELECT.out.reference.mix(USER_SELECTOR.out.table)) : input_reference

    // Rows that share a matrix are fitted once.
    matrix_rows = selectMixtures(rows).groupBy { row -> row[1] }.values()*.first()
    mixtures = replaceIdats(channel.fromList(matrix_rows), betas).map { meta, files -> [meta, files[0]] }
    batches = groupIntoBatches(mixtures, matrix_rows, settings.single_batch ? 0 : settings.batch_size)
    REGRESS_DECONV(batches.filter { _batch -> !settings.estimator }, appendGroups(reference, settings), settings.components ? atlases : [], [], getOptionalFile(settings, 'calibrate'), getOptionalFile(settings, 'calibration'))

    fractions = REGRESS_DECONV.out.all
    markers = MARKER_SELECT.out.all.mix(USER_SELECTOR.out.table)
    idats = IDAT.out.qc
    versions = IDAT.out.versions.mix(MARKER_SELECT.out.versions, REGRESS_DECONV.out.versions)

    emit:
    fractions // [meta, a batch's files]
    reference // a value channel
    mixtures // [meta, a matrix]
    markers // [meta, the files of the tool that built the reference]
    idats // [meta, the QC file of an IDAT task]
    versions
}
