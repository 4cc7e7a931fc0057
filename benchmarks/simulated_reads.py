"""A genome with a human's CpG density, and sorted BAM files of reads from it."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pysam

from methcensus.formats.sequencing.bam_writer import compress_records, encode_reads, write_bam

CONTIG_LENGTH, READ_LENGTH = 25_000_000, 150
A, C, G, T = 1, 2, 4, 8
BASE_CHARACTERS = np.frombuffer(b"=ACMGRSVTWYHKDBN", np.uint8)
QUALITIES = {  # values and their probabilities; with fewer values a BAM decompresses faster
    "binned": ([2, 11, 25, 37], [0.002, 0.028, 0.05, 0.92]),
    "unbinned": (np.arange(12, 42), 1.25 ** np.arange(30) / (1.25 ** np.arange(30)).sum()),
}


def draw_contig(contig_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the bases and their levels, which are 0 outside CpGs. 1% of 1 kb tiles are unmethylated islands."""
    rng = np.random.default_rng(contig_index)
    bases = np.array([A] * 3 + [C] * 2 + [G] * 2 + [T] * 3, np.uint8)[rng.integers(0, 10, CONTIG_LENGTH, np.uint8)]
    is_island = np.repeat(rng.random(CONTIG_LENGTH // 1000) < 0.01, 1000)
    sites = np.flatnonzero((bases[:-1] == C) & (bases[1:] == G))
    retained = is_island[sites] | (rng.random(len(sites)) < 0.24)
    bases[sites[~retained]] = T
    levels, sites = np.zeros(CONTIG_LENGTH, np.float32), sites[retained]
    levels[sites] = levels[sites + 1] = np.where(is_island[sites], 0.03, rng.beta(6, 1.3, len(sites)))
    return bases, levels


def write_genome(n_contigs: int) -> Path:
    path = Path(f"genome{n_contigs}.fa")
    if not Path(f"{path}.fai").exists():
        with path.open("wb") as stream:
            for contig_index in range(n_contigs):
                lines = np.insert(BASE_CHARACTERS[draw_contig(contig_index)[0]].reshape(-1, 50), 50, ord("\n"), axis=1)
                stream.write(f">chr{contig_index + 1}\n".encode() + lines.tobytes())
        pysam.faidx(str(path))
    return path


def _write_records(path: Path, n_contigs: int, records: Iterable[bytes]) -> Path:
    if not Path(f"{path}.bai").exists():
        names = [f"chr{contig_index + 1}" for contig_index in range(n_contigs)]
        with write_bam(Path("temporary.bam"), names, [CONTIG_LENGTH] * n_contigs) as stream:
            stream.writelines(map(compress_records, records))
        pysam.view("-@2", "-b", "-o", str(path), "temporary.bam", catch_stdout=False)  # samtools' default compression
        for name in ("temporary.bam", "temporary.bam.bai"):
            Path(name).unlink()
        pysam.index("-@2", str(path))
    return path


def write_paired_bam(n_reads: int, n_contigs: int, qualities: str) -> Path:
    records = (data for i in range(n_contigs) for data in _encode_pairs(i, n_reads // n_contigs // 2, qualities))
    return _write_records(Path(f"paired{n_reads}_{n_contigs}_{qualities}.bam"), n_contigs, records)


def _encode_pairs(contig_index: int, n_pairs: int, qualities: str) -> Iterator[bytes]:
    """Encode read pairs with the tags that bwa-meth writes."""
    rng, (bases, levels) = np.random.default_rng([contig_index, n_pairs]), draw_contig(contig_index)
    left = rng.integers(0, CONTIG_LENGTH - 1000, n_pairs)
    right = left + np.clip(rng.normal(110, 70, n_pairs), 0, 600).astype(int)
    is_top, names = rng.random(n_pairs) < 0.5, rng.permutation(n_pairs) * 7919 % 10**10
    order = np.argsort(np.concatenate([left, right]), kind="stable")
    tags = np.array([b"NMC\0MDZ150\0MCZ150M\0ASC\x96XSC\0RGZsample1\0YCZCT\0YDZ%c\0" % strand for strand in b"rf"])
    quality_table = rng.choice(QUALITIES[qualities][0], 1 << 16, p=QUALITIES[qualities][1]).astype(np.uint8)
    for rows in np.array_split(order, len(order) // 100_000 + 1):
        pair, is_right_mate = rows % n_pairs, rows >= n_pairs
        start, read_is_top = np.where(is_right_mate, right[pair], left[pair]), is_top[pair][:, None]
        make_windows = np.lib.stride_tricks.sliding_window_view
        read = make_windows(bases, READ_LENGTH)[start]
        unconverted = rng.random(read.shape, np.float32) < make_windows(levels, READ_LENGTH)[start] + 0.004
        read[(read == C) & read_is_top & ~unconverted], read[(read == G) & ~read_is_top & ~unconverted] = T, A
        yield encode_reads(
            np.array([b"A00123:45:HVJ2KDSXX:%03d:1101:%010d" % (contig_index, name) for name in names[pair].tolist()]),
            BASE_CHARACTERS[read],
            tags[is_top[pair].astype(int)],
            contig=contig_index,
            mate_contig=contig_index,
            position=start,
            mate_position=np.where(is_right_mate, left[pair], right[pair]),
            insert_size=(right[pair] - left[pair] + READ_LENGTH) * np.where(is_right_mate, -1, 1),
            mapq=np.where(pair % 20, 60, 0),
            flag=np.where(is_top[pair], np.where(is_right_mate, 147, 99), np.where(is_right_mate, 83, 163)),
            quality=quality_table[rng.integers(0, 1 << 16, read.shape, np.uint16)],
        )


def write_long_bam(n_reads: int, n_contigs: int) -> Path:
    records = (data for i in range(n_contigs) for data in _encode_long_reads(i, n_reads // n_contigs))
    return _write_records(Path(f"long{n_reads}_{n_contigs}.bam"), n_contigs, records)


def _encode_long_reads(contig_index: int, n_reads: int) -> Iterator[bytes]:
    """Encode reads of about 15 kb, with a deletion every 100 bases, and dorado's 5hmC and 5mC tags at CpGs."""
    rng, (bases, levels) = np.random.default_rng([contig_index, n_reads]), draw_contig(contig_index)
    for read_index, start in enumerate(np.sort(rng.integers(0, CONTIG_LENGTH - 200_000, n_reads)).tolist()):
        n_runs, reverse = min(int(rng.gamma(2, 75)) + 5, 1900), bool(rng.integers(2))
        positions = start + np.arange(101 * n_runs).reshape(-1, 101)[:, :100].ravel()
        read, step = bases[positions], -1 if reverse else 1
        cytosines = np.flatnonzero(read[::step][:-1] == (G if reverse else C))
        called = np.flatnonzero(read[::step][cytosines + 1] == (C if reverse else G))
        skips = "".join(f",{skip}" for skip in (np.diff(called, prepend=-1) - 1).tolist())
        probabilities = (255 * rng.beta(0.3, 3, (2, len(called))) * [[0.1], [0.9]]).astype(np.uint8)
        methylated = rng.random(len(called)) < levels[positions[::step][cytosines[called]]]
        probabilities[1, methylated] = 255 - probabilities.sum(axis=0)[methylated]
        name = b"%032x\0" % (read_index * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
        cigar = [100 << 4, 1 << 4 | 2] * n_runs
        fields = (contig_index, start, len(name), 60, 0, len(cigar) - 1, 16 * reverse, len(read), -1, -1, 0)
        parts = [struct.pack("<iiBBHHHiiii", *fields), name, np.array(cigar[:-1], "<u4").tobytes()]
        parts += [(read[::2] << 4 | read[1::2]).tobytes(), rng.binomial(50, 0.6, len(read)).astype(np.uint8).tobytes()]
        parts += [f"MMZC+h?{skips};C+m?{skips};\0MLBC".encode()]
        parts += [struct.pack("<i", probabilities.size), probabilities.tobytes()]
        yield struct.pack("<i", sum(map(len, parts))) + b"".join(parts)
