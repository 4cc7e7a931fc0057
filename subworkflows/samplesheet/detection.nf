// Detects a file's data type, which selects its route. Each tool detects the exact format itself.
// `rules` is the content of assets/input_rules.json.

// Up to `byteCount` bytes from the start of `path`, decompressed if they are gzip, as Latin-1 text.
// A read error is left for the file's task to report.
def readHead(path, byteCount) {
    def bytes = java.nio.ByteBuffer.allocate(byteCount).array()
    try {
        path.withInputStream { unbuffered ->
            def stream = new BufferedInputStream(unbuffered)
            stream.mark(2)
            def isGzip = stream.readNBytes(2).encodeHex().toString() == '1f8b'
            stream.reset()
            def decompressed = isGzip ? new java.util.zip.GZIPInputStream(stream) : stream
            decompressed.readNBytes(bytes, 0, byteCount)
        }
    }
    catch (IOException exception) {
        log.debug("Only part of ${path} could be read: ${exception}")
    }
    // Removes a UTF-8 byte order mark, and the part of the buffer that was not filled.
    return new String(bytes, 'ISO-8859-1').replaceAll('\\A\\xEF\\xBB\\xBF|(?<!\\x00)\\x00++\\z', '')
}

def detectTypeByName(name, rules) {
    return rules.name_rules.find { rule -> name.find(rule.name) != null }?.type
}

def detectTypeByContent(text, rules) {
    def firstRow = text.readLines().find { line -> line.find("^(?:${rules.header_line})") == null }?.tokenize()?.join(' ')
    return rules.content_rules.find { rule -> rule.row ? firstRow?.matches(rule.row) : text.find('(?m)' + rule.text) != null }?.type
}

// Null if no rule matches. Reads with MM tags are 'long_reads' if `detectsLongReads`, since only then does the route differ.
def detectDataType(path, detectsLongReads, rules) {
    def type = detectTypeByName(path.name, rules) ?: detectTypeByContent(readHead(path, 4096), rules)
    def hasModificationTags = type == 'reads' && detectsLongReads && readHead(path, 1000000).find('M[Mm]:?Z:?C\\+')
    return hasModificationTags ? 'long_reads' : type
}

// Whether an optical sample's file is an XMAP, as opposed to a molecule table.
def isXmap(path, rules) {
    return detectTypeByName(path.name, rules) == 'optical' || readHead(path, 4096).readLines().any { line ->
        rules.bionano.xmap_signatures.any { signature -> line.startsWith(signature) }
    }
}

// Whether the file `reference` has the coordinates of its markers.
def hasCoordinates(reference, rules) {
    return readHead(reference, 4096).find(rules.references.coordinate_header) != null
}

// The array type of the IDAT file `path`, by its number of bead addresses. Null if that is unknown or the file is corrupt.
def detectArrayType(path, idatRules) {
    def readBuffer = { byteCount ->
        java.nio.ByteBuffer.wrap(readHead(path, byteCount).padRight(byteCount, '\u0000').getBytes('ISO-8859-1')).order(java.nio.ByteOrder.LITTLE_ENDIAN)
    }
    // After a header of 16 bytes, each field has a code of 2 bytes and an offset of 8.
    def head = readBuffer.call(4096)
    def entryOffset = (0..<100).collect { index -> 16 + 10 * index }.find { start -> head.getShort(start) == idatRules.address_count_field }
    def offset = entryOffset ? head.getLong(entryOffset + 2) : -1
    def addressCount = offset < 0 || offset > 20000000 ? 0 : (offset < 4092 ? head : readBuffer.call(offset.intValue() + 4)).getInt(offset.intValue())
    return idatRules.address_counts.find { _name, ranges -> ranges.any { range -> range[0] <= addressCount && addressCount <= range[1] } }?.key
}
