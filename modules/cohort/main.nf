include { formatOption ; formatPrefixes ; formatVersionCommand ; quoteArgument } from '../script'

process COHORT {
    tag "${meta.id}"
    label 'process_single'
    label 'methcensus'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/methcensus:0.1.0'

    input:
    tuple val(meta), path(runs, stageAs: 'runs/*')
    path genes, stageAs: 'genes/*'

    output:
    tuple val(meta), path('*.cohort.tsv'), emit: cohort
    tuple val(meta), path('*.shared.bed'), emit: shared
    tuple val(meta), path('*.enrichment.tsv'), emit: enrichment, optional: true
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{cohort.tsv,shared.bed,enrichment.tsv,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    methcensus cohort ${formatPrefixes([runs])} ${formatOption('--genes', genes)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'methcensus')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{cohort.tsv,shared.bed,enrichment.tsv,qc.json} versions.yml
    """
}
