"""From parameters and a sheet or a directory to a plan, or to the errors that stop the run before any task."""

import numpy as np
import pytest

from pipeline.launcher import Launcher
from simulated_idats import encode_idat
from support import DEMO

BAM, COUNTS, BETAS = DEMO / "plasma_1.bam", DEMO / "plasma_3.cov.gz", DEMO / "betas.csv"
REFERENCE = {"reference": DEMO / "reference.tsv", "probes": DEMO / "probes.tsv"}
SHEETS = {
    "reads": ["sample,file", f"a,{BAM}"],
    "arrays": ["sample,file", f"cohort,{BETAS}"],
    "idats": ["sample,file", "a,a_Grn.idat", "b,b_Grn.idat", "c,c_Grn.idat"],
    "cells": [
        *("sample,file,type", f"a,{BAM},reads", "b,absent.csv,", f",{BAM},", f"A,{DEMO}/tumour.bam,", f"c,{BAM},"),
        *(f"d,{BAM},B cell", "e,unpaired.xmap,", "f,s.fastq.gz,"),
    ],
    "routes": [
        *("sample,file,cell_type,control", f"a,{BETAS},", f"b,{DEMO}/plasma_2.cram,B"),
        *(f"c,{DEMO}/optical/B.molecules.tsv.gz,,yes", f"d,{COUNTS},,yes"),
    ],
    "lanes": ["sample,file", f"a,{BAM}", f"b,{COUNTS}", f"a,{DEMO}/tumour.bam"],
    "invalid-lanes": [
        *("sample,file,cell_type", f"a,{BAM},", f"a,{COUNTS},", f"b,{DEMO}/sorted/B.bam,B", f"b,{DEMO}/tumour.bam,"),
        *(f"c,{BETAS},", f"c,{DEMO}/purified.csv,"),
    ],
}
COVERAGE = "bismark/methylation_calls/methylation_coverage"
BWAMETH = [
    *("bwameth/alignments/s.sorted.bam", "bwameth/deduplicated/s.markdup.sorted.bam"),
    *(f"methyldackel/s.markdup.sorted_{name}.bedGraph" for name in ("CpG", "CHH", "CpG.targeted")),
]
RESULT_FILES = {
    "bismark": [
        *("bismark/deduplicated/s_1.deduplicated.sorted.bam", "bismark/deduplicated/s_1.deduplicated.sorted.bam.bai"),
        *("bismark/alignments/s_1.sorted.bam", f"{COVERAGE}/s_1_trimmed_bismark_bt2.deduplicated.bismark.cov.gz"),
    ],
    "rrbs": ["bismark/alignments/s.sorted.bam", "bismark/alignments/s_trimmed_bismark_bt2.bam"],
    "coverage": [
        f"{COVERAGE}/{name}.deduplicated.bismark.cov.gz" for name in ("a_1_1_val_1_bismark_bt2_pe", "b_bismark_hisat2")
    ],
    "bwameth": BWAMETH,
    "bwameth-bams": BWAMETH[:2],
    "taps": ["bwamem/deduplicated/s.markdup.sorted.bam", "rastair/call/s.rastair_call.txt"],
    "methylong": [
        *("ont/a/alignment/a_aligned.bam", "ont/a/pileup/a.bed.gz", "ont/a/repair/a_repaired.bam"),
        *("pacbio/a/alignment/a.bam", "pacbio/b/alignment/b.bam"),
    ],
    "pileups": [f"pacbio/a/pileup/a.{name}.bed.gz" for name in ("hap1", "hap2", "combined")],
    "empty": ["notes.txt"],
}
UNUSED = {"markers": 5, "model": "dxm", "marker_tool": "udmr-scan", "blacklist": DEMO / "regions.bed"}
UNUSED |= {"caller": "call {input}", "selector": "select {samples}", "covariates": "age"}
STUDY = {"phenotype_sheet": DEMO / "phenotypes.csv", "phenotype": "Disease"}
# The parameters, and parts of the expected message.
ERRORS = {
    "cells": (
        {"input": "cells.csv"},
        [
            "line 3: there is no file 'absent.csv'",
            "line 4: the 'sample' cell is empty",
            "line 5: line 2 has the same sample name in another letter case",
            "line 6: line 2 has the same file",
            "line 7: the type must be one of array,",
            "line 8: 'unpaired.xmap' needs unpaired_q.cmap and unpaired_r.cmap and unpaired_key.txt in its directory",
            "line 9: 's.fastq.gz' is raw data",
        ],
    ),
    "routes": (
        {"input": "routes.csv"},
        [
            "The arrays ('a') need a reference",
            "ep-pairs takes no controls ('c')",
            "The controls ('d') would not be used: there are no other sequencing samples",
            "The sequencing samples ('b', 'd') need purified samples of two or more cell types, and the sheet has 1",
            "CRAM files ('b') need --fasta",
            "Optical maps ('c') need --links and --genes, or --pairs",
        ],
    ),
    "invalid-lanes": (
        {"input": "invalid-lanes.csv"},
        ["3: line 2 has the same sample name and another data type", "another cell type", "Arrays have no lanes"],
    ),
    "extend": ({"input": "reads.csv", "reference": "Blood", "extend": True}, ["--extend needs a --reference"]),
    "unused": ({"input": "arrays.csv", **REFERENCE, **UNUSED}, [f"--{name} has no effect" for name in UNUSED]),
    "misspelt": (
        {"input": "reads.csv", "config": {"refernece": "blood", "outDir": "x", "batchSize": 5, "methods": "rpc"}},
        [f"Did you mean --{name}?" for name in ("reference", "outdir", "batch_size", "method")],
    ),
    "commands": (
        {"input": "reads.csv", "reference": "blood", "caller": "docker://a/b call {reference} {fasta}"}
        | {"estimator": "fit {input}"},
        [
            *("--caller has no {reference}", "--caller uses {fasta}", "must be a command that reads {input}"),
            *("--caller names an image", "since --estimator has no {reference}"),
        ],
    ),
    "estimator": ({"input": "reads.csv", "estimator": "fit {input} {reference}"}, ["there is none for 'a'"]),
    "traits": ({"input": "arrays.csv", **REFERENCE, **STUDY, "covariates": "age, smoking"}, ["no column 'smoking'"]),
    "phenotype": ({"input": "arrays.csv", **REFERENCE, "phenotype": "age"}, ["--phenotype_sheet need each other"]),
    "no-counts": ({"input": "bwameth-bams"}, ["Set --fasta to their genome"]),
    "no-results": ({"input": "empty"}, ["no IDAT files and no results of nf-core/methylseq or methylong"]),
}
# The parameters, and the expected files of each sample.
SAMPLES = {
    "lanes": (
        {"input": "lanes.csv"},
        {"a": "plasma_1.bam plasma_1.bam.bai tumour.bam tumour.bam.bai", "b": COUNTS.name},
    ),
    "bismark": ({"input": "bismark"}, {"s_1": "s_1.deduplicated.sorted.bam s_1.deduplicated.sorted.bam.bai"}),
    "rrbs": ({"input": "rrbs"}, {"s": "s.sorted.bam"}),
    "coverage": (
        {"input": "coverage"},
        dict(zip(("a_1", "b"), (name.rpartition("/")[2] for name in RESULT_FILES["coverage"]), strict=True)),
    ),
    "bwameth": ({"input": "bwameth"}, {"s": "s.markdup.sorted_CpG.bedGraph"}),
    "bwameth-fasta": ({"input": "bwameth", "fasta": DEMO / "genome.fa"}, {"s": "s.markdup.sorted.bam"}),
    "taps": ({"input": "taps", "fasta": DEMO / "genome.fa"}, {"s": "s.rastair_call.txt"}),
    "methylong": ({"input": "methylong"}, {"a (ont)": "a_aligned.bam", "a (pacbio)": "a.bam", "b": "b.bam"}),
    "pileups": ({"input": "pileups"}, {"a": "a.combined.bed.gz"}),
}
SITE_PARAMETERS = dict.fromkeys(("project", "genomes", "max_time", "queue", "tmpdir", "email", "igenomes_base"), "x")
# The parameters, and the expected published tables.
FETCHES = {
    "site": ({"input": "arrays.csv", **REFERENCE, "config": SITE_PARAMETERS | {"genes": DEMO / "genes.gtf"}}, []),
    "reference-free": ({"input": "arrays.csv", "estimator": "fit {input}"}, []),
    "positions": ({"input": "reads.csv", "reference": "blood"}, ["blood", "positions"]),
    "manifests": ({"input": "idats.csv", **REFERENCE}, ["27k-manifest", "mammal40-manifest"]),
    "array": ({"input": "idats.csv", "array": "epic", **REFERENCE}, ["epic-manifest"]),
    "components": (
        {"input": "arrays.csv", "components": 3},
        [f"{name} (optional)" for name in ("tissues", "blood", "positions")],
    ),
    "study": ({"input": "arrays.csv", "reference": "blood", **STUDY}, ["blood", "positions (optional)"]),
}


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    launcher = Launcher(tmp_path_factory.mktemp("plans"))
    for name, lines in SHEETS.items():
        launcher.write_file(f"{name}.csv", *lines)
    names = [f"{directory}/{name}" for directory, names in RESULT_FILES.items() for name in names]
    for path in (launcher.directory / name for name in (*names, "unpaired.xmap", "s.fastq.gz", "c_Grn.idat")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for name, count in (("a", 55_300), ("b", 41_050)):
        (launcher.directory / f"{name}_Grn.idat").write_bytes(encode_idat(np.arange(1, count + 1), np.ones(count)))
    cases = {name: parameters for name, (parameters, _) in (ERRORS | FETCHES | SAMPLES).items()}
    return launcher.parse_inputs(cases)["plans"]


@pytest.mark.parametrize("name", ERRORS)
def test_every_error_is_reported(plans, name):
    assert [message for message in ERRORS[name][1] if message not in plans[name]] == []


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_have_their_files(plans, name):
    assert {row["sample"]: " ".join(row["files"]) for row in plans[name]["rows"]} == SAMPLES[name][1]


@pytest.mark.parametrize("name", FETCHES)
def test_published_tables_are_fetched_for_the_tasks_that_need_them(plans, name):
    assert plans[name]["fetches"] == FETCHES[name][1]
