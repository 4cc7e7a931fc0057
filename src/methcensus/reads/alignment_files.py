"""What the caller reads: files of aligned reads, and the genome that they were aligned to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from methcensus.core.coordinates import match_contigs
from methcensus.core.dtypes import I64
from methcensus.core.errors import InputError
from methcensus.reads.records import Records, renumber_contigs
from methcensus.reads.rules import WriterConventions
from methcensus.reads.site_index import FetchBases


@dataclass(frozen=True)
class AlignedSample:
    source: str  # its name in messages
    contigs: list[str]
    lengths: I64
    conventions: WriterConventions
    batches: Iterator[Records]

    def match_header(self, first: AlignedSample) -> AlignedSample:
        """With the contigs of `first`, which is another lane of the same sample."""
        indices = match_contigs(self.contigs, first.contigs)
        for name, index, length in zip(self.contigs, indices.tolist(), self.lengths.tolist(), strict=True):
            if index < 0 or first.lengths[index] != length:
                raise InputError(
                    f"{self.source} has a contig {name} of {length:,} bases, and {first.source} has not. "
                    "The files of one sample must be aligned to one genome."
                )
        is_same = indices.tolist() == list(range(len(indices)))
        batches = self.batches if is_same else (renumber_contigs(records, indices) for records in self.batches)
        return replace(self, contigs=first.contigs, lengths=first.lengths, batches=batches)


@dataclass(frozen=True)
class ReferenceGenome:
    """A FASTA, indexed by the sample's contigs."""

    path: Path
    lengths: I64  # 0 for a contig that it lacks
    fetch_bases: FetchBases
