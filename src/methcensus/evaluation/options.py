"""The options of `methcensus benchmark`. Nothing heavy is imported here."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from methcensus.core.options import declare_option
from methcensus.deconvolution.methods import METHODS
from methcensus.deconvolution.options import ALL, NORMALISATIONS, expand_names
from methcensus.markers.options import ALL_RULES, DEFAULT_MARKER_COUNT, MARKER_COUNT_LIMITS, RegionOptions
from methcensus.simulation.options import DesignOptions, declare_mixture_count

_declare_axis = partial(declare_option, (), multiple=True, group="settings to compare")


def _declare_names(names: Collection[str], noun: str, default: str, **spec: Any) -> Any:
    def validate_name(name: str) -> str:
        expand_names([name], names, noun)
        return name.strip().lower()

    help = f"one or more of {', '.join(names)}; or {ALL} (default: {default})"
    return _declare_axis(help, convert=validate_name, **spec)


@dataclass(frozen=True)
class BenchmarkOptions(RegionOptions, DesignOptions):
    method: tuple[str, ...] = _declare_names(METHODS, "method", ALL)
    normalise: tuple[str, ...] = _declare_names(NORMALISATIONS, "normalisation", "none", alias="--normalize")
    markers: tuple[int, ...] = _declare_axis(
        f"markers per cell type (default: {DEFAULT_MARKER_COUNT})", limits=MARKER_COUNT_LIMITS
    )
    depth: tuple[int, ...] = _declare_axis("mean number of reads to sample at each marker", limits=(1, 1_000_000))
    leave_out: tuple[str, ...] = _declare_axis("cell types to omit from the reference, one at a time", metavar="TYPE")
    add: tuple[str, ...] = _declare_axis("cell types to omit from the mixtures, one at a time", metavar="TYPE")
    rule: str = declare_option("auto", "marker selection rule", choices=[rule for rule in ALL_RULES if rule != "idol"])
    count: int = declare_mixture_count(100)
