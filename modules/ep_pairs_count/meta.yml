name: ep_pairs_count
description: Count the four methylation patterns of each pair on long molecules
keywords: [methylation, deconvolution, cell types]
tools:
  - ep-pairs:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. sample, if present, names the sample in tables. With lane_count, the files of several lanes follow each other"}
    - molecules: {type: file, description: "Fragments, a molecule table, or an XMAP followed by its two CMAPs and key"}
  - pairs: {type: file, description: From EP_PAIRS_BUILD}
output:
  patterns:
    - - meta: {type: map, description: As in the input}
      - "*.patterns.tsv.gz": {type: file, description: "Molecules with each pattern, by pair", pattern: "*.patterns.tsv.gz"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  indexes:
    - - meta: {type: map, description: As in the input}
      - "*.{tbi,csi}": {type: file, description: "Tabix indexes", pattern: "*.{tbi,csi}"}
  all:
    - - meta: {type: map, description: As in the input}
      - "*.{patterns.tsv.gz,qc.json}": {type: file, description: "All output files, for processes that take the run's prefix", pattern: "*.{patterns.tsv.gz,qc.json}"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
