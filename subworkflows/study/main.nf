// With --phenotype_sheet: which cell types differ and, for arrays, which probes differ overall and within cell types.

include { CELLDMC } from '../../modules/celldmc'
include { COMPARE } from '../../modules/compare'
include { EWAS } from '../../modules/ewas'
include { getOptionalFile } from '../parameters'

workflow STUDY {
    take:
    tables // [meta, the gathered fractions, the gathered samples table]
    mixtures // [meta, a beta matrix]
    probes // a value channel: probe positions, a cache directory of them, or []
    settings

    main:
    phenotypes = getOptionalFile(settings, 'phenotype_sheet')
    study = tables.filter { _item -> settings.phenotype != null }.map { _meta, fractions, statuses -> [[phenotype: settings.phenotype], fractions, statuses] }
    matrices = mixtures
        .filter { meta, _matrix -> !meta.control }
        .toSortedList { left, right -> left[0].id <=> right[0].id }
        .filter { items -> !items.isEmpty() }
        .map { items -> items.collect { item -> item[1] } }
    COMPARE(study.map { item -> [item[0] + [id: 'composition']] + item.tail() }, phenotypes)
    EWAS(study.map { item -> [item[0] + [id: 'probes']] + item.tail() }, phenotypes, matrices, probes)
    CELLDMC(study.map { item -> [item[0] + [id: 'within_types']] + item.tail() }, phenotypes, matrices)

    results = COMPARE.out.all.mix(EWAS.out.all, CELLDMC.out.all)
    versions = COMPARE.out.versions.mix(EWAS.out.versions, CELLDMC.out.versions)

    emit:
    results // [meta, the files of a command]
    versions
}
