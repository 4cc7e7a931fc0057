"""Figures as files. SVG and PDF files have no bitmaps."""

import io
import re
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methcensus.report.charts import ROW_HEIGHT, measure_text

PNG_DPI = 300
METADATA: dict[str, dict[str, None]] = {  # without timestamps and versions, the output is deterministic
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}
_PATH_DATA = re.compile(rb'(?<=<path d=")[^"]*')
_WORD = re.compile(r"[^ _./-]*[ _./-]+|[^ _./-]+")
_EXCESS_DIGITS = re.compile(rb"(?<=\.\d\d)\d+")


def render_figure(figure: Figure, file_format: str) -> bytes:
    """Call this inside `use_report_style`."""
    _freeze_layout(figure)
    figure.savefig(stream := io.BytesIO(), format=file_format, dpi=PNG_DPI, metadata=METADATA[file_format])
    return _PATH_DATA.sub(_shorten_path, stream.getvalue()) if file_format == "svg" else stream.getvalue()


def _shorten_path(path: re.Match[bytes]) -> bytes:
    """Coordinates are cut to 0.01 pt, which halves the size of a file."""
    return _EXCESS_DIGITS.sub(b"", path[0]).replace(b" \n", b"").replace(b"M ", b"M").replace(b"L ", b"L")


def _freeze_layout(figure: Figure) -> None:
    """Lay the figure out once for all formats, and wrap titles and axis labels that are longer than their panels."""
    if not (engine := figure.get_layout_engine()):
        return
    titles = [axes.get_title("left") for axes in figure.axes]
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set_title(title[:1])  # the engine would narrow the panels for a long one
    engine.execute(figure)
    added_lines: dict[float, int] = {}  # by the vertical position of a row of panels
    for axes, title in zip(figure.axes, titles, strict=True):
        row = round(axes.get_position().y0, 3)
        added_lines[row] = max(added_lines.get(row, 0), _wrap_labels(axes, title, figure))
    if any(added_lines.values()):
        figure.set_figheight(figure.get_figheight() + 0.8 * ROW_HEIGHT * sum(added_lines.values()))
        engine.execute(figure)
    figure.set_layout_engine(None)


def _wrap_labels(axes: Axes, title: str, figure: Figure) -> int:
    """Returns the number of lines that were added."""
    width, height = axes.get_position().size * figure.get_size_inches()
    x_label, y_label = axes.get_xlabel(), axes.get_ylabel()
    wrapped = _wrap_text(title, width, "bold"), _wrap_text(x_label, width), _wrap_text(y_label, height + ROW_HEIGHT)
    axes.set_title(wrapped[0])
    axes.xaxis.label.set_text(wrapped[1])
    axes.yaxis.label.set_text(wrapped[2])
    return "".join(wrapped).count("\n") - (title[1:] + x_label + y_label).count("\n")


def _wrap_text(text: str, max_width: float, weight: Literal["normal", "bold"] = "normal") -> str:
    """`max_width` is in inches. Lines end after a space or punctuation, unless a word is too long for that."""

    def is_too_wide(line: str) -> bool:
        return measure_text(line.rstrip(" "), weight=weight) > max_width

    if not text or not is_too_wide(text):
        return text
    wrapped = ""
    for word in _WORD.findall(text):
        for part in word if is_too_wide(word) else [word]:
            line = wrapped.rpartition("\n")[2]
            wrapped = f"{wrapped.rstrip(' ')}\n{part}" if line and is_too_wide(line + part) else wrapped + part
    return wrapped
