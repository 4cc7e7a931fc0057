"""A run's resolved options in the form that kernels take, and the inference of each read's strand."""

from typing import NamedTuple

from methcensus.core.coordinates import MAX_POSITION
from methcensus.core.dtypes import U8
from methcensus.core.jit import helper
from methcensus.reads.options import DEFAULT_MIN_MAPQ, CallOptions
from methcensus.reads.records import BOTTOM, PAIRED, REVERSE, SECOND, TOP, UNKNOWN, C, G, Record, Tags, get_base

READ1, READ2, EITHER = range(3)
ORIGINAL_STRAND_CODES = {"read1": READ1, "read2": READ2, "either": EITHER}
COPIED_OPTIONS = (
    *("exclude_flags", "require_flags", "keep_improper", "trim_5", "trim_3"),
    *("min_length", "whole_cpg", "min_probability"),
)


class Rules(NamedTuple):
    use_mod_tags: bool
    converted_is_methylated: bool
    has_genome: bool
    original_strand: int  # for reads with no strand tag
    is_directional: bool  # the flags override a strand tag that the aligner inferred
    mates_swapped: bool  # Bismark gives the first read of a PBAT pair the second read's flag
    untagged_is_unmodified: bool  # rastair writes no MM tag on a read with no methylated CpG
    lists_only_cpgs: bool  # an MM list that includes other cytosines is stale
    min_mapq: int
    min_base_quality: int
    exclude_flags: int
    require_flags: int
    keep_improper: bool
    trim_5: int
    trim_3: int
    trim_5_r2: int
    trim_3_r2: int
    min_length: int
    max_length: int
    mates_must_agree: bool
    whole_cpg: bool
    count_5mc: bool
    count_5hmc: bool
    use_likeliest: bool
    min_probability: float


class WriterConventions(NamedTuple):
    """The conventions of the programs in the header's @PG lines."""

    is_bismark_pbat: bool
    is_rastair: bool


def make_rules(
    options: CallOptions, chemistry: str, original_strand: str, has_genome: bool, conventions: WriterConventions
) -> Rules:
    use_mod_tags = chemistry == "modifications"
    default_mapq = 0 if use_mod_tags else DEFAULT_MIN_MAPQ
    return Rules(
        use_mod_tags=use_mod_tags,
        converted_is_methylated=chemistry == "taps",
        has_genome=has_genome,
        original_strand=ORIGINAL_STRAND_CODES[original_strand],
        is_directional=False,
        mates_swapped=conventions.is_bismark_pbat,
        untagged_is_unmodified=conventions.is_rastair,
        lists_only_cpgs=False,
        min_mapq=default_mapq if options.min_mapq is None else options.min_mapq,
        min_base_quality=0 if use_mod_tags else options.min_base_quality,
        trim_5_r2=options.trim_5 if options.trim_5_r2 is None else options.trim_5_r2,
        trim_3_r2=options.trim_3 if options.trim_3_r2 is None else options.trim_3_r2,
        max_length=options.max_length or MAX_POSITION,
        mates_must_agree=options.overlap == "agree",
        count_5mc=options.mods != "5hmc",
        count_5hmc=options.mods != "5mc",
        use_likeliest=options.mod_rule == "likeliest",
        **{name: getattr(options, name) for name in COPIED_OPTIONS},
    )


@helper
def is_read2(read: Record) -> bool:
    return read.flag & (PAIRED | SECOND) == PAIRED | SECOND


@helper
def infer_strand_from_flags(read: Record) -> int:
    """Assumes that read 1 is the original strand."""
    return int(read.flag & REVERSE != 0) ^ int(is_read2(read))


@helper
def infer_strand(data: U8, read: Record, tags: Tags, original_strand: int) -> int:
    if tags.strand != UNKNOWN:
        return tags.strand
    if original_strand != EITHER:
        return infer_strand_from_flags(read) ^ original_strand
    c_minus_g = 0  # bisulfite leaves a top-strand read with few Cs, and a bottom-strand read with few Gs
    for index in range(read.length):
        base = get_base(data, read, index)
        c_minus_g += int(base == C) - int(base == G)
    return BOTTOM if c_minus_g > 0 else TOP


@helper
def is_sequenced_in_reverse(read: Record, tags: Tags) -> bool:
    """Bismark flags a single read by its molecule's strand, so its XG and XR tags take precedence."""
    if tags.strand != UNKNOWN and tags.xr_code != UNKNOWN:
        return tags.strand != tags.xr_code
    return read.flag & REVERSE != 0
