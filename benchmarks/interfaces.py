"""The newer features through the command, the library and the pipeline, at a small size and at ten times that size."""

import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import idats
import methcensus
from harness import BENCHMARK_DIRECTORY, Timing, run_jobs, time_call, time_command
from methods import simulate_purified
from simulated_libraries import Library, make_genome, write_library  # `idats` has put the tests on the path

PROBE_COUNT, TYPE_COUNT, MARKER_COUNT, CONTROL_COUNT = 20_000, 6, 600, 20
PREFIX = ("--prefix", "interface")


class Case(NamedTuple):
    command: tuple[object, ...]
    call: Callable[[], object]
    pipeline: tuple[object, ...] | None  # its parameters. It also gathers the results and writes the report


def write_sheet(rows: Iterable[tuple[object, ...]], header: str = "sample,file") -> tuple[str, str]:
    Path("sheet.csv").write_text("".join(f"{','.join(map(str, row))}\n" for row in [(header,), *rows]))
    return "--input", "sheet.csv"


def print_case(label: str, size: int, make_case: Callable[[int], Case]) -> None:
    for count in (size, 10 * size):
        case, pipeline_timing = make_case(count), None
        command_timing = time_command(*case.command, *PREFIX, "--overwrite")
        library_timing = Timing(min(time_call(case.call, repeats=1).seconds for _ in range(2)))
        if case.pipeline:
            pipeline_timing = time_command("nextflow", "run", BENCHMARK_DIRECTORY.parent, *case.pipeline, repeats=1)
            shutil.rmtree("work", ignore_errors=True)
        print(f"| {label.format(count)} | {command_timing} | {library_timing} | {pipeline_timing or ''} |", flush=True)


def write_cohort(sample_count: int) -> None:
    """cohort.csv, controls.csv, their reference.csv, and the cohort's phenotypes.csv and fractions."""
    rng, (purified, types) = np.random.default_rng(0), simulate_purified(PROBE_COUNT, TYPE_COUNT, TYPE_COUNT)
    levels = purified.rename(columns=types)
    levels.loc[levels.std(axis=1).nlargest(MARKER_COUNT).index].to_csv("reference.csv")
    for name, count in (("cohort", sample_count), ("controls", CONTROL_COUNT)):
        mixed = levels @ rng.dirichlet(np.full(TYPE_COUNT, 5), count).T + rng.normal(0, 0.01, (PROBE_COUNT, count))
        mixed.clip(0, 1).add_prefix(name).to_csv(f"{name}.csv", float_format="%.4f")
    traits = {"sample": [f"cohort{index}" for index in range(sample_count)], "group": np.arange(sample_count) % 2}
    pd.DataFrame(traits).to_csv("phenotypes.csv", index=False)
    Path("groups.csv").write_text("group,cell_type\npair,type0\npair,type1\n")
    methcensus.deconvolve("cohort.csv", "reference.csv", prefix="cohort", overwrite=True)


def make_fit_case(sample_count: int, **options: object) -> Case:
    write_cohort(sample_count)
    flags = tuple(f"--{name}={value}" for name, value in options.items())
    rows = [("cohort", "cohort.csv", "no"), *[("controls", "controls.csv", "yes")] * ("controls" in options)]
    parameters = (*write_sheet(rows, "sample,file,control"), *(flag for flag in flags if "controls" not in flag))
    call = partial(methcensus.deconvolve, "cohort.csv", **options)
    return Case(("regress-deconv", "cohort.csv", *flags), call, parameters)


def time_fits() -> None:
    settings = {
        "The default method with sums": {"reference": "reference.csv", "groups": "groups.csv"},
        "`--method cohort`": {"reference": "reference.csv", "method": "cohort"},
        "`--components 6`": {"components": 6},
        "Purity": {"controls": "controls.csv"},
    }
    for name, options in settings.items():
        print_case(f"{name}, {PROBE_COUNT:,} probes × {{:,}}", 100, partial(make_fit_case, **options))


def make_study_case(name: str, sample_count: int) -> Case:
    """The pipeline runs all three tests at once."""
    write_cohort(sample_count)
    fractions, design = "cohort.fractions.tsv", ("--samples", "phenotypes.csv", "--phenotype", "group")
    if name == "compare":
        parameters = *write_sheet([("cohort", "cohort.csv")]), "--reference", "reference.csv", "--phenotype_sheet"
        call = partial(methcensus.compare_groups, fractions, "phenotypes.csv", "group")
        return Case(("methcensus", name, fractions, *design), call, (*parameters, *design[1:]))
    function = methcensus.run_ewas if name == "ewas" else methcensus.celldmc
    call = partial(function, "cohort.csv", fractions, "phenotypes.csv", "group")
    return Case(("methcensus", name, "cohort.csv", "--fractions", fractions, *design), call, None)


def time_studies() -> None:
    for name in ("compare", "ewas", "celldmc"):
        print_case(f"`{name}`, {PROBE_COUNT:,} probes × {{:,}}", 100, partial(make_study_case, name))


def make_idat_case(pair_count: int) -> Case:
    directory = idats.link_samples(pair_count)
    files = {"manifest": "HM450.ordering.tsv.gz", "control_probes": "manifest-450k_control-probes.csv.gz"}
    options = {name: idats.DIRECTORY / file for name, file in files.items()}
    probes = pd.read_csv(options["manifest"], sep="\t", usecols=[0], nrows=MARKER_COUNT).iloc[:, 0]
    pd.DataFrame(np.random.default_rng(0).random((len(probes), 3)), probes).add_prefix("type").to_csv("reference.csv")
    sheet = write_sheet((path.name[:4], path) for path in sorted(directory.glob("*_Grn.idat")))
    flags = [f"--{name}={path}" for name, path in options.items()]
    command = "methcensus", "idat", directory, *(flag.replace("control_probes", "control-probes", 1) for flag in flags)
    call = partial(methcensus.preprocess_idats, directory, **options)
    return Case(command, call, (*sheet, *flags, "--reference=reference.csv"))


def time_idats() -> None:
    print_case("{:,} pairs of 450K IDAT files", 4, make_idat_case)


def make_extension_case(type_count: int) -> Case:
    """One cell type is added to a reference of the others."""
    levels, types = simulate_purified(PROBE_COUNT, 3 * type_count, type_count)
    is_new = types == "type0"
    methcensus.select_markers(levels, types[~is_new], markers=20, prefix="known", overwrite=True)
    levels.loc[:, is_new].to_csv("new.csv", float_format="%.4f")
    sheet = write_sheet(((name, "new.csv", "type0") for name in types.index[is_new]), "sample,file,cell_type")
    reference = "known.reference.tsv"
    call = partial(methcensus.select_markers, "new.csv", "sheet.csv", extend=reference)
    command = "marker-select", "new.csv", "--samples", "sheet.csv", "--extend", reference
    return Case(command, call, (*sheet, "--reference", reference, "--extend"))


def time_extension() -> None:
    print_case("`--extend`, {:,} cell types", 6, make_extension_case)


def make_reads_case(lane_count: int = 1, contig_count: int = 2, fragment_count: int = 20_000) -> Case:
    """Libraries of a 2 Mb genome that need every correction but that of duplicates."""
    rng = np.random.default_rng(0)
    genome = make_genome(rng, {f"chr{index}": 2_000_000 // contig_count for index in range(1, contig_count + 1)})
    library = Library(fragment_count, fill_in=(0, 20), escaped_proportion=0.02, variants=((genome.sites[20], 1),))
    fasta, first = genome.write_fasta(Path("lanes.fa")), write_library(rng, genome, library, Path("lane0.bam"))
    lanes = [first, *(shutil.copy(first, f"lane{index}.bam") for index in range(1, lane_count))]
    parameters = *write_sheet(("plasma", lane) for lane in lanes), "--fasta", fasta
    call = partial(methcensus.call_reads, lanes, fasta, fragments=True)
    return Case(("read-call", *lanes, "--fasta", fasta, "--fragments"), call, parameters)


def time_reads() -> None:
    print_case("`read-call` with corrections, {:,} lanes", 2, make_reads_case)
    print_case("The same, {:,} contigs", 200, lambda count: make_reads_case(contig_count=count))
    print_case("The same, {:,} fragments", 20_000, lambda count: make_reads_case(fragment_count=count))


if __name__ == "__main__":
    print("| Job | Command | Library | Pipeline, to the report |")
    run_jobs(__doc__, [time_fits, time_studies, time_idats, time_extension, time_reads])
