// Finds the IDAT files to stage. `methcensus idat` pairs them, and matches them to the rows of an Illumina sheet.
// `idatRules` is `idat` in assets/input_rules.json.

def isIdat(path, idatRules) {
    return path.name.matches(idatRules.name)
}

// `paths` sorted, without those that are a compressed copy of another.
def removeCompressedCopies(paths) {
    def locations = paths.collect { path -> path.toUriString() } as Set
    return paths.findAll { path -> !(path.name.endsWith('.gz') && path.toUriString()[0..<-3] in locations) }.sort { path -> path.toUriString() }
}

// `path` and the file of the other colour, if that exists.
def listIdatPair(path, idatRules) {
    def prefix = path.name.replaceAll("^${idatRules.name}\$", '$1')
    def suffix = path.name.drop(prefix.size())
    def colours = [Grn: 'Red', Red: 'Grn', grn: 'red', red: 'grn', GRN: 'RED', RED: 'GRN']
    def partnerName = prefix + suffix.replaceFirst('(?i)grn|red') { colour -> colours[colour] ?: colour }
    def partners = [partnerName - ~/\.gz$/, (partnerName - ~/\.gz$/) + '.gz'].collect { name -> path.resolveSibling(name) }
    return removeCompressedCopies(([path] + partners.findAll { partner -> partner.exists() }).unique())
}

// The IDAT files below `directory`, outside hidden directories and the work directory, which has staged copies.
def searchIdats(directory, idatRules) {
    def children = directory.listFiles().findAll { path -> !path.name.startsWith('.') && path.toUriString() != workflow.workDir.toUriString() }
    return removeCompressedCopies(children.collectMany { path -> path.isDirectory() ? searchIdats(path, idatRules) : isIdat(path, idatRules) ? [path] : [] })
}

// Whether `sheet` locates its samples by chip and position, or by Basename, instead of by a column of files.
def isIlluminaSheet(sheet, rules) {
    def rows = sheet.getText('UTF-8').toLowerCase().readLines().collect { line ->
        line.tokenize(rules.sheet.separators.join('')).collect { text -> text.replaceAll('[^a-z0-9]', '') }
    }
    def header = rows.find { keys -> keys.intersect(rules.idat.sheet_columns + rules.sheet.columns.file) }
    def isIllumina = header != null && !header.intersect(rules.sheet.columns.file)
    if (isIllumina && 'celltype' in header) {
        error("${sheet} has purified samples. List them in a sheet with the columns sample, file and cell_type.")
    }
    if (isIllumina && header.intersect(rules.sheet.columns.control)) {
        error("${sheet} has a column of controls. List the samples in a sheet with the columns sample, file and control.")
    }
    return isIllumina
}

// The single row for an --input that is a directory or an Illumina sheet. Like a matrix, it stands for all its samples.
def makeIdatCohortRow(input, idatRules) {
    def directory = input.isDirectory() ? input : input.parent
    def idats = searchIdats(directory, idatRules)
    if (!idats) {
        error("${directory} has no IDAT files${input.isDirectory() ? ' and no results of nf-core/methylseq or methylong' : ''}. Set --input to their directory, or to a sheet in or above it.")
    }
    def name = idats.size() <= 2 ? idats[0].name.replaceAll("^${idatRules.name}\$", '$1') : input.name
    return [sample: name, idats: idats, idat_sheet: input.isDirectory() ? [] : input]
}
