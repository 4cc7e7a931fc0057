#!/usr/bin/env nextflow

// methcensus: what a DNA methylation sample is made of. See docs/pipeline.md.

include { checkParameters ; formatHelp } from './subworkflows/parameters'
include { checkImages } from './subworkflows/images'
include { readSampleSheet } from './subworkflows/samplesheet'
include { planRoutes } from './subworkflows/planning'
include { getMirrorDirectory ; REFERENCES } from './subworkflows/references'
include { ARRAYS } from './subworkflows/arrays'
include { SEQUENCING } from './subworkflows/sequencing'
include { ESTIMATOR } from './subworkflows/estimator'
include { SUBPOPULATIONS } from './subworkflows/subpopulations'
include { PAIRS } from './subworkflows/pairs'
include { SUMMARY } from './subworkflows/summary'

workflow {
    if (params.help.toString().toBoolean()) {
        println(formatHelp())
        exit(0)
    }
    settings = checkParameters()
    plan = planRoutes(readSampleSheet(settings.input, settings.links != null || settings.pairs != null, settings.fasta != null), settings)
    checkImages(settings)

    REFERENCES(plan, settings)
    ARRAYS(plan.arrays, REFERENCES.out.reference, REFERENCES.out.manifests, REFERENCES.out.atlases, settings + [mirror_directory: getMirrorDirectory(settings)])
    SEQUENCING(
        plan.sequencing,
        plan.sequencing_reference == 'arrays' ? ARRAYS.out.reference : REFERENCES.out.reference,
        settings.components ? REFERENCES.out.atlases : REFERENCES.out.probes,
        settings + [deconvolve: plan.sequencing_reference != null, subpopulations: plan.subpopulations, needs_positions: plan.needs_positions],
    )
    ESTIMATOR(ARRAYS.out.mixtures, ARRAYS.out.reference, SEQUENCING.out.counts, SEQUENCING.out.reference, REFERENCES.out.probes, settings)
    SUBPOPULATIONS(SEQUENCING.out.mixtures.filter { _item -> plan.subpopulations }, settings)
    PAIRS(plan.pairs, settings + [groups: plan.groups_pairs ? settings.groups : null])

    results = [
        fractions: ARRAYS.out.fractions.mix(SEQUENCING.out.fractions, ESTIMATOR.out.fractions, PAIRS.out.fractions),
        markers: ARRAYS.out.markers.mix(SEQUENCING.out.markers),
        idats: ARRAYS.out.idats,
        calls: SEQUENCING.out.calls.mix(PAIRS.out.calls),
        user_calls: SEQUENCING.out.user_calls,
        profiles: SUBPOPULATIONS.out.profiles,
        cohort: SUBPOPULATIONS.out.cohort,
        pairs: PAIRS.out.build_qc,
        patterns: PAIRS.out.patterns,
        matrices: ARRAYS.out.mixtures,
    ]
    versions = REFERENCES.out.versions.mix(ARRAYS.out.versions, SEQUENCING.out.versions, ESTIMATOR.out.versions, SUBPOPULATIONS.out.versions, PAIRS.out.versions)
    SUMMARY(plan, results, settings.probes != null ? REFERENCES.out.probes : REFERENCES.out.atlases, versions, settings)
}
