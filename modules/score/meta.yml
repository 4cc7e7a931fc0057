name: score
description: Compare estimated fractions with the truth
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: id names the outputs}
    - estimates: {type: file, description: A fractions or estimates table}
  - truth: {type: file, description: Samples by cell types}
output:
  scores:
    - - meta: {type: map, description: As in the input}
      - "*.scores.tsv": {type: file, description: "Errors by method and cell type", pattern: "*.scores.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{scores.tsv,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{scores.tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
