name: user_command
description: Run a user's command in place of a tool
keywords: [methylation, deconvolution, cell types]
tools:
  - bash:
      description: It runs the command with -euo pipefail.
      licence: [GPL-3.0-or-later]
      doi: ""
input:
  - - meta: {type: map, description: "prefix, or else id, names the output. sample fills {sample}. samples and cell_types are lists that fill the sheet {samples}"}
    - data: {type: file, description: "The files for {input}, each followed by any index"}
    - reference: {type: file, description: "For {reference}; or []"}
  - probes: {type: file, description: "For {probes}; or []"}
  - fasta: {type: file, description: "For {fasta}, followed by any of its indexes; or []"}
  - - command: {type: map, description: "template is the shell command, suffix ends the name of {output}, and image, if present, is its container"}
    - scripts: {type: file, description: "For {script0}, {script1} and so on; or []"}
output:
  table:
    - - meta: {type: map, description: As in the input}
      - "*.${command.suffix}": {type: file, description: "What the command wrote to {output}, or else to standard output", pattern: "*.${command.suffix}"}
authors: [methcensus]
