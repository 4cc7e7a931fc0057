name: merge_lanes
description: Merge the count or fragment files of one sample's lanes
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: id names the outputs}
    - lanes: {type: file, description: "Counts or fragments, all in one format"}
output:
  merged:
    - - meta: {type: map, description: As in the input}
      - "*.merged.txt.gz": {type: file, description: "The rows of all lanes", pattern: "*.merged.txt.gz"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
