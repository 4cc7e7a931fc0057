// Reads and validates the whole sample sheet before any task starts.

include { copyIfUnsafe ; failOnErrors ; listSiblingNames ; listWithSiblings ; readInputRules } from '../parameters'
include { detectDataType ; isXmap } from './detection'
include { isIdat ; isIlluminaSheet ; listIdatPair ; makeIdatCohortRow } from './idats'
include { listResultRows } from './nfcore'
include { readRows } from './table'

// The distinct files that `name` can refer to. A relative path is resolved in the sheet's and the launch directory.
def findCandidatePaths(sheet, name) {
    def launchPath = file(name, glob: false)
    def isRelative = !name.startsWith('/') && !name.contains('://')
    def paths = (isRelative ? [sheet.resolveSibling(name), launchPath] : [launchPath]).findAll { path -> path.isFile() }
    return paths.unique { path -> path.scheme == 'file' ? path.toRealPath() : path.toUriString() }
}

// The two CMAPs and the key of `xmap`, as a map from the expected name to the path, or to null if it is missing.
// If no key has the XMAP's stem, the only key in its directory is used.
def findBionanoFiles(xmap, bionano) {
    def stem = xmap.name.replaceAll('(?i)\\.gz$', '').replaceAll('\\.[^.]+$', '')
    def names = listSiblingNames(xmap)
    def keyNames = names.findAll { name -> ('_' + name).matches(".*[_.]\\Q${bionano.key_suffix.drop(1)}\\E(\\.gz)?") }
    return (bionano.cmap_suffixes + [bionano.key_suffix]).collectEntries { suffix ->
        def exactName = [stem + suffix, stem + suffix + '.gz'].find { name -> name in names }
        def selectedName = exactName ?: (suffix == bionano.key_suffix && keyNames.size() == 1 ? keyNames[0] : null)
        [stem + suffix, selectedName ? xmap.resolveSibling(selectedName) : null]
    }
}

// The files to stage for `row`: its data file, then any indexes or Bionano files.
def listRowFiles(row) {
    def path = row.path
    if (row.type in ['reads', 'long_reads']) {
        return listWithSiblings(path, [path.name + '.bai', path.baseName + '.bai', path.name + '.csi', path.name + '.crai', path.baseName + '.crai'])
    }
    return ([path] + row.bionano_files.values()).collect { member -> copyIfUnsafe(member) }
}

// The ID names output files, so it has only characters that are safe in a file name. Tables keep the original `sample`.
def makeSampleId(sample) {
    def sanitised = sample.replaceAll('^[.-]|[^A-Za-z0-9._-]', '_').take(100)
    return sanitised == sample ? sanitised : "${sanitised}-${sample.md5().take(6)}".toString()
}

def normaliseDataType(text) {
    return text?.toLowerCase()?.replaceAll('[ -]', '_')
}

// Renames the column `type` to `data_type`, or to `cell_type` if the sheet has none and no value is a data type.
// The commands take it for `cell_type` under the same condition.
def resolveTypeColumn(sheet, table, dataTypes) {
    if (!table[0].containsKey('type')) {
        return table
    }
    def hasDataTypes = table[0].containsKey('cell_type') || table.any { cells -> normaliseDataType(cells.type) in dataTypes }
    if (hasDataTypes && table[0].containsKey('data_type')) {
        error("${sheet} has both the columns 'type' and 'data_type'. Remove one.")
    }
    if (!hasDataTypes && table.any { cells -> cells.type }) {
        log.info("The sample sheet's column 'type' is read as cell_type, since it contains none of ${dataTypes.join(', ')}.")
    }
    def columnName = hasDataTypes ? 'data_type' : 'cell_type'
    return table.collect { cells -> cells.collectEntries { name, text -> [name == 'type' ? columnName : name, text] } }
}

def checkUnusedColumns(sheet, columnNames, knownNames) {
    def unusedNames = (columnNames as List) - knownNames - ['', '#line']
    def misspeltName = unusedNames.find { name -> name.matches('cel+s?t[yi]?p.{0,2}') }
    if (misspeltName) {
        error("${sheet} has a column '${misspeltName}'. Name it cell_type, or all rows would be treated as mixtures.")
    }
    if (unusedNames) {
        log.info("These columns of the sample sheet are not used: ${unusedNames.join(', ')}.")
    }
}

// The first error in a row's `cells`, or null. `paths` are the candidates for its file.
def findCellError(cells, paths, sheetRules) {
    def dataTypes = sheetRules.data_types
    def emptyColumn = ['sample', 'file'].find { column -> !cells[column] }
    if (emptyColumn) {
        return "the '${emptyColumn}' cell is empty."
    }
    if (paths.size() != 1) {
        return paths ? "'${cells.file}' could be ${paths.join(' or ')}. Use the absolute path." : "there is no file '${cells.file}'."
    }
    if (cells.data_type && !(normaliseDataType(cells.data_type) in dataTypes)) {
        return "the type must be one of ${dataTypes.join(', ')}, not '${cells.data_type}'. Cell types belong in the column cell_type."
    }
    if (!((cells.control ?: '').toLowerCase() in sheetRules.true_words + sheetRules.false_words)) {
        return "'${cells.control}' in the column control is not true or false."
    }
    if (isControl(cells, sheetRules) && !((cells.cell_type ?: '').toLowerCase() in sheetRules.missing_cell_types)) {
        return 'a control cannot have a cell_type. Clear one of the two cells.'
    }
    return null
}

def isControl(cells, sheetRules) {
    return cells.control?.toLowerCase() in sheetRules.true_words
}

// Why the file `name` cannot be used, or null.
def findFileError(name, type, bionanoFiles) {
    if (type == 'raw') {
        return "'${name}' is raw data. Basecall or align it first."
    }
    def missingNames = bionanoFiles.findAll { _expectedName, path -> path == null }.keySet()
    return missingNames ? "'${name}' needs ${missingNames.join(' and ')} in its directory." : null
}

// Why `row` cannot be a further lane of the sample in `first`, or null.
def findLaneError(first, row) {
    def difference = [type: 'data type', cell_type: 'cell type', control: 'value for control', sex: 'sex'].find { key, _description -> first[key] != row[key] }
    if (row.sample != first.sample) {
        return "has the same sample name in another letter case. Spell the lanes of one sample alike, or rename one"
    }
    if (difference) {
        return "has the same sample name and another ${difference.value}. Rows with one name are lanes, and must agree"
    }
    return row.type == 'array' ? 'has the same sample name. Arrays have no lanes, so give each its own name' : null
}

// An error message for each repeated file or invalid lane. A matrix may be repeated, since each row names one column.
def findDuplicateErrors(rows) {
    def nameGroups = rows.groupBy { row -> row.id.toLowerCase() }.values()
    def fileGroups = rows.findAll { row -> row.type != 'array' || row.idats }.groupBy { row -> (row.idats ? row.idats[0] : row.path).toUriString() }.values()
    def laneErrors = nameGroups.collectMany { group ->
        group.tail().findResults { row -> findLaneError(group[0], row)?.with { message -> "${row.location}: line ${group[0].line} ${message}." } }
    }
    return laneErrors + fileGroups.collectMany { group ->
        group.tail().collect { row -> "${row.location}: line ${group[0].line} has the same file. List each file once." }
    }
}

// An error message for each matrix that is listed both as a control and not, since all its columns are used either way.
def findSharedMatrixErrors(rows) {
    def groups = rows.findAll { row -> row.type == 'array' && !row.idats }.groupBy { row -> row.path.toUriString() }.values()
    return groups.findResults { group ->
        def control = group.find { row -> row.control }
        def other = group.find { row -> !row.control }
        control && other ? "${control.location}: line ${other.line} has the same matrix and is not a control. Put the controls in a file of their own." : null
    }
}

// A list of [meta, files]. `meta` has id, sample, type and cell_type (empty for a mixture); the first file has the data.
// A sample with several rows has `meta.lane_count`, and the files of one lane after another.
// A control has `meta.control`, and a sample of stated sex `meta.sex`. A row of IDAT files has them in `meta.idats`. Such rows become columns of one matrix for
// the controls and one for the others, and those of a matrix have equal `files`.
def readSampleSheet(sheet, detectsLongReads, hasFasta) {
    def rules = readInputRules()
    def resultRows = sheet.isDirectory() ? listResultRows(sheet, hasFasta) : []
    if (!resultRows && (sheet.isDirectory() || isIlluminaSheet(sheet, rules))) {
        def cohort = makeIdatCohortRow(sheet, rules.idat)
        def idats = cohort.idats.collect { path -> copyIfUnsafe(path) }
        def idatSheet = cohort.idat_sheet ? copyIfUnsafe(cohort.idat_sheet) : []
        return [[[id: makeSampleId(cohort.sample), sample: cohort.sample, type: 'array', cell_type: '', idats: idats, idat_sheet: idatSheet], idats.take(1)]]
    }
    def rawTable = resultRows ?: readRows(sheet, rules.sheet)
    if (!rawTable) {
        error("${sheet} has no rows below its header.")
    }
    def table = resolveTypeColumn(sheet, rawTable, rules.sheet.data_types)
    checkUnusedColumns(sheet, table[0].keySet(), rules.sheet.columns.keySet())
    def errors = []
    def detectedTypes = [:]
    def cellTypeSpellings = [:]
    def rows = table.findResults { cells ->
        def location = "${sheet}, line ${cells['#line']}"
        def paths = cells.file ? findCandidatePaths(sheet, cells.file) : []
        def cellError = findCellError(cells, paths, rules.sheet)
        def type = cellError ? null : normaliseDataType(cells.data_type) ?: detectedTypes.computeIfAbsent(paths[0]) { path -> detectDataType(path, detectsLongReads, rules) }
        def bionanoFiles = type == 'optical' && isXmap(paths[0], rules) ? findBionanoFiles(paths[0], rules.bionano) : [:]
        def message = cellError ?: findFileError(cells.file, type, bionanoFiles)
        if (message) {
            errors.add("${location}: ${message}")
            return null
        }
        // Cell types that differ only in case are one type, with the first spelling.
        def cellTypeKey = (cells.cell_type ?: '').toLowerCase()
        def cellType = cellTypeKey in rules.sheet.missing_cell_types ? '' : cellTypeSpellings.get(cellTypeKey, cells.cell_type)
        def idats = type == 'array' && isIdat(paths[0], rules.idat) ? listIdatPair(paths[0], rules.idat).collect { path -> copyIfUnsafe(path) } : []
        [id: makeSampleId(cells.sample), sample: cells.sample, type: type, cell_type: cellType, control: isControl(cells, rules.sheet), sex: rules.sheet.sexes[(cells.sex ?: '').toLowerCase()], path: paths[0], idats: idats, bionano_files: bionanoFiles, location: location, line: cells['#line']]
    }
    // A file whose type is not detected, such as a corrupt one, takes the route of the other rows.
    def defaultType = rows.any { row -> row.type } && !rows.any { row -> row.type == 'array' } ? 'counts' : 'array'
    def typedRows = rows.collect { row -> row + [type: row.type ?: defaultType] }
    failOnErrors(errors + findDuplicateErrors(typedRows) + findSharedMatrixErrors(typedRows))
    def idatRows = typedRows.findAll { row -> row.idats }.groupBy { row -> row.control }
    return typedRows.groupBy { row -> row.id }.values().collect { lanes ->
        def meta = lanes[0].subMap(['id', 'sample', 'type', 'cell_type'] + ['control', 'sex'].findAll { key -> lanes[0][key] }) + (lanes.size() > 1 ? [lane_count: lanes.size()] : [:])
        lanes[0].idats ? [meta + [idats: lanes[0].idats], idatRows[lanes[0].control][0].idats.take(1)] : [meta, lanes.collectMany { row -> listRowFiles(row) }]
    }
}
