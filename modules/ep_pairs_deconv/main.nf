include { convertToList ; formatSheetCommand ; formatVersionCommand ; quoteArgument } from '../script'

process EP_PAIRS_DECONV {
    tag "${meta.id}"
    label 'process_low'
    label 'ep_pairs'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/ep-pairs:0.1.0'

    input:
    tuple val(meta), path(patterns, stageAs: 'input*/*')
    tuple val(sources), path(pure, stageAs: 'pure*/*')

    output:
    tuple val(meta), path('*.fractions.tsv'), emit: fractions
    tuple val(meta), path('*.estimates.tsv'), emit: estimates
    tuple val(meta), path('*.samples.tsv'), emit: samples
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{fractions.tsv,estimates.tsv,samples.tsv,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    def sheet = [sample: meta.samples + sources.samples, cell_type: [''] * meta.samples.size() + sources.cell_types, file: convertToList(patterns) + convertToList(pure)]
    """
    ${formatSheetCommand(sheet)}
    ep-pairs deconv --samples samples.csv \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'ep-pairs')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{fractions.tsv,estimates.tsv,samples.tsv,qc.json} versions.yml
    """
}
