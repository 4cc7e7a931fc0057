"""marker-select with given markers: --extend and --regions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import deconvolve, load_reference, select_markers, select_regions, simulate_methylomes
from methcensus.formats.results.reference import read_reference
from support import compute_max_difference, read_table, simulate_betas

SHEET = "sample,cell_type\na,tumour\nb,tumour\n"


@pytest.fixture
def arrays(rng, run):
    """A reference that lacks `type3`, two purified samples of it, and mixtures with their truth."""
    betas, reference, truth = simulate_betas(rng, noise=0.005)
    reference.drop(columns="type3").to_csv("reference.csv")
    purified = pd.DataFrame({"a": reference["type3"] + 0.02, "b": reference["type3"] - 0.02})
    pd.concat([purified[::-1], purified.rename(lambda probe: probe.replace("cg0", "cg1"))]).to_csv("purified.csv")
    Path("sheet.csv").write_text(SHEET)
    return betas, reference.rename(columns={"type3": "tumour"}), truth.rename(columns={"type3": "tumour"})


@pytest.fixture(scope="module")
def methylomes():
    return simulate_methylomes(3, donors=2, dmrs=8, depth=30)


def test_a_published_reference_keeps_its_markers_and_gains_the_cell_type(arrays, publish, run):
    betas, expected, truth = arrays
    publish.add_plain_table("blood", expected.drop(columns="tumour"))
    printed = run("marker-select", "purified.csv", "--samples=sheet.csv", "--extend=blood", "--prefix=p")
    assert "Added tumour to blood: it has a level at 120 of 120 markers" in printed
    pd.testing.assert_frame_equal(read_table("p.reference.tsv"), expected, atol=1e-6, check_names=False)
    assert compute_max_difference(deconvolve(betas, "p.reference.tsv", "nnls").fractions, truth) < 0.01
    result = select_markers("purified.csv", "sheet.csv", extend=load_reference("blood"))
    pd.testing.assert_frame_equal(result.reference, expected, atol=1e-6, check_names=False)
    run("report", "p", "--prefix=report")
    assert "Teschendorff" in Path("report.report.html").read_text()


def test_an_invariant_probe_at_which_the_new_type_differs_becomes_its_marker(arrays):
    reference = arrays[1].drop(columns="tumour").assign(target="type0")
    reference.iloc[:2] = [0.9, 0.9, 0.9, "invariant"]
    purified = arrays[1][["tumour"]].copy()
    purified.iloc[:2, 0] = [0.1, 0.88]
    actual = select_markers(purified, {"tumour": "tumour"}, extend=reference).reference
    assert actual["target"].tolist()[:3] == ["tumour", "invariant", "type0"]


def test_known_types_keep_their_levels_and_a_mixture_of_them_is_reported(arrays):
    reference = arrays[1]
    purified = pd.DataFrame({"a": 0.7 * reference["type0"] + 0.3 * reference["type1"], "b": reference["type2"] - 0.02})
    result = select_markers(100 * purified[10:], {"a": "new", "b": "TYPE2"}, extend=100 * reference)
    np.testing.assert_allclose(result.reference[reference.columns], reference, atol=1e-6)
    assert result.reference["new"].isna().sum() == 10
    assert result.qc["added"]["new"]["distance_to_mixture"] == 0
    for text in ("110 of the 120 markers", "mostly type0", "differ from them by 0.020"):
        assert any(text in warning for warning in result.qc["warnings"])


@pytest.mark.parametrize(
    ("sheet", "arguments", "message"),
    [
        (SHEET.replace("tumour", "Type0"), [], "already has Type0"),
        (SHEET + "c,tumour\n", [], "no column for c"),
        (SHEET, ["--markers=5"], "--markers has no effect with --extend"),
        (SHEET, ["--extend=other.csv"], "a level at 0 of the 120 markers"),
        (SHEET, ["--extend=blod"], "Did you mean blood"),
    ],
)
def test_unusable_inputs_are_refused(arrays, assert_command_fails, sheet, arguments, message):
    Path("sheet.csv").write_text(sheet)
    arrays[1].drop(columns="tumour").rename(lambda probe: probe.replace("cg0", "cg2")).to_csv("other.csv")
    command = "marker-select", "purified.csv", "--samples=sheet.csv", "--extend=reference.csv"
    assert message in assert_command_fails(*command, *arguments)


def test_extending_by_sequencing_equals_measuring_all_types_together(methylomes):
    types = methylomes.cell_types
    expected = select_regions(methylomes.counts, types, regions=methylomes.dmrs).reference.drop(columns="info:score")
    partial = expected[[name for name in expected if "type3" not in name]]
    actual = select_regions(
        methylomes.counts, {sample: name for sample, name in types.items() if name == "type3"}, extend=partial
    ).reference
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-6)


def test_an_extended_uxm_atlas_still_takes_pat_files_without_a_genome(run, rng):
    proportions = rng.choice([0, 0.5, 1], (30, 3))
    rows = (
        f"chr1\t{100 * i + 1}\t{100 * i + 50}\t{10 * i + 1}\t{10 * i + 5}\tA\tm{i}\tU\t{a}\t{b}\n"
        for i, (a, b, _) in enumerate(proportions)
    )
    Path("atlas.tsv").write_text("chr\tstart\tend\tstartCpG\tendCpG\ttarget\tname\tdirection\tA\tB\n" + "".join(rows))
    for name, levels in {"new": proportions[:, 2], "mixture": proportions @ [0.2, 0.3, 0.5]}.items():
        counts = [
            (10 * i + 1, calls, round(100 * p))
            for i, u in enumerate(levels)
            for calls, p in (("CCCC", 1 - u), ("TTTT", u))
        ]
        Path(f"{name}.pat").write_text("".join(f"chr1\t{i}\t{calls}\t{count}\n" for i, calls, count in counts if count))
    Path("sheet.csv").write_text("sample,cell_type,file\ns,new,new.pat\n")
    run("marker-select", "--samples=sheet.csv", "--extend=atlas.tsv", "--prefix=p")
    assert np.array_equal(*(read_reference(Path(name)).regions.starts for name in ("p.reference.tsv", "atlas.tsv")))
    np.testing.assert_allclose(
        deconvolve("mixture.pat", "p.reference.tsv", "uxm").fractions, [[0.2, 0.3, 0.5]], atol=1e-6
    )


def test_every_given_region_is_kept_with_its_pooled_level(methylomes):
    dmrs = methylomes.dmrs[["chrom", "start", "end"]].astype({"chrom": str})
    others = pd.DataFrame({"chrom": [dmrs["chrom"].iloc[0], "chrZ"], "start": [0, 5], "end": [20_000, 90]})
    regions = pd.concat([dmrs[::-1], others], ignore_index=True).assign(
        name=lambda table: "r" + table.index.astype(str)
    )
    result = select_regions(methylomes.counts, methylomes.cell_types, regions=regions)
    actual = result.reference.reset_index(names="name")
    assert actual[regions.columns].to_numpy().tolist() == regions.to_numpy().tolist()
    counts = pd.concat([methylomes.counts[sample] for sample in ("type1_1", "type1_2")])
    for row in actual[:-1].itertuples():
        sites = counts[(counts["chrom"] == row.chrom) & counts["start"].between(row.start, row.end - 1)]
        assert row.type1 == pytest.approx(sites["methylated"].sum() / sites["total"].sum(), abs=1e-6)
    assert np.isnan(actual["type1"].iloc[-1]) and result.qc["regions_with_missing_levels"] == 1
    assert min(result.qc["markers_by_type"].values()) > 0
    excluded = select_regions(methylomes.counts, methylomes.cell_types, regions=dmrs, exclude=dmrs[:2])
    assert (len(excluded.reference), excluded.qc["regions_excluded"]) == (len(dmrs) - 2, 2)


@pytest.mark.parametrize("measure", ["uxm", "sites"])
def test_given_regions_can_have_any_measure(run, demo_files, measure):
    for name in ("B", "NK"):
        run("read-call", f"sorted/{name}.bam", "--fasta=genome.fa", "--fragments", f"--prefix={name}")
    files = {name: f"{name}.fragments.tsv.gz" for name in ("B", "NK")}
    expected = select_regions(files, measure=measure, markers=5).reference
    regions = select_regions(files, measure="uxm" if measure == "uxm" else "level", markers=5).reference
    actual = select_regions(
        files, measure=measure, regions=regions[["chrom", "start", "end", "target"]].reset_index()
    ).reference
    assert list(actual.index) == list(expected.index)
    is_comparable = actual["direction"] == expected["direction"] if measure == "uxm" else slice(None)
    assert len(actual[is_comparable]) and actual[is_comparable][["B", "NK"]].equals(
        expected[is_comparable][["B", "NK"]]
    )
