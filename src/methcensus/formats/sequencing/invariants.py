"""What must hold in every row of per-site counts. A format is a claim about a file, and these checks test it."""

import numpy as np

from methcensus.core.dtypes import I64
from methcensus.core.jit import kernel
from methcensus.formats.sequencing.dialects import Dialect
from methcensus.formats.tables.column_parser import ABSENT, MILLION, Chunk

MAX_DEPTH = 1 << 31
LEVEL_TOLERANCE = 0.0101  # MethylDackel truncates a percentage to an integer
MAX_INEXACT_PROPORTION = 0.3  # of rows whose level may disagree, where levels can be estimates
STRAND_CODES = np.isin(np.arange(256), list(b"+-.*FRCG")).astype(np.int64)
BAD_COUNTS, BAD_WIDTH, BAD_STRAND, BAD_DEPTH, BAD_LEVEL = range(1, 6)
_PROBLEMS = {
    BAD_COUNTS: "its counts or levels are invalid: more calls are methylated than there are calls",
    BAD_WIDTH: "the distance from its start to its end is not that of one site",
    BAD_STRAND: "its strand is not known",
    BAD_DEPTH: "its counts do not add up to its depth",
    BAD_LEVEL: "its methylation level contradicts its counts",
}
_NO_COLUMN = np.zeros(0, np.int64)


def find_violation(chunk: Chunk, dialect: Dialect, methylated: I64, total: I64) -> tuple[int, str] | None:
    """The first row that contradicts `dialect`, and the reason."""
    columns = chunk.columns
    end, strand = (columns.get(role, _NO_COLUMN) for role in ("end", "strand"))
    level = columns.get("level", _NO_COLUMN) if dialect.has_depth else _NO_COLUMN
    depth = columns.get("n", _NO_COLUMN) if "u" in columns else _NO_COLUMN
    max_mismatches = 0 if dialect.is_exact else int(MAX_INEXACT_PROPORTION * np.count_nonzero(total))
    is_fraction = level.max(initial=0) <= MILLION
    # Levels up to 1 in a column of percentages may be fractions after all, since only the counts are used.
    full_levels = (dialect.full_level, 1) if is_fraction else (100, 100)
    limits = np.array([*dialect.widths, max_mismatches, dialect.is_exact, *full_levels])
    row, problem = _find_violation(chunk["position"], end, strand, level, depth, methylated, total, limits)
    return (row, _PROBLEMS[problem]) if problem else None


@kernel
def _find_violation(
    position: I64, end: I64, strand: I64, level: I64, depth: I64, methylated: I64, total: I64, limits: I64
) -> tuple[int, int]:
    """A column that the format lacks is empty."""
    min_width, max_width, max_mismatches, is_exact = limits[0], limits[1], limits[2], limits[3]
    mismatch_count, unit, other_unit = 0, 1 / (MILLION * limits[4]), 1 / (MILLION * limits[5])
    for row in range(len(position)):
        if not 0 <= methylated[row] <= total[row] <= MAX_DEPTH:
            return row, BAD_COUNTS
        if len(end) and not min_width <= end[row] - position[row] <= max_width:
            return row, BAD_WIDTH
        if len(strand) and (strand[row] > 0xFF or not STRAND_CODES[strand[row] & 0xFF]):
            return row, BAD_STRAND
        # methylKit rounds its two counts separately.
        if len(depth) and (total[row] > depth[row] + 1 or (is_exact and total[row] < depth[row] - 1)):
            return row, BAD_DEPTH
        if len(level) and level[row] != ABSENT:
            calls, tolerance = level[row] * float(total[row]), LEVEL_TOLERANCE * total[row]
            if min(abs(unit * calls - methylated[row]), abs(other_unit * calls - methylated[row])) > tolerance:
                mismatch_count += 1
                if mismatch_count > max_mismatches:
                    return row, BAD_LEVEL
    return 0, 0
