name: ep_pairs_build
description: Pair enhancers with promoters
keywords: [methylation, deconvolution, cell types]
tools:
  - ep-pairs:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: "id names the outputs. assay, if present, is optical or reads"}
    - links: {type: file, description: "JEME, ABC, ENCODE-rE2G or BEDPE links"}
  - genes: {type: file, description: A GTF or a table of TSSs}
  - blacklist: {type: file, description: "A BED of regions to exclude; or []"}
  - fasta: {type: file, description: "The genome, followed by any of its indexes; or []"}
output:
  pairs:
    - - meta: {type: map, description: As in the input}
      - "*.pairs.bedpe": {type: file, description: "The pairs", pattern: "*.pairs.bedpe"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
