"""A workbook's sheets as tab-separated lines.

This file also runs as a script, because calamine aborts its process when it cannot allocate a sheet's used range.
It then reads a workbook on standard input and writes the marshalled result. It imports nothing from this package.
"""

import marshal
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

MAX_CELLS = 30_000_000  # of a sheet, from A1 to its last row and column
MAX_MEMORY_BYTES = 4 << 30
ENCRYPTED, DAMAGED, TOO_LARGE = "encrypted", "damaged", "too large"


def convert_workbook(stream: BinaryIO) -> dict[str, list[str]] | str:
    """The lines of each visible sheet that has any; or ENCRYPTED, DAMAGED or TOO_LARGE."""
    sheets = {}
    try:
        # Given a path, calamine would choose the format by its suffix.
        with CalamineWorkbook.from_filelike(stream) as book:
            for entry in book.sheets_metadata:
                if entry.typ != SheetTypeEnum.WorkSheet or entry.visible != SheetVisibleEnum.Visible:
                    continue
                sheet = book.get_sheet_by_name(entry.name, load_merged_cells=False)
                if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
                    return TOO_LARGE
                rows = sheet.to_python(skip_empty_area=False)
                del sheet
                if rows:
                    sheets[entry.name] = list(map(_format_line, rows))
    except PasswordError:
        return ENCRYPTED
    except CalamineError, OSError:
        return DAMAGED
    return sheets


def _format_line(row: Sequence[object]) -> str:
    cells = [repr(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in row]
    line = "\t".join(cells)
    if '"' in line or line.count("\t") >= len(cells):
        line = "\t".join('"' + cell.replace('"', '""') + '"' if '"' in cell or "\t" in cell else cell for cell in cells)
    return " ".join(line.splitlines()) + "\n"


if __name__ == "__main__":
    for limit, value in ((resource.RLIMIT_AS, MAX_MEMORY_BYTES), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError, OSError):  # the inherited limit is lower, or the system has none
            resource.setrlimit(limit, (value, value))
    try:
        marshal.dump(convert_workbook(sys.stdin.buffer), sys.stdout.buffer)
    except MemoryError:
        sys.exit(1)
    except BaseException:  # a Rust panic is no Exception
        marshal.dump(DAMAGED, sys.stdout.buffer)
