"""Genomic coordinates. A locus is one integer: the contig's index in the high 32 bits, the 0-based position below."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from methcensus.core.dtypes import I64, Ints
from methcensus.core.errors import InputError

SEX_CONTIGS = ("chrX", "chrY")  # their levels differ between the sexes, in every cell type
POSITION_BITS = 32
POSITION_MASK = (1 << POSITION_BITS) - 1
MAX_POSITION = (1 << 31) - 1  # BAM's limit
UCSC_NAMES = {"GRCh38": "hg38", "GRCh37": "hg19", "GRCm38": "mm10", "GRCm39": "mm39"}
_ASSEMBLY_BY_CHR1_LENGTH = {
    249_250_621: "hg19",
    248_956_422: "hg38",
    248_387_328: "chm13",
    195_471_971: "mm10",
    195_154_279: "mm39",
}


def make_loci(contigs: Ints | int, positions: Ints | int) -> I64:
    return (np.asarray(contigs, dtype=np.int64) << POSITION_BITS) + positions


def get_contig_indices(loci: Ints) -> I64:
    return loci >> POSITION_BITS


def get_positions(loci: Ints) -> I64:
    return loci & POSITION_MASK


def normalise_contig_name(name: str) -> str:
    """The form in which names are compared: `chr1` is `1`, and `chrM` is `MT`."""
    key = name.lower().removeprefix("chr")
    return "mt" if key == "m" else key


def match_contigs(names: Iterable[str], targets: Sequence[str]) -> I64:
    """Each name's index in `targets`, or -1. An exact match takes precedence."""
    exact = {name: index for index, name in enumerate(targets)}
    normalised = {normalise_contig_name(name): index for index, name in enumerate(targets)}
    return np.array(
        [exact.get(name, normalised.get(normalise_contig_name(name), -1)) for name in names], dtype=np.int64
    )


def translate_loci(loci: Ints, contigs: Sequence[str], target_contigs: Sequence[str]) -> I64:
    """The same positions, indexed by `target_contigs`. Negative where that lacks the contig."""
    return make_loci(match_contigs(contigs, target_contigs)[get_contig_indices(loci)], get_positions(loci))


def recognise_assembly(names: Sequence[str], lengths: Ints) -> str | None:
    first = match_contigs(["chr1"], names)[0]
    return _ASSEMBLY_BY_CHR1_LENGTH.get(int(lengths[first])) if first >= 0 else None


def normalise_assembly_name(name: str) -> str:
    """The form in which assemblies are compared: `GRCh38` is `hg38`."""
    aliases = {alias.lower(): ucsc for alias, ucsc in UCSC_NAMES.items()}
    return aliases.get(name.lower(), name.lower())


def require_same_assembly(assemblies: Mapping[str, str | None]) -> str | None:
    """The one assembly in `assemblies`, which maps each input's name to its assembly or None."""
    sources = {normalise_assembly_name(name): source for source, name in assemblies.items() if name}
    if len(sources) > 1:
        description = ", ".join(f"{source} on {assembly}" for assembly, source in sources.items())
        raise InputError(f"the inputs are on different assemblies: {description}. Lift them over to one.")
    return next(iter(sources), None)
