"""The options of ep-pairs and of `methcensus simulate molecules`. Nothing heavy is imported here."""
# ruff: noqa: RUF009  # the _declare functions return dataclass fields

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

from methcensus.core.options import Options, declare_option, declare_seed

FALSE_DISCOVERY_RATE = 0.05
MOTIFS = {"optical": b"TCGA", "reads": b"CG"}  # the sequence motif that each assay measures
DEFAULT_METHOD = "auto"
METHODS = (DEFAULT_METHOD, "mle", "kld", "sse", "projection")
RANKINGS = ("kld", "wkld", "euclidean")
PAPER_MIN_MOLECULES = 30
MAX_SOURCES = 12
MAX_LENGTH = 10_000_000  # bp

_declare_length = partial(declare_option, limits=(0, MAX_LENGTH), metavar="BP")
_declare_bionano = partial(declare_option, group="Bionano alignments (X.xmap)")
_declare_file = partial(_declare_bionano, None, convert=Path, metavar="FILE")
_declare_synthetic = partial(declare_option, group="synthetic molecules (without --pure)")


@dataclass(frozen=True)
class BuildOptions(Options):
    """The defaults are the paper's."""

    upstream: int = _declare_length(2000, "promoter length upstream of the TSS")
    downstream: int = _declare_length(500, "promoter length downstream of the TSS", limits=(1, MAX_LENGTH))
    min_width: int = _declare_length(200, "shorter enhancers are widened to this length")
    min_distance: int = _declare_length(5000, "minimum gap between enhancer and promoter")
    min_score: float | None = declare_option(None, "minimum score of a link", limits=(-math.inf, math.inf))
    all_genes: bool = declare_option(False, "include genes that are not protein-coding")
    one_enhancer: bool = declare_option(False, "keep only each promoter's enhancer with the most sites")
    assay: str = declare_option("optical", "optical maps measure TCGA sites, and reads CpGs", choices=MOTIFS)
    assembly: str | None = declare_option(None, "such as hg38; 'count' checks it (default: the GTF's or the FASTA's)")


@dataclass(frozen=True)
class BionanoOptions(Options):
    query_cmap: Path | None = _declare_file("the molecules' maps (default: X_q.cmap)")
    reference_cmap: Path | None = _declare_file("the genome's maps (default: X_r.cmap)")
    key: Path | None = _declare_file("contig names of the genome's maps (default: X_key.txt; optional for human)")
    min_confidence: float = _declare_bionano(12, "minimum alignment confidence", limits=(0.0, 1e6))
    min_aligned: float = _declare_bionano(0, "minimum aligned proportion of a molecule", limits=(0.0, 1.0))
    label_channel: int | None = _declare_bionano(None, "methylation channel (default: the unaligned)", limits=(1, 2))

    def reject_bionano_options(self, context: str) -> None:
        self.reject((option.name for option in fields(BionanoOptions)), context)


@dataclass(frozen=True)
class PatternCountOptions(BionanoOptions):
    margin: int = _declare_length(500, "maximum overhang of an element beyond a molecule's end")
    resolution: int = _declare_length(1000, "minimum width of the window that is searched for an element's labels")
    min_calls: int = declare_option(1, "minimum calls of a read in an element", limits=(1, 10_000))


def _parse_methods(value: str | Iterable[str]) -> tuple[str, ...]:
    text = (value if isinstance(value, str) else ",".join(value)).lower()
    names = METHODS if text == "all" else [name.strip() for name in text.split(",")]
    if not set(names) <= set(METHODS):
        raise ValueError(f"'{text}' is not one of {', '.join(METHODS)}, all")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class DeconvOptions(Options):
    method: tuple[str, ...] = declare_option(
        (DEFAULT_METHOD,), f"{', '.join(METHODS)} or all", convert=_parse_methods, metavar="M[,M]"
    )
    top: int | None = declare_option(None, "use only the N highest-ranked pairs (default: all)", limits=(1, 10**9))
    ranking: str = declare_option("kld", "score that ranks the pairs for --top", choices=RANKINGS)
    min_molecules: int | None = declare_option(
        None, f"minimum depth in every sample (default: 1 for auto, else {PAPER_MIN_MOLECULES})", limits=(1, 10**9)
    )
    promoter_only: bool = declare_option(False, "ignore the enhancers' states, for comparison")
    keep_going: bool = declare_option(False, "report an unreadable sample as failed, and continue")

    def check_combinations(self) -> None:
        if self.top is None:
            self.reject(["ranking"], "without --top")


@dataclass(frozen=True)
class MoleculeSimulationOptions(BionanoOptions):
    steps: int = declare_option(10, "number of steps from 0 to 100% of the first source", limits=(1, 100))
    seed: int = declare_seed()
    assay: str = _declare_synthetic("optical", "type of molecules", choices=MOTIFS)
    sources: int = _declare_synthetic(2, "number of sources, named A, B, ...", limits=(2, MAX_SOURCES))
    genes: int = _declare_synthetic(300, "number of genes, one per 110 kb", limits=(2, 19_000))
    molecules: int = _declare_synthetic(10_000, "molecules per sample", limits=(10, 10**8))
    differing: float = _declare_synthetic(0.2, "proportion of elements that differ between sources", limits=(0.0, 1.0))
    linked: float = _declare_synthetic(0.3, "proportion of enhancers correlated with a promoter", limits=(0.0, 1.0))
    efficiency: tuple[float, float] = _declare_synthetic(
        (0.8, 0.8), "range of each run's labelling efficiency", limits=(0.0, 1.0), nargs=2
    )


def parse_named_file(text: str) -> tuple[str, Path] | None:
    """None if `text` is not NAME=FILE."""
    name, _, path = text.partition("=")
    return (name.strip(), Path(path).expanduser()) if name.strip() and path else None
