"""The page in Chromium: its controls, and that nothing is clipped on a desktop, a phone or paper."""

import base64
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from methcensus import call_reads, compare_groups, find_subpopulations, make_report, run_ewas
from support import DEMO, simulate_blood
from written_runs import write_run

FLAGS = ("gpu", "quic", "background-networking", "component-update", "sync")
SAMPLES = [f"2024_arthritis_cohort_patient_{number:02}_whole_blood_EPIC_replicate_1" for number in range(24)]
SAMPLES.append("<img src=x>")
FAILED_SAMPLE = SAMPLES[3]
TYPES = [f"Cell type {number}" for number in range(40)]
LONG_TYPES = [f"Peripheral blood mononuclear cells, sorted as {name} from healthy adult donors" for name in "BTM"]
A4_TEXT_WIDTH = round(180 / 25.4 * 96)  # pixels
MIN_TEXT_HEIGHT = 9  # pixels

LIST_CLIPPED_ELEMENTS = """() => {
  const isPrinting = matchMedia("print").matches;
  const clipped = [...document.querySelectorAll("section *")].filter((element) => {
    const [box, card] = [element, element.closest("section")].map((each) => each.getBoundingClientRect());
    const isScrolled = !isPrinting && element.closest(".scroll");
    const isOutside = !isScrolled && (box.left < card.left - 1 || box.right > Math.min(card.right, innerWidth) + 1);
    const isCut = !element.matches(".scroll, input") && element.scrollWidth > element.clientWidth + 1;
    return element.checkVisibility() && box.width > 0 && (isOutside || (isCut && element.clientWidth > 0));
  });
  return clipped.map((element) => `${element.tagName} ${element.textContent.slice(0, 40)}`);
}"""
# An image's text cannot be measured, so each SVG is copied into the page at the width at which it is shown.
MEASURE_FIGURE_TEXTS = """() => [...document.images].map((image) => {
  const bytes = Uint8Array.from(atob(image.currentSrc.split(",")[1]), (character) => character.charCodeAt(0));
  const svg = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml").documentElement;
  svg.style.cssText = `position: fixed; left: 0; top: 0; width: ${image.width}px; height: ${image.height}px`;
  document.body.append(svg);
  const scale = image.width / svg.viewBox.baseVal.width;
  const texts = [...svg.querySelectorAll("text")].map((text) => {
    const { left, top, right, bottom } = text.getBoundingClientRect();
    return { text: text.textContent, box: [left, top, right, bottom], size: parseFloat(text.style.fontSize) * scale };
  });
  svg.remove();
  return { name: image.closest("figure").dataset.file, width: image.width, height: image.height, texts };
})"""
READ_PRINTED_TABLES = """(container) => [...container.querySelectorAll(".printed table")].map((table) =>
  [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent)))"""
PRINT_LARGE_TABLE = """() => {
  const columns = Array.from({ length: 8 }, (_, index) => ({ name: `c${index}`, index }));
  const printed = document.body.appendChild(createElement("div", { className: "printed" }));
  printRows(printed, Array(200).fill(Array(8).fill("x".repeat(125))), columns, 200);
  return [printed.firstChild.textContent, [...printed.querySelectorAll("th:first-child")].map((th) => th.textContent)];
}"""


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        if os.environ.get("METHCENSUS_REQUIRE_PIPELINE"):
            pytest.fail("chromium is not on PATH")
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        arguments = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS)]
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("browser"), np.random.default_rng(0)
    write_run(directory / "many", rng, SAMPLES, TYPES)
    write_run(directory / "few", rng, [f"{name}_again" for name in SAMPLES[:5]], LONG_TYPES)
    betas, _, fractions = simulate_blood(rng, 3, 20)
    sheet = pd.DataFrame({"disease": ["control", "rheumatoid arthritis"] * 10}, fractions.index.rename("sample"))
    compare_groups(fractions.set_axis(LONG_TYPES, axis=1), sheet, "disease", prefix=directory / "compared")
    run_ewas(betas, fractions, sheet, "disease", prefix=directory / "scanned")
    call_reads(DEMO / "plasma_1.bam", prefix=directory / "reads")
    find_subpopulations(DEMO / "tumour.cov.gz", DEMO / "promoters.bed", name=SAMPLES[0], prefix=directory / "tumour")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("methcensus.report.sections.subpopulations.MAX_REGIONS_PLOTTED", 1)
        make_report(directory, prefix=directory / "page")
    return directory / "page.report.html"


@pytest.fixture
def page(request, browser, report_path):
    """The test fails after a script error, or a request for anything but the page."""
    page, problems = (
        browser.new_page(viewport={"width": getattr(request, "param", 1280), "height": 900}, offline=True),
        [],
    )
    page.on("pageerror", problems.append)
    page.on("request", lambda sent: sent.url == report_path.as_uri() or problems.append(sent.url[:80]))
    page.goto(report_path.as_uri())
    yield page
    page.close()
    assert not problems


def find_table(page, title):
    return page.locator(".data-table", has=page.get_by_role("heading", name=title)).first


def read_column(table, number):
    return table.locator(f".scroll td:nth-child({number})").all_inner_texts()


def test_paging_searching_and_sorting(page):
    table, fitted = find_table(page, "Fractions by sample"), [name for name in SAMPLES if name != FAILED_SAMPLE]
    previous, following = (table.get_by_role("button", name=name) for name in ("Previous", "Next"))
    assert read_column(table, 1) == fitted[:20] and previous.is_disabled()
    following.click()
    assert read_column(table, 1) == [*fitted[20:], FAILED_SAMPLE] and following.is_disabled()
    assert table.locator("output").inner_text() == "21–25 of 25"
    previous.click()
    assert read_column(table, 1) == fitted[:20]
    for query, expected in (("<IMG", SAMPLES[-1:]), ("patient_03", [FAILED_SAMPLE]), ("absent", [])):
        table.get_by_role("searchbox").fill(query)
        assert read_column(table, 1) == expected
    table.get_by_role("searchbox").clear()

    header = table.locator("th").nth(2)
    table.locator("th button").nth(1).focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    values = [float(text.split()[0]) for text in read_column(table, 3)]
    assert header.get_attribute("aria-sort") == "descending" and values == sorted(values, reverse=True)
    header.click()
    values = [float(text.split()[0]) for text in read_column(table, 3)]
    assert header.get_attribute("aria-sort") == "ascending" and values == sorted(values)


def test_navigation_unfolding_and_saving(page):
    page.locator("nav").get_by_role("link", name="Methods").click()
    assert page.url.endswith("#methods")
    table = find_table(page, "Runs and their settings")
    assert not table.locator("table").is_visible()
    table.locator("summary").click()
    assert table.locator("table").is_visible()
    expected = base64.b64decode(page.locator("img").first.get_attribute("src").partition(",")[2])
    page.set_viewport_size({"width": 360, "height": 700})
    with page.expect_download() as saving:
        page.get_by_role("link", name="Save as SVG").first.click()
    assert saving.value.suggested_filename == "comparison.svg" and saving.value.path().read_bytes() == expected


def list_text_faults(figure):
    """Text that is too small, outside the figure, or over other text. A text's box has margins of about 2 pixels."""
    texts, boxes = [each["text"] for each in figure["texts"]], np.array([each["box"] for each in figure["texts"]])
    starts, ends = boxes[:, :2] + 2, boxes[:, 2:] - 2
    is_outside = (starts < 0).any(axis=1) | (ends > [figure["width"], figure["height"]]).any(axis=1)
    is_overlapping = np.triu(((starts[:, None] < ends) & (starts < ends[:, None])).all(axis=2), 1)
    faults = [f"{each['text']} is small" for each in figure["texts"] if not each["size"] >= MIN_TEXT_HEIGHT]
    faults += [f"{texts[index]} is clipped" for index in np.flatnonzero(is_outside)]
    faults += [f"{texts[first]} overlaps {texts[second]}" for first, second in np.argwhere(is_overlapping)]
    return [f"{figure['name']}: {fault}" for fault in faults]


@pytest.mark.parametrize("page", [1280, 390, 360], indirect=True)
def test_nothing_is_clipped_on_a_screen(page):
    width = page.viewport_size["width"]
    page.locator("details").evaluate_all("(all) => all.forEach((details) => (details.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(LIST_CLIPPED_ELEMENTS) == []
    figures = page.evaluate(MEASURE_FIGURE_TEXTS)
    assert len(figures) > 10 and [fault for figure in figures for fault in list_text_faults(figure)] == []
    table = find_table(page, "Fractions by sample")
    assert table.get_by_text("Scroll sideways").is_visible()
    table.locator(".scroll").evaluate("(scroller) => (scroller.scrollLeft = 1e6)")
    name, last = (cell.bounding_box() for cell in (table.locator("td").first, table.locator("td:last-child").first))
    assert 0 <= name["x"] < name["x"] + name["width"] < min(0.45 * width, last["x"])


def test_every_row_and_column_is_printed(page):
    table = find_table(page, "Fractions by sample")
    page.evaluate(
        "addEventListener('beforeprint', () => (window.count = document.querySelectorAll('.printed').length))"
    )
    assert page.pdf(format="A4", page_ranges="1").startswith(b"%PDF")
    assert page.evaluate("window.count") == page.locator(".data-table").count()
    assert not page.locator(".printed").count() and not find_table(page, "Runs and").locator("table").is_visible()

    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
    page.emulate_media(media="print")
    table.locator(".printed").wait_for()
    parts = table.evaluate(READ_PRINTED_TABLES)
    assert sorted(name for part in parts for name in part[0][1:]) == sorted(["status", *TYPES])
    assert all(sorted(row[0] for row in part[1:]) == sorted(SAMPLES) for part in parts)
    assert find_table(page, "Runs and their settings").locator(".printed table").is_visible()
    assert page.evaluate(LIST_CLIPPED_ELEMENTS) == []

    page.emulate_media(media="screen")
    table.get_by_role("searchbox").fill("patient_1")
    page.emulate_media(media="print")
    assert "Only 10 of 25 rows are printed" in table.locator(".printed").inner_text()
    note, first_headings = page.evaluate(PRINT_LARGE_TABLE)
    assert note == "Only 150 of 200 rows are printed, to limit the number of pages."
    assert len(first_headings) > 1 and set(first_headings) == {"row"}, "the first column does not identify the rows"
