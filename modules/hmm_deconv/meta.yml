name: hmm_deconv
description: "Find the methylation profiles of a sample's subpopulations, with no reference"
keywords: [methylation, deconvolution, cell types]
tools:
  - hmm-deconv:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. sample, if present, names the sample in tables"}
    - calls: {type: file, description: Counts or fragments}
  - regions: {type: file, description: "A BED of regions; or []"}
  - genes: {type: file, description: "A GTF or refGene table, whose promoters are the regions; or []"}
  - fasta: {type: file, description: "The genome, followed by any of its indexes; or []"}
  - trained: {type: file, description: "Parameters from methcensus train; or []"}
  - exclude: {type: file, description: "A BED of regions to omit from the prevalence estimate; or []"}
output:
  profiles:
    - - meta: {type: map, description: As in the input}
      - "*.profiles.tsv.gz": {type: file, description: "Each site's state in each profile", pattern: "*.profiles.tsv.gz"}
  regions:
    - - meta: {type: map, description: As in the input}
      - "*.regions.tsv": {type: file, description: "Profiles and prevalences by region", pattern: "*.regions.tsv"}
  idmrs:
    - - meta: {type: map, description: As in the input}
      - "*.idmrs.bed": {type: file, description: "Regions in which the profiles differ", pattern: "*.idmrs.bed"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  indexes:
    - - meta: {type: map, description: As in the input}
      - "*.{tbi,csi}": {type: file, description: "Tabix indexes", pattern: "*.{tbi,csi}"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{profiles.tsv.gz,regions.tsv,idmrs.bed,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{profiles.tsv.gz,regions.tsv,idmrs.bed,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
