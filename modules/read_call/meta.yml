name: read_call
description: Call methylation from aligned reads
keywords: [methylation, deconvolution, cell types]
tools:
  - read-call:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. sample, if present, names the sample in tables, and sex is female or male"}
    - reads: {type: file, description: "A BAM, CRAM or SAM for each lane, each followed by any index"}
  - fasta: {type: file, description: "The genome, followed by any of its indexes; or []"}
  - regions: {type: file, description: "A BED or a reference, that restricts calling to its regions; or []"}
output:
  counts:
    - - meta: {type: map, description: As in the input}
      - "*.counts.tsv.gz": {type: file, description: "Methylated and total calls at each site", pattern: "*.counts.tsv.gz"}
  fragments:
    - - meta: {type: map, description: As in the input}
      - "*.fragments.tsv.gz": {type: file, description: "Each molecule's calls, with --fragments", pattern: "*.fragments.tsv.gz"}
  tallies:
    - - meta: {type: map, description: As in the input}
      - "*.tallies.tsv": {type: file, description: "Fragments by region, when regions are given", pattern: "*.tallies.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  indexes:
    - - meta: {type: map, description: As in the input}
      - "*.{tbi,csi}": {type: file, description: "Tabix indexes", pattern: "*.{tbi,csi}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
