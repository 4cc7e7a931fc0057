"""A genome, with random access."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pysam
from xopen import xopen

from methcensus.core.coordinates import match_contigs
from methcensus.core.dtypes import U8
from methcensus.core.errors import InputError
from methcensus.formats.io.bgzf import is_bgzf
from methcensus.formats.io.text import translate_read_errors


class Fasta:
    def __init__(self, path: Path, link: Path, file: pysam.FastaFile) -> None:
        self.path, self._link, self._file = path, link, file
        self.contigs = list(file.references)
        self.lengths = np.array(file.lengths, dtype=np.int64)

    def fetch_bases(self, contig: int, start: int, end: int) -> U8:
        try:
            return np.frombuffer(bytearray(self._file.fetch(self.contigs[contig], start, end), "ascii"), np.uint8)
        except OSError, ValueError:
            raise InputError(f"{self.path} is truncated, or its .fai is out of date. Index a fresh copy.") from None

    def link_with_names(self, names: Iterable[str]) -> Path:
        """The same FASTA, indexed under exactly these names.

        A name that it lacks gets a placeholder of one base. Decoding a CRAM then fails there, where htslib would
        otherwise look for the sequence elsewhere.
        """
        names = list(names)
        entries = [line.partition("\t")[2] for line in Path(f"{self._link}.fai").read_text().splitlines()]
        path = self._link.with_name("renamed.fa")
        if not path.is_symlink():
            path.symlink_to(self._link)
            Path(f"{path}.gzi").symlink_to(f"{self._link}.gzi")
        indices = match_contigs(names, self.contigs).tolist()
        lines = (
            f"{name}\t{entries[n] if n >= 0 else _PLACEHOLDER_ENTRY}\n" for name, n in zip(names, indices, strict=True)
        )
        Path(f"{path}.fai").write_text("".join(lines))
        return path


LINE_BASES = 60
_PLACEHOLDER_ENTRY = "1\t0\t1\t2"


@contextmanager
def open_fasta(path: Path, temp_directory: Path) -> Iterator[Fasta]:
    """Nothing is written beside the FASTA: a missing index is made in `temp_directory`."""
    link = temp_directory.absolute() / "genome.fa"
    with translate_read_errors(path), path.open("rb") as stream:
        start = stream.read(18)
    if start.startswith(b"\x1f\x8b") and not is_bgzf(start):  # plain gzip has no random access
        with translate_read_errors(path), xopen(path, "rb", threads=0) as compressed, link.open("wb") as decompressed:
            shutil.copyfileobj(compressed, decompressed)
    else:
        link.symlink_to(path.resolve())
        indexes = [".fai", ".gzi"] if is_bgzf(start) else [".fai"]
        if all(Path(f"{path}{suffix}").exists() for suffix in indexes):
            for suffix in indexes:
                shutil.copyfile(f"{path}{suffix}", f"{link}{suffix}")
    verbosity = pysam.set_verbosity(0)
    try:
        try:
            file = pysam.FastaFile(str(link))
        except OSError, ValueError:
            (temp_directory / "probe").write_bytes(
                bytes(1 << 16)
            )  # htslib does not say that the index could not be written
            raise InputError(f"{path} is not a FASTA file with lines of one length. Check --fasta.") from None
        with file:
            yield Fasta(path, link, file)
    finally:
        pysam.set_verbosity(verbosity)


def write_fasta(path: Path, contigs: Iterable[str], sequences: Iterable[U8]) -> None:
    """With its index, PATH.fai."""
    with path.open("wb") as stream:
        for name, bases in zip(contigs, sequences, strict=True):
            lines = np.insert(bases, np.arange(LINE_BASES, len(bases), LINE_BASES), ord("\n"))
            stream.writelines([f">{name}\n".encode(), lines.data, b"\n"])
    pysam.faidx(str(path.absolute()))
