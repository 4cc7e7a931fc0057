include { formatOption ; formatVersionCommand ; quoteArgument } from '../script'

process EP_PAIRS_BUILD {
    tag "${meta.id}"
    label 'process_single'
    label 'ep_pairs'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/ep-pairs:0.1.0'

    input:
    tuple val(meta), path(links, stageAs: 'input/*')
    path genes, stageAs: 'genes/*'
    path blacklist, stageAs: 'blacklist/*'
    path fasta, stageAs: 'genome/*'

    output:
    tuple val(meta), path('*.pairs.bedpe'), emit: pairs
    tuple val(meta), path('*.qc.json'), emit: qc
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    ep-pairs build ${formatOption('--links', links)} ${formatOption('--genes', genes)} ${formatOption('--blacklist', blacklist)} \\
        ${formatOption('--fasta', fasta)} ${meta.assay ? '--assay ' + quoteArgument(meta.assay) : ''} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'ep-pairs')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{pairs.bedpe,qc.json} versions.yml
    """
}
