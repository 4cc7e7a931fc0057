"""Names of formats, files and sheet columns, shared by the commands and the pipeline. Nothing heavy is imported here.

The pipeline reads them from assets/input_rules.json. Run scripts/generate_pipeline_files.py after a change.
"""

from methcensus.core.errors import UsageError

FORMAT_HELP = "a format's name, or columns as in chrom=1,pos=2,methylated=4,total=3 (default: detected)"
SITE_FORMATS = (
    *("counts", "bismark", "bismark-merged", "bedgraph", "bedgraph-merged", "levels", "levels-merged"),
    *("bismark-report", "bismark-context", "methylkit", "modkit", "modbam2bed", "modbam2bed-short", "encode"),
    *("biscuit", "biscuit-merged", "methratio", "allc", "cgmap", "dnmtools", "pb-cpg", "astair", "rastair"),
    *("bismark-counts", "bismark-no-end", "biscuit-context", "beta2bed", "methylkit-db", "modkit-short", "table"),
)
PACKED_FORMATS = ("beta", "lbeta")
FRAGMENT_FORMATS = ("fragments", "pat", "epiread", "epibed")
SEQUENCING_FORMATS = (*SITE_FORMATS, *PACKED_FORMATS, *FRAGMENT_FORMATS)

ALIGNMENT_SUFFIXES = (".bam", ".cram", ".sam")
COMPRESSION_SUFFIXES = (".gz", ".bgz", ".bz2", ".xz", ".zst")
COUNT_SUFFIXES = (".cov", ".bedgraph", ".bedmethyl", ".beta", ".lbeta", ".cgmap", ".counts.tsv")
FRAGMENT_SUFFIXES = (".pat", ".epiread", ".epibed", ".fragments.tsv")
# A sample's default name is its file's name without these. An underscore may replace the first dot.
SAMPLE_NAME_SUFFIXES = (
    *(*COMPRESSION_SUFFIXES, *COUNT_SUFFIXES, *FRAGMENT_SUFFIXES, ".tsv", ".txt", ".csv", ".bed", ".bismark"),
    *(".counts", ".fragments", ".tallies", ".allc", ".sym", ".cpg", ".cpg_report", ".cx_report"),
    *(".deduplicated", ".markdup", ".sorted"),
)
QUERY_CMAP_SUFFIX, REFERENCE_CMAP_SUFFIX, KEY_SUFFIX = "_q.cmap", "_r.cmap", "_key.txt"  # follow an XMAP's stem

XMAP_SIGNATURES = ("# XMAP", "#h XmapEntryID", "#h\tXmapEntryID")
SAM_SIGNATURES = (b"@HD\t", b"@SQ\t", b"@RG\t", b"@PG\t", b"@CO\t")

# Each column's aliases, in order of precedence. Those of cell_type apply only where that column is required.
SHEET_COLUMNS = {
    "sample": ("sample_id", "sample_name", "name", "id"),
    "cell_type": ("type", "group", "class", "cell"),
    "file": ("path", "filename"),
}
# Its groups are the prefix that a pair of files share, and the colour.
IDAT_NAME_PATTERN = r"(?i)(.+?)(?:_(grn|red))?\.idat(?:\.gz)?"
IDAT_SHEET_COLUMNS = {
    "sample": ("sample_name", "sample_id", "name", "id"),
    "barcode": ("sentrix_id", "sentrix_barcode_a", "sentrix_barcode", "slide"),
    "position": ("sentrix_position", "sentrix_position_a", "array"),
    "basename": (),
    "file": SHEET_COLUMNS["file"],
    "sex": ("gender",),
    "person": ("individual", "subject", "subject_id", "donor", "donor_id", "patient", "patient_id"),
}
GROUPS_HELP = "cell types to sum, in a table with the columns group and cell_type"
MISSING_CELL_TYPES = ("", "na")
# The pipeline routes by these. A `type` column that contains one holds data types, and otherwise cell types.
DATA_TYPES = ("array", "counts", "fragments", "reads", "long_reads", "optical")

USER_CACHE_VARIABLE, DEFAULT_USER_CACHE, CACHE_SUBDIRECTORY = "XDG_CACHE_HOME", "~/.cache", "methcensus/references"


def is_column_map(format_name: str) -> bool:
    """Whether a --format names columns, as `chrom=1,pos=2,methylated=4,total=3` does, instead of a format."""
    return "=" in format_name


def parse_format(text: str, other_formats: tuple[str, ...] = ()) -> str:
    """Validate a --format: a sequencing format, one of `other_formats`, or a column map."""
    formats = (*other_formats, *SEQUENCING_FORMATS)
    if (text := text.lower()) not in formats and not is_column_map(text):
        raise UsageError(f"--format: '{text}' is not a column map, or one of {', '.join(formats)}.")
    return text


def is_data_type(text: str) -> bool:
    return text.lower().replace(" ", "_").replace("-", "_") in DATA_TYPES
