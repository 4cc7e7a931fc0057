"""A sequencing library's main quality measures, and the thresholds that set its status. Nothing heavy is imported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from methcensus.core.options import Options, declare_option

SEXES = ("female", "male")
M_BIAS, UNCONVERTED_READS, POSITION_DUPLICATES, VARIANTS = "m_bias", "unconverted_reads", "duplicates", "variants"
UNCORRECTED_REASONS = {
    M_BIAS: "it has M-bias: levels depend on the position in the read or fragment, as after end repair",
    UNCONVERTED_READS: "it has unconverted reads, which escaped conversion and raise its levels",
    POSITION_DUPLICATES: "it is an RRBS or amplicon library, and duplicates that were marked by position were dropped",
    VARIANTS: "it has C>T variants at CpGs, which read as unmethylated",
}
# The proportion of a control's calls that must be right. A methylated control is itself only 96-99% methylated.
MIN_UNMETHYLATED_ACCURACY, MIN_METHYLATED_ACCURACY = 0.98, 0.95
MIN_NON_CPG_CONVERSION = 0.95  # neurons read lower than other cells, by a few percent of true non-CpG methylation
MAX_DUPLICATE_RATE = 0.9
MIN_MARKER_FRAGMENTS = 100

_declare_threshold = partial(declare_option, None, group="thresholds of the status, for sequencing")
_declare_rate = partial(_declare_threshold, limits=(0.0, 1.0), metavar="P")


@dataclass(frozen=True)
class QualityThresholds(Options):
    """None leaves a threshold as read-call recorded it in the sample's file, or else at its default."""

    min_conversion: float | None = _declare_rate(
        f"minimum conversion (default: {MIN_UNMETHYLATED_ACCURACY} at an unmethylated control, "
        f"otherwise {MIN_METHYLATED_ACCURACY})"
    )
    min_protection: float | None = _declare_rate("minimum protection of a control (default: as --min-conversion's)")
    max_duplicate_rate: float | None = _declare_rate(f"of reads dropped as duplicates (default: {MAX_DUPLICATE_RATE})")
    min_on_target_rate: float | None = _declare_rate("of reads in read-call's --regions (default: 0)")
    min_marker_fragments: int | None = _declare_threshold(
        f"minimum fragments at all markers together (default: {MIN_MARKER_FRAGMENTS})", limits=(0, 1 << 40)
    )
    expected_sex: str | None = _declare_threshold("the sex that the reads must not contradict", choices=SEXES)

    def get_thresholds(self) -> dict[str, Any]:
        """Those that are set."""
        values = {option.name: getattr(self, option.name) for option in fields(QualityThresholds)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class LibraryQuality:
    """What read-call records in the ## lines of its tables. A measure that is unknown is None."""

    chemistry: str | None = None
    conversion_rate: float | None = None  # of non-CpG cytosines, in bisulfite and enzymatic libraries
    unmethylated_control_level: float | None = None
    methylated_control_level: float | None = None
    duplicate_rate: float | None = None
    on_target_rate: float | None = None
    fragment_length: int | None = None  # the median
    sex: str | None = None
    corrected: tuple[str, ...] = ()  # artefacts, by the keys of UNCORRECTED_REASONS
    uncorrected: tuple[str, ...] = ()
    thresholds: QualityThresholds = field(default_factory=QualityThresholds)

    @property
    def error_rates(self) -> tuple[float, float]:
        """How often an unmethylated cytosine is called methylated, and the reverse. 0 where it is not measured."""
        false_methylated = self.unmethylated_control_level
        if false_methylated is None:
            false_methylated = 0 if self.conversion_rate is None else 1 - self.conversion_rate
        return false_methylated, 0 if self.methylated_control_level is None else 1 - self.methylated_control_level

    @property
    def has_conversion(self) -> bool:
        return self.conversion_rate is not None or self._get_controls()[0][0] is not None

    def _get_controls(self) -> list[tuple[float | None, float]]:
        """The accuracy and its default threshold, of the control that is converted and of the one that is protected."""
        level = self.unmethylated_control_level
        controls = [
            (None if level is None else round(1 - level, 6), MIN_UNMETHYLATED_ACCURACY),
            (self.methylated_control_level, MIN_METHYLATED_ACCURACY),
        ]
        if self.chemistry == "modifications":  # a base caller's errors are no fault of the library
            return [(accuracy, 0) for accuracy, _ in controls]
        return controls[::-1] if self.chemistry == "taps" else controls

    def override_thresholds(self, thresholds: QualityThresholds) -> LibraryQuality:
        overrides = thresholds.get_thresholds()
        return replace(self, thresholds=replace(self.thresholds, **overrides)) if overrides else self

    def tabulate_measures(self) -> dict[str, Any]:
        """Columns of the samples table."""
        (conversion, _), (protection, _) = self._get_controls()
        return {
            "conversion_rate": self.conversion_rate,
            "control_conversion": conversion,
            "control_protection": protection,
            "duplicate_rate": self.duplicate_rate,
            "on_target_rate": self.on_target_rate,
            "fragment_length": self.fragment_length,
            "sex": self.sex,
            "corrected": ", ".join(self.corrected) or None,
        }

    def iter_reasons(self, marker_fragment_count: float | None = None) -> Iterator[str]:
        """Each reason why the status is not `good`."""
        get_threshold = self.thresholds.get_thresholds().get
        (conversion, min_conversion), (protection, min_protection) = self._get_controls()
        if conversion is not None:
            if conversion < get_threshold("min_conversion", min_conversion):
                yield f"the conversion of its control is only {conversion:.1%}"
        elif (rate := self.conversion_rate) is not None and rate < get_threshold(
            "min_conversion", MIN_NON_CPG_CONVERSION
        ):
            yield f"only {rate:.1%} of its non-CpG cytosines are converted"
        if protection is not None and protection < get_threshold("min_protection", min_protection):
            yield f"the protection of its control from conversion is only {protection:.1%}"
        yield from (UNCORRECTED_REASONS[name] for name in self.uncorrected)
        dropped_rate = 0 if POSITION_DUPLICATES in self.corrected else self.duplicate_rate or 0
        if dropped_rate > get_threshold("max_duplicate_rate", MAX_DUPLICATE_RATE):
            yield f"{dropped_rate:.0%} of its reads are duplicates; for amplicons, give read-call --exclude-flags 0xB00"
        if self.on_target_rate is not None and self.on_target_rate < get_threshold("min_on_target_rate", 0):
            yield f"only {self.on_target_rate:.1%} of its reads are on target"
        if self.sex and self.sex != get_threshold("expected_sex", self.sex):
            yield f"its reads are of a {self.sex}, which is not the expected sex"
        if marker_fragment_count is not None and marker_fragment_count < get_threshold(
            "min_marker_fragments", MIN_MARKER_FRAGMENTS
        ):
            yield f"it has only {marker_fragment_count:,.0f} fragments at the markers"


def tabulate_records(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """By column, with NaN for None."""
    names = records[0] if records else ()
    return {name: [float("nan") if row[name] is None else row[name] for row in records] for name in names}
