include { formatOption ; formatVersionCommand ; quoteArgument } from '../script'

process SCORE {
    tag "${meta.id}"
    label 'process_single'
    label 'methcensus'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/methcensus:0.1.0'

    input:
    tuple val(meta), path(estimates, stageAs: 'input/*')
    path truth, stageAs: 'truth/*'

    output:
    tuple val(meta), path('*.scores.tsv'), emit: scores
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{scores.tsv,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    methcensus score ${quoteArgument(estimates)} ${formatOption('--truth', truth)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'methcensus')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{scores.tsv,qc.json} versions.yml
    """
}
