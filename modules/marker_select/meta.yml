name: marker_select
description: "Build a reference from purified arrays, counts or fragments"
keywords: [methylation, deconvolution, cell types]
tools:
  - marker-select:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. samples and cell_types are lists, in the order of the files. With type 'array' they name the matrices' columns"}
    - purified: {type: file, description: "Beta matrices, or a file for each sample. With meta.extend, the reference to extend follows them, and then with meta.has_probes its probe positions"}
  - fasta: {type: file, description: "The genome, followed by any of its indexes; or []"}
output:
  reference:
    - - meta: {type: map, description: As in the input}
      - "*.reference.tsv": {type: file, description: "Markers by cell types", pattern: "*.reference.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{reference.tsv,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{reference.tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
