"""The options of the commands that simulate mixtures and purified samples. Nothing heavy is imported here."""

from dataclasses import dataclass
from functools import partial

from methcensus.core.options import Options, declare_option, declare_seed
from methcensus.markers.options import FormatOptions

OUTPUT_FORMATS = ("counts", "fragments", "bam")
MAX_OPEN_SAMPLES = 500  # each is an open file
FRACTIONS_GROUP = "random fractions"

declare_mixture_count = partial(declare_option, help="mixtures to draw", limits=(1, 100_000), group=FRACTIONS_GROUP)


@dataclass(frozen=True)
class DesignOptions(Options):
    design: str = declare_option(
        "uniform", "small sets each cell type in turn below 3%", choices=("uniform", "small"), group=FRACTIONS_GROUP
    )
    seed: int = declare_seed()


@dataclass(frozen=True)
class ArrayMixtureOptions(DesignOptions):
    mixtures: int = declare_mixture_count(100)


@dataclass(frozen=True)
class DepthOptions(Options):
    depth: float = declare_option(30, "mean calls per site; with --regions, reads per region", limits=(0.001, 100_000))
    evenness: float = declare_option(1, "depth has a coefficient of variation of 1/X − 1", limits=(0.1, 1))


@dataclass(frozen=True)
class ReadMixtureOptions(FormatOptions, DepthOptions, DesignOptions):
    mixtures: int = declare_mixture_count(10, limits=(1, MAX_OPEN_SAMPLES))
    output: str | None = declare_option(None, "output format (default: that of the samples)", choices=OUTPUT_FORMATS)


@dataclass(frozen=True)
class MethylomeOptions(DepthOptions):
    types: int = declare_option(6, "number of cell types", limits=(2, 100))
    donors: int = declare_option(2, "purified samples per cell type", limits=(1, 100))
    held_out: int = declare_option(1, "additional donors per cell type, for mixtures", limits=(0, 100))
    dmrs: int = declare_option(120, "DMRs on each branch of the lineage tree", limits=(1, 20_000))
    length: int = declare_option(0, "minimum genome length, which is extended to fit the DMRs", limits=(0, 4 * 10**9))
    output: str = declare_option("counts", "format of the purified samples", choices=OUTPUT_FORMATS)
    seed: int = declare_seed()
