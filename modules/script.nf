// Functions that build task scripts. Every user-supplied value passes through `quoteArgument`, so the shell expands none.
// A module includes nothing, so that its directory works alone. scripts/generate_pipeline_files.py appends copies of the
// functions that it calls. Run that script after editing this file.

def quoteArgument(value) {
    return "'" + value.toString().replace("'", "'\\''") + "'"
}

// A `path` input is a single file if it has one, and a list otherwise.
def convertToList(value) {
    return (value instanceof Collection) ? value as List : [value]
}

def quoteArguments(values) {
    return convertToList(values).collect { value -> quoteArgument(value) }.join(' ')
}

// Plain words are not quoted, so that a user's command may have its own quotes around them.
def quoteWhereNeeded(values) {
    return convertToList(values).collect { value -> value.toString().matches('[\\w./-]+') ? value.toString() : quoteArgument(value) }.join(' ')
}

// `flag` with the first of `paths`, since any others are its indexes. Empty if `paths` is [].
def formatOption(flag, paths) {
    return convertToList(paths).take(1).collect { path -> "${flag} ${quoteArgument(path)}" }.join('')
}

// Shell commands that link each of `paths` that is not one of `dataFiles`, such as an index, beside its data file: the
// closest preceding one that has its stem, or else any stem. Lanes may have equal names, so each path has its own directory.
def formatCompanionLinks(paths, dataFiles) {
    def names = convertToList(paths).collect { path -> path.toString() }
    def dataNames = dataFiles.collect { path -> path.toString() }
    def commands = (names - dataNames).collect { name ->
        def preceding = names.take(names.indexOf(name)).findAll { other -> other in dataNames }.reverse()
        def dataName = preceding.find { other -> name.tokenize('/').last().startsWith(other.tokenize('/').last().replaceAll('[^.]*$', '')) } ?: preceding[0]
        "ln -s ${quoteArgument('../' + name)} ${dataName.tokenize('/').first()}/"
    }
    return commands.join('; ')
}

// `flag` with `table`, which may be []. A directory holds the cached tables of the published name that it is called by.
def formatTableOption(flag, table) {
    return convertToList(table).collect { path -> "${flag} ${quoteArgument(isCacheDirectory(path) ? path.toString().tokenize('/').last() : path)}" }.join('')
}

def isCacheDirectory(table) {
    return convertToList(table).any { path -> path.toRealPath().isDirectory() }
}

// Shell commands that give the tool a cache with the tables in those of `tables` that are directories.
def formatCacheCommands(tables) {
    def sources = tables.findAll { table -> isCacheDirectory(table) }.collect { directory -> "\"\$PWD\"/${quoteArgument(directory)}/*" }
    return sources ? "mkdir cache; ln -s ${sources.join(' ')} cache; export METHCENSUS_CACHE=cache METHCENSUS_OFFLINE=1" : ''
}

// The sorted, quoted output prefixes of the runs whose QC files or fractions are in `pathGroups`.
def formatPrefixes(pathGroups) {
    def names = pathGroups.collectMany { group -> convertToList(group) }.collect { path -> path.toString() }
    return quoteArguments(names.findResults { name -> name.find('.*(?=\\.(?:qc\\.json|fractions\\.tsv)$)') }.toUnique().sort())
}

// A shell command that writes samples.csv. `columns` maps each column name to its values.
def formatSheetCommand(columns) {
    def rows = [columns.keySet() as List] + columns.values().collect { column -> convertToList(column) }.transpose()
    def lines = rows.collect { cells -> cells.collect { cell -> '"' + cell.toString().replace('"', '""') + '"' }.join(',') }
    return "printf '%s\\n' ${quoteArguments(lines)} > samples.csv"
}

// A shell command that writes the version of `tool` to versions.yml, under `processName`.
def formatVersionCommand(processName, tool) {
    return "printf '\"%s\":\\n  ${tool}: \"%s\"\\n' ${quoteArgument(processName)} \"\$(${tool} --version)\" > versions.yml"
}
