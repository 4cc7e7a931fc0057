include { formatPrefixes ; formatSheetCommand ; formatVersionCommand ; quoteArgument } from '../script'

process GATHER {
    tag "${meta.id}"
    label 'process_single'
    label 'methcensus'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/methcensus:0.1.0'

    input:
    tuple val(meta), path(runs, stageAs: 'runs/*')
    path calls, stageAs: 'calls/*'
    val sheet

    output:
    tuple val(meta), path('*.fractions.tsv'), emit: fractions
    tuple val(meta), path('*.estimates.tsv'), emit: estimates
    tuple val(meta), path('*.samples.tsv'), emit: samples
    tuple val(meta), path('*_mqc.tsv'), emit: multiqc
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{fractions.tsv,estimates.tsv,samples.tsv,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    ${sheet ? formatSheetCommand(sheet) : ''}
    methcensus gather ${formatPrefixes([runs, calls])} ${sheet ? '--samples samples.csv' : ''} --multiqc \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'methcensus')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{fractions.tsv,estimates.tsv,samples.tsv,fractions_mqc.tsv,qc.json} versions.yml
    """
}
