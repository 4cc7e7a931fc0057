process REGRESS_DECONV {
    tag "${meta.id}"
    label 'process_low'
    label 'regress_deconv'
    conda "${moduleDir}/environment.yml"
    container 'localhost/methcensus/regress-deconv:0.1.0'

    input:
    tuple val(meta), path(levels, stageAs: 'input*/*')
    path reference, stageAs: 'reference/*'
    path probes, stageAs: 'probes/*'
    path fasta, stageAs: 'genome/*'
    path standards, stageAs: 'standards/*'
    path calibration, stageAs: 'calibration/*'

    output:
    tuple val(meta), path('*.fractions.tsv'), emit: fractions
    tuple val(meta), path('*.estimates.tsv'), emit: estimates
    tuple val(meta), path('*.samples.tsv'), emit: samples
    tuple val(meta), path('*.fit.tsv'), emit: fit, optional: true
    tuple val(meta), path('*.calibration.tsv'), emit: calibration, optional: true
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{fractions.tsv,estimates.tsv,samples.tsv,fit.tsv,calibration.tsv,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quote(task.ext.prefix ?: meta.id)
    """
    ${meta.samples ? writeSheet([sample: meta.samples, file: levels]) : ''}
    regress-deconv ${meta.samples ? '--samples samples.csv' : quoteAll(levels)} ${option('--reference', reference)} \\
        ${option('--probes', probes)} ${option('--fasta', fasta)} \\
        ${option('--calibrate', standards)} ${option('--calibration', calibration)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${writeVersion(task.process, 'regress-deconv')}
    """

    stub:
    """
    touch ./${quote(task.ext.prefix ?: meta.id)}.{fractions.tsv,estimates.tsv,samples.tsv,fit.tsv,calibration.tsv,qc.json} versions.yml
    """
}

// Copies from ../script.nf. Several subworkflows include this file, which then may include none: see there.

def quote(text) {
    return "'" + text.toString().replace("'", "'\\''") + "'"
}

def listOf(staged) {
    return (staged instanceof Collection) ? staged as List : [staged]
}

def quoteAll(staged) {
    return listOf(staged).collect { path -> quote(path) }.join(' ')
}

def option(flag, staged) {
    return listOf(staged).take(1).collect { path -> "${flag} ${quote(path)}" }.join('')
}

def writeSheet(columns) {
    def rows = [columns.keySet() as List] + columns.values().collect { column -> listOf(column) }.transpose()
    def lines = rows.collect { cells -> cells.collect { cell -> '"' + cell.toString().replace('"', '""') + '"' }.join(',') }
    return "printf '%s\\n' ${quoteAll(lines)} > samples.csv"
}

def writeVersion(step, tool) {
    return "printf '\"%s\":\\n  ${tool}: \"%s\"\\n' ${quote(step)} \"\$(${tool} --version)\" > versions.yml"
}
