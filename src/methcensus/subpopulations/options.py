"""The options of hmm-deconv and its related commands. This module imports nothing heavy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from methcensus.core.options import MAX_SEED, Options, declare_option, declare_seed

MODELS = ("coupled", "dxm")
REGIMES = ("auto", "related", "clonal")
MODES = ("levels", "binary", "imprinted")
MAX_PROFILES = 5
TILE_SIZE = 10_000
FLANK_SIZE = 5_000  # on each side of a TSS
MAX_LENGTH = 1 << 30  # bases

_declare_region = partial(declare_option, group="regions", metavar="BP")
_declare_model = partial(declare_option, group="model")
_declare_idmr = partial(declare_option, group="i-DMRs")
_declare_alleles = partial(declare_option, group="alleles")
_declare_dxm = partial(declare_option, group="with --model dxm")
_declare_design = partial(declare_option, group="design")


def parse_fractions(value: str | Iterable[float]) -> tuple[float, ...]:
    """Accepts numbers, or text such as `0.2,0.8`, `20:80` or `20%`."""
    items = re.split("[,:; ]+", value) if isinstance(value, str) else map(str, value)
    try:
        return tuple(float(item[:-1]) / 100 if item.endswith("%") else float(item) for item in items)
    except ValueError:
        raise ValueError(f"'{value}' is not a list of numbers such as 0.2,0.8") from None


def parse_assembly(value: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name := str(value).strip()):
        raise ValueError(f"{value!r} is not an assembly name such as hg38")
    return name


@dataclass(frozen=True)
class PromoterOptions(Options):
    flank: int = _declare_region(FLANK_SIZE, "with --genes, bases on each side of a TSS", limits=(1, 1_000_000))


@dataclass(frozen=True)
class ProfileOptions(PromoterOptions):
    tile: int = _declare_region(TILE_SIZE, "tile size, if no input defines regions", limits=(100, MAX_LENGTH))
    min_depth: int | None = declare_option(None, "minimum site depth (default: 1, or 4 with dxm)", limits=(1, 10**6))
    model: str = _declare_model("coupled", "the HMM (dxm is that of Fong et al. 2021)", choices=MODELS)
    regime: str = _declare_model("auto", "related cell types, or clones that differ in blocks", choices=REGIMES)
    max_profiles: int | None = _declare_model(None, "per region (default: 3, or 2 with dxm)", limits=(2, MAX_PROFILES))
    min_sites: int = _declare_idmr(3, "minimum site count", limits=(1, 100_000))
    min_length: int = _declare_idmr(50, "minimum length", limits=(0, MAX_LENGTH), metavar="BP")
    min_posterior: float | None = _declare_idmr(
        None, "minimum posterior probability (default: 0.4 to 0.7, by the evidence of subpopulations)", limits=(0.0, 1)
    )
    assembly: str | None = _declare_alleles(
        None, "such as hg38, if the input does not state it", convert=parse_assembly, metavar="NAME"
    )
    include_allelic: bool = _declare_alleles(False, "estimate prevalence also from allelic, imprinted and chrX i-DMRs")
    purity: float = _declare_dxm(0.99, "minimum proportion of an i-DMR's sites that differ", limits=(0.0, 1))
    dxm_files: bool = _declare_dxm(False, "also write the output files of DXM")

    def check_combinations(self) -> None:
        self.reject(["min_posterior", "regime"] if self.model == "dxm" else ["purity"], f"with the {self.model} model")

    @property
    def effective_min_depth(self) -> int:
        return self.min_depth or (4 if self.model == "dxm" else 1)


@dataclass(frozen=True)
class SubpopulationDesign(PromoterOptions):
    fractions: tuple[float, ...] = _declare_design(
        (0.2, 0.8), "in --levels order; 1 for a pure sample (default: 0.2,0.8)", convert=parse_fractions, metavar="F,F"
    )
    mode: str = _declare_design("levels", "unchanged levels, 1% and 98%, or two opposite alleles", choices=MODES)
    depth: int = _declare_design(55, "mean site depth", limits=(1, 100_000))
    read_length: int = _declare_design(100, "0 for binomial counts and no reads", limits=(0, 100_000), metavar="BP")
    windows: int = _declare_design(100, "region count of a synthetic methylome", limits=(1, 100_000))
    dmr_share: float = _declare_design(0.5, "proportion of regions with a DMR, per minor population", limits=(0.0, 1))
    seed: int = declare_seed(1, "design")
    draw: int = _declare_design(0, "second seed, which changes the reads but not the DMRs", limits=(0, MAX_SEED))


@dataclass(frozen=True)
class AccuracyOptions(Options):
    binary: bool = declare_option(False, "round the true levels, as --mode binary does")
    pure: bool = declare_option(False, "the sample contains only the major population of the truth")


@dataclass(frozen=True)
class RegionPlotOptions(Options):
    image: str = declare_option("png", "image format", choices=("png", "svg"))
