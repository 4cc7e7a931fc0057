"""The files of a manifest for IDAT files. A large manifest is parsed once, and then loaded from the cache."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from methcensus.core.dtypes import Ints
from methcensus.formats.io.download import get_cache_directory
from methcensus.formats.io.qc import compute_checksum
from methcensus.formats.io.text import translate_read_errors
from methcensus.formats.tables.reader import read_table
from methcensus.preprocessing.arrays import ArrayType
from methcensus.preprocessing.manifest import Manifest

CONTROL_COLUMNS = {"address": ("address_id",), "type": ("control_type",), "name": ("extended_type",)}
MIN_CACHED_PROBES = 100_000
PARSER_SOURCE = Path(__file__).with_name("manifest_parser.py")


def load_manifest(paths: Mapping[str, Path], array: ArrayType) -> Manifest:
    """As `parse_manifest`. The cache follows the content of the files and of the parser, and may be read-only."""
    checksums = {name: compute_checksum(path) for name, path in {**paths, "parser": PARSER_SOURCE}.items()}
    key = hashlib.sha256(repr((sorted(checksums.items()), array.assembly)).encode()).hexdigest()[:16]
    cached_path = get_cache_directory() / "parsed" / f"manifest.{key}.npz"
    names = [field.name for field in fields(Manifest) if field.name not in ("array", "source")]
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), cached_path.open("rb") as stream:
        arrays = np.load(stream)
        return Manifest(array, str(paths["probes"]), **{name: arrays[name] for name in names})
    from methcensus.formats.microarray.manifest_parser import parse_manifest  # imports Arrow

    manifest = parse_manifest(paths, array)
    if len(manifest.probes) >= MIN_CACHED_PROBES:
        with suppress(OSError):
            cached_path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".partial", dir=cached_path.parent) as temp_directory:
                staged = Path(temp_directory, cached_path.name)
                np.savez(staged, **{name: getattr(manifest, name) for name in names})
                staged.replace(cached_path)
    return manifest


def find_companion_files(path: Path) -> dict[str, Path]:
    """The published files of chromosomes and extension bases that are in the directory of `NAME.ordering*`."""
    stem, separator, _ = path.name.partition(".ordering")
    with translate_read_errors(path):
        siblings = sorted(file for file in path.parent.iterdir() if file.name.startswith(f"{stem}.") and separator)
    patterns = {"chromosomes": ".coord.tsv", "extensions": ".typeI_ext.tsv"}
    return {name: file for name, pattern in patterns.items() for file in siblings if pattern in file.name}


def read_controls(path: Path) -> tuple[Ints, NDArray[np.str_]]:
    """The addresses, and the types in upper case."""
    table = read_table(path, CONTROL_COLUMNS, required=("address", "type"))
    addresses = table.parse_integers("address", 0, 2**31 - 1).astype(np.int32)
    types = [text.upper() for text in table.get_cells("type")]
    for row, name in enumerate(table.columns.get("name", ())):
        if types[row] == "BISULFITE CONVERSION":  # 27K's, whose names end in C if converted and in U if not
            types[row] += f" {name.removeprefix('BS conversion ')[:1]}"
    return addresses, np.array(types, str)
