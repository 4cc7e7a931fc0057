name: report
description: "Render any tools' results as one HTML page"
keywords: [methylation, deconvolution, cell types]
tools:
  - methcensus:
      description: Part of methcensus. Its options go in ext.args.
      licence: [MIT]
      doi: ""
input:
  - - meta: {type: map, description: id names the outputs}
    - summaries: {type: file, description: "The files of GATHER, SCORE, COMPARE, EWAS, CELLDMC and COHORT runs; or []"}
  - fractions: {type: file, description: "The files of REGRESS_DECONV and EP_PAIRS_DECONV runs; or []"}
  - references: {type: file, description: "The files of MARKER_SELECT and UDMR_SCAN; or []"}
  - calls: {type: file, description: "The QC files of READ_CALL and IDAT; or []"}
  - subpopulations: {type: file, description: "The files of HMM_DECONV; or []"}
  - patterns: {type: file, description: "The files of EP_PAIRS_COUNT; or []"}
output:
  report:
    - - meta: {type: map, description: As in the input}
      - "*.report.html": {type: file, description: "The HTML report", pattern: "*.report.html"}
  figures:
    - - meta: {type: map, description: As in the input}
      - "*.{svg,png,pdf}": {type: file, description: "With --figures, each figure as a file", pattern: "*.{svg,png,pdf}"}
  qc:
    - - meta: {type: map, description: As in the input}
      - "*.qc.json": {type: file, description: "Counts of the records read, used and dropped", pattern: "*.qc.json"}
  versions:
    - "versions.yml": {type: file, description: "The tool's version", pattern: "versions.yml"}
authors: [methcensus]
