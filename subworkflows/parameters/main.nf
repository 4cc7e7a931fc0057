// --help and parameter validation, both from nextflow_schema.json, and the functions that other subworkflows share.
// Several files include this one, so it cannot include any: Nextflow 25.04's strict parser would reject them as duplicates.

def readProjectJson(name) {
    return new groovy.json.JsonSlurper().parseText(moduleDir.parent.parent.resolve(name).getText('UTF-8'))
}

// The column aliases, file names, signatures and cache location that the Python package defines.
def readInputRules() {
    return readProjectJson('assets/input_rules.json')
}

// The first 20 of `messages`, one per line, and the number of the others.
def formatMessages(messages) {
    return (messages.take(20) + (messages.size() > 20 ? ["and ${messages.size() - 20} more."] : [])).join('\n')
}

def failOnErrors(messages) {
    if (messages) {
        error(formatMessages(messages))
    }
}

def formatHelp() {
    def groups = readProjectJson('nextflow_schema.json')['$defs'].values().collect { group ->
        def lines = group['properties'].collect { name, rule ->
            def defaultText = rule['default'] ? " (default: ${rule['default']})" : ''
            "  --${name.padRight(20)}${rule.description}${rule['enum'] ? ': ' + rule['enum'].join(', ') : ''}${defaultText}"
        }
        ([group.title] + lines).join('\n')
    }
    def usage = "nextflow run ${workflow.manifest.name} -profile docker --input samplesheet.csv --reference blood --outdir results"
    return ([workflow.manifest.description + '.', '  ' + usage] + groups + 'See docs/pipeline.md.').join('\n\n')
}

// Nextflow's task scripts let the shell expand globs and variables in a path, and container runtimes split mounts at
// colons and commas. If `path` has such a character, this returns a copy in the work directory with a sanitised name.
def copyIfUnsafe(path) {
    def isLocal = path.scheme == 'file'
    def text = isLocal ? path.toRealPath().toString() : path.name
    def isUnsafe = text.find('[*?\\[{]|\\$(?!\\()') || (isLocal && workflow.containerEngine && path.parent.toString().find('[:,]'))
    if (!isUnsafe) {
        return path
    }
    def copy = workflow.workDir.resolve("inputs/${path.parent.toUriString().md5()}/${sanitiseFileName(path.name)}")
    if (!copy.exists() || copy.size() != path.size() || copy.lastModified() < path.lastModified()) {
        copy.parent.mkdirs()
        path.copyTo(copy)
    }
    return copy
}

def sanitiseFileName(name) {
    return name.replaceAll('[^A-Za-z0-9._-]') { character -> '_' + character.md5().take(2) }
}

// `path`, followed by those of `siblingNames` that exist in its directory, such as indexes. They are staged together.
def listWithSiblings(path, siblingNames) {
    def siblings = siblingNames.collect { name -> path.resolveSibling(name) }.findAll { sibling -> sibling.exists() }
    return ([path] + siblings).collect { member -> copyIfUnsafe(member) }
}

// The names of the files in the directory of `path`. A web server's directory cannot be listed.
def listSiblingNames(path) {
    return path.scheme in ['http', 'https', 'ftp'] ? [] : path.parent.listFiles()*.name
}

def isPublishedName(text, rule) {
    return text.toLowerCase() in (rule.examples ?: []) && !file(text, glob: false).isFile()
}

// Why `text` violates the schema's `rule`, as the predicate of a sentence, or null if it is valid.
def findParameterError(text, rule) {
    if (rule.type == 'boolean') {
        return text.toLowerCase() in ['true', 'false'] ? null : "must be true or false, not '${text}'"
    }
    if (text in ['', 'true']) {
        return 'needs a value'
    }
    if (rule.maximum != null) {
        def isNumber = rule.type == 'integer' ? text.isInteger() : text.isBigDecimal()
        def isInRange = isNumber && text.toBigDecimal() >= rule.minimum && text.toBigDecimal() <= rule.maximum
        return isInRange ? null : "must be ${rule.type == 'integer' ? 'an integer' : 'a number'} from ${rule.minimum} to ${rule.maximum}, not '${text}'"
    }
    if (rule.type == 'integer') {
        return text.isInteger() && text.toInteger() >= rule.minimum ? null : "must be an integer of at least ${rule.minimum}, not '${text}'"
    }
    if (rule['enum'] && !(text.toLowerCase() in rule['enum'])) {
        return "must be one of ${rule['enum'].join(', ')}, not '${text}'"
    }
    if (rule.pattern && !text.toLowerCase().matches(rule.pattern)) {
        return "cannot be '${text}'. It must be ${rule.errorMessage}"
    }
    if (rule.format == 'path' && !file(text, glob: false).exists()) {
        return "names '${text}', which is not a file or a directory"
    }
    if ((rule.format == 'file-path' || rule.examples) && !isPublishedName(text, rule) && !file(text, glob: false).isFile()) {
        return "names '${text}', which is not a file" + (rule.examples ? " or one of ${rule.examples.join(', ')}" : '')
    }
    return null
}

// A map of the `image`, if `text` starts with one, the `template`, and the `scripts` to stage. These are the files that
// words starting with ./ or ../ name, and in the template they become {script0}, {script1} and so on.
def parseUserCommand(text) {
    def image = text.find('^\\s*docker://(\\S+)') { groups -> groups[1] }
    def scripts = []
    def template = (text - ~/^\s*docker:\/\/\S+/).trim().replaceAll('(?<![^\\s=])\\.\\.?/[^\\s;|&<>()\'"]+') { word ->
        def path = file(word, glob: false)
        if (path.isFile() && !(path in scripts)) {
            scripts.add(path)
        }
        path.isFile() ? "{script${scripts.indexOf(path)}}" : word
    }
    return [image: image, template: template, scripts: scripts.collect { path -> copyIfUnsafe(path) }]
}

// The last input of USER_COMMAND, for the parameter `name`. Its output file ends in `suffix`.
def getUserCommand(settings, name, suffix) {
    return settings[name] ? [[image: settings[name].image, template: settings[name].template, suffix: suffix], settings[name].scripts] : [[:], []]
}

def parseParameter(name, text, rule) {
    if (rule.type != 'string') {
        return rule.type == 'boolean' ? text.toBoolean() : rule.type == 'integer' ? text.toInteger() : text.toBigDecimal()
    }
    if (rule['enum'] || rule.pattern || isPublishedName(text, rule)) {
        return text.toLowerCase()
    }
    if (name == 'fasta') {
        def fasta = file(text, glob: false)
        return listWithSiblings(fasta, [fasta.name + '.fai', fasta.name + '.gzi'])
    }
    if (name == 'calibration') {
        // A calibration written by version 0.1.0 is identified by the QC file in its directory.
        def calibration = file(text, glob: false)
        return listWithSiblings(calibration, [calibration.name - ~/\.calibration\.tsv$/ + '.qc.json'])
    }
    if (name == 'manifest') {
        // The chromosomes and extension bases of NAME.ordering.tsv.gz are in files of the same stem.
        def manifest = file(text, glob: false)
        def companionPattern = "\\Q${manifest.name - ~/\.ordering.*/}\\E\\.(.*\\.coord|typeI_ext)\\.tsv.*"
        return listWithSiblings(manifest, listSiblingNames(manifest).findAll { sibling -> sibling.matches(companionPattern) }.sort())
    }
    if (name in ['caller', 'selector', 'estimator']) {
        return parseUserCommand(text)
    }
    if (name == 'input') {
        return file(text, glob: false)
    }
    return rule.format == 'file-path' || rule.examples ? copyIfUnsafe(file(text, glob: false)) : text
}

// The number of insertions, deletions, substitutions and swaps of neighbours that turn `left` into `right`, up to `limit` + 1.
def computeEditDistance(left, right, limit) {
    if (!left || !right || left == right) {
        return Math.abs(left.size() - right.size())
    }
    if (left[0] == right[0]) {
        return computeEditDistance(left.drop(1), right.drop(1), limit)
    }
    def edits = [[1, 0], [0, 1], [1, 1]] + (left.take(2) == right.take(2).reverse() ? [[2, 2]] : [])
    return limit == 0 ? 1 : 1 + edits.collect { counts -> computeEditDistance(left.drop(counts[0]), right.drop(counts[1]), limit - 1) }.min()
}

// The one of `knownNames` of which `name` is a likely misspelling, or null. Long names may have two errors.
def findIntendedName(name, knownNames) {
    def letters = name.toLowerCase().replaceAll('[_-]', '')
    def distances = knownNames.collectEntries { known -> [known, computeEditDistance(letters, known.replace('_', ''), 2)] }
    return distances.findAll { known, distance -> distance <= (known.size() < 8 ? 1 : 2) }.min { entry -> entry.value }?.key
}

// The names of the parameters that are on the command line or in a local -params-file, as opposed to a config.
def listExplicitNames() {
    def location = workflow.commandLine?.find("-params-file[ =]'?([^\\s']+)") { groups -> groups[1] }
    def paramsFile = location && !location.contains('://') ? file(location, glob: false) : null
    def fileText = paramsFile?.isFile() ? paramsFile.text : ''
    return params.keySet().findAll { name ->
        workflow.commandLine?.find("\\s'?--\\Q${name}\\E(?![\\w-])") || fileText.find("(?m)(?:^|\")\\Q${name}\\E\"?\\s*:")
    }
}

// An error message for each unknown parameter, except those that belong to a config of the user or the site.
def checkParameterNames(unknownNames, knownNames, explicitNames) {
    def otherConfigs = workflow.configFiles.findAll { path -> path.isFile() && path.parent != workflow.projectDir }*.text.join('\n')
    return unknownNames.findResults { name ->
        def intendedName = findIntendedName(name, knownNames)
        def isReadByConfig = otherConfigs.find("\\bparams\\.\\Q${name}\\E\\b(?!\\s*=[^=])")
        def isSetByConfig = !(name in explicitNames) || otherConfigs.find("\\b\\Q${name}\\E\\s*=")
        def advice = intendedName ? "Did you mean --${intendedName}?" : 'See --help.'
        isReadByConfig || (isSetByConfig && !intendedName) ? null : "There is no parameter --${name}. ${advice} If a config needs it, add it to --ignore_params."
    }
}

def checkParameters() {
    return parseParameters(params, listExplicitNames())
}

// Those of `parameters` that are set, as booleans, integers, files and strings. The command line passes them all as strings.
def parseParameters(parameters, explicitNames) {
    def rules = readProjectJson('nextflow_schema.json')['$defs'].values().collectEntries { group -> group['properties'] }
    def rawValues = rules.keySet().findAll { name -> parameters[name] != null }.collectEntries { name -> [name, parameters[name].toString()] }
    def unknownNames = parameters.keySet() - rules.keySet() - (rawValues.ignore_params ?: '').tokenize(', ')
    def nameErrors = checkParameterNames(unknownNames, rules.keySet(), explicitNames)
    def valueErrors = rawValues.findResults { name, text ->
        def message = findParameterError(text, rules[name])
        message ? "--${name} ${message}." : null
    }
    failOnErrors(nameErrors + (rawValues.input != null ? [] : ['--input is missing. Set it to the sample sheet, or see --help.']) + valueErrors)
    if (unknownNames) {
        log.info("These parameters are not methcensus's, and are left to the config: ${unknownNames.sort().join(', ')}.")
    }
    def settings = rawValues.collectEntries { name, text -> [name, parseParameter(name, text, rules[name])] }
    def methods = (settings.method ?: '').tokenize(',')
    // Calibration, the choice of reference, components, most normalisations and some methods are fitted to all samples at once, so they cannot be batched.
    def needsCohort = settings.calibrate != null || settings.reference == 'auto' || settings.components != null || !(settings.normalise in [null, 'none'])
    return settings + [
        raw_values: rawValues,
        explicit_names: explicitNames,
        methods: methods,
        single_batch: needsCohort || !methods.disjoint(rules.method['x-cohort']),
        uses_unknowns: !methods.disjoint(rules.unknowns['x-methods']),
    ]
}

// The file parameter `name` as a module input: [] if it is not set.
def getOptionalFile(settings, name) {
    return settings.getOrDefault(name, [])
}
