name: udmr_scan
description: Build a reference of uniformly methylated regions from purified sequencing samples
keywords: [methylation, deconvolution, cell types]
tools:
  - udmr-scan:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. samples and cell_types are lists, in the order of the files"}
    - purified: {type: file, description: Counts or fragments of each sample}
  - fasta: {type: file, description: "The genome, followed by any of its indexes; or []"}
output:
  reference:
    - - meta: {type: map, description: As in the input}
      - "*.reference.tsv": {type: file, description: "Regions by cell types", pattern: "*.reference.tsv"}
  targets:
    - - meta: {type: map, description: As in the input}
      - "*.targets.bed": {type: file, description: "The regions, for a capture panel", pattern: "*.targets.bed"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{reference.tsv,targets.bed,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{reference.tsv,targets.bed,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
