// Finds the samples in the results directory of nf-core/methylseq or nf-core/methylong.

// In order of preference: without duplicates before with them, and alignments before counts, since they have fragments.
// `path` has a pattern for each level below the directory, and its one group is the sample's name.
def listResultRules() {
    def coverage = 'bismark\\w*/methylation_calls/methylation_coverage/(.+?)(?:_1_val_1|_R1|_trimmed|\\.merged)*_bismark_\\w+'
    return [
        [path: 'rastair/call/(.+)\\.rastair_call\\.txt(?:\\.gz)?'],
        [path: 'bismark\\w*/deduplicated/(.+)\\.deduplicated\\.sorted\\.bam', is_converted: true],
        [path: 'bwa\\w+/deduplicated/(.+)\\.markdup\\.sorted\\.bam', is_converted: true, needs_fasta: true],
        [path: coverage + '\\.deduplicated\\.bismark\\.cov\\.gz'],
        [path: 'methyldackel/(.+)\\.markdup\\.sorted_CpG\\.bedGraph(?:\\.gz)?'],
        [path: 'bismark\\w*/alignments/(.+)\\.sorted\\.bam', is_converted: true],
        [path: 'bwa\\w+/alignments/(.+)\\.sorted\\.bam', is_converted: true, needs_fasta: true],
        [path: coverage + '\\.bismark\\.cov\\.gz'],
        [path: 'methyldackel/(.+?)(?:\\.markdup)?\\.sorted_CpG\\.bedGraph(?:\\.gz)?'],
        [path: '(?:ont|pacbio)/(.+)/alignment/.+\\.bam'],
        [path: '(?:ont|pacbio)/(.+)/pileup/.+(?<!hap\\d)\\.bed\\.gz'],
    ]
}

// A map of the sample's name, its path and its top-level directory, for each path below `directory` that matches `patterns`.
def findResultFiles(directory, patterns) {
    def children = directory.isDirectory() ? directory.listFiles().findAll { path -> path.name.matches(patterns[0]) }.sort { path -> path.name } : []
    return children.collectMany { child ->
        def sample = (child.name =~ patterns[0]).groupCount() ? child.name.replaceAll("^${patterns[0]}\$", '$1') : null
        def matches = patterns.size() == 1 ? [[path: child]] : findResultFiles(child, patterns.tail())
        matches.collect { match -> match + [sample: sample ?: match.sample, origin: child.name] }
    }
}

// Whether methylseq ran with --taps, in which case its alignments cannot be called with the default chemistry.
def isTapsRun(directory) {
    return findResultFiles(directory, ['pipeline_info', 'params.*\\.json']).any { match -> match.path.text.find('"taps"\\s*:\\s*"?true') }
}

// Rows like those of a sheet, or [] if `directory` has no such results. One rule applies to all samples, since the
// names of a sample's files do not always agree.
def listResultRows(directory, hasFasta) {
    def isTaps = isTapsRun(directory)
    def rules = listResultRules().collect { rule ->
        rule + [matches: findResultFiles(directory, rule.path.tokenize('/')).unique { match -> [match.origin, match.sample] }]
    }
    def selected = rules.find { rule -> rule.matches && (hasFasta || !rule.needs_fasta) && !(isTaps && rule.is_converted) }
    if (!selected) {
        if (rules.any { rule -> rule.matches }) {
            error("${directory} has alignments and no counts. ${isTaps ? "List them in a sheet, and add '--chemistry taps' to the ext.args of READ_CALL" : 'Set --fasta to their genome'}.")
        }
        return []
    }
    def names = selected.matches*.sample
    log.info("Samples in ${directory}: ${names.size()}, in files such as ${selected.matches[0].path.name}.")
    def omittedNames = rules.findAll { rule -> rule.matches.size() > names.size() }.collectMany { rule -> rule.matches*.sample }.unique() - names
    if (omittedNames) {
        log.warn("These samples have no such file, and are left out: ${omittedNames.join(', ')}. To include them, list the files in a sheet.")
    }
    return selected.matches.withIndex().collect { match, index ->
        [sample: names.count(match.sample) > 1 ? "${match.sample} (${match.origin})".toString() : match.sample, file: match.path.toUriString(), data_type: match.path.name.endsWith('.bam') ? '' : 'counts', '#line': index + 1]
    }
}
