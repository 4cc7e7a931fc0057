// Fetches published tables in tasks of their own, so that every other task gets them as staged inputs.

include { FETCH_REFERENCE } from '../../modules/fetch_reference'
include { FETCH_REFERENCE as FETCH_LOCALLY } from '../../modules/fetch_reference'
include { hasCloudExecutor } from '../images'
include { readInputRules } from '../parameters'
include { detectArrayType } from '../samplesheet/detection'

// A --mirror that is a directory has to be staged. A URL is passed to the tool by conf/modules.config.
def getMirrorDirectory(settings) {
    return settings.mirror && !settings.mirror.matches('https?://.*') ? file(settings.mirror, checkIfExists: true, glob: false) : []
}

// The directory that `methcensus references` uses on this machine, so that prefetched tables are reused.
def getCacheDirectory(environment) {
    def cacheRules = readInputRules().cache
    def homeDirectory = environment.HOME ?: System.getProperty('user.home')
    def userCache = environment[cacheRules.user_cache_variable] ?: cacheRules.default_user_cache.replace('~', homeDirectory)
    return file(environment[cacheRules.variable] ?: "${userCache}/${cacheRules.subdirectory}", glob: false)
}

def listCachedNames() {
    def directory = getCacheDirectory(System.getenv())
    return directory.isDirectory() ? directory.listFiles()*.name : []
}

// The cache directory as a module input: [] if it cannot be created, or if a remote task would get an empty copy.
def getCacheInput(isLocal) {
    def directory = getCacheDirectory(System.getenv())
    return (isLocal ? directory.isDirectory() || directory.toFile().mkdirs() : listCachedNames()) ? directory : []
}

// The names of the manifests for the IDAT files in `rows`. A user's --manifest needs at most their control probes.
def listManifestNames(rows, settings) {
    def idatRules = readInputRules().idat
    def idats = rows.collectMany { row -> row[0].idats ?: [] }.findAll { path -> path.name.find('(?i)grn') }
    if (!idats || (settings.manifest != null && (settings.control_probes != null || !settings.manifest[0].name.contains('.ordering.')))) {
        return []
    }
    def types = settings.array ? [settings.array] : idats.findResults { path -> detectArrayType(path, idatRules) }.toUnique().sort()
    return types.collect { type -> type + idatRules.manifest_suffix }
}

// The tables by which --components names its components and finds the sex chromosomes.
def listAtlasNames() {
    def rules = readInputRules().references
    def cachedNames = listCachedNames().collect { name -> name.tokenize('.').first() }
    return rules.component_atlases + rules.component_atlases_if_cached.findAll { name -> name in cachedNames } + 'positions'
}

// The `meta` input of a fetching task for each published name. `role` is the output of REFERENCES that it belongs to.
// The run does not need an optional table, and subworkflows/summary ignores its failure by the end of its id.
def listFetches(plan, settings) {
    def probes = plan.needs_positions ? 'positions' : settings.probes
    def namesByRole = [
        reference: (settings.reference instanceof String) ? [settings.reference] : [],
        probes: (probes instanceof String) ? [probes] : [],
        manifests: listManifestNames(plan.arrays, settings),
        atlases: settings.components ? listAtlasNames() : settings.phenotype && plan.arrays && settings.probes == null ? ['positions'] : [],
    ]
    return namesByRole.collectMany { role, names ->
        def isOptional = role == 'atlases' || (role == 'manifests' && settings.manifest != null)
        names.collect { name -> [id: isOptional ? name + ' (optional)' : name, name: name, role: role, optional: isOptional] }
    }
}

// A map for each table among a task's `files`, of its path, its name in a cache and its checksum. A stub lists none.
def listFetchedTables(files) {
    def qc = files.find { path -> path.name.endsWith('.qc.json') }
    def tables = qc.size() > 0 ? new groovy.json.JsonSlurper().parseText(qc.text).tables : []
    return tables.collect { table ->
        def converted = files.find { path -> path.name.endsWith(".${table.name}.tsv") }
        def original = files.find { path -> path.name.endsWith(".${table.name}") }
        [path: converted ?: original, name: converted ? "${table.name}.${table.sha256.take(8)}.tsv" : table.name, checksum: table.sha256]
    }
}

// Copies `tables` to a directory called `name`. Its path depends on their checksums alone, so -resume reuses later
// tasks after a new fetch. Returns the directory if `isDirectory`, and otherwise the only table.
def storeTables(name, tables, isDirectory) {
    def directory = workflow.workDir.resolve("published/${[workflow.manifest.version, tables*.checksum.sort(), tables*.name.sort()].toString().sha256()}/${name}")
    directory.mkdirs()
    def copies = tables.collect { table ->
        def copy = directory.resolve(isDirectory ? table.name : "${name}.tsv")
        if (!copy.exists() || copy.size() != table.path.size()) {
            table.path.copyTo(copy)
        }
        copy
    }
    return copies ? (isDirectory ? directory : copies[0]) : []
}

// A value channel of the tables of `role`: a file, a cache directory, or `fallback` if none is fetched.
// `fetched` is a channel of [meta, files]. Nothing is emitted if a required table is missing.
def collectRole(fetched, fetches, role, fallback) {
    def metas = fetches.findAll { meta -> meta.role == role }
    def isNamed = role in ['reference', 'probes']
    return fetched
        .filter { item -> item[0].role == role }
        .toList()
        .filter { items -> metas.every { meta -> meta.optional } || items.size() == metas.size() }
        .map { items ->
            def tables = items.collectMany { item -> listFetchedTables(item[1]) }.unique { table -> table.name }
            metas ? storeTables(isNamed ? metas[0].name : role, tables, !isNamed || tables.size() > 1) : fallback == null ? [] : fallback
        }
}

workflow REFERENCES {
    take:
    plan // `arrays` are the rows of arrays, and `needs_positions` whether the probe positions of every assembly are needed
    settings

    main:
    fetches = listFetches(plan, settings)
    // A cluster's nodes may have no network, and the launching machine has the cache. A cloud shares no files with it.
    is_local = workflow.workDir.scheme == 'file' && !hasCloudExecutor()
    cache = fetches ? getCacheInput(is_local) : []
    mirror = getMirrorDirectory(settings)
    FETCH_LOCALLY(channel.fromList(is_local ? fetches : []), mirror, cache)
    FETCH_REFERENCE(channel.fromList(is_local ? [] : fetches), mirror, cache)
    fetched = FETCH_LOCALLY.out.all.mix(FETCH_REFERENCE.out.all)

    reference = collectRole(fetched, fetches, 'reference', settings.reference)
    probes = collectRole(fetched, fetches, 'probes', settings.probes)
    manifests = collectRole(fetched, fetches, 'manifests', null)
    atlases = collectRole(fetched, fetches, 'atlases', null)
    versions = FETCH_LOCALLY.out.versions.mix(FETCH_REFERENCE.out.versions)

    emit:
    reference // a value channel: the file, a cache directory, or []
    probes // likewise
    manifests // a value channel: a cache directory, or []
    atlases // likewise, of the tables that --components and the Manhattan plot use if they are available
    versions
}
