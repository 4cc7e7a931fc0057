// Parses the sample sheet's delimited text, as spreadsheets save it. `sheetRules` is `sheet` in assets/input_rules.json.

def splitCells(line, separator) {
    def cellPattern = java.util.regex.Pattern.compile('\\G *(?:"((?:[^"]|"")*)" *|([^' + separator + ']*))[' + separator + ']')
    def cells = cellPattern.matcher(line + separator).collect { groups -> groups[1] != null ? groups[1].replace('""', '"') : groups[2] }
    return cells.collect { text -> text.replace('\u00A0', ' ').trim() }
}

// The normalised names in `line`. Of a column's aliases, the first that is present is replaced by the column's name.
def parseColumnNames(line, separator, sheetRules) {
    def keys = splitCells(line, separator).collect { text ->
        text.toLowerCase().toList().findAll { character -> !sheetRules.ignored_characters.contains(character) }.join('')
    }
    def namesByKey = sheetRules.columns.collectEntries { name, aliases -> [aliases.find { alias -> alias in keys }, name] }
    return keys.collect { key -> namesByKey[key] ?: key }
}

// Rows as maps from column name to text, with the line number under '#line'. Skips titles above the header and empty rows.
def readRows(sheet, sheetRules) {
    def lines = sheet.getText('UTF-8').replace('\uFEFF', '').readLines()
    if (lines.any { line -> line.contains('\uFFFD') || line.contains('\u0000') }) {
        error("${sheet} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    }
    def findSeparator = { line -> sheetRules.separators.find { candidate -> parseColumnNames(line, candidate, sheetRules).containsAll(['sample', 'file']) } }
    def headerIndex = lines.findIndexOf { line -> findSeparator.call(line) != null }
    if (headerIndex < 0) {
        error("${sheet} has no header with the columns 'sample' and 'file'.")
    }
    def separator = findSeparator.call(lines[headerIndex])
    def columnNames = parseColumnNames(lines[headerIndex], separator, sheetRules)
    def duplicateName = columnNames.find { name -> name && columnNames.count(name) > 1 }
    if (duplicateName) {
        error("${sheet} has more than one column named '${duplicateName}'. Remove one.")
    }
    return lines
        .withIndex()
        .drop(headerIndex + 1)
        .collect { line, index -> [splitCells(line, separator), index + 1] }
        .findAll { cells, _lineNumber -> cells.any { text -> text } }
        .collect { cells, lineNumber ->
            if (cells.drop(columnNames.size()).any { text -> text }) {
                error("${sheet}, line ${lineNumber}: there are more cells than columns. Quote cells that contain '${separator}'.")
            }
            [columnNames, cells + [''] * columnNames.size()].transpose().collectEntries() + ['#line': lineNumber]
        }
}
