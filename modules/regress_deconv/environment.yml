# methcensus 0.1.0 from this checkout, for REGRESS_DECONV. Nextflow builds an environment for each distinct text.
channels: [conda-forge]
dependencies:
  - python=3.14
  - pip
  - pip:
      - ../..
