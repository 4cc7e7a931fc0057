name: idat
description: "Turn IDAT files into betas, and check each sample's quality"
keywords: [methylation, microarray, IDAT]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs; samples, if present, names the sample of each file"}
    - idats: {type: file, description: The green and red file of each sample}
  - sheet: {type: file, description: "An Illumina sample sheet, used without meta.samples; or []"}
  - manifest: {type: file, description: "A manifest, then any of its companion files; or [] for the published one"}
  - control_probes: {type: file, description: "The control probes' types; or []"}
  - mirror: {type: directory, description: "The published files, to use instead of downloading; or []"}
  - cache: {type: directory, description: "The cache of published files; or []"}
output:
  betas:
    - - meta: {type: map, description: As in the input}
      - "*.betas.tsv.gz": {type: file, description: "Probes by samples", pattern: "*.betas.tsv.gz"}
  samples:
    - - meta: {type: map, description: As in the input}
      - "*.samples.tsv": {type: file, description: "Each sample's status and QC", pattern: "*.samples.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "The same QC, for the report", pattern: "*.qc.json"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
