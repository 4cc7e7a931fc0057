include { formatPrefixes ; formatVersionCommand ; quoteArgument } from '../script'

process REPORT {
    tag "${meta.id}"
    label 'process_single'
    label 'methcensus'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/methcensus:0.1.0'

    input:
    tuple val(meta), path(summaries, stageAs: 'summaries/*')
    path fractions, stageAs: 'fractions/*'
    path references, stageAs: 'references/*'
    path calls, stageAs: 'calls/*'
    path subpopulations, stageAs: 'subpopulations/*'
    path patterns, stageAs: 'patterns/*'

    output:
    tuple val(meta), path('*.report.html'), emit: report
    tuple val(meta), path('*.qc.json'), emit: qc
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    methcensus report ${formatPrefixes([summaries, fractions, references, calls, subpopulations, patterns])} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'methcensus')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{report.html,qc.json} versions.yml
    """
}
