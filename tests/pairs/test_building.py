from pathlib import Path

import pandas as pd
import pytest

from methcensus import InputError
from methcensus.api.pairs import build_pairs
from support import get_real_data
from synthetic_reads import write_fasta

GENES = pd.DataFrame({"chrom": "chr1", "tss": [20_001, 60_000], "strand": ["+", "-"], "gene": ["UP", "DOWN"]})
PAIR_COLUMNS = ["start1", "end1", "start2", "end2", "gene"]
LINKS = {
    "jeme": "chr1:40000-40500,ENSG1.2$UP$chr1$20001$+%NM_1$DOWN$chr1$60000$-,0.8\n",
    "abc": "chr\tstart\tend\tTargetGene\tTargetGeneTSS\tABC.Score\tENCODE-rE2G.Score\n"
    "1\t40000\t40500\tUP\t20000\t0.1\t0.8\n1\t40000\t40500\tDOWN\t60000\t0.1\t0.8\n",
    "abc bedpe": "chr1\t40000\t40500\tchr1\t20000\t20000\tUP_genic|x\t0.8\t.\t.\n"
    "chr1\t40000\t40500\tchr1\t60000\t60000\tDOWN_genic|x\t0.8\t.\t.\n",
    "unnamed bedpe": "chr1\t40000\t40500\tchr1\t19000\t21000\tloop1\t0.8\n"
    "chr1\t40000\t40500\tchr1\t59000\t61000\t.\t0.8\n",
    "spreadsheet": "My links\nChr;Start;End;Gene;Score\nchr1;40000;40500;up;0,8\n;;;;\nchr1;40000;40500;down;0,8\n",
}


def make_links(*rows):
    return pd.DataFrame([("chr1", *row) for row in rows], columns=["chrom", "start", "end", "gene"])


@pytest.mark.parametrize("file_format", LINKS)
def test_every_link_format_gives_the_same_pairs(tmp_path, file_format):
    (tmp_path / "links").write_text(LINKS[file_format])
    assert build_pairs(tmp_path / "links", GENES)[[*PAIR_COLUMNS, "score"]].to_numpy().tolist() == [
        [40_000, 40_500, 18_000, 20_500, "UP", 0.8],
        [40_000, 40_500, 59_500, 62_000, "DOWN", 0.8],
    ]


def test_default_filters_count_dropped_links():
    links = make_links(
        *[(25_499, 26_000, "UP"), (25_500, 26_000, "UP"), (25_500, 26_000, "UP"), (30_000, 30_050, "UP")],
        *[(33_000, 34_000, "UP"), (36_100, 36_200, "UP"), (38_000, 38_500, "NOVEL")],
    )
    blacklist = pd.DataFrame({"chrom": "1", "start": [33_200, 36_000], "end": [33_400, 37_000]})
    pairs = build_pairs(links, GENES, blacklist=blacklist)
    assert pairs[PAIR_COLUMNS[:2]].to_numpy().tolist() == [[25_500, 26_000], [29_925, 30_125], [33_400, 34_000]]
    dropped = {reason: count for reason, count in pairs.attrs["qc"]["links"]["dropped"].items() if count}
    assert dropped == dict.fromkeys(["gene_not_annotated", "blacklisted", "too_close", "repeated"], 1)


def test_site_counts_filter_and_rank_enhancers(tmp_path):
    sequence = ["A"] * 70_000
    motifs = {19_000: "TCGA", 30_000: "tcgaTCGA", 35_000: "TCGA", 40_000: "CG", 45_000: "TCGA" * 2}
    for position, motif in motifs.items():
        sequence[position : position + len(motif)] = motif
    fasta = write_fasta(tmp_path / "g.fa", {"1": "".join(sequence)})
    links = make_links(
        *((start, start + 900 - start % 2000 // 2, "UP") for start in (30_000, 35_000, 40_000, 45_000)),
        (35_000, 35_500, "DOWN"),
    )
    assert build_pairs(links, GENES, fasta=fasta)["enhancer_sites"].tolist() == [2, 1, 2]
    assert build_pairs(links, GENES, fasta=fasta, assay="reads")["enhancer_sites"].tolist() == [2, 1, 1, 2]
    assert build_pairs(links, GENES, fasta=fasta, one_enhancer=True)["start1"].tolist() == [30_000]
    with pytest.raises(InputError, match="does not contain chr1:90000"):
        build_pairs(make_links((90_000, 90_500, "UP")), GENES, fasta=fasta)


def test_ambiguous_symbol_matches_the_nearest_gene():
    assert build_pairs(make_links((70_000, 70_500, "TWIN")), GENES.assign(gene="TWIN"))["start2"].tolist() == [59_500]


@pytest.mark.parametrize(
    ("genes", "message"),
    [
        (GENES.assign(tss=GENES.tss + 64_620), "are on different assemblies"),
        (GENES.assign(chrom="chr9"), "only 0 of the 2 links"),
    ],
)
def test_links_on_another_assembly_are_rejected(assert_command_fails, genes, message):
    Path("links").write_text(LINKS["jeme"])
    genes.to_csv("genes", index=False)
    assert message in assert_command_fails("ep-pairs", "build", "--links", "links", "--genes", "genes")


def test_real_links_give_the_promoters_of_the_published_layout():
    directory = get_real_data("enhancer-promoter/links")
    names = ("re2g_k562_chr22.tsv.gz", "abc_k562_chr22.tsv.gz", "abc_k562_chr22.bedpe.gz")
    re2g, table, bedpe = (build_pairs(directory / name, directory / "tss500_chr22.bed.gz") for name in names)
    pd.testing.assert_frame_equal(table, bedpe)
    promoters = pd.read_csv(get_real_data("enhancer-promoter/simulated/promoters.bed.gz"), sep="\t", header=None)
    assert set(map(tuple, re2g[PAIR_COLUMNS[2:]].to_numpy())) <= set(map(tuple, promoters[[1, 2, 3]].to_numpy()))
