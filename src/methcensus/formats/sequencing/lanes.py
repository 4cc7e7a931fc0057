"""Join the count or fragment files of one sample's lanes. Every reader sums the rows that a site has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, islice
from pathlib import Path
from statistics import median_low
from typing import Any

from xopen import xopen

from methcensus.core.coordinates import require_same_assembly
from methcensus.core.errors import InputError
from methcensus.formats.dialect_detection import DetectedDialect, detect_dialect
from methcensus.formats.io.text import open_lines
from methcensus.formats.names import PACKED_FORMATS
from methcensus.formats.sequencing.quality_lines import format_quality, parse_quality

BATCH_LINES = 1 << 14


@dataclass(frozen=True)
class Lane:
    path: Path
    detected: DetectedDialect
    header: list[str]

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for lanes whose rows can follow each other."""
        detected, dialect = self.detected, self.detected.dialect
        column_count = len(detected.rows[0]) if detected.format == "fragments" and detected.rows else None
        return detected.format, detected.separator, dialect and dialect.column_specs, column_count


def open_lanes(paths: Sequence[Path]) -> list[Lane]:
    lanes = list(map(_open_lane, paths))
    for lane in lanes:
        if lane.layout != lanes[0].layout:
            raise InputError(
                f"{lanes[0].path} ({lanes[0].detected.format}) and {lane.path} ({lane.detected.format}) differ in "
                "format or columns. Call all lanes of a sample with one program."
            )
    require_same_assembly({str(lane.path): lane.detected.metadata.get("assembly") for lane in lanes})
    return lanes


def _open_lane(path: Path) -> Lane:
    detected = detect_dialect(path)
    if detected is None or detected.format in (*PACKED_FORMATS, "tallies"):
        raise InputError(
            f"{path} is not a text file of one sample's counts or fragments, so it cannot be merged. "
            "Give the lanes' alignments to read-call together."
        )
    if detected.dialect and not detected.dialect.has_depth:
        raise InputError(f"{path} has levels and no counts, so its lane cannot be weighted. Give files of counts.")
    with open_lines(path) as lines:
        return Lane(path, detected, list(islice(lines, detected.header_lines)))


def _merge_metadata(lanes: Sequence[Lane]) -> dict[str, object]:
    """Each quality measure is that of the worst lane, so that merging hides no fault. Other values are the first's."""
    values = [format_quality(parse_quality(lane.detected.metadata, lane.path)) for lane in lanes]
    merged: dict[str, Any] = {}
    for lane in lanes:
        merged |= {key: value for key, value in lane.detected.metadata.items() if key not in merged}
    for key in ("chemistry", "sex"):
        paths = {value[key]: lane.path for lane, value in zip(lanes, values, strict=True) if value[key]}
        if len(paths) > 1:
            descriptions = " and ".join(f"{path} ({value})" for value, path in paths.items())
            raise InputError(f"{descriptions} differ in {key}. Check that they are lanes of one sample.")
    for key, combine in MEASURE_COMBINERS.items():
        measures = [value[key] for value in values if value[key] is not None]
        merged[key] = combine(measures) if measures else None
    return merged


def _join_names(lists: Sequence[str]) -> str:
    return ",".join(dict.fromkeys(",".join(lists).split(",")))


MEASURE_COMBINERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("conversion_rate", "methylated_control_level", "on_target_rate"), min),
    **dict.fromkeys(("unmethylated_control_level", "duplicate_rate"), max),
    **dict.fromkeys(("corrected", "uncorrected"), _join_names),
    "fragment_length": median_low,
}


def write_merged_lanes(lanes: Sequence[Lane], path: Path) -> list[int]:
    """Returns each lane's row count."""
    row_counts = [0] * len(lanes)
    with xopen(path, "wt", encoding="utf-8", threads=0, compresslevel=1) as output:
        output.writelines(f"##{key}={value}\n" for key, value in _merge_metadata(lanes).items() if value is not None)
        output.writelines(line for line in lanes[0].header if not (line.startswith("##") and "=" in line))
        for index, lane in enumerate(lanes):
            with open_lines(lane.path) as lines:
                for batch in batched(islice(lines, len(lane.header), None), BATCH_LINES, strict=False):
                    output.write("".join(batch).removesuffix("\n") + "\n")
                    row_counts[index] += len(batch)
    return row_counts
