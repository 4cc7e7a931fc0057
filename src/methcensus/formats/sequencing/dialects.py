"""The `Dialect` of each format of per-site counts: its columns, and how they give methylated and total calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from methcensus.core.dtypes import I64, U8, Bools
from methcensus.core.jit import kernel
from methcensus.formats.tables import column_parser as parser
from methcensus.formats.tables.column_parser import ABSENT, MILLION, Chunk, encode_word

NOMINAL_DEPTH = 100  # assumed for formats that have only a level
_COLUMN_TYPES = {"chrom": parser.CONTIG, "sample": parser.DIGEST, "sequence": parser.SPAN}
_COLUMN_TYPES |= {"level": parser.LEVEL, "score": parser.DECIMAL}
_COLUMN_TYPES |= dict.fromkeys(("strand", "context", "code", "call", "haplotype"), parser.WORD)


@dataclass(frozen=True)
class Dialect:
    """`layout` has the role of each leading column, with _ for those not needed.

    `m`, `u` and `n` count methylated, unmethylated and all calls, and `other` those of other modifications.
    """

    layout: str
    position_base: int  # 0 or 1
    strands: Literal["merged", "explicit", "implicit"]  # implicit: a row for each cytosine, with no strand column
    widths: tuple[int, int] = (1, 1)  # the range of end − position
    is_cpg: Callable[[Chunk], Bools] | None = None  # for formats that also have other rows
    full_level: int = 100  # the level of a fully methylated site
    parse: Callable[[Chunk], tuple[I64, I64]] | None = None  # returns methylated and total calls
    is_exact: bool = True  # if not, a level may be an estimate, and `n` may include reads with no call
    has_fixed_base: bool = True  # if not, known CpGs can overrule `position_base`

    @property
    def column_specs(self) -> dict[str, tuple[int, int]]:
        columns = enumerate(self.layout.split())
        return {name: (index, _COLUMN_TYPES.get(name, parser.INTEGER)) for index, name in columns if name != "_"}

    @property
    def has_depth(self) -> bool:
        return bool(self.parse or {"n", "u"} & set(self.layout.split()))

    def get_counts(self, chunk: Chunk) -> tuple[I64, I64]:
        """The calls of the row's own modification, and all calls."""
        columns = chunk.columns
        if self.parse:
            return self.parse(chunk)
        if "m" in columns and "u" in columns:
            total = columns["m"] + columns["u"]
            return columns["m"], total + columns["other"] if "other" in columns else total
        if "m" in columns or "u" in columns:
            return columns["m"] if "m" in columns else columns["n"] - columns["u"], columns["n"]
        return _convert_levels(chunk["level"], columns.get("n", NOMINAL_DEPTH), self.full_level)


def is_bottom_strand(chunk: Chunk) -> Bools:
    strand = chunk["strand"]
    return (strand == encode_word("-")) | (strand == encode_word("R")) | (strand == encode_word("G"))


def _convert_levels(level: I64, depth: I64 | int, full_level: int) -> tuple[I64, I64]:
    total = np.where(level == ABSENT, 0, depth)
    return np.rint(total * (level / (MILLION * full_level))).astype(np.int64), total


def _starts_with(column: I64, *prefixes: str) -> Bools:
    masks = [(1 << 8 * len(prefix)) - 1 for prefix in prefixes]
    matches = np.zeros(len(column), bool)
    _match_words(column, np.array(masks), np.array(list(map(encode_word, prefixes))), matches.view(np.uint8))
    return matches


@kernel
def _match_words(column: I64, masks: I64, words: I64, matches: U8) -> None:
    for index in range(len(words)):
        for row in range(len(column)):
            matches[row] |= column[row] & masks[index] == words[index]


def _is_cpg(chunk: Chunk) -> Bools:
    return _starts_with(chunk["context"], "CG", "CpG")


def is_cpg_in_any_notation(chunk: Chunk) -> Bools:
    """Older versions of BSMAP give five bases around the cytosine, on the top strand."""
    context = chunk["context"]
    is_bottom = is_bottom_strand(chunk) if "strand" in chunk.columns else False
    is_five_base_cpg = np.where(is_bottom, context >> 8, context >> 16) & 0xFFFF == encode_word("CG")
    return np.where(context >> 32 > 0, is_five_base_cpg, _starts_with(context, "CG", "CpG", "CPG", "cg", "cpg"))


def is_5mc(chunk: Chunk) -> Bools:
    return _starts_with(chunk["code"], "m\0", "m,", "m.", "C\0", "C,", "C.", "27551", "5mC")


def is_5hmc(chunk: Chunk) -> Bools:
    return _starts_with(chunk["code"], "h\0", "h,", "h.", "76792", "5hmC")


def _is_bismark_cpg(chunk: Chunk) -> Bools:
    return _starts_with(chunk["call"], "Z", "z")


def _parse_modbam2bed(chunk: Chunk) -> tuple[I64, I64]:
    """Its depth includes reads with no call, and its score is the proportion with one, in thousandths."""
    return _convert_levels(chunk["level"], _convert_levels(chunk["score"], chunk["n"], 1000)[0], 100)


def _parse_calls(chunk: Chunk) -> tuple[I64, I64]:
    return (chunk["call"] == encode_word("Z")).astype(np.int64), np.ones_like(chunk["call"])


_BED = "chrom position end"
_BEDMETHYL = f"{_BED} code _ strand _ _ _"
DIALECTS = {
    "counts": Dialect(f"{_BED} m n", 0, "merged", (1, 2)),
    "beta2bed": Dialect(f"{_BED} m n", 0, "merged", (2, 2)),
    "bismark": Dialect(f"{_BED} level m u", 1, "implicit", (0, 0)),
    "bismark-merged": Dialect(f"{_BED} level m u", 1, "merged", (0, 1)),
    "bismark-counts": Dialect(f"{_BED} m u", 1, "implicit", (0, 0)),
    "bismark-no-end": Dialect("chrom position level m u", 1, "implicit"),
    "bedgraph": Dialect(f"{_BED} level m u", 0, "implicit", (0, 1)),
    "bedgraph-merged": Dialect(f"{_BED} level m u", 0, "merged", (1, 2)),
    "levels": Dialect(f"{_BED} level", 0, "implicit", (0, 1)),
    "levels-merged": Dialect(f"{_BED} level", 0, "merged", (1, 2)),
    "bismark-report": Dialect("chrom position strand m u context", 1, "explicit", is_cpg=_is_cpg, has_fixed_base=False),
    "bismark-context": Dialect("_ _ chrom position call", 1, "implicit", is_cpg=_is_bismark_cpg, parse=_parse_calls),
    "methylkit": Dialect("_ chrom position strand n level", 1, "explicit", is_exact=False),
    "methylkit-db": Dialect(f"{_BED} strand n m u", 1, "explicit", (0, 0)),
    "modkit": Dialect(f"{_BEDMETHYL} n level m u other", 0, "explicit", (1, 2)),
    "modkit-short": Dialect(f"{_BEDMETHYL} n level", 0, "explicit", (1, 2), is_exact=False),
    "modbam2bed": Dialect(f"{_BEDMETHYL} n level u m", 0, "explicit", (1, 2), is_exact=False),
    "modbam2bed-short": Dialect(
        f"{_BED} code score strand _ _ _ n level", 0, "explicit", (1, 2), parse=_parse_modbam2bed, is_exact=False
    ),
    "encode": Dialect(f"{_BED} _ _ strand _ _ _ n level", 0, "explicit", (1, 2), is_exact=False),
    "biscuit": Dialect(f"{_BED} level n", 0, "implicit", (1, 2), full_level=1, is_exact=False),
    "biscuit-merged": Dialect(f"{_BED} level n", 0, "merged", (1, 2), full_level=1, is_exact=False),
    "biscuit-context": Dialect(f"{_BED} strand context _ _ level n", 0, "explicit", is_cpg=_is_cpg, full_level=1),
    "methratio": Dialect(
        "chrom position strand context level _ m n", 1, "explicit", is_cpg=is_cpg_in_any_notation, is_exact=False
    ),
    "allc": Dialect("chrom position strand context m n", 1, "explicit", is_cpg=_is_cpg),
    "cgmap": Dialect("chrom strand position context _ level m n", 1, "explicit", is_cpg=_is_cpg, full_level=1),
    "dnmtools": Dialect("chrom position strand context level n", 0, "explicit", is_cpg=_is_cpg, full_level=1),
    "pb-cpg": Dialect(f"{_BED} _ haplotype n m u", 0, "merged", (1, 2)),
    "astair": Dialect(f"{_BED} level m u strand _ _ context", 0, "explicit", is_cpg=_is_cpg, full_level=1),
    "rastair": Dialect(f"{_BED} _ level strand u m", 0, "explicit", full_level=1, is_exact=False),
}
