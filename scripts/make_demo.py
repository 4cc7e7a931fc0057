"""Write the simulated data in assets/demo. Nothing in it comes from a real sample.

chr1 contains a marker region for each of the array's probes. chr2 contains genes, each with a promoter and an enhancer.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from demo_examples import write_scans, write_spiked_library, write_tumour_arrays
from simulated_genome import (
    Contig,
    draw_bisulfite_reads,
    draw_long_molecules,
    draw_sequence,
    label_molecules,
    make_nanopore_reads,
    write_alignments,
    write_bionano,
    write_coverage,
    write_fasta,
    write_molecule_table,
    write_rows,
)

DEMO = Path(__file__).resolve().parents[1] / "assets" / "demo"
CELL_TYPES = ["Neutrophil", "Monocyte", "B", "CD4T", "CD8T", "NK"]
BLOOD_WEIGHTS = [12, 2, 1.5, 4, 2, 1.5]  # Dirichlet parameters
PURE_FRACTIONS = dict(zip(CELL_TYPES, np.eye(len(CELL_TYPES)), strict=True))
N_MARKERS, N_BACKGROUND_PROBES = 240, 560
N_SUBJECTS = 60
MARKER_STARTS = 200 + 250 * np.arange(N_MARKERS)  # each region's first site
TSS_POSITIONS = 5000 * np.arange(1, 41)
ENHANCER_POSITIONS = TSS_POSITIONS + 7500
CSV_OPTIONS = {"float_format": "%.4f", "na_rep": "NA"}
STUDY_OPTIONS = {"float_format": "%.3f", "compression": {"method": "gzip", "mtime": 0}}


def write_arrays(rng):
    samples = [f"donor_{number}" for number in range(1, 9)]
    is_target = np.arange(N_MARKERS)[:, None] % len(CELL_TYPES) == np.arange(len(CELL_TYPES))
    methylated = is_target ^ (rng.random((N_MARKERS, 1)) < 0.7)
    markers = np.where(methylated, rng.beta(20, 3, is_target.shape), rng.beta(3, 20, is_target.shape))
    truth = rng.dirichlet(BLOOD_WEIGHTS, len(samples))
    levels = np.vstack([markers, rng.beta(0.5, 0.5, (N_BACKGROUND_PROBES, 1)).repeat(len(CELL_TYPES), axis=1)])
    probes = pd.Index([f"cg99{number:06d}" for number in range(len(levels))], name="probe")

    def draw_betas(fractions, names):
        betas = np.clip(levels @ fractions.T + rng.normal(0, 0.02, (len(levels), len(names))), 0, 1)
        return pd.DataFrame(betas, probes, names)

    betas = draw_betas(truth, samples)
    betas.mask(rng.random(betas.shape) < 0.01).to_csv("betas.csv", **CSV_OPTIONS)
    purified = {f"{name}_array_{number}": name for name in CELL_TYPES for number in (1, 2, 3)}
    draw_betas(np.array([PURE_FRACTIONS[name] for name in purified.values()]), list(purified)).to_csv(
        "purified.csv", **CSV_OPTIONS
    )
    write_rows(Path("purified_arrays.csv"), [("sample", "cell_type"), *purified.items()], ",")
    pd.DataFrame(markers, probes[:N_MARKERS], CELL_TYPES).to_csv("reference.tsv", sep="\t", **CSV_OPTIONS)
    coordinates = zip(probes[:N_MARKERS], ["chr1"] * N_MARKERS, MARKER_STARTS + 20, strict=True)
    write_rows(Path("probes.tsv"), [("probe", "chrom", "start"), *coordinates])
    rows = [("cohort", "betas.csv", "", ""), *((sample, "purified.csv", name, "") for sample, name in purified.items())]
    return pd.DataFrame(levels, probes), dict(zip(samples, truth, strict=True)), rows


def make_genome(rng, marker_levels):
    """Each marker region is followed by a site that is methylated in every cell type."""
    sites = (MARKER_STARTS[:, None] + [0, 10, 20, 30, 40, 50, 150]).ravel()
    levels = marker_levels.repeat(7, axis=0)
    levels[6::7] = 0.9
    chr1 = Contig("chr1", draw_sequence(rng, 60_400, sites, period=250), sites, levels)
    elements = [tss + np.arange(-300, 300, 30) for tss in TSS_POSITIONS] + [
        centre + np.arange(-75, 100, 30) for centre in ENHANCER_POSITIONS
    ]
    states = np.where(rng.random((len(elements), len(CELL_TYPES))) < 0.5, 0.99, 0.03)
    sites, levels = np.concatenate(elements), states.repeat(list(map(len, elements)), axis=0)
    sequence = draw_sequence(rng, 215_000, sites, motif="TCGA", period=250)
    return chr1, Contig("chr2", sequence, np.sort(sites), levels[np.argsort(sites)])


def write_sequencing(rng, genome):
    chr1 = genome[0]

    def write_reads(name, fractions, depth, fasta=None):
        starts = (MARKER_STARTS[:, None] - rng.choice([15, 25, 35], (N_MARKERS, depth))).ravel()
        write_alignments(Path(name), genome, chr1, draw_bisulfite_reads(rng, chr1, fractions, starts), fasta)

    counts = [(f"{name}_{number}", name, f"sorted/{name}_{number}.cov.gz") for name in CELL_TYPES for number in (1, 2)]
    reads = [(name, name, f"sorted/{name}.bam") for name in CELL_TYPES]
    for _, name, file in counts:
        write_coverage(Path(file), rng, chr1, PURE_FRACTIONS[name], 40)
    for _, name, file in reads:
        write_reads(file, PURE_FRACTIONS[name], 12)
    write_rows(Path("purified_counts.csv"), [("sample", "cell_type", "file"), *counts], ",")
    write_rows(Path("purified_reads.csv"), [("sample", "cell_type", "file"), *reads], ",")
    write_rows(
        Path("regions.bed"), (("chr1", start, start + 52, f"region_{n}") for n, start in enumerate(MARKER_STARTS, 1))
    )
    truth = {f"plasma_{number}": rng.dirichlet(BLOOD_WEIGHTS) for number in (1, 2, 3)}
    write_reads("plasma_1.bam", truth["plasma_1"], 60)
    write_reads("plasma_2.cram", truth["plasma_2"], 60, "genome.fa")
    write_coverage(Path("plasma_3.cov.gz"), rng, chr1, truth["plasma_3"], 60)
    rows = [(sample, f"{sample}.{end}", "", "") for sample, end in zip(truth, ["bam", "cram", "cov.gz"], strict=True)]
    return truth, rows + [(sample, file, name, "") for sample, name, file in counts]


def write_tumour(rng, genome):
    """Two populations, 70:30, that differ in the middle of every fourth promoter."""
    idmrs = [
        ("chr2", tss - 150, tss + 152, f"GENE{number}")
        for number, tss in enumerate(TSS_POSITIONS, 1)
        if number % 4 == 0
    ]
    levels = genome[1].levels[:, [0, 0]]
    for _, start, end, _ in idmrs:
        in_dmr = (genome[1].sites >= start) & (genome[1].sites < end)
        levels[in_dmr, 1] = np.where(levels[in_dmr, 0] > 0.5, 0.03, 0.99)
    tumour, fractions = replace(genome[1], levels=levels), np.array([0.7, 0.3])
    starts = (TSS_POSITIONS[:, None] + 30 * rng.integers(-13, 10, (len(TSS_POSITIONS), 250)) + 15).ravel()
    write_alignments(Path("tumour.bam"), genome, tumour, draw_bisulfite_reads(rng, tumour, fractions, starts))
    write_coverage(Path("tumour.cov.gz"), rng, tumour, fractions, 55)
    write_rows(Path("tumour_idmrs.bed"), idmrs)


def write_annotation():
    genes, promoters = [], []
    links = [("chr", "start", "end", "name", "class", "TargetGene", "TargetGeneTSS", "ABC.Score")]
    for number, (tss, centre) in enumerate(zip(TSS_POSITIONS, ENHANCER_POSITIONS, strict=True), 1):
        attributes = f'gene_id "G{number:04d}.1"; gene_type "protein_coding"; gene_name "GENE{number}";'
        genes.append(("chr2", "demo", "gene", tss + 1, tss + 2000, ".", "+", ".", attributes))
        promoters.append(("chr2", tss - 1000, tss + 1000, f"GENE{number}"))
        links.append(
            ("chr2", centre - 150, centre + 150, f"enhancer_{number}", "intergenic", f"GENE{number}", tss, 0.1)
        )
    for name, rows in {"genes.gtf": genes, "promoters.bed": promoters, "links.tsv": links}.items():
        write_rows(Path(name), rows)


def write_long_molecules(rng, genome):
    chr2, rows = genome[1], []
    truth = {
        "map_1": 0.3 * PURE_FRACTIONS["Monocyte"] + 0.7 * PURE_FRACTIONS["B"],
        "nanopore_1": 0.6 * PURE_FRACTIONS["Monocyte"] + 0.4 * PURE_FRACTIONS["B"],
    }

    def draw_optical_maps(fractions, count):
        return label_molecules(rng, draw_long_molecules(rng, chr2, fractions, count, 30_000), efficiency=0.8)

    def write_nanopore_reads(file, fractions, count, fasta=None):
        reads = make_nanopore_reads(chr2, draw_long_molecules(rng, chr2, fractions, count, 14_000))
        write_alignments(Path(file), genome, chr2, reads, fasta)

    for name in ("Monocyte", "B"):
        write_molecule_table(
            Path(f"optical/{name}.molecules.tsv.gz"), chr2, draw_optical_maps(PURE_FRACTIONS[name], 500)
        )
        write_nanopore_reads(f"nanopore/{name}.cram", PURE_FRACTIONS[name], 1600, "genome.fa")
        rows += [(f"{name}_map", f"optical/{name}.molecules.tsv.gz", name, "")]
        rows += [(f"{name}_nanopore", f"nanopore/{name}.cram", name, "long_reads")]
    write_bionano("optical/map_1", chr2, draw_optical_maps(truth["map_1"], 600))
    write_nanopore_reads("nanopore/nanopore_1.bam", truth["nanopore_1"], 1200)
    return truth, [("map_1", "optical/map_1.xmap.gz", "", ""), ("nanopore_1", "nanopore/nanopore_1.bam", "", ""), *rows]


def write_lanes(rng, genome):
    """One sample as two BAM files of one name, and one as two count files."""
    chr1, rows = genome[0], []
    truth = {f"plasma_{number}": rng.dirichlet(BLOOD_WEIGHTS) for number in (4, 5)}
    for directory in ("lane_1", "lane_2"):
        Path(directory).mkdir()
        starts = (MARKER_STARTS[:, None] - rng.choice([15, 25, 35], (N_MARKERS, 30))).ravel()
        reads = draw_bisulfite_reads(rng, chr1, truth["plasma_4"], starts)
        write_alignments(Path(directory, "plasma_4.bam"), genome, chr1, reads)
        write_coverage(Path(directory, "plasma_5.cov.gz"), rng, chr1, truth["plasma_5"], 30)
        rows += [(name[:8], f"{directory}/{name}", "", "") for name in ("plasma_4.bam", "plasma_5.cov.gz")]
    return truth, sorted(rows)


def write_study(rng, probe_levels):
    """Cases have more neutrophils. They differ at five probes in every cell type, and at five others in CD4T alone."""
    names = [f"subject_{number}" for number in range(1, N_SUBJECTS + 1)]
    is_case = np.arange(N_SUBJECTS) % 2
    fractions = np.array([rng.dirichlet(np.multiply(BLOOD_WEIGHTS, [1 + case, 1, 1, 1, 1, 1])) for case in is_case])
    levels = probe_levels.to_numpy()
    # Half-methylated probes, since marker-select takes low and high ones as invariant, to detect foreign DNA.
    planted = N_MARKERS + np.flatnonzero(np.abs(levels[N_MARKERS:, 0] - 0.45) < 0.05)[:10]
    betas = levels @ fractions.T + rng.normal(0, 0.005, (len(levels), N_SUBJECTS))
    betas[planted[:5]] += 0.1 * is_case
    betas[planted[5:]] += 0.5 * is_case * fractions[:, CELL_TYPES.index("CD4T")]
    pd.DataFrame(betas.clip(0, 1), probe_levels.index, names).to_csv("study.csv.gz", **STUDY_OPTIONS)
    traits = zip(names, np.where(is_case, "case", "control"), rng.integers(30, 70, N_SUBJECTS), strict=True)
    write_rows(Path("phenotypes.csv"), [("sample", "disease", "age"), *traits], ",")
    effects = zip(probe_levels.index[planted], ["all"] * 5 + ["CD4T"] * 5, strict=True)
    write_rows(Path("study_effects.tsv"), [("probe", "cell_type"), *effects])
    contigs = ["chr1"] * N_MARKERS + ["chr2"] * N_BACKGROUND_PROBES
    starts = [*MARKER_STARTS + 20, *350 * np.arange(1, N_BACKGROUND_PROBES + 1)]
    positions = zip(probe_levels.index, contigs, starts, strict=True)
    write_rows(Path("probes_all.tsv"), [("probe", "chrom", "start"), *positions])
    return dict(zip(names, fractions, strict=True)), [("study", "study.csv.gz", "", "")]


def write_truth(name, truth):
    table = pd.DataFrame(truth.values(), pd.Index(truth, name="sample"), CELL_TYPES)
    table.to_csv(name, sep="\t", **CSV_OPTIONS)


def main():
    shutil.rmtree(DEMO, ignore_errors=True)
    for directory in ("sorted", "optical", "nanopore"):
        (DEMO / directory).mkdir(parents=True)
    os.chdir(DEMO)
    rng = np.random.default_rng(1)
    probe_levels, donors, array_rows = write_arrays(rng)
    genome = make_genome(rng, probe_levels.to_numpy()[:N_MARKERS])
    write_fasta(Path("genome.fa"), genome)
    plasma, sequencing_rows = write_sequencing(rng, genome)
    write_tumour(rng, genome)
    write_annotation()
    long_molecules, molecule_rows = write_long_molecules(rng, genome)
    laned_plasma, lane_rows = write_lanes(rng, genome)
    subjects, study_rows = write_study(rng, probe_levels)
    write_scans(rng, Path("array_scans"))
    write_tumour_arrays(rng)
    write_spiked_library(rng, Path("spiked"))
    write_rows(Path("groups.tsv"), [("group", "cell_type"), ("T cells", "CD4T"), ("T cells", "CD8T")])
    write_truth("truth.tsv", donors)
    write_truth("truth_all.tsv", donors | plasma | long_molecules | laned_plasma | subjects)
    header = ("sample", "file", "cell_type", "type")
    write_rows(
        Path("samplesheet.csv"), [header, *array_rows, *sequencing_rows, *molecule_rows, *lane_rows, *study_rows], ","
    )


if __name__ == "__main__":
    main()
