process READ_CALL {
    tag "${meta.id}"
    label 'process_medium'
    label 'read_call'
    conda "${moduleDir}/environment.yml"
    container 'localhost/methcensus/read-call:0.1.0'

    input:
    tuple val(meta), path(reads, stageAs: 'input/*')
    path fasta, stageAs: 'genome/*'
    path regions, stageAs: 'regions/*'

    output:
    tuple val(meta), path('*.counts.tsv.gz'), emit: counts
    tuple val(meta), path('*.fragments.tsv.gz'), emit: fragments, optional: true
    tuple val(meta), path('*.tallies.tsv'), emit: tallies, optional: true
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{tbi,csi}'), emit: indexes, optional: true
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quote(task.ext.prefix ?: meta.id)
    """
    read-call ${option('', reads)} ${option('--fasta', fasta)} ${option('--regions', regions)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${writeVersion(task.process, 'read-call')}
    """

    stub:
    """
    touch ./${quote(task.ext.prefix ?: meta.id)}.{counts.tsv.gz,fragments.tsv.gz,tallies.tsv,qc.json} versions.yml
    """
}

// Copies from ../script.nf. Several subworkflows include this file, which then may include none: see there.

def quote(text) {
    return "'" + text.toString().replace("'", "'\\''") + "'"
}

def listOf(staged) {
    return (staged instanceof Collection) ? staged as List : [staged]
}

def option(flag, staged) {
    return listOf(staged).take(1).collect { path -> "${flag} ${quote(path)}" }.join('')
}

def writeVersion(step, tool) {
    return "printf '\"%s\":\\n  ${tool}: \"%s\"\\n' ${quote(step)} \"\$(${tool} --version)\" > versions.yml"
}
