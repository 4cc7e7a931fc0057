import base64
import itertools
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from methcensus import InputError, deconvolve
from methcensus.api.report import make_report
from methcensus.formats.results.runs import Run
from methcensus.formats.tables.delimited import write_columns
from methcensus.report import page
from methcensus.report.charts import COLOURS, DARK, LIGHT
from methcensus.report.sections import read_curves
from support import DEMO, read_table
from written_runs import write_run

SPECIAL_SAMPLES = [
    "<script>alert(1)</script>",
    "=1+1",
    r"$a_\frac{$",
    "failed one",
    "样本 & co",
    "!x",
    "#2",
    "001",
    "a\ab",
]
SPECIAL_TYPES = ["_B", "</script><!--", "$x$", "T\\n"]


class ParsedPage(HTMLParser):
    """The page's tags, its URLs, its tables by title, and the text of its figures by name."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.tables, self.figures, self.urls, self._text = [], {}, {}, [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes, self._text = dict(attributes), ""
        self.tags.append(tag)
        self.urls += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "figure":
            self._figure = attributes["data-name"]
        elif tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.figures.setdefault(self._figure, []).extend(text.text for text in svg.findall(".//{*}text"))
        elif tag == "tr":
            self.tables.setdefault(self._title, []).append([])

    def handle_data(self, data):
        self._text += data

    def handle_endtag(self, tag):
        if tag == "h3":
            self._title = self._text
        elif tag in ("td", "th"):
            self.tables[self._title][-1].append(self._text)
        elif tag == "script" and self._text.startswith("["):
            self.tables[self._title] += json.loads(self._text)

    def get_records(self, title):
        column_names, *rows = self.tables[title]
        return [dict(zip(column_names, row, strict=True)) for row in rows]


def read_page(prefix="methcensus"):
    return ParsedPage(Path(f"{prefix}.report.html").read_text())


def test_report_preserves_the_run_qc_and_matches_its_fractions(run):
    run("regress-deconv", DEMO / "betas.csv", "--reference", DEMO / "reference.tsv", "--prefix", "a")
    qc, fractions = Path("a.qc.json").read_bytes(), read_table("a.fractions.tsv")
    assert "8 good" in run("report", "a", "--prefix", "a", "--figures", "svg,PNG")
    assert Path("a.qc.json").read_bytes() == qc and Path("a.report.qc.json").exists()
    assert Path("a.composition.png").read_bytes().startswith(b"\x89PNG")
    assert "donor_8" in Path("a.composition.svg").read_text()
    parsed = read_page("a")
    rows = parsed.get_records("Fractions by sample")
    assert len(rows) == 8
    for row, name in itertools.product(rows, fractions):
        assert float(row[name].split()[0]) == pytest.approx(100 * fractions.loc[row["sample"], name], abs=0.051)
    assert all(address.startswith(("data:", "#")) for address in parsed.urls)
    run("report", ".", "a.fractions.tsv", "--prefix", "b", "--threads", 1)
    assert Path("b.report.html").read_bytes() == Path("a.report.html").read_bytes()


def test_user_supplied_text_is_escaped(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "PAGE_ROWS", 1)
    write_run(tmp_path / "<i>", rng, SPECIAL_SAMPLES, SPECIAL_TYPES, reference="{0}<u>", warnings=["<s>"])
    report = make_report(tmp_path, title="</title><em>")
    parsed = ParsedPage(report.html)
    assert not {"i", "u", "s", "em"} & set(parsed.tags)
    assert parsed.tags.count("script") == len(parsed.tables) + 1
    expected = [*SPECIAL_SAMPLES[:3], *SPECIAL_SAMPLES[4:], "failed one"]
    assert [row["sample"] for row in parsed.get_records("Fractions by sample")] == expected
    assert {*SPECIAL_TYPES, SPECIAL_SAMPLES[0], "=1+1 (!)", SPECIAL_SAMPLES[2], SPECIAL_SAMPLES[4]} <= set(
        parsed.figures["composition"]
    )
    assert [row["status"] for row in parsed.get_records("Samples to look at")] == ["failed", "doubtful"]
    assert report.html.index("failed one is failed") < report.html.index("<figure")


def test_page_of_5000_samples_and_40_types_is_under_10_megabytes(rng, tmp_path):
    types = [f"Cell type {number}" for number in range(40)]
    fractions = write_run(tmp_path / "big", rng, [f"GSM{n:07}_203456789012_R01C01" for n in range(5000)], types)
    html = make_report(tmp_path / "big").html
    assert len(html.encode()) < 10_000_000
    parsed = ParsedPage(html)
    rows = parsed.get_records("Fractions by sample")
    assert len(rows) == 5000 and rows[-1]["status"] == "failed"
    last_percent = 100 * fractions[-1, 0]
    assert rows[-2]["Cell type 0"] == f"{last_percent:.1f}\n{0.8 * last_percent:.1f}–{1 + last_percent:.1f}"
    assert "32 others" in parsed.figures["composition"] and set(types) <= set(parsed.figures["spread"])


def test_tables_over_the_size_limit_are_truncated_with_a_note(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_BYTES", 100_000)
    fractions = pd.DataFrame(rng.dirichlet([1, 1], 3000), [f"{n}{'<' * 20}" for n in range(3000)], ["A", "B"])
    html = make_report(fractions=fractions).html
    omitted_count = int(re.search(r"The last ([\d,]+) rows", html)[1].replace(",", ""))
    assert len(html) < 120_000 and omitted_count + len(ParsedPage(html).get_records("Fractions by sample")) == 3000


def test_gathered_runs_are_counted_once_and_grouped_by_cell_types(run, rng, tmp_path):
    write_run(tmp_path / "a", rng, ["a1", "a2", "a3"], ["B", "T"], reference="x.uxm-u25-hg19.tsv")
    write_run(tmp_path / "b", rng, ["b1", "b2", "b3"], ["T", "Liver"], reference="blood.tsv")
    run("gather", "a", "b", "--prefix", "all")
    report = make_report("all", "a", "b")
    assert report.status_counts == {"good": 4, "doubtful": 2}
    assert sum(finding.startswith("Composition") for finding in report.findings) == 2
    assert report.html.count("Loyfer et al. 2023") == 1 and "reference in &#39;blood.tsv" in report.html


def test_dataframes_and_files_render_the_same_table(run):
    run("regress-deconv", DEMO / "betas.csv", "--reference", DEMO / "reference.tsv", "--method", "auto,nnls")
    result = deconvolve(pd.read_csv(DEMO / "betas.csv", index_col=0), read_table(DEMO / "reference.tsv"))
    from_frames = ParsedPage(
        make_report(fractions=result.fractions, samples=result.samples, estimates=result.estimates).html
    )
    from_files = ParsedPage(make_report("methcensus").html)
    assert from_frames.tables["Fractions by sample"] == from_files.tables["Fractions by sample"]
    assert "\n" in from_frames.get_records("Fractions by sample")[0]["NK"]
    assert [row["method"] for row in from_files.get_records("Methods compared in methcensus")] == ["auto", "nnls"]
    assert {"fit", "reference"} <= set(from_files.figures)


def test_fractions_without_statuses_are_rendered():
    fractions = pd.DataFrame({"B": [0.25, np.nan], "T": [0.75, np.nan]}, ["x", "y"])
    intervals = pd.DataFrame({"sample": "x", "cell_type": ["B", "T"], "low": [0.2, 0.7], "high": [0.3, 0.8]})
    report = make_report(fractions=fractions, estimates=intervals, figures=["svg"])
    assert report.status_counts == {"failed": 1, "not judged": 1}
    expected = ["x", "not judged", "75.0\n70.0–80.0", "25.0\n20.0–30.0"]
    assert ParsedPage(report.html).tables["Fractions by sample"][1] == expected
    assert list(report.figures) == ["composition.svg", "intervals.svg"]
    with pytest.raises(InputError, match="no results to show"):
        make_report()


def test_reads_pairs_and_reference_sections(run):
    run("read-call", DEMO / "plasma_1.bam", "--prefix", "plasma")
    run("udmr-scan", "--samples", DEMO / "purified_counts.csv", "--prefix", "built")
    run("ep-pairs", "build", "--links", DEMO / "links.tsv", "--genes", DEMO / "genes.gtf", "--prefix", "ep")
    run("ep-pairs", "count", DEMO / "optical" / "map_1.xmap.gz", "--pairs", "ep.pairs.bedpe", "--prefix", "map_1")
    run("report", ".")
    parsed = read_page()
    assert {"m-bias", "fragment-lengths", "patterns", "reference", "likeness"} == set(parsed.figures)
    for title in ("Reads and calls", "Molecules and pairs"):
        assert len(parsed.tables[title][0]) >= 7, "a column is omitted if its key is not in the QC file"
    patterns = pd.read_csv("map_1.patterns.tsv.gz", sep="\t", header=None, comment="#")
    assert float(parsed.get_records("The most strongly linked pairs")[0]["q-value"]) == pytest.approx(
        patterns.iloc[:, -1].min(), 0.01
    )


def test_m_bias_bins_low_coverage_cycles_and_preserves_end_bias():
    counts = {"methylated": [100, 300, 20, 20, 0, 0], "total": [500, 500, 50, 50, 0, 2]}
    curve = read_curves._compute_m_bias(Run("", "", {"m_bias": {"read1": counts}}), "read1")
    np.testing.assert_allclose(curve, [[1, 2, 3.5], [0.2, 0.6, 0.4]])


@pytest.mark.parametrize("suffix", ["qc.json", "fractions.tsv", "estimates.tsv", "samples.tsv", "fit.tsv"])
def test_truncated_file_is_named_in_the_error(assert_command_fails, rng, tmp_path, suffix):
    write_run(tmp_path / "a", rng, ["x", "y", "z"], ["B", "T"])
    text = (path := tmp_path / f"a.{suffix}").read_text()
    path.write_text(text[: text.rindex("\n", 0, -1) + (0 if suffix == "qc.json" else 3)])
    assert f"a.{suffix} is truncated" in assert_command_fails("report", "a")


@pytest.mark.parametrize(
    "text",
    ["", "sample\tB\tB\nx\t1\t0\n", "sample\tB\nx\t1\t0\n", "sample\tB\nx\n", "sample\tB\nx\t0.", "sample\tB"],
    ids=["empty", "repeated column", "long row", "short row", "truncated number", "truncated header"],
)
@pytest.mark.parametrize("reads_all_columns", [True, False])
def test_malformed_output_table_is_rejected(tmp_path, text, reads_all_columns):
    (tmp_path / "a.x.tsv").write_text(text)
    with pytest.raises(InputError, match="is truncated, or is not a tab-separated table"):
        Run(str(tmp_path / "a"), "a", {}).read_output("x.tsv", "sample", others=reads_all_columns)


@pytest.mark.parametrize("names", [[], ["007", "NA", "##1", "=1", '"a"\tb\nc', ""]])
def test_output_table_preserves_text_and_may_have_no_rows(tmp_path, names):
    write_columns(tmp_path / "a.x.tsv", {"sample": names, "value": range(len(names))}, "##key=value\n")
    table = Run(str(tmp_path / "a"), "a", {}).read_output("x.tsv")
    assert table.columns == {"sample": names, "value": list(map(str, range(len(names))))}
    assert table.lines == list(range(3, 3 + len(names)))


def test_integer_index_is_used_as_sample_names():
    fractions = pd.DataFrame({"B": [0.25, 0.5], "T": [0.75, 0.5]})
    samples = pd.DataFrame({"status": ["good", "doubtful"], "reason": ["", "poor fit"]})
    report = make_report(fractions=fractions, samples=samples)
    assert ParsedPage(report.html).tables["Samples to look at"][1:] == [["1", "doubtful", "poor fit"]]


def test_unknown_prefix_is_rejected(assert_command_fails):
    assert "there is no a.qc.json" in assert_command_fails("report", "a")


COLOUR_BLINDNESS = {  # Machado, Oliveira and Fernandes 2009, on linear RGB
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", COLOUR_BLINDNESS)
def test_colours_are_distinguishable_with_colour_blindness(vision):
    def compute_min_distance(colours):
        perceived = (np.array([*map(to_rgb, colours)]) ** 2.2 @ np.transpose(COLOUR_BLINDNESS[vision])).clip(0, 1)
        x, y, z = np.cbrt(np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]) @ perceived.T)
        lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
        return min(np.linalg.norm(first - second) for first, second in itertools.combinations(lab, 2))

    assert compute_min_distance([*COLOURS, LIGHT, DARK]) > 12
    assert vision == "tritan" or compute_min_distance([f"C{number}" for number in range(10)]) < 12, (
        "matplotlib's default palette fails"
    )


def test_subpopulations_and_cohort_sections(run):
    for name, model in (("one", "coupled"), ("two", "dxm")):
        genome_arguments = "--regions", DEMO / "promoters.bed", "--fasta", DEMO / "genome.fa"
        run(
            "hmm-deconv",
            DEMO / "tumour.cov.gz",
            *genome_arguments,
            "--model",
            model,
            "--prefix",
            name,
            "--sample",
            f"${name}$",
        )
    run("cohort", "one", "two", "--features", DEMO / "tumour_idmrs.bed", "--prefix", "both")
    assert "$one$ has 10 i-DMRs" in run("report", "one")
    run("report", ".")
    parsed = read_page()
    estimated, assumed = (row["minor prevalence"] for row in parsed.get_records("Samples"))
    assert float(estimated.split()[0]) == pytest.approx(30, abs=3) and assumed == "–"
    top_idmrs = parsed.get_records("The strongest i-DMRs of $one$")
    assert [row["rank"] for row in top_idmrs[:3]] == ["1", "2", "3"]
    assert top_idmrs[0]["region"] in parsed.figures["profiles"]
    assert parsed.get_records("i-DMRs in features")[0]["feature"] == "tumour_idmrs"
    assert len(parsed.get_records("The most widely shared i-DMRs")) == 10


def test_accuracy_and_benchmark_sections(run):
    purified_arguments = DEMO / "purified.csv", "--samples", DEMO / "purified_arrays.csv"
    run(
        "benchmark",
        *purified_arguments,
        "--method",
        "nnls,ols",
        "--leave-out",
        "NK",
        "--count",
        10,
        "--prefix",
        "ranked",
    )
    run("regress-deconv", DEMO / "betas.csv", "--reference", DEMO / "reference.tsv", "--method", "ridge,nnls")
    run("score", "methcensus.estimates.tsv", "--truth", DEMO / "truth.tsv", "--prefix", "scored")
    report = make_report("ranked", "scored", figures=["svg"])
    ranking, scores = read_table("ranked.ranking.tsv"), read_table("scored.scores.tsv").query("cell_type == 'all'")
    assert scores.rmse.idxmin() == "nnls"
    assert f"{100 * scores.rmse.min():.2f} percentage points for non-negative least squares" in report.findings[0]
    assert f"with an RMSE of {100 * ranking.rmse.iloc[0]:.2f} percentage points" in report.findings[1]
    parsed = ParsedPage(report.html)
    best = parsed.get_records("Ranking")[0]
    assert best["RMSE"] == f"{100 * ranking.rmse.iloc[0]:.2f}" and best["RMSE"] in parsed.figures["ranking"]
    assert {"mean rank", "divergence"} <= best.keys() and not {"accuracy", "jsd"} & best.keys()
    assert list(report.figures) == ["accuracy.svg", "ranking.svg", "ranking-2.svg"]
    assert len(parsed.get_records("Ranking")) == 4
