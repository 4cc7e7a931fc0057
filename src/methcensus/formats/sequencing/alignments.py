"""Open aligned reads. BAM is parsed directly; htslib converts SAM, CRAM and indexed regions to a BAM stream."""

import os
import re
import shutil
import struct
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, BinaryIO, cast

import numpy as np
import pysam

from methcensus.core.coordinates import get_contig_indices, get_positions, recognise_assembly
from methcensus.core.dtypes import I64, U8
from methcensus.core.errors import InputError, require_unique
from methcensus.core.parallel import Workers
from methcensus.core.regions import Regions
from methcensus.formats.genome.fasta import Fasta
from methcensus.formats.io import bgzf
from methcensus.formats.io.text import translate_read_errors
from methcensus.formats.names import SAM_SIGNATURES
from methcensus.reads.alignment_files import AlignedSample
from methcensus.reads.records import MAX_RECORD_BYTES, Records, split_records
from methcensus.reads.rules import WriterConventions

STANDARD_INPUT = Path("-")
# Above this proportion of the genome, reading the entire file with libdeflate is faster than seeking with htslib.
MAX_SEEK_COVERAGE = 0.4
BAM_MAGIC = b"BAM\1"
_BISMARK_PBAT = re.compile(rb"^@PG.*\bBismark\b.*--pbat\b", re.MULTILINE)
_RASTAIR = re.compile(rb"^@PG.*\t(?:ID|PN):rastair", re.MULTILINE | re.IGNORECASE)
_CRAM_END = b"\xe0EOF"
_SAMTOOLS_VIEW = """import sys, pysam.samtools
try:
    pysam.samtools.view(*sys.argv[1:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(str(error).partition("stderr=")[2].strip(" '").replace("\\\\n", "\\n"))
"""
type WrapStream = Callable[[BinaryIO, int | None], BinaryIO]  # takes a stream and its size, to show progress
type GetRegions = Callable[[list[str], I64], Regions]  # those to read, given a file's contigs and their lengths


@dataclass(frozen=True)
class Alignments:
    sample: AlignedSample
    # If only the regions are read: the mapped reads of each contig, from the index. A CRAM's index gives 0.
    indexed_reads: I64 | None = None


@contextmanager
def open_alignments(
    path: Path,
    fasta: Fasta | None,
    get_regions: GetRegions | None,
    temp_directory: Path,
    workers: Workers,
    wrap: WrapStream,
) -> Iterator[Alignments]:
    source = "standard input" if path == STANDARD_INPUT else str(path)
    with ExitStack() as stack:
        with translate_read_errors(path):
            stream = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            head = stream.read(bgzf.MAX_BLOCK_BYTES)
        is_file = path != STANDARD_INPUT and path.is_file()
        file_format = _detect_format(head, source)
        if is_file and bgzf.is_bgzf(head):
            bgzf.require_eof_marker(path, bgzf.EOF_BLOCK, source)
        arguments: list[str] = []
        if file_format == "CRAM":
            if not fasta:
                raise InputError(f"{source} is a CRAM, which cannot be decoded without its genome. Give --fasta.")
            if not is_file:  # its header has to be read before it is decoded
                path, is_file = temp_directory / "input.cram", True
                _copy_stream(head, stream, path.open("wb"))
            bgzf.require_eof_marker(path, _CRAM_END, source)
            with _open_header(path, source) as file:
                arguments = [
                    "--reference",
                    str(fasta.link_with_names(file.references)),
                    "--input-fmt-option=decode_md=0",
                ]
        bed_path, is_seekable = temp_directory / "regions.bed", is_file and file_format != "SAM"
        indexed_reads = (
            _write_seek_regions(path, source, get_regions, bed_path) if get_regions and is_seekable else None
        )
        if indexed_reads is not None:
            arguments += ["--region-file", str(bed_path)]
        if file_format == "BAM" and not arguments:
            size = path.stat().st_size if is_file else None
            yield Alignments(read_bam(wrap(stream, size), head, source, workers))
            return
        extra_threads = workers.threads if workers.threads > 1 else 0
        arguments += [f"--threads={extra_threads}", str(path.absolute()) if is_file else "-"]
        piped_input, log_path = None if is_file else (head, stream), temp_directory / "htslib.log"
        decoded = stack.enter_context(_run_samtools(arguments, piped_input, source, file_format, log_path))
        yield Alignments(read_bam(wrap(decoded, None), b"", source, workers), indexed_reads)


def _detect_format(head: bytes, source: str) -> str:
    content = head
    if head.startswith(b"\x1f\x8b"):
        try:
            content = zlib.decompressobj(31).decompress(head, 4)
        except zlib.error:
            raise bgzf.make_corrupt_error(source) from None
    if content.startswith(BAM_MAGIC) and bgzf.is_bgzf(head):
        return "BAM"
    if content.startswith(b"CRAM"):
        return "CRAM"
    if content[:4] in SAM_SIGNATURES:
        return "SAM"
    if not content:
        raise InputError(f"{source} is empty or truncated.")
    raise InputError(f"{source} is not a BAM, a CRAM or a SAM with its header. Give aligned reads.")


@contextmanager
def _open_header(path: Path, source: str) -> Iterator[pysam.AlignmentFile]:
    verbosity = pysam.set_verbosity(0)
    try:
        with pysam.AlignmentFile(str(path.absolute()), check_sq=False) as file:
            yield file
    except (OSError, ValueError) as error:
        raise (bgzf.make_truncated_error if "truncated" in str(error) else bgzf.make_corrupt_error)(source) from None
    finally:
        pysam.set_verbosity(verbosity)


def read_assembly(path: Path) -> str | None:
    """From the header. None for a stream, which cannot be read twice, and for a file that `open_alignments` rejects."""
    if path != STANDARD_INPUT and path.is_file():
        with suppress(InputError), _open_header(path, str(path)) as file:
            return recognise_assembly(file.references, np.array(file.lengths))
    return None


def _write_seek_regions(path: Path, source: str, get_regions: GetRegions, bed_path: Path) -> I64 | None:
    """If seeking is possible and faster, write `bed_path` and return the index's mapped reads of each contig."""
    with _open_header(path, source) as file:
        contigs, lengths = list(file.references), np.array(file.lengths, np.int64)
        if not file.has_index():
            return None
        read_counts = [entry.mapped for entry in file.get_index_statistics()] if file.is_bam else [0] * len(contigs)
    starts, ends = get_regions(contigs, lengths).merged
    if not len(starts) or (ends - starts).sum() > MAX_SEEK_COVERAGE * lengths.sum():
        return None
    rows = zip(
        get_contig_indices(starts).tolist(),
        get_positions(starts).tolist(),
        (get_positions(ends) + 1).tolist(),
        strict=True,
    )
    bed_path.write_text("".join(f"{contigs[contig]}\t{start}\t{end}\n" for contig, start, end in rows))
    return np.array(read_counts, np.int64)


def _copy_stream(head: bytes, stream: BinaryIO, target: IO[bytes]) -> None:
    with suppress(BrokenPipeError), target:
        target.write(head)
        shutil.copyfileobj(stream, target)


@contextmanager
def _run_samtools(
    arguments: list[str], piped_input: tuple[bytes, BinaryIO] | None, source: str, file_format: str, log_path: Path
) -> Iterator[BinaryIO]:
    """pysam's samtools holds the GIL and redirects standard output, so it runs in a subprocess."""
    command = [sys.executable, "-P", "-c", _SAMTOOLS_VIEW, "--uncompressed", "--no-PG", *arguments]
    environment = os.environ | {"REF_PATH": os.devnull, "REF_CACHE": ""}  # no sequence is looked up by checksum
    stdin = PIPE if piped_input else DEVNULL
    with (
        log_path.open("w+", errors="replace") as log,
        Popen(command, stdin=stdin, stdout=PIPE, stderr=log, env=environment, pipesize=1 << 20) as process,
    ):
        if piped_input:
            threading.Thread(target=_copy_stream, args=(*piped_input, process.stdin), daemon=True).start()
            process.stdin = None  # the thread closes it
        decoded = cast(BinaryIO, process.stdout)
        try:
            yield decoded
        except InputError:
            if decoded.read(1):
                raise
            _check_samtools(process.wait(), log, source, file_format)  # the root cause, if it failed
            raise
        else:
            _check_samtools(process.wait(), log, source, file_format)
        finally:
            process.kill()


def _check_samtools(status: int, log: IO[str], source: str, file_format: str) -> None:
    if not status:
        return
    log.seek(0)
    messages = log.read()
    if file_format == "CRAM" and ("MD5" in messages or "reference" in messages):
        raise InputError(
            f"--fasta looks like another assembly: {source} cannot be decoded with it. "
            "Give the FASTA that the reads were aligned to, with all of its contigs."
        )
    detail = (messages.splitlines() or [f"status {status}"])[0].rpartition("] ")[2]
    raise InputError(f"{source} is truncated or corrupt ({detail}). Get a fresh copy.")


def read_bam(stream: BinaryIO, head: bytes, source: str, workers: Workers) -> AlignedSample:
    batches = workers.map(partial(bgzf.inflate_blocks, source=source), bgzf.read_blocks(stream, head, source))
    header = _BamHeaderReader(batches, source)
    if header.read_bytes(4) != BAM_MAGIC:
        raise bgzf.make_corrupt_error(source)
    text = header.read_bytes(header.read_size())
    names, lengths = [], []
    for _ in range(header.read_size()):
        name = header.read_bytes(header.read_size()).rstrip(b"\0")
        if not re.fullmatch(rb"[!-~]+", name):
            raise bgzf.make_corrupt_error(source)
        names.append(name.decode())
        lengths.append(header.read_size())
    require_unique(names, "contig", source)
    records = _iter_records(header.get_remainder(), batches, len(names), source)
    conventions = WriterConventions(bool(_BISMARK_PBAT.search(text)), bool(_RASTAIR.search(text)))
    return AlignedSample(source, names, np.array(lengths, dtype=np.int64), conventions, records)


class _BamHeaderReader:
    def __init__(self, batches: Iterator[U8], source: str) -> None:
        self._batches, self._source = batches, source
        self._data, self._offset = np.zeros(0, np.uint8), 0

    def read_bytes(self, size: int) -> bytes:
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise bgzf.make_corrupt_error(self._source)
        while self._offset + size > len(self._data):
            if (blocks := next(self._batches, None)) is None:
                raise bgzf.make_truncated_error(self._source)
            self._data, self._offset = bgzf.prepend_remainder(self.get_remainder(), blocks), 0
        self._offset += size
        return bytes(self._data[self._offset - size : self._offset])

    def read_size(self) -> int:
        (value,) = struct.unpack("<i", self.read_bytes(4))
        if value < 0:
            raise bgzf.make_corrupt_error(self._source)
        return value

    def get_remainder(self) -> U8:
        return self._data[self._offset :]


def _iter_records(data: U8, batches: Iterator[U8], contig_count: int, source: str) -> Iterator[Records]:
    while True:
        records, consumed_bytes = split_records(data, contig_count)
        if records is None:
            raise bgzf.make_corrupt_error(source)
        if len(records):
            yield records
        if (blocks := next(batches, None)) is None:
            break
        data = bgzf.prepend_remainder(data[consumed_bytes:], blocks)
    if consumed_bytes < len(data):
        raise bgzf.make_truncated_error(source)
