// Assigns each row to a route, and checks that the parameters provide the inputs of that route.

include { failOnErrors ; readInputRules } from '../parameters'
include { hasCoordinates } from '../samplesheet/detection'
include { checkUserCommands ; hasPlaceholder } from './commands'
include { selectControls ; selectMixtures ; selectPurified } from './rows'

def formatSampleNames(rows) {
    def names = rows.take(3).collect { meta, _files -> "'${meta.sample}'" }.join(', ')
    return rows.size() > 3 ? "${names} and ${rows.size() - 3} more" : names
}

// An error message if `rows` have fewer than two cell types, else null. If `isOptional`, they may also have none.
def checkCellTypeCount(rows, description, isOptional) {
    def cellTypes = selectPurified(rows).collect { meta, _files -> meta.cell_type }.unique()
    def isValid = cellTypes.size() >= 2 || !rows || (isOptional && !cellTypes)
    return isValid ? null : "The ${description} (${formatSampleNames(rows)}) need purified samples of two or more cell types, and the sheet has ${cellTypes.size()}."
}

def hasReferenceFreeEstimator(settings) {
    return settings.estimator && !hasPlaceholder(settings.estimator, 'reference')
}

// The origin of the reference for sequencing mixtures: 'purified' rows, the --reference 'parameter', 'arrays',
// the 'samples' themselves (components, purity from controls, or an --estimator that takes no reference), or null.
def selectReferenceOrigin(sequencing, arrays, settings) {
    def extendsArrays = settings.extend && selectPurified(arrays)
    def origins = [purified: selectPurified(sequencing), parameter: settings.reference != null && !extendsArrays, arrays: extendsArrays || (selectPurified(arrays) && settings.probes != null)]
    origins.samples = settings.components || selectControls(sequencing) || hasReferenceFreeEstimator(settings)
    return origins.find { _origin, isAvailable -> isAvailable }?.key
}

// An error message for each of the parameters `names` that is set, unless `isUsed`.
// A config's value gets a warning instead, since a site may set it for all runs.
def checkUnusedParameters(settings, names, isUsed, reason) {
    def unusedNames = isUsed ? [] : (names - (settings.ignore_params ?: '').tokenize(', ')).findAll { name -> settings[name] != null && settings[name] != false }
    (unusedNames - (settings.explicit_names ?: [])).each { name -> log.warn("The config's parameter ${name} has no effect, since ${reason}.") }
    return unusedNames.findAll { name -> name in settings.explicit_names }.collect { name -> "--${name} has no effect, since ${reason}. Remove it." }
}

// Error messages for the controls among `rows`, which are the `description` of one route.
def checkControls(rows, description, settings) {
    def controls = selectControls(rows)
    def messages = [
        controls.size() == selectMixtures(rows).size() ? "The controls (${formatSampleNames(controls)}) would not be used: there are no other ${description} to compare with them." : null,
        settings.components ? "--components takes no controls (${formatSampleNames(controls)}). Remove the parameter, or clear the column control." : null,
        settings.methods && settings.methods.disjoint(['controls', 'all']) ? "The controls (${formatSampleNames(controls)}) are used only by the method controls. Add it to --method, or remove --method." : null,
    ]
    return controls ? messages.findAll() : []
}

// Whether sequencing samples need published probe positions for `reference`: to locate its markers, or to detect their assembly.
def dependsOnPositions(reference) {
    if (reference instanceof String) {
        return !(reference in readInputRules().references.with_fragment_classes)
    }
    return reference != null && !hasCoordinates(reference, readInputRules())
}

// An error message for each column that the parameters name and a text --phenotype_sheet lacks, so that a typing error
// stops the run now and not after its last sample. The commands check the rest.
def checkTraitColumns(settings) {
    def normalise = { text -> text.toLowerCase().replaceAll('[^a-z0-9]', '') }
    def isText = settings.phenotype_sheet?.name?.matches('(?i).*\\.(csv|tsv|txt)')
    def content = isText ? normalise.call(settings.phenotype_sheet.getText('ISO-8859-1')) : null
    def names = [settings.phenotype, settings.subject].findAll() + (settings.covariates ?: '').tokenize(',')*.trim()
    return names.findAll { name -> isText && !content.contains(normalise.call(name)) }.collect { name -> "${settings.phenotype_sheet} has no column '${name}'." }
}

def planRoutes(rows, settings) {
    def selectByType = { types -> rows.findAll { row -> row[0].type in types } }
    def hasPairs = settings.links != null || settings.pairs != null
    def arrays = selectByType.call(['array'])
    def opticalMaps = selectByType.call(['optical'])
    def longReads = hasPairs ? selectByType.call(['long_reads']) : []
    def sequencing = selectByType.call(['counts', 'fragments', 'reads'] + (hasPairs ? [] : ['long_reads']))
    def referenceOrigin = selectReferenceOrigin(sequencing, arrays, settings)
    def subpopulations = settings.subpopulations || referenceOrigin == null
    def arraysNeedReference = selectMixtures(arrays) && !selectPurified(arrays)
    def arraysLackReference = arraysNeedReference && settings.reference == null
    def sequencingNeedsReference = referenceOrigin == 'parameter' && sequencing
    def crams = rows.findAll { row -> row[1].any { path -> path.name.toLowerCase().endsWith('.cram') } }
    def extendsReference = settings.extend && selectPurified(arrays + sequencing)
    def needsPositions = ((sequencingNeedsReference && !settings.estimator) || (settings.extend && sequencing)) && settings.probes == null && dependsOnPositions(settings.reference)
    def lacksMolecules = hasPairs && !opticalMaps && !longReads
    failOnErrors(
        [
            settings.extend ? null : checkCellTypeCount(arrays, 'arrays', true),
            settings.extend ? null : checkCellTypeCount(sequencing, 'sequencing samples', true),
            checkCellTypeCount(opticalMaps, 'optical maps', false),
            checkCellTypeCount(longReads, 'long reads', false),
            arraysLackReference && !settings.components && !selectControls(arrays) && !hasReferenceFreeEstimator(settings) ? "The arrays (${formatSampleNames(arrays)}) need a reference. Set --reference or --components, or add rows with a cell_type, or controls." : null,
            settings.components && (settings.reference != null || selectPurified(arrays + sequencing)) ? '--components finds cell types without a reference. Remove it, or --reference and the rows with a cell_type.' : null,
            selectControls(opticalMaps + longReads) ? "ep-pairs takes no controls (${formatSampleNames(selectControls(opticalMaps + longReads))}). Clear their column control." : null,
            settings.reference != null && !arraysNeedReference && !sequencingNeedsReference && !settings.extend ? '--reference would not be used: rows with a cell_type build the reference. Remove the parameter or those rows, or add --extend.' : null,
            settings.subpopulations && !selectMixtures(sequencing) ? '--subpopulations needs counts or reads without a cell_type, and the sheet has none.' : null,
            settings.extend && (!extendsReference || settings.reference in [null, 'auto']) ? '--extend needs a --reference other than auto, and rows with the cell_type to add to it.' : null,
            settings.extend && settings.marker_tool == 'udmr-scan' ? '--extend needs --marker_tool marker-select.' : null,
            settings.estimator && sequencing && referenceOrigin == null ? "--estimator has {reference}, and there is none for ${formatSampleNames(sequencing)}. Set --reference, or add rows with a cell_type." : null,
            crams && !settings.fasta ? "CRAM files (${formatSampleNames(crams)}) need --fasta." : null,
            opticalMaps && !hasPairs ? "Optical maps (${formatSampleNames(opticalMaps)}) need --links and --genes, or --pairs." : null,
            lacksMolecules ? "--links and --pairs are for optical maps and long reads, and the sheet has none. For a CRAM of long reads, set the type to 'long_reads'." : null,
            settings.links != null && settings.pairs != null ? 'Set --links or --pairs, not both.' : null,
            (settings.phenotype == null) != (settings.phenotype_sheet == null) ? '--phenotype and --phenotype_sheet need each other.' : null,
            settings.links != null && settings.genes == null ? '--links needs --genes.' : null,
            settings.calibrate != null && settings.calibration != null ? 'Set --calibrate or --calibration, not both.' : null,
        ].findAll() + checkTraitColumns(settings) + checkControls(arrays, 'arrays', settings) + checkControls(sequencing, 'sequencing samples', settings) +
            checkUserCommands(settings, selectControls(arrays + sequencing), selectPurified(arrays + sequencing))
    )
    def estimatesFractions = selectMixtures(arrays) || (referenceOrigin && selectMixtures(sequencing))
    def runsRegressDeconv = estimatesFractions && !settings.estimator
    def rowsWithoutReference = selectMixtures((arraysLackReference ? arrays : []) + (referenceOrigin == 'samples' ? sequencing : []))
    def fitsReference = (selectMixtures(arrays) && !arraysLackReference) || (!(referenceOrigin in [null, 'samples']) && selectMixtures(sequencing))
    def runsHmmDeconv = subpopulations && selectMixtures(sequencing)
    def runsMarkerSelect = !settings.selector && (selectPurified(arrays) || (selectPurified(sequencing) && settings.marker_tool == 'marker-select'))
    failOnErrors(
        [
            checkUnusedParameters(settings, ['method', 'normalise', 'raw', 'include_types', 'exclude_types', 'calibrate', 'calibration'], runsRegressDeconv && !rowsWithoutReference, runsRegressDeconv ? "there is no reference for ${formatSampleNames(rowsWithoutReference)}" : 'regress-deconv does not run'),
            checkUnusedParameters(settings, ['groups'], (runsRegressDeconv && fitsReference) || selectMixtures(opticalMaps + longReads), 'neither regress-deconv nor ep-pairs fits a reference'),
            checkUnusedParameters(settings, ['components'], runsRegressDeconv, 'regress-deconv does not run'),
            checkUnusedParameters(settings, ['unknowns'], settings.uses_unknowns, '--method has neither cohort nor celfie'),
            checkUnusedParameters(settings, ['ploidy'], selectControls(rowsWithoutReference) && !fitsReference, 'purity is estimated only with controls and no reference'),
            checkUnusedParameters(settings, ['probes'], !settings.components || settings.phenotype != null, '--components uses no reference'),
            checkUnusedParameters(settings, ['recipe', 'array', 'manifest', 'control_probes'], arrays.any { row -> row[0].idats }, 'there are no IDAT files'),
            checkUnusedParameters(settings, ['truth', 'phenotype'], estimatesFractions || selectMixtures(opticalMaps + longReads), 'no sample is deconvolved'),
            checkUnusedParameters(settings, ['covariates', 'baseline', 'subject'], settings.phenotype != null, '--phenotype is not set'),
            checkUnusedParameters(settings, ['regions', 'model', 'trained', 'exclude_regions'], runsHmmDeconv, 'hmm-deconv does not run'),
            checkUnusedParameters(settings, ['genes'], runsHmmDeconv || settings.links != null, '--links is not set and hmm-deconv does not run'),
            checkUnusedParameters(settings, ['markers'], runsMarkerSelect && !settings.extend, settings.extend ? '--extend keeps the markers' : 'marker-select does not run'),
            checkUnusedParameters(settings, ['blacklist'], settings.links != null, '--links is not set'),
            checkUnusedParameters(settings, settings.marker_tool == 'udmr-scan' ? ['marker_tool'] : [], selectPurified(sequencing) && !settings.selector, settings.selector ? '--selector is set' : 'no sequencing row has a cell_type'),
            checkUnusedParameters(settings, ['caller'], sequencing.any { row -> row[0].type in ['reads', 'long_reads'] }, 'there are no alignments, other than those for ep-pairs'),
            checkUnusedParameters(settings, ['selector'], selectPurified(arrays + sequencing), 'no array or sequencing row has a cell_type'),
            checkUnusedParameters(settings, ['estimator'], estimatesFractions, 'there are no arrays or sequencing samples to deconvolve'),
        ].flatten()
    )
    if (referenceOrigin == null && sequencing) {
        log.info("There is no reference for ${formatSampleNames(sequencing)}, so hmm-deconv will search for subpopulations.")
    }
    def deconvolved = (arrays + (referenceOrigin ? sequencing : []) + opticalMaps + longReads) as Set
    return [
        arrays: arrays,
        sequencing: sequencing,
        pairs: opticalMaps + longReads,
        // The few sources of ep-pairs would match only part of a table that was written for a reference.
        groups_pairs: !(runsRegressDeconv && fitsReference),
        sequencing_reference: referenceOrigin,
        needs_positions: needsPositions as boolean,
        subpopulations: subpopulations,
        rows: rows,
        profiled: subpopulations ? sequencing : [],
        deconvolved: rows.findAll { row -> row in deconvolved },
    ]
}
