"""The keys of a matrix whose rows are sites or regions: coordinate columns, or IDs such as `chr1:1001`."""

import re
from collections.abc import Sequence

CONTIG_NAMES = ("chrom", "chr", "chromosome", "seqnames", "contig")
_START_NAMES, _END_NAMES = ("start", "chromstart"), ("end", "chromend", "stop")
_POSITION_NAMES = ("pos", "position", "mapinfo", "genomic_coordinate")
COORDINATE_NAMES = {*CONTIG_NAMES, *_START_NAMES, *_END_NAMES, *_POSITION_NAMES, "startcpg", "endcpg"}
# Without a colon, only a `chr` prefix distinguishes a position from an ID such as `marker_12`.
_POSITION_ID = re.compile(
    r"(?:([^\s:]+):|(chr[^\W_]+)[_.-])([0-9]{1,10})(?:[-_.:]([0-9]{1,10}))?(?::[-+*])?", re.IGNORECASE
)


def find_coordinate_columns(names: Sequence[str], contig_column: int) -> tuple[int, ...]:
    """The columns of start and end, or of the position. Empty if `contig_column` is not named as one of contigs."""
    if contig_column >= len(names) or names[contig_column].lower().removeprefix("#") not in CONTIG_NAMES:
        return ()
    start, end, position = (
        [index for index, name in enumerate(names) if name.lower() in aliases][:1]
        for aliases in (_START_NAMES, _END_NAMES, _POSITION_NAMES)
    )
    return tuple(start + end if start and end else position or start)


def format_position_id(contig: str, *coordinates: str) -> str:
    return f"{contig}:{'-'.join(map(_normalise_coordinate, coordinates))}"


def _normalise_coordinate(text: str) -> str:
    """R writes 100000 as 1e+05, and spreadsheets add thousands separators."""
    if text.isdecimal():
        return text
    if re.fullmatch(r"[0-9]{1,3}([,. ][0-9]{3})+", text):
        return re.sub("[,. ]", "", text)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?(e\+?[0-9]{1,2})?", text, re.IGNORECASE) and float(text).is_integer():
        return str(int(float(text)))
    return f"'{text}'"  # which `parse_position_id` rejects


def parse_position_id(text: str) -> tuple[str, int, int] | None:
    """The contig, start and end as written. The end of a single position is its start."""
    match = _POSITION_ID.fullmatch(text)
    return (match[1] or match[2], int(match[3]), int(match[4] or match[3])) if match else None
