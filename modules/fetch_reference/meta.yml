name: fetch_reference
description: "Download a published reference or table of probe positions. It needs the network, a mirror or a filled cache"
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - meta: {type: map, description: "name, or else id, is a name that `methcensus references` lists"}
  - mirror: {type: file, description: "A directory of the original files, used instead of the network; or []"}
  - cache: {type: file, description: "The cache directory for fetched tables; or []"}
output:
  table:
    - - meta: {type: map, description: As in the input}
      - "*.tsv": {type: file, description: "The table", pattern: "*.tsv"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{tsv,gz,rda,qc.json}": {type: file, description: "The tables or manifest files, and the QC file", pattern: "*.{tsv,gz,rda,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
