name: ep_pairs_deconv
description: Estimate fractions from the patterns of mixtures and of pure samples
keywords: [methylation, deconvolution, cell types]
tools:
  - ep-pairs:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. samples names the mixtures in the order of the files, and id a single one"}
    - patterns: {type: file, description: "The mixtures' patterns"}
  - - sources: {type: map, description: "samples and cell_types are lists, in the order of the files"}
    - pure: {type: file, description: "The pure samples' patterns, followed by any table of groups"}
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
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{fractions.tsv,estimates.tsv,samples.tsv,sums.tsv,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{fractions.tsv,estimates.tsv,samples.tsv,sums.tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
