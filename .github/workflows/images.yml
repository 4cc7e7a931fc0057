# Publishes the seven images to the repository's own package registry when a version is tagged.
name: images

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read
  packages: write

jobs:
  publish:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make install
      - name: Check that the tag is the package's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(.venv/bin/methcensus --version)"
      - name: Log in
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: printenv TOKEN | podman login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - name: Build and push
        run: .venv/bin/python containers/build.py --runtime podman --push "ghcr.io/${GITHUB_REPOSITORY,,}"
