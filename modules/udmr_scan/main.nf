include { formatOption ; formatSheetCommand ; formatVersionCommand ; quoteArgument } from '../script'

process UDMR_SCAN {
    tag "${meta.id}"
    label 'process_medium'
    label 'udmr_scan'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/udmr-scan:0.1.0'

    input:
    tuple val(meta), path(purified, stageAs: 'input*/*')
    path fasta, stageAs: 'genome/*'

    output:
    tuple val(meta), path('*.reference.tsv'), emit: reference
    tuple val(meta), path('*.targets.bed'), emit: targets
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{reference.tsv,targets.bed,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = task.ext.args ?: ''
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    ${formatSheetCommand([sample: meta.samples, cell_type: meta.cell_types, file: purified])}
    udmr-scan --samples samples.csv ${formatOption('--fasta', fasta)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'udmr-scan')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{reference.tsv,targets.bed,qc.json} versions.yml
    """
}
