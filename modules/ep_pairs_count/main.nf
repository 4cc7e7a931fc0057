include { convertToList ; formatOption ; formatVersionCommand ; quoteArgument } from '../script'

process EP_PAIRS_COUNT {
    tag "${meta.id}"
    label 'process_low'
    label 'ep_pairs'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/ep-pairs:0.1.0'

    input:
    tuple val(meta), path(molecules, stageAs: 'input/*')
    path pairs, stageAs: 'pairs/*'

    output:
    tuple val(meta), path('*.patterns.tsv.gz'), emit: patterns
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{tbi,csi}'), emit: indexes, optional: true
    tuple val(meta), path('*.{patterns.tsv.gz,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    def flags = [['', '--query-cmap', '--reference-cmap', '--key'], convertToList(molecules)].transpose()
    """
    ep-pairs count ${flags.collect { flag, path -> formatOption(flag, path) }.join(' ')} ${formatOption('--pairs', pairs)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'ep-pairs')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{patterns.tsv.gz,qc.json} versions.yml
    """
}
