// Splitting, batching and collecting the sheet's rows and their files.

def selectPurified(rows) {
    return rows.findAll { row -> row[0].cell_type }
}

def selectMixtures(rows) {
    return rows.findAll { row -> !row[0].cell_type }
}

// Controls are among the mixtures, since they take the same route.
def selectControls(rows) {
    return rows.findAll { row -> row[0].control }
}

// Short tasks process samples in batches, so that a large study does not start an interpreter for each sample.
// Whether a batch starts at `row` depends on that row alone. A new row therefore changes only its own batch, and
// -resume reuses the others. A batch has `batchSize` samples on average, or fewer if their files exceed 200 MB.
def startsBatch(row, batchSize) {
    def uniformHash = Integer.parseInt(row[0].id.md5().take(6), 16) / 0x1000000
    return uniformHash * batchSize < 1 || uniformHash * 200000000 < row[1][0].size()
}

// A map from each row's id to the key of its batch. The first ten rows have a task each, so a small study is not batched.
// If `batchSize` is 0, all rows are in one batch.
def assignBatches(rows, batchSize) {
    def batches = []
    rows.eachWithIndex { row, index ->
        if (!batches || (batchSize && (index <= 10 || startsBatch(row, batchSize)))) {
            batches.add([])
        }
        batches.last().add(row[0].id)
    }
    return batches.collectMany { ids -> ids.collect { id -> [id, groupKey(ids[0], ids.size())] } }.collectEntries()
}

// Groups `items`, a channel of [meta, file] for `rows`, into [meta, files] with `meta.samples` in the order of the files.
// A batch is emitted without the samples whose upstream tasks failed. If there are controls, all rows are in one batch,
// and `meta.controls` has a boolean for each file.
def groupIntoBatches(items, rows, batchSize) {
    def keys = assignBatches(rows, selectControls(rows) ? 0 : batchSize)
    return items
        .map { meta, path -> [keys[meta.id], [meta, path]] }
        .groupTuple(remainder: true)
        .filter { _key, members -> selectControls(members).size() < members.size() }
        .map { _key, members ->
            def sorted = members.sort(false) { member -> member[0].id }.sort { member -> member[0].control ? 1 : 0 }
            def controls = selectControls(sorted) ? [controls: sorted.collect { member -> member[0].control as boolean }] : [:]
            def id = sorted[0][0].id + (sorted.size() > 1 ? "_and_${sorted.size() - 1}_more" : '')
            [[id: id.toString(), samples: sorted.collect { member -> member[0].sample }] + controls, sorted.collect { member -> member[1] }]
        }
}

// Collects `items`, a channel of [meta, file] for the purified `rows`, into one [meta, files] with `meta.samples` and
// `meta.cell_types`. Nothing is emitted if any sample failed, since a reference without it would bias the fractions.
def collectPurified(items, rows, id) {
    def rowIndices = rows.withIndex().collectEntries { row, index -> [row[0].id, index] }
    return items
        .toSortedList { left, right -> rowIndices[left[0].id] <=> rowIndices[right[0].id] }
        .filter { members -> members && members.size() == rows.size() }
        .map { members ->
            def metas = members.collect { member -> member[0] }
            [[id: id, samples: metas*.sample, cell_types: metas*.cell_type], members.collect { member -> member[1] }]
        }
}

// The input of MARKER_SELECT for --extend: `purified`, a channel of [meta, files], with `reference` and any `probes` appended.
def appendExtendedReference(purified, reference, probes) {
    return purified
        .combine(reference)
        .combine(probes.map { table -> [[table].findAll { path -> path instanceof Path }] })
        .map { meta, files, table, probeTables -> [meta + [extend: true, has_probes: !probeTables.isEmpty()], files + [table] + probeTables] }
}

// The reference input of REGRESS_DECONV, from the value channel `reference`: with --groups, that table follows it.
def appendGroups(reference, settings) {
    return reference.map { table -> settings.groups != null && (table instanceof Path) ? [table, settings.groups] : table }
}

// A value channel of all the files in `items`, a channel of [meta, files], sorted by name.
def collectSortedFiles(items) {
    return items.flatMap { _meta, files -> (files instanceof Collection) ? files : [files] }.toSortedList { left, right -> left.name <=> right.name }
}

// A value channel of the one file in `items`, a channel of [meta, file]. It emits nothing if the task failed.
def collectSingleFile(items) {
    return items.map { _meta, path -> path }.collect().map { paths -> paths[0] }
}
