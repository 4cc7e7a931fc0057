# methcensus 0.1.0, from this checkout. Nextflow builds a new environment when this text changes.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - ../..
