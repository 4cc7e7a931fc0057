"""MM's skip counts, against a plain list of each read's cytosines."""

from methcensus import call_reads
from synthetic_reads import COMPLEMENT, convert_fragments_frame, make_sam_line, write_bam


def test_skip_counts_find_the_listed_cytosines(rng, tmp_path):
    genome, lines, expected = {}, [], set()
    for index in range(400):
        length, is_reverse = int(rng.integers(2, 100)), bool(index % 2)
        sequenced = "CG" + "".join(rng.choice(list("ACGTN"), length - 2, p=[0.1, 0.45, 0.3, 0.1, 0.05]))
        tags, probabilities, calls = "", [], {}
        code = "N" if index % 5 == 0 else "C"
        candidates = [position for position, base in enumerate(sequenced) if code in (base, "N")]
        for modification in "hm":  # the lists share some entries
            ranks = [rank for rank in range(len(candidates)) if rank == 0 or rng.random() < 0.7]
            skips = [rank - previous - 1 for previous, rank in zip([-1, *ranks], ranks, strict=False)]
            tags += f"{code}+{modification}?{''.join(f',{skip}' for skip in skips)};"
            states = [modification == "m" and rng.random() < 0.5 for _ in ranks]
            probabilities += [255 * state for state in states]
            calls = {candidates[rank]: state for rank, state in zip(ranks, states, strict=True)}
        sites = {
            length - 2 - p if is_reverse else p: state for p, state in calls.items() if sequenced[p : p + 2] == "CG"
        }
        genome[name := f"c{index}"] = sequenced.translate(COMPLEMENT)[::-1] if is_reverse else sequenced
        tags = f"MM:Z:{tags}", f"ML:B:C,{','.join(map(str, probabilities))}", f"MN:i:{length}"
        lines.append(make_sam_line(name, 16 * is_reverse, name, 0, f"{length}M", genome[name], *tags))
        expected.add((name, tuple(sorted(sites.items()))))
    result = call_reads(write_bam(tmp_path / "r.bam", genome, lines), fragments=True)
    assert set(convert_fragments_frame(result.fragments)) == expected
