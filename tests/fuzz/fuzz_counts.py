"""Mutate count and fragment files at random, and build references from them.

Usage: NUMBA_BOUNDSCHECK=1 fuzz_counts.py ITERATIONS [SEED]
"""

import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from count_formats import BY_CYTOSINE, BY_SITE
from methcensus import InputError
from methcensus.core.parallel import start_workers
from methcensus.formats.genome.known_sites import open_genome_sites
from methcensus.formats.io import bgzf
from methcensus.formats.sequencing.calls import CallsFile
from methcensus.formats.sequencing.wide import open_wide_table
from methcensus.loaders import cohort
from methcensus.loaders.count_sources import open_sample_sources, open_wide_sources
from methcensus.markers.blocks import segment_sites
from synthetic_reads import write_fasta

SPECIAL_TOKENS = [b"", b"\0", b"\t", b"\n", b"\r", b" ", b"#", b"-", b".", b",", b"0", b"9", b"e+99", b"nan", b"\xff"]
SPECIAL_TOKENS += [b"9" * 10, b"9" * 25, b"2147483647", b"4294967296", b"C", b"M", b"\n\n", b"\xc2\xb2"]
SITES = range(4, 400, 8)


def generate_corpus():
    for header, format_line in BY_CYTOSINE.values():
        yield header, [format_line(site + (strand == "-"), strand, 2, 1) for site in SITES for strand in "+-"]
    for format_line in BY_SITE.values():
        yield "", [format_line(site, 2, 5) for site in SITES]
    yield "##format=methcensus-counts\n##version=1\n", [f"chr1 {site} {site + 2} 1 3" for site in SITES]
    tagged_header = "##format=methcensus-fragments\n#chrom\tstart\tend\tcopies\tcalls\toffsets\thaplotype\tphase_set\n"
    yield tagged_header, [f"chr1 {site} {site + 18} 2 MUM 0,8,16 1 200" for site in SITES[:-2]]
    yield "##format=methcensus-fragments\n", [f"chr1 {site} {site + 18} 2 MUM 0,8,16" for site in SITES[:-2]]
    yield "track\n", [f"chr1 {site} {site + 2} 0.25" for site in SITES]
    yield "", [f"chr1 {number} CT.C 2" for number in range(1, 46)]
    yield "", [f"chr1 {site} {site + 9} r 1 + {site},{site + 8} CT . ." for site in SITES[:-1]]
    yield "", [f"chr1 {site} {site + 9} r 1 + Mx7U . x9" for site in SITES[:-1]]
    yield '"","chr","pos","sample","N","X"\n', [f'"{site}","chr1",{site + 1},"a",3,1' for site in SITES]
    yield "chr;start;beta;depth\n", [f"chr1;{site};0,25;4" for site in SITES]
    header = "chr start end num_motifs_in_group called_sites called_sites_methylated group_sequence\n"
    yield header, [f"chr1 {site} {site + 8} 2 6 2 ATATACGATATATCGAT" for site in SITES[:-1:2]]
    yield "chr start end strand coverage1 numCs1 numTs1\n", [f"chr1 {site + 1} {site + 1} + 3 1 2" for site in SITES]
    yield "chrom start end a_meth a_depth b_meth b_depth\n", [f"chr1 {site} {site + 1} 1.99 3 0 0" for site in SITES]


def mutate_bytes(rng, data):
    for _ in range(rng.integers(1, 4)):
        offset = rng.integers(0, len(data) + 1)
        token = SPECIAL_TOKENS[rng.integers(len(SPECIAL_TOKENS))]
        data = data[:offset] + token + data[offset + rng.choice([0, 1, 1, 5, 9999]) :]
    return data


def read_file(path, genome, workers):
    table = open_wide_table(path)
    sources = (
        open_wide_sources(table, table.samples, genome) if table else open_sample_sources(["s"], [path], None, genome)
    )
    with cohort.open_cohort(sources, genome, path.parent, workers) as opened_cohort:
        for sites in opened_cohort.map_bins(lambda sites: sites):
            assert (np.diff(sites.loci) > 0).all() and (sites.methylated >= 0).all()
            assert segment_sites(sites)[-1] == len(sites)
    if not table and (file := CallsFile(path, genome=genome, threads=2)).has_fragments:
        assert all(
            part.lengths.all() for part in file.iter_fragments(lambda _, first_loci, last_loci: first_loci % 3 > 0)
        )


def main(iteration_count, seed=0):
    warnings.simplefilter("error")
    cohort.BIN_BITS, cohort.BIN_OVERLAP = 8, 40
    rng, outcomes = np.random.default_rng(seed), Counter()
    texts = [
        (header + "".join(line + "\n" for line in lines)).replace(" ", "\t").encode()
        for header, lines in generate_corpus()
    ]
    with tempfile.TemporaryDirectory() as directory, start_workers(1) as workers:
        path = Path(directory, "fuzzed")
        with open_genome_sites(write_fasta(Path(directory, "g.fa"), {"chr1": "ATATCGAT" * 50})) as genome:
            for iteration in range(iteration_count):
                data = mutate_bytes(rng, texts[iteration % len(texts)])
                path.write_bytes(
                    b"".join([*bgzf.compress_blocks(data), bgzf.EOF_BLOCK]) if rng.random() < 0.2 else data
                )
                try:
                    read_file(path, genome if rng.random() < 0.5 else None, workers)
                    outcomes["accepted"] += 1
                except InputError:
                    outcomes["rejected"] += 1
    print(outcomes["accepted"], outcomes["rejected"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
