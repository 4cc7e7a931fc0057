"""The options of marker-select and udmr-scan. Nothing heavy is imported here."""

from dataclasses import dataclass, fields
from functools import partial

from methcensus.core.errors import InputError
from methcensus.core.options import Options, declare_option, declare_seed
from methcensus.deconvolution.options import NORMALISATIONS
from methcensus.preprocessing.options import IdatOptions

PROBE_RULES = ("auto", "welch", "minfi", "minfi_any", "idol")
REGION_RULES = ("auto", "welch", "wgbstools")
SCAN_RULES = ("robust", "episort")
MEASURES = ("level", "uxm", "sites")
ALL_RULES = tuple(dict.fromkeys(PROBE_RULES + REGION_RULES))
DEFAULT_MARKER_COUNT, IDOL_MARKER_COUNT = 100, 50  # per cell type
MARKER_COUNT_LIMITS = (1, 100_000)
SEQUENCING_GROUP, KEEPING_GROUP = "sequencing files", "keeping given markers"

_declare_sequencing_option = partial(declare_option, group=SEQUENCING_GROUP)
_declare_threshold = partial(_declare_sequencing_option, limits=(0.0, 1))


@dataclass(frozen=True)
class FormatOptions(Options):
    # The loader validates the name, because this package cannot import the list of formats.
    format: str | None = _declare_sequencing_option(None, "file format (default: detected)", convert=str.lower)


@dataclass(frozen=True)
class CountOptions(FormatOptions):
    min_depth: int = _declare_sequencing_option(5, "a level with fewer reads is missing", limits=(1, 1_000_000))


@dataclass(frozen=True)
class ScanOptions(CountOptions):
    rule: str = declare_option("robust", "robust models depth and donors; episort is published", choices=SCAN_RULES)
    per_pair: int = declare_option(100, "regions to select for each pair of cell types", limits=(1, 10_000))
    per_type: int | None = declare_option(
        None, "regions for each cell type against all others (default: --per-pair; episort: 0)", limits=(0, 10_000)
    )
    max_missing: int = declare_option(2, "maximum cell types with no level at a site", limits=(0, 1000))
    max_span: int = declare_option(100, "a region's CpGs span fewer bases than this", limits=(3, 1000))

    @property
    def is_robust(self) -> bool:
        return self.rule == "robust"

    @property
    def type_quota(self) -> int:
        return self.is_robust * self.per_pair if self.per_type is None else self.per_type


@dataclass(frozen=True)
class RegionOptions(CountOptions):
    """The marker selection options that apply only to sequencing data."""

    measure: str = _declare_sequencing_option("level", "marker levels, U/X/M classes or site levels", choices=MEASURES)
    min_sites: int | None = _declare_sequencing_option(
        None, "minimum sites in a marker (default: 3; 4 for uxm; 1 with welch and wgbstools)", limits=(1, 1000)
    )
    flank: int = _declare_sequencing_option(100, "welch: bases on each side of the central site", limits=(0, 1000))
    delta_means: float = _declare_threshold(0.3, "wgbstools: minimum difference of target and background means")
    delta_quantiles: float = _declare_threshold(0, "wgbstools: minimum difference of their nearest quantiles")
    p_value: float = _declare_threshold(0.05, "wgbstools: maximum p-value of the t-test")


REGION_OPTION_NAMES = tuple(option.name for option in fields(RegionOptions))


@dataclass(frozen=True)
class ProbeOptions(Options):
    """The marker selection options that apply to arrays."""

    rule: str = declare_option("auto", "minfi and idol need arrays, wgbstools needs sequencing", choices=ALL_RULES)
    markers: int | None = declare_option(
        None, f"per cell type (default: {DEFAULT_MARKER_COUNT}; idol: {IDOL_MARKER_COUNT})", limits=MARKER_COUNT_LIMITS
    )
    normalise: str = declare_option(
        "none", "arrays: applied before averaging, and by regress-deconv", choices=NORMALISATIONS, alias="--normalize"
    )
    iterations: int = declare_option(500, "idol: marker sets to evaluate", limits=(1, 100_000))
    seed: int = declare_seed()

    @property
    def markers_per_type(self) -> int:
        return self.markers or (IDOL_MARKER_COUNT if self.rule == "idol" else DEFAULT_MARKER_COUNT)


@dataclass(frozen=True)
class MarkerOptions(IdatOptions, RegionOptions, ProbeOptions):
    """The options of marker-select. Which of them apply depends on the input."""

    accept_licence: bool = declare_option(False, "accept the licence of the reference to extend", group=KEEPING_GROUP)

    def reject_selection_options(self, context: str) -> None:
        """For a run whose markers are given."""
        self.reject(["rule", "markers", "min_sites", "normalise"], context)

    def check_for_arrays(self) -> None:
        self.reject(REGION_OPTION_NAMES, "on arrays")
        if self.rule != "idol":
            self.reject(["iterations", "seed"], "without --rule idol")
        elif self.normalise != "none":
            raise InputError("IDOL fits levels, so it cannot be used with --normalise.")

    def check_for_sequencing(self) -> None:
        if self.normalise != "none":
            raise InputError("--normalise is for arrays. For sequencing data, give it to regress-deconv.")
        self.reject(["iterations", "seed"], "on sequencing data")
        if self.rule not in REGION_RULES:
            raise InputError(f"for sequencing data, --rule is one of {', '.join(REGION_RULES)}, not '{self.rule}'.")
        if self.rule != "welch":
            self.reject(["flank"], "without --rule welch")
        if self.rule != "wgbstools":
            self.reject(["delta_means", "delta_quantiles", "p_value"], "without --rule wgbstools")

    @property
    def max_regions(self) -> int | None:
        """Per cell type. None selects every region that passes."""
        return self.markers if self.rule == "wgbstools" else self.markers_per_type

    @property
    def resolved_min_sites(self) -> int:
        return self.min_sites or (4 if self.measure == "uxm" else 3 if self.rule == "auto" else 1)
