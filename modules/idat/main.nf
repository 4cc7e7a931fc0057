include { formatOption ; formatSheetCommand ; formatVersionCommand ; quoteArgument ; quoteArguments } from '../script'

process IDAT {
    tag "${meta.id}"
    label 'process_medium'
    label 'methcensus'
    conda "${moduleDir.parent}/environment.yml"
    container 'localhost/methcensus/methcensus:0.1.0'

    input:
    tuple val(meta), path(idats, stageAs: 'idats/input*/*')
    path sheet, stageAs: 'sheet/*'
    path manifest, stageAs: 'manifest/*'
    path control_probes, stageAs: 'controls/*'
    path mirror, stageAs: 'mirror'
    path cache, stageAs: 'cache'

    output:
    tuple val(meta), path('*.betas.tsv.gz'), emit: betas
    tuple val(meta), path('*.samples.tsv'), emit: samples
    tuple val(meta), path('*.qc.json'), emit: qc
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quoteArgument(task.ext.prefix ?: meta.id)
    def mirrorLocation = mirror ?: task.ext.mirror_url
    """
    ${meta.samples ? formatSheetCommand([sample: meta.samples, file: idats]) : ''}
    export METHCENSUS_CACHE=cache ${mirrorLocation ? 'METHCENSUS_MIRROR=' + quoteArgument(mirrorLocation) : ''}
    methcensus idat ${meta.samples ? 'samples.csv' : 'idats ' + quoteArguments(sheet)} \\
        ${formatOption('--manifest', manifest)} ${formatOption('--control-probes', control_probes)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${formatVersionCommand(task.process, 'methcensus')}
    """

    stub:
    """
    touch ./${quoteArgument(task.ext.prefix ?: meta.id)}.{betas.tsv.gz,samples.tsv,qc.json} versions.yml
    """
}
