"""Mutate and read optical maps, links and genes. Usage: NUMBA_BOUNDSCHECK=1 fuzz_molecules.py ROUNDS [SEED]"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from methcensus import InputError
from methcensus.api.pairs import build_pairs, count_patterns
from synthetic_maps import write_bedpe, write_bionano, write_molecule_table

SYNTAX_BYTES = np.frombuffer(b'\t\n\r (),-."#$%:012999e\xff', np.uint8)


def main(rounds, seed=0):
    rng, outcomes = np.random.default_rng(seed), Counter()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        write_bionano(rng, directory / "x", 3)
        write_molecule_table(
            directory / "table", [("chr1", 0, 90_000, labels) for labels in ([5, 700, 21_000], [9, 3], [], [-4])]
        )
        write_bedpe(
            directory / "pairs",
            [("chr1", start, start + 300, start + 9000, start + 9900) for start in range(0, 1_900_000, 95_000)],
        )
        (directory / "links").write_text("chr1:40000-40500,E.2$UP$chr1$20001$+%N$UP$chr1$20001$+,0.8\n" * 2)
        (directory / "gtf").write_text('chr1\tx\tgene\t20001\t29000\t.\t+\t.\tgene_id "E.4"; gene_name "UP";\n' * 2)
        (directory / "refgene").write_text("5\tNM_1\tchr1\t+\t20000\t29000\t20600\t28000\t1\t5,\t9,\t0\tUP\n" * 2)
        jobs = {
            **dict.fromkeys(("x.xmap", "x_q.cmap", "x_r.cmap", "x_key.txt"), (count_patterns, "x.xmap", "pairs")),
            **dict.fromkeys(("table", "pairs"), (count_patterns, "table", "pairs")),
            **dict.fromkeys(("links", "gtf"), (build_pairs, "links", "gtf")),
            "refgene": (build_pairs, "links", "refgene"),
        }
        for target in rng.choice(list(jobs), rounds):
            original, (job, *inputs) = (directory / target).read_bytes(), jobs[target]
            mutated = np.frombuffer(original, np.uint8).copy()
            offsets = rng.integers(0, len(original), rng.integers(1, 4))
            mutated[offsets] = rng.choice(SYNTAX_BYTES, len(offsets))
            repeats = np.ones(len(original), int)
            repeats[offsets[0]] = rng.choice([0, 1, 1, 25])
            (directory / target).write_bytes(np.repeat(mutated, repeats)[: offsets[0] if rng.random() < 0.1 else None])
            try:
                job(*(directory / file_name for file_name in inputs))
                outcomes["read"] += 1
            except InputError:
                outcomes["rejected"] += 1
            (directory / target).write_bytes(original)
    print(outcomes["read"], outcomes["rejected"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
