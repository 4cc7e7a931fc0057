// Checks before any task starts that the images can be had, and otherwise names the command that builds them.

// The registry of the images that .github/workflows/images.yml publishes, or null. conf/base.config has the same rule.
def getPublishedRegistry() {
    return workflow.repository?.toLowerCase()?.find('\\bgithub\\.com[/:]([^/]+/[^/]+?)(?:\\.git)?/?$') { groups -> "ghcr.io/${groups[1]}" }
}

def hasCloudExecutor() {
    return workflow.session.config.process?.executor in ['awsbatch', 'google-batch', 'azurebatch', 'k8s']
}

// Null if `command` succeeds, and otherwise the last line of its output.
def findCommandError(command) {
    def child = new ProcessBuilder(['env'] + command*.toString()).redirectErrorStream(true).start()
    def lines = child.inputStream.text.readLines().findAll { line -> line.trim() }
    return child.waitFor() == 0 ? null : lines ? lines.last().trim() : "${command[0]} failed"
}

// Why docker or podman cannot have `image`, or null.
def findPullError(engine, image) {
    def inspectError = findCommandError([engine, 'image', 'inspect', image])
    if (inspectError && !image.startsWith('localhost/')) {
        log.info("Pulling ${image}")
        return findCommandError([engine, 'pull', '--quiet', image])
    }
    return inspectError
}

// The directories in which Nextflow looks for the images of Apptainer or Singularity: its cache, then any library.
def listImageDirectories(engine) {
    def scope = workflow.session.config[engine]
    def cache = scope.cacheDir ?: System.getenv("NXF_${engine.toUpperCase()}_CACHEDIR") ?: "${workflow.workDir}/singularity"
    return [cache, scope.libraryDir ?: System.getenv("NXF_${engine.toUpperCase()}_LIBRARYDIR")].findAll().collect { name -> file(name, glob: false) }
}

// Why Apptainer or Singularity cannot have `image`, or null. A pulled image is stored where Nextflow will find it.
def findImageFileError(engine, image) {
    def paths = listImageDirectories(engine).collect { directory -> directory.resolve(image.replaceAll('[/:]', '-') + '.img') }
    if (paths.any { path -> path.exists() }) {
        return null
    }
    if (image.startsWith('localhost/')) {
        return "there is no ${paths[0]}"
    }
    log.info("Pulling ${image}")
    paths[0].parent.mkdirs()
    def partial = paths[0].resolveSibling("${paths[0].name}.${workflow.runName}")
    def options = workflow.session.config[engine].noHttps ? ['--no-https'] : []
    def pullError = findCommandError([engine, 'pull'] + options + [partial, "docker://${image}"])
    if (!pullError) {
        partial.moveTo(paths[0])
    }
    return pullError
}

// Whether a config or Wave replaces the images, so that the default ones may never be needed.
def hasOtherImages() {
    def config = workflow.session.config
    def selectors = (config.process ?: [:]).findAll { key, value -> (value instanceof Map) && !key.contains('USER_') }
    return config.wave?.enabled || selectors.values().any { value -> value.container || (value.registry instanceof CharSequence) }
}

// The images are built and published together, so only the one that every run needs is checked.
def checkImages(settings) {
    def engine = workflow.containerEngine
    def registry = settings.registry ?: getPublishedRegistry()
    def directory = workflow.projectDir.toString()
    def makeCommand = "make -C ${directory.matches('[\\w./-]+') ? directory : "'" + directory.replace("'", "'\\''") + "'"} images"
    def image = "${registry ?: 'localhost/methcensus'}/methcensus:${workflow.manifest.version}".toString()
    def isImageFile = engine in ['apptainer', 'singularity']
    if (workflow.preview || hasOtherImages()) {
        return null
    }
    if (hasCloudExecutor() && !registry) {
        error("Cloud tasks cannot use local images. Build and push them with this command, and then add --registry REGISTRY:\n\n  ${makeCommand} PUSH=REGISTRY\n")
    }
    // On a cluster, docker or podman may be installed on the compute nodes alone.
    def isCheckable = isImageFile || (engine in ['docker', 'podman'] && workflow.session.config.process?.executor in [null, 'local'])
    def reason = hasCloudExecutor() || !isCheckable ? null : isImageFile ? findImageFileError(engine, image) : findPullError(engine, image)
    if (reason) {
        def variables = [isImageFile ? "APPTAINER=${listImageDirectories(engine)[0]}" : "RUNTIME=${engine}", registry ? "REGISTRY=${registry}" : null]
        error("The image ${image} is not here and cannot be pulled (${reason}).\nBuild the images with this command, and launch again:\n\n  ${makeCommand} ${variables.findAll().join(' ')}\n")
    }
}
