// Gives one file of calls to each sample that read-call does not read: its own, or that of the user's --caller.

include { MERGE_LANES } from '../../modules/merge_lanes'
include { USER_COMMAND as USER_CALLER } from '../../modules/user_command'
include { getOptionalFile ; getUserCommand } from '../parameters'

// An input of USER_CALLER for each alignment file in `files`, with the indexes that follow it.
def splitLanes(meta, files) {
    def lanes = []
    files.each { path ->
        if (!path.name.matches('.*\\.(bai|csi|crai)')) {
            lanes.add([])
        }
        lanes.last().add(path)
    }
    return lanes.withIndex(1).collect { lane, number -> [meta.lane_count ? meta + [prefix: "${meta.id}.lane_${number}".toString()] : meta, lane, []] }
}

workflow LANES {
    take:
    call_rows // a list of [meta, the counts or fragments of each lane]
    alignment_rows // a list of [meta, alignments and indexes], for --caller
    settings

    main:
    USER_CALLER(channel.fromList(alignment_rows.collectMany { meta, files -> splitLanes(meta, files) }), [], getOptionalFile(settings, 'fasta'), getUserCommand(settings, 'caller', 'calls.txt'))
    // A sample is left out if one of its lanes failed.
    samples = USER_CALLER.out.table
        .map { meta, path -> [groupKey(meta.id, meta.lane_count ?: 1), meta.findAll { key, _value -> key != 'prefix' }, path] }
        .groupTuple()
        .map { _key, metas, paths -> [metas[0], paths.sort(false) { path -> path.name }] }
        .mix(channel.fromList(call_rows))
    MERGE_LANES(samples.filter { meta, _files -> meta.lane_count != null })

    calls = samples.filter { meta, _files -> meta.lane_count == null }.map { meta, files -> [meta, files[0]] }.mix(MERGE_LANES.out.merged)
    user_calls = USER_CALLER.out.table
    versions = MERGE_LANES.out.versions

    emit:
    calls // [meta, counts or fragments]
    user_calls // [meta, the output of --caller for a lane]
    versions
}
