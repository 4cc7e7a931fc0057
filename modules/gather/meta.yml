name: gather
description: "Join the fractions of several runs, and write content for MultiQC"
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. sample, if present, renames the only sample"}
    - runs: {type: file, description: "The files of REGRESS_DECONV and EP_PAIRS_DECONV runs, or another program's NAME.fractions.tsv"}
  - calls: {type: file, description: "READ_CALL's QC files; or []"}
  - sheet: {type: map, description: "Columns by name: sample, and optionally cell_type and failure; or [:]"}
output:
  fractions:
    - - meta: {type: map, description: As in the input}
      - "*.fractions.tsv": {type: file, description: "Samples by cell types", pattern: "*.fractions.tsv"}
  estimates:
    - - meta: {type: map, description: As in the input}
      - "*.estimates.tsv": {type: file, description: "One fraction a row, with its interval", pattern: "*.estimates.tsv"}
  samples:
    - - meta: {type: map, description: As in the input}
      - "*.samples.tsv": {type: file, description: "Each sample's status and fit", pattern: "*.samples.tsv"}
  sums:
    - - meta: {type: map, description: As in the input}
      - "*.sums.tsv": {type: file, description: "Sums of cell types, with their intervals", pattern: "*.sums.tsv"}
  multiqc:
    - - meta: {type: map, description: As in the input}
      - "*_mqc.tsv": {type: file, description: "Custom content for MultiQC", pattern: "*_mqc.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{fractions.tsv,estimates.tsv,samples.tsv,sums.tsv,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{fractions.tsv,estimates.tsv,samples.tsv,sums.tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
