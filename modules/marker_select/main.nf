process MARKER_SELECT {
    tag "${meta.id}"
    label 'process_medium'
    label 'marker_select'
    conda "${moduleDir}/environment.yml"
    container 'localhost/methcensus/marker-select:0.1.0'

    input:
    tuple val(meta), path(purified, stageAs: 'input*/*')
    path fasta, stageAs: 'genome/*'

    output:
    tuple val(meta), path('*.reference.tsv'), emit: reference
    tuple val(meta), path('*.qc.json'), emit: qc
    tuple val(meta), path('*.{reference.tsv,qc.json}'), emit: all
    path 'versions.yml', emit: versions

    script:
    def args = [task.ext.pipeline_args, task.ext.args].findAll().join(' ')
    def prefix = quote(task.ext.prefix ?: meta.id)
    def arrays = meta.type == 'array'
    def fileEach = listOf(purified).size() == meta.samples.size()
    """
    ${writeSheet([sample: meta.samples, cell_type: meta.cell_types] + (fileEach ? [file: purified] : [:]))}
    marker-select ${arrays ? quoteAll(purified) : ''} --samples samples.csv ${option('--fasta', fasta)} \\
        ${args} --threads ${task.cpus} --prefix=${prefix}
    ${writeVersion(task.process, 'marker-select')}
    """

    stub:
    """
    touch ./${quote(task.ext.prefix ?: meta.id)}.{reference.tsv,qc.json} versions.yml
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
