"""Spike-in controls: contigs of known methylation, whose calls measure a library's two error rates."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from methcensus.core.coordinates import make_loci, match_contigs
from methcensus.core.dtypes import I64, I64x2
from methcensus.core.errors import InputError, format_names
from methcensus.core.regions import Regions
from methcensus.reads.options import CallOptions

UNMETHYLATED, METHYLATED, LAMBDA = "unmethylated", "methylated", "lambda"  # the state of lambda depends on the kit
# By the name or accession in a contig's name, or by its length.
KNOWN_CONTROLS = {
    LAMBDA: (re.compile(r"lambda|J02459|NC_001416|^chrL$", re.IGNORECASE), 48_502),
    METHYLATED: (re.compile(r"pUC19|L09137|M77789", re.IGNORECASE), 2_686),
}
MAX_CONTIGS_FOR_LENGTH = 500  # in a more fragmented assembly, a scaffold may have a control's length
MIN_CALLS = 200  # a level from fewer is reported, but sets no status and is not passed on


def find_controls(contigs: Sequence[str], lengths: I64, options: CallOptions, source: str) -> dict[int, str]:
    """The state of each control, by the index of its contig."""
    controls: dict[int, str] = {}
    for state, (pattern, length) in KNOWN_CONTROLS.items():
        matches = [index for index, name in enumerate(contigs) if pattern.search(name)]
        if not matches and len(contigs) <= MAX_CONTIGS_FOR_LENGTH:
            matches = np.flatnonzero(lengths == length).tolist()
        controls |= dict.fromkeys(matches, state)
    declared: dict[int, str] = {}
    for state, values in ((UNMETHYLATED, options.unmethylated_control), (METHYLATED, options.methylated_control)):
        names = [name.strip() for value in values for name in value.split(",") if name.strip()]  # SAM forbids commas
        for name, index in zip(names, match_contigs(names, contigs).tolist() if names else (), strict=True):
            if index < 0:
                raise InputError(
                    f"--{state}-control {name} is not a contig of {source}: {format_names(contigs[::-1])}."
                )
            if declared.setdefault(index, state) != state:
                raise InputError(f"{name} is both --unmethylated-control and --methylated-control. Give it as one.")
    return dict(sorted((controls | declared).items()))


def add_control_regions(regions: Regions, controls: Iterable[int], lengths: I64) -> Regions:
    """`regions` and the whole of each control. `lengths` are those of its contigs."""
    indices = np.array(list(controls), np.int64)
    starts, ends = (
        np.append(regions.starts, make_loci(indices, 0)),
        np.append(regions.ends, make_loci(indices, lengths[indices])),
    )
    return Regions(regions.contigs, starts, ends, [])


def summarise_controls(
    controls: dict[int, str], contigs: Sequence[str], contig_calls: I64x2, chemistry: str
) -> list[dict[str, Any]]:
    """Those with calls. `contig_calls` has each contig's unmethylated and methylated calls."""
    rows = []
    for index, state in controls.items():
        unmethylated, methylated = contig_calls[index].tolist()
        if state == LAMBDA:  # TAPS protocols methylate it, and the 5-Base protocol does not
            state = METHYLATED if chemistry != "bisulfite" and methylated > unmethylated else UNMETHYLATED
        if total := unmethylated + methylated:
            counts = {"methylated": methylated, "total": total, "level": round(methylated / total, 6)}
            rows.append({"contig": contigs[index], "expected": state, **counts})
    return rows


def compute_control_level(rows: Sequence[dict[str, Any]], state: str) -> float | None:
    """Of all controls in `state` together. `rows` are from `summarise_controls`."""
    methylated, total = (sum(row[key] for row in rows if row["expected"] == state) for key in ("methylated", "total"))
    return round(methylated / total, 6) if total >= MIN_CALLS else None
