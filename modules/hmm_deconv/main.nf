include { formatOption ; formatVersionCommand ; quoteArgument } from '../script'

process HMM_DECONV {
    tag "${meta.id}"
    label 'process_low'
    label 'hmm_deconv'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/hmm-deconv:0.1.0'

    input:
    tuple val(meta), path(calls, stageAs: 'input/*')
    path regions, stageAs: 'regions/*'
    path genes, stageAs: 'genes/*'
    path fasta, stageAs: 'genome/*'
    path trained, stageAs: 'trained/*'
    path exclude, stageAs: 'exclude/*'

    output:
    tuple val(meta), path('*.profiles.tsv.gz'), emit: profiles
    tuple val(meta), path('*.regions.tsv'), emit: regions
    tuple val(meta), path('*.idmrs.bed'), emit: idmrs
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{tbi,csi}'), emit: indexes, optional: true
    tuple val(meta), path('*.{profiles.tsv.gz,regions.tsv,idmrs.bed,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    """
    hmm-deconv ${quoteArgument(calls)} --sample=${quoteArgument(meta.sample ?: meta.id)} \\
        ${formatOption('--regions', regions)} ${formatOption('--genes', genes)} ${formatOption('--fasta', fasta)} \\
        ${formatOption('--trained', trained)} ${formatOption('--exclude', exclude)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'hmm-deconv')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{profiles.tsv.gz,regions.tsv,idmrs.bed,qc.json} versions.yml
    """
}
