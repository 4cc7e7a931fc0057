"""Mirrors of published files: the real ones that are available, or generated ones under the same names."""

import gzip
import hashlib
import os
from dataclasses import replace
from pathlib import Path

import pytest

from methcensus.core import catalogue
from methcensus.core.catalogue import get_published_table
from methcensus.formats.io.download import fetch_table
from support import get_real_data


def link_originals(mirror):
    """Fill the directory `mirror` from the real data, and from METHCENSUS_MIRROR if that is a directory."""
    for path in get_real_data("reads/uxm").glob("Atlas*.gz"):
        (mirror / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    paths = [*get_real_data("arrays/originals").iterdir(), *get_real_data("idat/manifests").iterdir()]
    if directory := os.environ.get("METHCENSUS_MIRROR"):
        paths += Path(directory).absolute().glob("*")
    for path in paths:
        if not (mirror / path.name).exists():
            (mirror / path.name).symlink_to(path)
    return mirror


def require_originals(mirror, *names):
    for entry in map(get_published_table, names):
        for file_name in filter(None, (entry.file_name, entry.dependency)):
            if not (mirror / file_name).exists():
                pytest.skip(f"{file_name} is not among the real data or in METHCENSUS_MIRROR")


class Publisher:
    """Gives entries of the catalogue generated content, in their authors' layouts."""

    def __init__(self, mirror, monkeypatch):
        self.mirror, self._monkeypatch = mirror, monkeypatch

    def add_file(self, file_name, content):
        content = gzip.compress(content.encode()) if file_name.endswith(".gz") else content.encode()
        (self.mirror / file_name).write_bytes(content)
        return hashlib.sha256(content).hexdigest()

    def add_table(self, name, content, **fields):
        entry = replace(get_published_table(name), **fields)
        entry = replace(entry, sha256=self.add_file(entry.file_name, content))
        if entry.table_sha256:
            table = fetch_table(entry, accept_licence=True, cache=self.mirror / "converted")
            entry = replace(entry, table_sha256=hashlib.sha256(table.read_bytes()).hexdigest())
        self._monkeypatch.setattr(catalogue, "CATALOGUE", [entry if e.name == name else e for e in catalogue.CATALOGUE])

    def add_plain_table(self, name, frame, **fields):
        plain_fields = {"path": f"{name}.tsv", "table_sha256": None, "layout": None, "dependency": None}
        self.add_table(name, frame.to_csv(sep="\t"), **plain_fields, **fields)

    def add_hg38_positions(self, name, positions):
        """`positions` has `chrom`, `pos` and `mapq`, by probe."""
        ordering = catalogue.PUBLISHED_FILES[get_published_table(name).dependency]
        text = "Probe_ID\tM\tU\tcol\n" + "".join(f"{probe}\tNA\t1\t2\n" for probe in positions.index)
        ordering = replace(ordering, sha256=self.add_file(ordering.name, text))
        self._monkeypatch.setitem(catalogue.PUBLISHED_FILES, ordering.name, ordering)
        rows = (f"{row.chrom}\t{row.pos - 1}\t+\t{row.mapq}\n" for row in positions.itertuples())
        self.add_table(name, "CpG_chrm\tCpG_beg\tstrand\tmapQ\n" + "".join(rows))
