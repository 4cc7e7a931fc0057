// Checks the commands that replace tools: --caller, --selector and --estimator.

include { hasCloudExecutor } from '../images'

def hasPlaceholder(command, name) {
    return command?.template?.find("(?<!\\\$)\\{${name}}") != null
}

// Error messages for the parameter `name`. Its command must have the placeholder `required`, and may have those in `optional`.
def checkUserCommand(settings, name, required, optional) {
    def command = settings[name]
    def available = [required, 'output', 'threads'] + optional
    def used = ['input', 'sample', 'samples', 'reference', 'probes', 'fasta'].findAll { placeholder -> hasPlaceholder(command, placeholder) }
    def usesImages = workflow.containerEngine || hasCloudExecutor()
    def messages = (used - available).collect { placeholder -> "--${name} has no {${placeholder}}. It has {${available.join('}, {')}}." } +
        used.intersect(['probes', 'fasta']).findAll { parameter -> settings[parameter] == null }.collect { parameter -> "--${name} uses {${parameter}}. Set --${parameter}." } +
        [
            required in used ? null : "--${name} must be a command that reads {${required}}.",
            command?.image && !usesImages ? "--${name} names an image. Add a container profile, such as -profile docker." : null,
        ]
    return command ? messages.findAll() : []
}

def checkUserCommands(settings, hasControls, hasPurified) {
    def takesReference = hasPlaceholder(settings.estimator, 'reference')
    return checkUserCommand(settings, 'caller', 'input', ['sample', 'fasta']) +
        checkUserCommand(settings, 'selector', 'samples', ['input', 'fasta']) +
        checkUserCommand(settings, 'estimator', 'input', ['sample', 'reference', 'probes', 'fasta']) +
        [
            settings.selector && settings.extend ? '--extend needs marker-select. Remove it, or --selector.' : null,
            settings.estimator && settings.reference == 'auto' ? '--reference auto needs regress-deconv. Name a reference, or remove --estimator.' : null,
            settings.estimator && hasControls ? 'Controls need regress-deconv. Clear the column control, or remove --estimator.' : null,
            settings.estimator && !takesReference && (settings.reference != null || hasPurified) ? 'The reference would not be used, since --estimator has no {reference}.' : null,
        ].findAll()
}
