include { formatOption ; formatVersionCommand ; quoteArgument } from '../script'

process FETCH_REFERENCE {
    tag "${meta.id}"
    label 'process_single'
    label 'methcensus'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/methcensus:0.1.0'

    input:
    val meta
    path mirror, stageAs: 'mirror'
    path cache, stageAs: 'cache'

    output:
    tuple val(meta), path('*.tsv'), emit: table
    tuple val(meta), path('*.qc.json'), emit: qc
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    methcensus references fetch ${quoteArgument(meta.id)} ${formatOption('--mirror', mirror)} --cache cache \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'methcensus')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{tsv,qc.json} versions.yml
    """
}
