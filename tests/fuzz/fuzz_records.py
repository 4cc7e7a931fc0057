"""Mutate BAM records at random and call them. Usage: NUMBA_BOUNDSCHECK=1 fuzz_records.py ITERATIONS [SEED]"""

import gzip
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from methcensus import InputError, call_reads
from methcensus.formats.io import bgzf
from synthetic_reads import make_random_genome, make_sam_line, simulate_converted_pairs, write_bam, write_fasta

SPECIAL_BYTES = np.frombuffer(b"\0\1\2\4\x7f\x80\xff,;+-?.09BZCGNmh", np.uint8)


def generate_corpus(rng, directory):
    genome = make_random_genome(rng, {"a": 400, "b": 200})
    converted = simulate_converted_pairs(
        rng,
        genome,
        6,
        tags=lambda is_top: ["XG:Z:CT", "XR:Z:GA", "XM:Z:" + "Zh.zx" * 10, "NH:i:1", "HP:i:2", "PS:i:70000"],
    )
    tags = ("MM:Z:C+mh?,0,1,2;G-m,1;N+n.,5;C+76792,0;", "ML:B:C,1,200,3,4,250,6,7,8,9", "MN:i:100", "de:f:0.1")
    long_reads = [make_sam_line("r", flag, "a", 10, "2H40M2I28M5D30M", genome["a"][10:110], *tags) for flag in (0, 16)]
    long_reads.append(make_sam_line("r", 0, "b", 0, "100S100N", genome["b"][:100], *tags, "XX:B:I,800,800"))
    cpg_list = ("MM:Z:C+m" + ",1" * 12 + ";C+h?,0;", "ML:B:C" + ",250" * 13, "dx:i:1")  # displaced by one cytosine
    long_reads += [make_sam_line("s", 0, "a", 0, "75M", "ACGTCA" * 12 + "CGA", *cpg_list)] * 3
    long_reads.append(make_sam_line("e", 16, "b", 150, "5S20M3D25M", "AC=GT" + "=" * 45, "MM:Z:C+m,0,1;"))
    taps = simulate_converted_pairs(rng, genome, 6, "taps", original=(1, 2))
    for lines in (converted, long_reads, taps):
        data = gzip.decompress(write_bam(directory / "seed.bam", genome, lines).read_bytes())
        yield data.replace(b"XXBI", b"CGBI"), write_fasta(directory / "g.fa", genome)


def main(iteration_count, seed=0):
    rng, outcomes = np.random.default_rng(seed), Counter()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "fuzzed.bam")
        for remainder, (data, fasta), chemistry in zip(
            range(3), generate_corpus(rng, Path(directory)), ("bisulfite", "modifications", "taps"), strict=True
        ):
            for _ in range((iteration_count + remainder) // 3):
                mutated = np.frombuffer(data, np.uint8).copy()
                offsets = rng.integers(0, len(data), rng.integers(1, 6))
                mutated[offsets] = rng.choice(SPECIAL_BYTES if rng.random() < 0.5 else 256, len(offsets))
                path.write_bytes(b"".join([*bgzf.compress_blocks(mutated.tobytes()), bgzf.EOF_BLOCK]))
                options = {"chemistry": rng.choice([chemistry, "auto"]), "exclude_flags": rng.choice([0, 0xF00])}
                if chemistry == "taps":
                    options["original_strand"] = "either"
                try:
                    call_reads(
                        path, fasta if rng.random() < 0.5 else None, fragments=True, keep_improper=True, **options
                    )
                    outcomes["accepted"] += 1
                except InputError:
                    outcomes["rejected"] += 1
    print(outcomes["accepted"], outcomes["rejected"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
