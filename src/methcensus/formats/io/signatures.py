"""Binary file formats, identified by their first bytes after any decompression."""

from typing import NamedTuple


class BinaryFormat(NamedTuple):
    signatures: tuple[bytes, ...]
    description: str
    advice: str  # for a command that needs text


_RUN_READ_CALL = "Run read-call on it with --fragments, and give what that writes."
_EXPORT_TEXT = "Export its table as CSV."
_MATRIX_ADVICE = "regress-deconv takes it as a matrix or a reference. For this argument, export its table as text."
_INDEX_SIGNATURES = (b"BAI\1", b"TBI\1", b"CSI\1")
_PICKLE_ADVICE = (
    "It is never loaded, since that can run code. If you trust it, convert it with "
    "pandas.read_pickle(file).to_parquet('table.parquet'), which regress-deconv takes."
)
_R_SIGNATURES = (b"X\n\0\0", b"B\n\2\0", b"B\n\3\0", b"A\n2\n", b"A\n3\n", b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n")
SIGNATURE_LENGTH = 8
BINARY_FORMATS = {
    "workbook": BinaryFormat((b"PK\3\4", b"\xd0\xcf\x11\xe0"), "a workbook or a zip archive", _MATRIX_ADVICE),
    "parquet": BinaryFormat((b"PAR1\x15",), "a Parquet file", _MATRIX_ADVICE),
    "r": BinaryFormat(_R_SIGNATURES, "an R object", _MATRIX_ADVICE),
    "bam": BinaryFormat((b"BAM\1",), "a BAM file of alignments", _RUN_READ_CALL),
    "cram": BinaryFormat((b"CRAM\2", b"CRAM\3", b"CRAM\4"), "a CRAM file of alignments", _RUN_READ_CALL),
    "bigwig": BinaryFormat(
        (b"\x26\xfc\x8f\x88",), "a bigWig file", "Convert it with bigWigToBedGraph, for regress-deconv."
    ),
    "bigbed": BinaryFormat(
        (b"\xeb\xf2\x89\x87",), "a bigBed file", "Convert it with bigBedToBed, and give the BED file."
    ),
    "hdf5": BinaryFormat((b"\x89HDF\r\n",), "an HDF5 or AnnData file", _MATRIX_ADVICE),
    "pickle": BinaryFormat((b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"), "a Python pickle", _PICKLE_ADVICE),
    "idat": BinaryFormat(
        (b"IDAT\1\0", b"IDAT\3\0"),
        "an IDAT file",
        "Name it *_Grn.idat or *_Red.idat for regress-deconv, or turn it into betas with methcensus idat.",
    ),
    "index": BinaryFormat(_INDEX_SIGNATURES, "an index", "Give the file that it indexes."),
    "2bit": BinaryFormat((b"\x43\x27\x41\x1a",), "a 2bit genome", "Convert it with twoBitToFa, for --fasta."),
    "bcf": BinaryFormat((b"BCF\2",), "a BCF file of variants", "Extract a table with bcftools query."),
    "pod5": BinaryFormat((b"\x8bPOD\r\n",), "a POD5 file of signals", "Basecall and align it, then run read-call."),
    "arrow": BinaryFormat((b"ARROW1\0", b"FEA1\0"), "a Feather file", "Save it as Parquet, for regress-deconv."),
    "numpy": BinaryFormat((b"\x93NUMPY",), "a NumPy array", "Save it as CSV, with row and column names."),
    "sqlite": BinaryFormat((b"SQLite f",), "an SQLite database", _EXPORT_TEXT),
    "pdf": BinaryFormat((b"%PDF-",), "a PDF document", "Give the table as CSV."),
    "png": BinaryFormat((b"\x89PNG",), "a PNG image", "Give the table as CSV."),
}
TABLE_FORMATS = ("workbook", "parquet", "r", "hdf5")


def match_signature(start: bytes) -> str | None:
    return next((name for name, format in BINARY_FORMATS.items() if start.startswith(format.signatures)), None)
