"""The options of read-call. Nothing heavy is imported here."""

from dataclasses import dataclass
from functools import partial

from methcensus.core.errors import InputError
from methcensus.core.library_quality import QualityThresholds
from methcensus.core.options import declare_option

CHEMISTRIES = ("auto", "bisulfite", "taps", "modifications")
ORIGINAL_STRANDS = ("auto", "read1", "read2", "either")
EXPORT_SUFFIXES = {"bismark": "cov.gz", "bedgraph": "bedGraph.gz", "bedmethyl": "bedmethyl.gz", "pat": "pat.gz"}
DEFAULT_MIN_MAPQ = 10  # for converted reads; reads with MM/ML tags are not filtered by default
MAX_COUNT = 1 << 30

_declare_library = partial(declare_option, group="library (detected from the reads by default)")
_declare_filter = partial(declare_option, group="filters")
_declare_flags = partial(_declare_filter, limits=(0, 0xFFFF), metavar="FLAGS")
_declare_trim = partial(_declare_filter, limits=(0, MAX_COUNT))
_declare_artefact = partial(declare_option, False, group="artefacts (found and corrected by default)")
_declare_control = partial(
    declare_option, (), group="spike-in controls (lambda and pUC19 are recognised)", multiple=True, metavar="CONTIG"
)
_declare_mods = partial(declare_option, group="MM/ML tags")
_declare_uxm = partial(declare_option, group="U/X/M tallies")


@dataclass(frozen=True)
class CallOptions(QualityThresholds):
    accept_licence: bool = declare_option(False, "accept the licence of the published atlas that --regions names")
    fragments: bool = declare_option(False, "write each molecule's calls")
    export: tuple[str, ...] = declare_option((), "also write", choices=EXPORT_SUFFIXES, multiple=True, metavar="FORMAT")
    chemistry: str = _declare_library("auto", "EM-seq is bisulfite, and 5-Base is taps", choices=CHEMISTRIES)
    original_strand: str = _declare_library("auto", "for reads without a strand tag", choices=ORIGINAL_STRANDS)
    min_mapq: int | None = _declare_filter(
        None, f"minimum mapping quality (default: {DEFAULT_MIN_MAPQ}; 0 for MM/ML)", limits=(0, 255)
    )
    min_base_quality: int = _declare_filter(5, "minimum base quality in converted reads", limits=(0, 255))
    exclude_flags: int = _declare_flags(0xF00, "drop reads with any of these flags (default: 0xF00)")
    require_flags: int = _declare_flags(0, "drop reads without all of these flags")
    keep_improper: bool = _declare_filter(False, "keep improper pairs, and reads whose mate is unmapped")
    trim_5: int = _declare_trim(0, "ignore the first N bases sequenced")
    trim_3: int = _declare_trim(0, "ignore the last N bases sequenced")
    trim_5_r2: int | None = _declare_trim(None, "--trim-5 for read 2 (default: as --trim-5)")
    trim_3_r2: int | None = _declare_trim(None, "--trim-3 for read 2 (default: as --trim-3)")
    min_length: int = _declare_trim(0, "drop fragments shorter than N bases")
    max_length: int | None = _declare_filter(None, "drop fragments longer than N bases", limits=(1, MAX_COUNT))
    overlap: str = _declare_filter(
        "quality", "where mates differ, use the higher-quality base, or neither", choices=("quality", "agree")
    )
    whole_cpg: bool = _declare_filter(False, "call a site only if the read has both of its bases")
    keep_m_bias: bool = _declare_artefact("keep the calls at positions with M-bias")
    keep_unconverted: bool = _declare_artefact("keep reads that escaped conversion")
    keep_variants: bool = _declare_artefact("keep sites with a C>T variant")
    drop_duplicates: bool = _declare_artefact("drop marked duplicates in RRBS and amplicon libraries too")
    unmethylated_control: tuple[str, ...] = _declare_control("a contig with no methylation")
    methylated_control: tuple[str, ...] = _declare_control("a contig whose CpGs are all methylated")
    mods: str = _declare_mods("5mc+5hmc", "modifications counted as methylated", choices=("5mc+5hmc", "5mc", "5hmc"))
    mod_rule: str = _declare_mods("sum", "add their probabilities, or use the highest", choices=("sum", "likeliest"))
    min_probability: float = _declare_mods(0.67, "minimum probability of a call", limits=(0.0, 1.0), metavar="P")
    min_sites: int = _declare_uxm(4, "minimum calls in the region to classify a fragment", limits=(1, MAX_COUNT))
    uxm_thresholds: tuple[float, float] | None = _declare_uxm(
        None,
        "U below LOW, M from HIGH up (default: at most one call in --min-sites differs)",
        limits=(0.0, 1.0),
        nargs=2,
        metavar=("LOW", "HIGH"),
    )

    def check_combinations(self) -> None:
        if self.max_length and self.min_length > self.max_length:
            raise InputError(f"--min-length {self.min_length} is above --max-length {self.max_length}. Swap them.")
        if self.uxm_thresholds and self.uxm_thresholds[0] > self.uxm_thresholds[1]:
            raise InputError(f"--uxm-thresholds {self.uxm_thresholds} are in the wrong order. Give the lower first.")
