// Another pipeline that uses two of our modules: fractions for each BAM that matches --bams, under its meta.id.

include { READ_CALL } from '../../modules/read_call'
include { REGRESS_DECONV } from '../../modules/regress_deconv'

workflow {
    reads = channel.fromPath(params.bams, checkIfExists: true).map { bam -> [[id: bam.baseName], bam] }
    READ_CALL(reads, [], [])
    REGRESS_DECONV(READ_CALL.out.counts, file(params.reference), file(params.probes), [], [], [])
}
