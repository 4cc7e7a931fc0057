name: cohort
description: "Summarise hmm-deconv's results over samples"
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: id names the outputs}
    - runs: {type: file, description: The files of HMM_DECONV runs}
  - genes: {type: file, description: "A GTF or refGene table, for enrichment by distance from the TSS; or []"}
output:
  cohort:
    - - meta: {type: map, description: As in the input}
      - "*.cohort.tsv": {type: file, description: "i-DMRs and split regions by sample", pattern: "*.cohort.tsv"}
  shared:
    - - meta: {type: map, description: As in the input}
      - "*.shared.bed": {type: file, description: "i-DMRs that samples share", pattern: "*.shared.bed"}
  enrichment:
    - - meta: {type: map, description: As in the input}
      - "*.enrichment.tsv": {type: file, description: "Enrichment by distance from the TSS, if genes is set", pattern: "*.enrichment.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{cohort.tsv,shared.bed,enrichment.tsv,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{cohort.tsv,shared.bed,enrichment.tsv,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
