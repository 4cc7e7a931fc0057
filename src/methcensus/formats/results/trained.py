"""P.model.json: the parameters of both models, as fitted by `methcensus train`, and the built-in ones."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from methcensus.core.errors import InputError
from methcensus.formats.io.text import read_limited_bytes
from methcensus.formats.sequencing.dxm import MAX_DISTANCE
from methcensus.subpopulations.dxm_parameters import PUBLISHED, Transitions
from methcensus.subpopulations.pair_counts import PairCounts
from methcensus.subpopulations.training import TrainedModel

FORMAT = {"format": "methcensus-dxm-model", "version": 1}
MAX_MODEL_BYTES = 1_000_000
CHANGES, COMPONENT = ("unmethylated_to_methylated", "methylated_to_unmethylated"), ("weight", "alpha", "beta")
MIXTURES = ("unmethylated", "methylated")
BUILT_IN_PATH = Path(__file__).with_name("pair_counts.json")  # written by scripts/count_built_in_pairs.py


def format_pair_counts(counts: PairCounts, decimals: int = 4) -> str:
    """JSON with one line for each row of each table."""
    tables = {field.name: getattr(counts, field.name).round(decimals).tolist() for field in fields(counts)}
    text = json.dumps(tables, separators=(",", ":"))
    return text.replace(".0,", ",").replace(".0]", "]").replace("],", "],\n")


def _parse_pair_counts(record: dict[str, Any]) -> PairCounts:
    """Raises ValueError if a table has the wrong shape or values that no methylomes could give."""
    empty = PairCounts.make_empty()
    tables = {field.name: np.array(record[field.name], float) for field in fields(empty)}
    for name, table in tables.items():
        if table.shape != getattr(empty, name).shape or not 0 <= table.min() <= table.max() < 1e15:
            raise ValueError(name)
    counts = PairCounts(**tables)
    if counts.moments.min() <= 0 or not counts.sites[1].any() or (counts.sites[1] > counts.sites[0]).any():
        raise ValueError("sites")
    if not ((counts.variances > 0) & (counts.variances < counts.means * (1 - counts.means))).all():
        raise ValueError("moments")
    return counts


def read_built_in_parameters() -> TrainedModel:
    return TrainedModel(**vars(PUBLISHED), pair_counts=_parse_pair_counts(json.loads(BUILT_IN_PATH.read_bytes())))


def write_parameters(path: Path, parameters: TrainedModel) -> None:
    classes = zip([*parameters.transitions.edges.tolist(), None], parameters.transitions.changes.tolist(), strict=True)
    transitions = [{"up_to": edge, **dict(zip(CHANGES, changes, strict=True))} for edge, changes in classes]
    mixtures = {
        name: [dict(zip(COMPONENT, row, strict=True)) for row in getattr(parameters, name).tolist()]
        for name in MIXTURES
    }
    text = json.dumps({**FORMAT, "transitions": transitions, **mixtures}, indent=2)
    if parameters.pair_counts:  # appended as text, since `indent` would put each of its numbers on a line
        text = text.removesuffix("\n}") + f',\n  "pair_counts": {format_pair_counts(parameters.pair_counts)}\n}}'
    path.write_text(text + "\n")


def read_parameters(path: Path) -> TrainedModel:
    content = read_limited_bytes(path, MAX_MODEL_BYTES, "a model from `methcensus train`")
    try:
        record = json.loads(content)
        edges = np.array([row["up_to"] for row in record["transitions"][:-1]], np.int64)
        changes = np.array([[row[name] for name in CHANGES] for row in record["transitions"]], float)
        low, high = (np.array([[row[key] for key in COMPONENT] for row in record[name]], float) for name in MIXTURES)
        is_valid = FORMAT.items() <= record.items() and (np.diff(edges, prepend=0, append=MAX_DISTANCE) > 0).all()
        is_valid &= changes.min() >= 0 and changes.max() <= 1
        is_valid &= all(0 < rows.min() <= rows.max() < 1e6 and abs(rows[:, 0].sum() - 1) < 0.01 for rows in (low, high))
        pair_counts = _parse_pair_counts(record["pair_counts"]) if "pair_counts" in record else None
    except ValueError, KeyError, TypeError, OverflowError, RecursionError:
        is_valid = False
    if not is_valid:
        raise InputError(f"{path} is not a model from `methcensus train`, or has values out of range.")
    return TrainedModel(Transitions(edges, changes), low, high, pair_counts)
