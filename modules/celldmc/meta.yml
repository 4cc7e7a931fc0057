name: celldmc
description: Find differential methylation within cell types
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs, and phenotype the column of the trait to test"}
    - fractions: {type: file, description: Samples by cell types}
    - statuses: {type: file, description: "The samples table of the same run, by which failed and doubtful samples are left out; or []"}
  - phenotypes: {type: file, description: "A sample column, and a column for each trait"}
  - matrices: {type: file, description: Beta matrices}
output:
  celldmc:
    - - meta: {type: map, description: As in the input}
      - "*.celldmc.tsv": {type: file, description: "Each probe's effect in each cell type", pattern: "*.celldmc.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{tsv,qc.json}": {type: file, description: "The tables and the QC file, for processes that take the run's prefix", pattern: "*.{tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
