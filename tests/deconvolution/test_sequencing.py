"""regress-deconv on counts, tallies and fragments."""

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve
from support import compute_max_difference, get_real_data, read_table

TYPES, FRACTIONS, SITES = ["a", "b", "c"], np.array([0.6, 0.3, 0.1]), np.array([0, 7, 19, 26, 38])
STARTS = 1000 * np.arange(1, 151)
LEVELS = np.where(np.arange(150)[:, None] % 3 == np.arange(3), 0.04, 0.93)


@pytest.fixture
def files(tmp_path, rng):
    """One sample in several formats, and references of regions, probes and U/X/M proportions."""
    marker = np.repeat(np.arange(150), 40)
    calls = rng.random((len(marker), 5)) < LEVELS[marker, rng.choice(3, len(marker), p=FRACTIONS)][:, None]
    call_strings = ["".join(row) for row in np.where(calls, "M", "U")]
    fragments = pd.DataFrame({"#chrom": "chr1", "start": STARTS[marker], "end": STARTS[marker] + 40, "copies": 1})
    fragments = fragments.assign(calls=call_strings, offsets=",".join(map(str, SITES)))
    (tmp_path / "s.fragments.tsv").write_text(
        "##format=methcensus-fragments\n" + fragments.to_csv(sep="\t", index=False)
    )
    positions, methylated = (STARTS[:, None] + SITES).ravel(), calls.reshape(150, 40, 5).sum(axis=1).ravel()
    for name, shift in (("s", 0), ("shifted", 1), ("other_assembly", rng.integers(-200, 200, 150).repeat(5))):
        counts = pd.DataFrame(
            {"#chrom": "1", "start": positions + shift, "end": positions + shift + 2, "methylated": methylated}
        )
        text = counts.assign(total=40).to_csv(sep="\t", index=False)
        (tmp_path / f"{name}.counts.tsv").write_text("##format=methcensus-counts\n" + text)
    regions = pd.DataFrame({"chrom": "chr1", "start": STARTS, "end": STARTS + 40})
    regions.assign(**dict(zip(TYPES, LEVELS.T, strict=True))).to_csv(tmp_path / "regions.csv", index=False)
    probes = pd.Index([f"cg{index:08d}" for index in range(750)], name="probe")
    pd.DataFrame(LEVELS.repeat(5, axis=0), probes, TYPES).to_csv(tmp_path / "array.csv")
    pd.DataFrame({"chrom": "chr1", "pos": positions + 1}, probes).to_csv(tmp_path / "probes.csv")
    u = (1 - LEVELS) ** 5 + 5 * LEVELS * (1 - LEVELS) ** 4
    atlas = regions.assign(marker=STARTS.astype(str), **dict(zip(TYPES, u.T, strict=True))).assign(marker="m")
    (tmp_path / "atlas.tsv").write_text("##measure=uxm\n##assembly=hg38\n" + atlas.to_csv(sep="\t", index=False))
    count = calls.sum(axis=1).reshape(150, 40)
    classes = {
        "methylated": count > 2,
        "unmethylated": count <= 2,
        "uninformative": count < 0,
        "u": count <= 1,
        "x": (count > 1) & (count < 4),
        "m": count >= 4,
    }
    tallies = regions.assign(name="r", **{name: is_in.sum(axis=1) for name, is_in in classes.items()})
    text = "##format=methcensus-tallies\n##min_sites=4\n" + tallies.to_csv(sep="\t", index=False)
    (tmp_path / "s.tallies.tsv").write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("sample", "reference", "method"),
    [
        *(("counts", "regions.csv", method) for method in ("auto", "rpc", "nnls", "celfie")),
        *(("fragments", "regions.csv", method) for method in ("auto", "episort", "celfie_ish")),
        *((sample, "atlas.tsv", method) for sample in ("fragments", "tallies") for method in ("auto", "uxm")),
        ("tallies", "regions.csv", "auto"),
        ("counts", "array.csv", "auto"),
        ("fragments", "array.csv", "celfie_ish"),
    ],
)
def test_recovers_the_fractions(sample, reference, method, files):
    probes = files / "probes.csv" if reference == "array.csv" else None
    options = {"unknowns": 0} if method == "celfie" else {}
    result = deconvolve(files / f"s.{sample}.tsv", files / reference, method, probes=probes, **options)
    assert result.fractions.loc["s", TYPES].to_numpy() == pytest.approx(FRACTIONS, abs=0.03)
    assert result.samples.status["s"] == "good"
    if method == "auto":
        rows = result.estimates[:3]
        assert (rows.low < FRACTIONS).all() and (rows.high > FRACTIONS).all() and (rows.high - rows.low).max() < 0.25


def test_fragments_equal_their_counts_and_tallies(files):
    for aggregated, reference, method in (("counts", "regions.csv", "nnls"), ("tallies", "atlas.tsv", "uxm")):
        named = {"fragments": files / "s.fragments.tsv", "summed": files / f"s.{aggregated}.tsv"}
        fractions = deconvolve(named, files / reference, method).fractions
        assert fractions.loc["fragments"].to_numpy() == pytest.approx(fractions.loc["summed"].to_numpy())


@pytest.mark.parametrize(
    "manifest",
    [
        lambda t: (
            "Illumina, Inc.\n[Assay]\n"
            + t.set_axis(["IlmnID", "CHR", "MAPINFO"], axis=1).to_csv(index=False)
            + "[Controls]\n1,2\n"
        ),
        lambda t: t.assign(pos=t.pos.map("{:,}".format)).to_csv(index=False),
        lambda t: t.assign(start=t.pos - 1, end=t.pos + 1)[["chrom", "start", "end", "probe"]].to_csv(
            sep="\t", index=False, header=False
        ),
        lambda t: (
            t.assign(pos=t.pos - 1, probe=t.probe + "_TC21")
            .set_axis(["Probe_ID", "CpG_chrm", "CpG_beg"], axis=1)
            .to_csv(sep=";", index=False)
        ),
    ],
)
def test_probes_in_other_layouts(manifest, files):
    (files / "manifest.txt").write_text(manifest(pd.read_csv(files / "probes.csv")))
    inputs = (files / "s.counts.tsv", files / "array.csv")
    expected, actual = (deconvolve(*inputs, probes=files / name).fractions for name in ("probes.csv", "manifest.txt"))
    assert actual.equals(expected)


def test_incompatible_inputs_are_rejected(files, assert_command_fails):
    array = ("--reference", "array.csv", "--probes", "probes.csv")
    assert "shifted by +1" in assert_command_fails("regress-deconv", "shifted.counts.tsv", *array)
    assert "assembly" in assert_command_fails("regress-deconv", "other_assembly.counts.tsv", *array)
    assert "Run read-call" in assert_command_fails("regress-deconv", "s.bam", *array)
    assert "--probes" in assert_command_fails("regress-deconv", "s.counts.tsv", *array[:2])
    assert "has only counts" in assert_command_fails("regress-deconv", "s.counts.tsv", "--reference", "atlas.tsv")
    assert "needs fragments" in assert_command_fails("regress-deconv", "s.counts.tsv", *array, "--method", "celfie_ish")
    (files / "old.tsv").write_text("##assembly=hg19\n" + (files / "s.fragments.tsv").read_text())
    assert "old.tsv on hg19, the reference's markers on hg38" in assert_command_fails(
        "regress-deconv", "old.tsv", "--reference", "atlas.tsv"
    )


def test_a_sheet_with_an_array_counts_and_a_corrupt_file(files, run):
    (pd.read_csv("array.csv", index_col=0) @ FRACTIONS).rename("beta").to_csv("one.csv")
    (files / "broken.gz").write_bytes(b"\x1f\x8b\x08 cut short")
    (files / "sheet.csv").write_text("sample,file\nreads,s.counts.tsv\nbad,broken.gz\n007,one.csv\n")
    run(
        "regress-deconv", "--samples", "sheet.csv", "--reference", "array.csv", "--probes", "probes.csv", "--keep-going"
    )
    samples, fractions = (read_table(f"methcensus.{name}.tsv") for name in ("samples", "fractions"))
    assert samples.status.to_dict() == {"reads": "good", "bad": "failed", "007": "good"}
    assert samples.reason["bad"].startswith("unreadable: ") and fractions.loc["bad"].isna().all()
    assert fractions.loc["007", TYPES].to_numpy() == pytest.approx(FRACTIONS, abs=1e-4)


def test_real_reads_against_matching_and_mismatched_atlases():
    pat, epiread = (get_real_data(f"reads/mixtures/sorted31.{suffix}.gz") for suffix in ("pat", "epiread"))
    matching, mismatched = (get_real_data(f"reads/uxm/Atlas.U250.l4.{build}.full.tsv.gz") for build in ("hg19", "hg38"))
    result = deconvolve({"pat": pat, "epiread": epiread}, matching, ["auto", "uxm"])
    truth = read_table(get_real_data("reads/mixtures/sorted31.truth.tsv")).fraction
    rows = result.estimates.query("sample == 'pat' and cell_type != 'unknown'")
    errors = (rows.fraction - rows.cell_type.map(truth).fillna(0)).pow(2).groupby(rows.method).mean()
    assert errors["auto"] < errors["uxm"]
    assert compute_max_difference(result.fractions[:1], result.fractions[1:].set_axis(["pat"])) < 0.03
    with pytest.raises(InputError, match="another genome"):
        deconvolve(pat, mismatched)
    with pytest.raises(InputError, match="another assembly"):
        deconvolve(epiread, mismatched)


def test_few_fragments_without_calls_at_the_known_sites_are_on_another_assembly(files):
    """Too few for the test of the offsets between sites."""
    lines = [f"chr1\t{start - 30}\t{start + 4}\t1\tMM\t0,32\n" for start in STARTS[:10]]
    (files / "few.tsv").write_text("".join(["##format=methcensus-fragments\n", *lines]))
    with pytest.raises(InputError, match="another assembly"):
        deconvolve(files / "few.tsv", files / "array.csv", probes=files / "probes.csv")
