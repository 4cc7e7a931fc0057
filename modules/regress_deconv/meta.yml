name: regress_deconv
description: Estimate cell-type fractions from methylation and a reference
keywords: [methylation, deconvolution, cell types]
tools:
  - regress-deconv:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. samples, if present, names the files' samples in order, and controls is true for each that is a control. Otherwise sample, or id, names a single file's sample"}
    - levels: {type: file, description: "Beta matrices, counts, tallies or fragments"}
  - reference: {type: file, description: "Markers by cell types; a cache directory that has the name of a published reference, or auto; or [] for components or tumour purity. A table of groups may follow it"}
  - probes: {type: file, description: "Probe positions, for sequencing against an array reference; a cache directory of published positions; or []"}
  - fasta: {type: file, description: "The genome, followed by any of its indexes; or []"}
  - standards: {type: file, description: "Known fractions to calibrate on; or []"}
  - calibration: {type: file, description: "A saved calibration; or []"}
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
  fit:
    - - meta: {type: map, description: As in the input}
      - "*.fit.tsv": {type: file, description: "Observed and fitted levels, for plots", pattern: "*.fit.tsv"}
  calibration:
    - - meta: {type: map, description: As in the input}
      - "*.calibration.tsv": {type: file, description: "The calibration, when standards are given", pattern: "*.calibration.tsv"}
  learned_reference:
    - - meta: {type: map, description: As in the input}
      - "*.learned.reference.tsv": {type: file, description: "The reference with the cell types learned from the cohort", pattern: "*.learned.reference.tsv"}
  components:
    - - meta: {type: map, description: As in the input}
      - "*.components.tsv": {type: file, description: "Each component's stability and nearest published cell type", pattern: "*.components.tsv"}
  tumour_levels:
    - - meta: {type: map, description: As in the input}
      - "*.tumour.tsv.gz": {type: file, description: "The tumours' levels without their normal part", pattern: "*.tumour.tsv.gz"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{fractions.tsv,estimates.tsv,samples.tsv,sums.tsv,fit.tsv,calibration.tsv,learned.reference.tsv,components.tsv,qc.json}": {type: file, description: "All output files except the tumours' levels, for processes that take the run's prefix", pattern: "*.{fractions.tsv,estimates.tsv,samples.tsv,sums.tsv,fit.tsv,calibration.tsv,learned.reference.tsv,components.tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
