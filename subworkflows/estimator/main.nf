// Runs the user's --estimator in place of regress-deconv, once for each matrix or sequencing sample.

include { GATHER as READ_USER_FRACTIONS } from '../../modules/gather'
include { USER_COMMAND as USER_ESTIMATOR } from '../../modules/user_command'
include { getOptionalFile ; getUserCommand } from '../parameters'

// A reference with layers is a cache directory. The command gets its top layer.
def selectTable(reference) {
    return (reference instanceof Path) && reference.isDirectory() ? reference.listFiles().find { path -> path.name.startsWith(reference.name + '.') } : reference
}

def appendReference(items, reference) {
    return items.combine(reference.map { table -> [selectTable(table)] })
}

workflow ESTIMATOR {
    take:
    matrices // [meta, a beta matrix]
    array_reference // a value channel: a file, a cache directory, or []
    counts // [meta, one sample's counts or fragments]
    sequencing_reference // likewise
    probes // a value channel: a file, or []
    settings

    main:
    inputs = appendReference(matrices, array_reference).mix(appendReference(counts, sequencing_reference))
    USER_ESTIMATOR(inputs.filter { _item -> settings.estimator != null }, probes, getOptionalFile(settings, 'fasta'), getUserCommand(settings, 'estimator', 'fractions.tsv'))
    // This checks the table and adds the others. A sequencing sample gets its name from the sheet, whatever the command wrote.
    tables = USER_ESTIMATOR.out.table.map { meta, table -> [[id: meta.id, samples: [meta.sample]] + (meta.type == 'array' ? [:] : [sample: meta.sample]), table] }
    READ_USER_FRACTIONS(tables, [], [:])

    fractions = READ_USER_FRACTIONS.out.all
    versions = READ_USER_FRACTIONS.out.versions

    emit:
    fractions // [meta, the files of a run]
    versions
}
