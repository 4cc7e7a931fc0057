include { COHORT } from '../../modules/cohort'
include { HMM_DECONV } from '../../modules/hmm_deconv'
include { getOptionalFile } from '../parameters'
include { collectSortedFiles } from '../planning/rows'

workflow SUBPOPULATIONS {
    take:
    mixtures // [meta, fragments or counts]
    settings

    main:
    genes = getOptionalFile(settings, 'genes')
    HMM_DECONV(
        mixtures,
        getOptionalFile(settings, 'regions'),
        settings.regions == null ? genes : [],
        getOptionalFile(settings, 'fasta'),
        getOptionalFile(settings, 'trained'),
        getOptionalFile(settings, 'exclude_regions'),
    )
    COHORT(collectSortedFiles(HMM_DECONV.out.all).filter { files -> files }.map { files -> [[id: 'all'], files] }, genes)

    profiles = HMM_DECONV.out.all
    cohort = COHORT.out.all
    versions = HMM_DECONV.out.versions.mix(COHORT.out.versions)

    emit:
    profiles // [meta, hmm-deconv's files]
    cohort // [meta, the summary's files]
    versions
}
