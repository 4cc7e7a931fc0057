"use strict";
// User-supplied text is inserted only through textContent, so it is never parsed as HTML.
const PAGE_ROWS = Number(document.body.dataset.pageRows);
const NUMBER = /^([-−+<]?[\d,.]+(e[-+]?\d+)?%?|–)( ●)?( of [\d,]+)?(\n|$)/;
const DETECTED_MARK = " ●";
const MIN_PROSE_LENGTH = 45;
const MAX_UNBROKEN_LENGTH = 10;
const MAX_PRINTED_CHARACTERS = 150_000; // of one table: about 40 pages
const PRINTED_WIDTH = (178 / 25.4) * 96; // in pixels: just under A4 without the margins that page.css sets
const compareText = new Intl.Collator(undefined, { numeric: true }).compare;
const formatCount = (count) => count.toLocaleString("en");

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function parseNumber(text) {
  const value = parseFloat(text.replaceAll(/[,<]/g, "").replace("−", "-"));
  return text.startsWith("<") ? value / 2 : value;
}

function compareNumbers(first, second, sign) {
  const [a, b] = [parseNumber(first), parseNumber(second)];
  return Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0; // missing values are last in either direction
}

function createCell(text, column) {
  const [value, ...details] = column.isNumeric || column.isStatus ? text.split("\n") : [text];
  const cell = createElement("td", {}, column.isNumeric ? value : createElement("span", {}, value));
  if (details.length) cell.append(createElement("small", {}, details.join("\n")));
  cell.classList.toggle("number", column.isNumeric);
  cell.classList.toggle("detected", column.isNumeric && value.endsWith(DETECTED_MARK));
  cell.classList.toggle("prose", text.length > MIN_PROSE_LENGTH && text.includes(" "));
  cell.classList.toggle("identifier", text.length > MIN_PROSE_LENGTH && !text.includes(" "));
  if (column.isStatus) cell.firstChild.dataset.status = value;
  return cell;
}

/** Short words such as i-DMRs are not broken at a hyphen. */
function createHeading(tag, name) {
  const words = name.split(/( )/).map((word) => (word.length <= MAX_UNBROKEN_LENGTH && word.includes("-") ? createElement("i", {}, word) : word));
  return createElement(tag, tag === "button" ? { title: "Sort by this column" } : {}, ...words);
}

function createRows(rows, columns) {
  return rows.map((row) => createElement("tr", {}, ...columns.map((column) => createCell(row[column.index], column))));
}

function createPrintedTable(rows, columns) {
  const headers = columns.map((c) => createElement("th", { className: c.isNumeric ? "number" : "" }, createHeading("span", c.name)));
  const head = createElement("thead", {}, createElement("tr", {}, ...headers));
  return createElement("table", {}, head, createElement("tbody", {}, ...createRows(rows, columns)));
}

/** The blocks of columns that fit the paper beside the key columns. `printed` is used for measuring. */
function divideColumns(printed, rows, keys, columns) {
  const trial = createPrintedTable(rows, [...keys, ...columns]);
  Object.assign(trial.style, { minWidth: 0, width: "min-content" });
  printed.replaceChildren(trial);
  const widths = [...trial.rows[0].cells].map((cell) => cell.getBoundingClientRect().width);
  const available = PRINTED_WIDTH - widths.splice(0, keys.length).reduce((sum, width) => sum + width);
  const blocks = [[]];
  let used = 0;
  columns.forEach((column, index) => {
    if (used && used + widths[index] > available) {
      blocks.push([]);
      used = 0;
    }
    blocks.at(-1).push(column);
    used += widths[index];
  });
  return blocks;
}

/** Fill `printed` with tables that fit the paper. Each repeats the first column, and row numbers if that is ambiguous. */
function printRows(printed, rows, columns, totalCount) {
  let characterCount = 0;
  const shown = rows
    .filter((row, index) => (characterCount += row.join("").length) <= MAX_PRINTED_CHARACTERS || !index)
    .map((row, index) => [...row, String(index + 1)]);
  const [first, ...others] = columns;
  let keys = [first];
  let blocks = divideColumns(printed, shown, keys, others);
  if (blocks.length > 1 && new Set(shown.map((row) => row[0])).size < shown.length) {
    keys = [{ name: "row", index: columns.length, isNumeric: true, isStatus: false }, first];
    blocks = divideColumns(printed, shown, keys, others);
  }
  const createNote = (text) => createElement("p", { className: "caption" }, text);
  printed.replaceChildren();
  if (shown.length < totalCount) {
    const cause = shown.length < rows.length ? "to limit the number of pages" : "which match the search";
    printed.append(createNote(`Only ${formatCount(shown.length)} of ${formatCount(totalCount)} rows are printed, ${cause}.`));
  }
  blocks.forEach((block, index) => {
    if (blocks.length > 1) printed.append(createNote(`Part ${index + 1} of ${blocks.length} of the columns.`));
    printed.append(createPrintedTable(shown, [...keys, ...block]));
  });
}

/** Returns a function that adds or removes the table's printed form. */
function initialiseTable(container) {
  const [body, scroller] = [container.querySelector("tbody"), container.querySelector(".scroll")];
  const headers = [...container.querySelectorAll("th")];
  const renderedRows = [...body.rows].map((row) => [...row.cells].map((cell) => cell.textContent));
  const rows = renderedRows.concat(JSON.parse(container.querySelector("script").textContent));
  const columns = headers.map(({ textContent: name }, index) => {
    const isNumeric = name !== "sample" && rows.every((row) => NUMBER.test(row[index]));
    return { name, index, isNumeric, isStatus: !isNumeric && /^(library )?status$/.test(name) };
  });
  const search = createElement("input", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
  const rangeLabel = createElement("output");
  const [previous, next] = ["Previous", "Next"].map((text) => createElement("button", {}, text));
  const scrollHint = createElement("p", { className: "caption scroll-hint", hidden: true }, "Scroll sideways for more columns →");
  const printed = createElement("div", { className: "printed" });
  let [offset, matches, wasOpen] = [0, rows, container.open];

  function renderRows(start) {
    const query = search.value.trim().toLowerCase();
    matches = rows.filter((row) => !query || columns.some((c) => !c.isNumeric && row[c.index].toLowerCase().includes(query)));
    offset = start;
    body.replaceChildren(...createRows(matches.slice(offset, offset + PAGE_ROWS), columns));
    const range = `${formatCount(offset + 1)}–${formatCount(offset + body.rows.length)} of ${formatCount(matches.length)}`;
    rangeLabel.textContent = matches.length ? range : "No match";
    previous.disabled = offset === 0;
    next.disabled = offset + PAGE_ROWS >= matches.length;
    fitColumns();
  }

  function fitColumns() {
    const isOverflowing = () => scroller.scrollWidth > scroller.clientWidth + 1;
    scroller.classList.remove("dense");
    scroller.classList.toggle("dense", isOverflowing());
    scrollHint.hidden = !isOverflowing();
  }

  function sortRows({ index, isNumeric }) {
    const header = headers[index];
    const sign = (header.ariaSort ? header.ariaSort === "ascending" : isNumeric) ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort((a, b) => (isNumeric ? compareNumbers(a[index], b[index], sign) : sign * compareText(a[index], b[index])));
    renderRows(0);
  }

  for (const column of columns) {
    const [header, isSortable] = [headers[column.index], rows.length > 1];
    header.classList.toggle("number", column.isNumeric);
    header.replaceChildren(createHeading(isSortable ? "button" : "span", column.name));
    if (isSortable) header.onclick = () => sortRows(column);
  }
  search.oninput = () => renderRows(0);
  previous.onclick = () => renderRows(offset - PAGE_ROWS);
  next.onclick = () => renderRows(offset + PAGE_ROWS);
  if (rows.length > PAGE_ROWS) scroller.before(createElement("div", { className: "pager" }, search, rangeLabel, previous, next));
  scroller.before(scrollHint);
  new ResizeObserver(() => requestAnimationFrame(fitColumns)).observe(scroller);
  renderRows(0);

  return (isPrinting) => {
    if (isPrinting === printed.isConnected) return;
    if (isPrinting) {
      [wasOpen, container.open] = [container.open, true];
      scroller.after(printed);
      printRows(printed, matches, columns, rows.length);
    } else {
      container.open = wasOpen;
      printed.remove();
    }
  };
}

const printHandlers = [...document.querySelectorAll(".data-table")].map(initialiseTable);
const setPrinting = (isPrinting) => printHandlers.forEach((handler) => handler(isPrinting));
const printMedia = matchMedia("print");
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(printMedia.matches));
printMedia.onchange = () => setPrinting(printMedia.matches);
setPrinting(printMedia.matches);

for (const figure of document.querySelectorAll("figure")) {
  const link = { href: figure.querySelector("img").src, download: figure.dataset.file };
  figure.querySelector("figcaption").prepend(createElement("a", link, "Save as SVG"));
}
