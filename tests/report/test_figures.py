"""Labels, marks and saved files."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from methcensus import make_report
from methcensus.report import charts, marks
from methcensus.report.labels import shorten_names
from methcensus.report.rendering import render_figure
from written_runs import write_run

PARTS = st.lists(st.sampled_from(["cohort_2024", "_", "A", "B", "1", "10", "x" * 30, "…", " #1", "\n"]), max_size=9)


@given(st.lists(PARTS.map("".join), max_size=12), st.integers(16, 40))
def test_different_names_get_different_labels(names, max_length):
    labels = shorten_names(names, max_length)
    assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))
    assert all(len(label) <= max_length for label in labels)


def test_labels_retain_the_parts_that_differ():
    fields = [(f"{patient:03}", visit) for patient in (7, 8) for visit in ("baseline", "followup")]
    names = [f"2024_arthritis_cohort_{patient}_{visit}_whole_blood_replicate_1" for patient, visit in fields]
    *labels, short = shorten_names([*names, "control"], 20)
    assert short == "control"
    assert all(f"{patient}_{visit}" in label for (patient, visit), label in zip(fields, labels, strict=True))


def read_colours(figure, axes, points):
    """RGB from 0 to 1 at data coordinates."""
    figure.set_dpi(200)
    (canvas := FigureCanvasAgg(figure)).draw()
    x, y = axes.transData.transform(points).astype(int).T
    return np.asarray(canvas.buffer_rgba())[::-1][y, x, :3] / 255


def test_heat_map_cells_have_the_colours_of_their_values(rng):
    values = rng.choice([0.01, 0.52, 1, np.nan], (5, 9))
    with charts.use_report_style():
        figure, (axes,) = charts.create_panels(1.5)
        mappable = marks.draw_heatmap(axes, values, "cividis", 0, 1)
        actual = read_colours(figure, axes, np.argwhere(np.ones_like(values))[:, ::-1])
    expected = np.where(np.isnan(values.reshape(-1, 1)), 1, mappable.to_rgba(values.ravel())[:, :3])
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_dense_points_are_merged_and_an_isolated_one_is_drawn(rng):
    points = np.vstack([rng.uniform(0, 0.05, (100_000, 2)), [[0.8, 0.7], [np.nan, 0.5]]])
    with charts.use_report_style():
        figure, (axes,) = charts.create_panels(1.5)
        marks.draw_points(axes, *points.T, "black")
        axes.set(xlim=(0, 1), ylim=(0, 1))
        assert read_colours(figure, axes, [[0.8, 0.7], [0.02, 0.02], [0.5, 0.5]])[:, 0].tolist() == [0, 0, 1]
        assert len(render_figure(figure, "svg")) < 20_000


def test_saved_figures_are_vectors_at_a_journal_width(rng, tmp_path):
    write_run(tmp_path / "a", rng, [f"s{number}" for number in range(60)], list("ABCD"))
    figures = make_report(tmp_path / "a", figures="svg,pdf").figures
    assert {"composition", "intervals", "fit", "reference", "likeness"} <= {name[:-4] for name in figures}
    for name, content in figures.items():
        if name.endswith(".svg"):
            svg = ElementTree.fromstring(content)
            assert not svg.findall(".//{*}image") and svg.findall(".//{*}text"), name
            assert float(svg.get("width").removesuffix("pt")) == pytest.approx(180 / 25.4 * 72)
        else:
            assert b"/FontFile2" in content and not re.search(rb"/Subtype /(Image|Type3)|CreationDate", content), name
