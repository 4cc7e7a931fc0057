// Maintains --outdir. A manifest lists the published files with their checksums, so that a later run can remove
// those that it does not write again, and no others.

def computeChecksum(path) {
    def digest = java.security.MessageDigest.getInstance('SHA-256')
    path.eachByte(1048576) { buffer, length -> digest.update(buffer, 0, length) }
    return digest.digest().encodeHex().toString()
}

def writeText(path, text) {
    path.parent.mkdirs()
    path.setText(text, 'UTF-8')
}

// A task's lines of the manifest, from its QC file. `directory` is where conf/modules.config publishes its files.
def listManifestLines(directory, qc, includesQc) {
    def outputs = qc.size() > 0 ? new groovy.json.JsonSlurper().parseText(qc.getText('UTF-8')).outputs : [:]
    def checksums = outputs + (includesQc ? ['qc.json': computeChecksum(qc)] : [:])
    return checksums.collect { suffix, checksum ->
        "${checksum}  ${suffix.endsWith('_mqc.tsv') ? 'multiqc/' : directory}${qc.name[0..<-7]}${suffix}".toString()
    }
}

// The line for a file that has no QC file, since a user's command wrote it.
def formatManifestLine(directory, path) {
    return "${computeChecksum(path)}  ${directory}${path.name}".toString()
}

def getPublishedName(line) {
    return line.drop(66)
}

// Removes the files in `previousLines` that are not in `currentLines`. Returns the lines of those retained because they are `inputs`.
def removeStaleFiles(outdir, previousLines, currentLines, inputs) {
    def names = currentLines.collect { line -> getPublishedName(line) } as Set
    def inputPaths = inputs.collect { path -> (path.scheme == 'file' ? path.toRealPath() : path).toUriString() } as Set
    return previousLines.findAll { line ->
        def name = getPublishedName(line)
        def path = outdir.resolve(name)
        if (name in names || !name.matches('(\\w+/)?[^/]+') || !path.isFile() || computeChecksum(path) != line.take(64)) {
            return false
        }
        if ((path.scheme == 'file' ? path.toRealPath() : path).toUriString().replaceAll('\\.(tbi|csi)$', '') in inputPaths) {
            return true
        }
        path.delete()
        if (name.contains('/') && path.parent.exists() && !path.parent.list()) {
            path.parent.delete()
        }
        return false
    }
}

// From a channel of manifest lines, a value that is emitted once the earlier runs' files have been removed.
// A run that is interrupted, or that publishes nothing, removes nothing.
def replaceResults(lines, outdir, inputs) {
    def manifest = outdir.resolve('pipeline_info/published.sha256')
    def previousLines = manifest.exists() ? manifest.getText('UTF-8').readLines().unique() : []
    return lines
        .map { line ->
            if (manifest.scheme == 'file') {
                // Appending each line at once keeps the manifest complete if this run is killed. Object stores cannot append.
                manifest.parent.mkdirs()
                manifest.append(line + '\n', 'UTF-8')
            }
            line
        }
        .toList()
        .map { currentLines ->
            if (currentLines) {
                def retained = currentLines + removeStaleFiles(outdir, previousLines, currentLines, inputs)
                writeText(manifest, retained.sort(false) { line -> getPublishedName(line) }.join('\n') + '\n')
            }
            currentLines.size()
        }
}

// Writes the parameters and `versions` to pipeline_info, and the versions also in MultiQC's format.
def recordRun(versions, parameterValues, outdir) {
    def workflowVersions = [methcensus: workflow.manifest.version, Nextflow: workflow.nextflow.version]
    def header = '"Workflow":\n' + workflowVersions.collect { name, version -> "  ${name}: \"${version}\"\n" }.join('')
    writeText(outdir.resolve('pipeline_info/params.json'), groovy.json.JsonOutput.prettyPrint(groovy.json.JsonOutput.toJson(parameterValues.sort())) + '\n')
    return versions
        .toList()
        .map { texts ->
            def blocks = (texts + header.toString()).sort(false)
            def tools = blocks.collectMany { block -> block.readLines().drop(1)*.trim() }.unique().sort()
            writeText(outdir.resolve('pipeline_info/versions.yml'), blocks.join(''))
            writeText(outdir.resolve('multiqc/methcensus_mqc_versions.yml'), tools.join('\n') + '\n')
            blocks.size()
        }
}
