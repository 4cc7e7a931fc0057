"""A library's quality measures as the ## lines of counts, fragments and tallies."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from methcensus.core.errors import InputError
from methcensus.core.library_quality import SEXES, UNCORRECTED_REASONS, LibraryQuality, QualityThresholds
from methcensus.core.options import OptionSpec

_PROPORTION = OptionSpec("a proportion from 0 to 1", limits=(0.0, 1.0))
_ARTEFACTS = OptionSpec(f"a list of {', '.join(UNCORRECTED_REASONS)}", choices=UNCORRECTED_REASONS, multiple=True)
MEASURES = {
    "chemistry": OptionSpec("a name"),
    "conversion_rate": _PROPORTION,
    "unmethylated_control_level": _PROPORTION,
    "methylated_control_level": _PROPORTION,
    "duplicate_rate": _PROPORTION,
    "on_target_rate": _PROPORTION,
    "fragment_length": OptionSpec("a whole number", limits=(0, 1 << 31)),
    "sex": OptionSpec(" or ".join(SEXES), choices=SEXES),
    "corrected": _ARTEFACTS,
    "uncorrected": _ARTEFACTS,
}


def format_quality(quality: LibraryQuality | None) -> dict[str, object]:
    if quality is None:
        return {}
    values = {key: getattr(quality, key) for key in MEASURES}
    lists = {key: ",".join(value) or None for key, value in values.items() if isinstance(value, tuple)}
    return values | lists | quality.thresholds.get_thresholds()


def parse_quality(metadata: Mapping[str, str], source: object) -> LibraryQuality:
    measures = {}
    for key in MEASURES.keys() & metadata.keys():
        try:
            measures[key] = MEASURES[key].parse(metadata[key])
        except ValueError:
            raise InputError(f"{source} has ##{key}={metadata[key][:40]}. It must be {MEASURES[key].help}.") from None
    thresholds: dict[str, Any] = {
        option.name: metadata[option.name] for option in fields(QualityThresholds) if option.name in metadata
    }
    try:
        return LibraryQuality(**measures, thresholds=QualityThresholds(**thresholds))
    except InputError as error:
        raise InputError(f"{source} has an invalid ## line for {error}") from None
