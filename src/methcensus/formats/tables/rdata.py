"""The matrices and data frames in an .rds or .rda file (R Internals, "Serialization Formats").

The rdata package builds several objects for every string, which for one array's probe names takes twenty times as long.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from methcensus.core.dtypes import Floats
from methcensus.core.errors import InputError
from methcensus.formats.io.text import MAX_LINE_LENGTH, open_decompressed, translate_read_errors
from methcensus.formats.tables.stored import MIN_BATCH_ROWS, StoredTable

SYMBOL, PAIRS, ENVIRONMENT, CHARACTERS, STRINGS, LIST, EXPRESSIONS, POINTER, S4 = 1, 2, 4, 9, 16, 19, 20, 22, 25
BUILT_INS, BYTE_CODE, ALTREP, REFERENCE = (7, 8), 21, 238, 255
CALLS, CALLS_WITH_ATTRIBUTES, REPEATED_CALL, FIRST_OF_REPEATED = (2, 6), (239, 240), 243, 244  # within byte code
PAIR_TYPES = (PAIRS, 3, 5, 6, 17)  # functions, promises, calls and dots are laid out like pairs
EMPTY_TYPES = (0, 241, 242, 250, 251, 252, 253, 254)  # NULL and R's own environments
NAMED_ENVIRONMENTS = (248, 249)
NUMBERS = {10: ">i4", 13: ">i4", 14: ">f8", 15: ">c16", 24: "u1"}
HAS_ATTRIBUTES, HAS_TAG, LATIN_1 = 1 << 9, 1 << 10, 1 << 14
NA_INTEGER = -(1 << 31)
OBJECTS, STRING_COUNT, TEXT_BYTES = "objects", "strings", "bytes in long strings"
STORED_VALUES, EXPANDED_VALUES = "numbers", "values in compact sequences and run-length encodings"
LIMITS = {  # for a whole file
    OBJECTS: 3_000_000,
    STRING_COUNT: 50_000_000,
    TEXT_BYTES: 500_000_000,
    STORED_VALUES: 4_000_000_000,
    EXPANDED_VALUES: 100_000_000,
}
MIN_LONG_STRING_BYTES = 256
_INT, _TWO_INTS = struct.Struct(">i").unpack, struct.Struct(">ii").unpack


class _Budget:
    """What remains of each of the LIMITS. A vector is charged before it is read."""

    def __init__(self, path: Path) -> None:
        self._path, self._remaining = path, dict(LIMITS)

    def charge(self, resource: str, count: int) -> int:
        if count < 0:
            raise ValueError
        self._remaining[resource] -= count
        if self._remaining[resource] < 0:
            raise InputError(
                f"{self._path} is damaged, or has over {LIMITS[resource]:,} {resource}, the limit for an R file. "
                "Save the table alone with saveRDS(x, file), or as Parquet."
            )
        return count


@dataclass(slots=True)
class RObject:
    value: Any = None  # an array, a list of strings or of objects, a symbol's name, or pairs of name and object
    attributes: dict[str, RObject] = field(default_factory=dict)

    def get(self, attribute: str) -> Any:
        return self.attributes.get(attribute, RObject()).value


def read_objects(path: Path) -> dict[str, RObject]:
    """By name. The one object of an .rds file has the name ''."""
    with translate_read_errors(path), open_decompressed(path) as inflated:
        stream = io.BufferedReader(cast(io.RawIOBase, inflated))  # for the many small reads
        start = stream.read(2)
        is_workspace = start == b"RD"
        if (stream.read(5)[3:] if is_workspace else start) != b"X\n":
            raise InputError(f"{path} is not in R's usual binary form. Save it with saveRDS(x, file).")
        try:
            node = _Parser(stream, _Budget(path)).read_root()
            stream.read(1)  # at its end, a compressed stream's checksum is tested
            return dict(node.value) if is_workspace else {"": node}
        except InputError:
            raise
        except MemoryError:
            raise _make_memory_error(path) from None
        except struct.error:
            raise InputError(f"{path} is truncated: it ends inside an object. Copy or download it again.") from None
        except NotImplementedError:
            raise InputError(f"{path} holds an object that only R can unpack. Save a plain matrix.") from None
        except ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError:
            raise InputError(f"{path} is damaged. Save it again in R, with saveRDS(x, file).") from None


def _make_memory_error(path: Path) -> InputError:
    return InputError(f"{path} does not fit in memory. Allow more, or save its table as Parquet, which is streamed.")


class _Parser:
    def __init__(self, stream: io.BufferedIOBase, budget: _Budget) -> None:
        self._stream, self._budget = stream, budget
        self._references: list[RObject] = []  # symbols and environments are written once, then referred to by number

    def read_root(self) -> RObject:
        version, _, _ = (self._read_integer() for _ in range(3))
        if version == 3:
            self._read_text(0, self._read_integer())  # the writer's encoding
        return self._read_object()

    def _read_integer(self) -> int:
        return _INT(self._stream.read(4))[0]

    def _read_length(self, resource: str) -> int:
        length = self._read_integer()
        if length == -1:
            length = (self._read_integer() << 32) + self._read_integer() % (1 << 32)
        return self._budget.charge(resource, length)

    def _read_text(self, flags: int, length: int) -> str:
        if length >= MIN_LONG_STRING_BYTES and self._budget.charge(TEXT_BYTES, length) > MAX_LINE_LENGTH:
            raise ValueError
        return self._stream.read(length).decode("latin-1" if flags & LATIN_1 else "utf-8") if length > 0 else ""

    def _read_strings(self) -> list[str]:
        """NA becomes the empty string."""
        read, text = self._stream.read, self._read_text
        return [text(*_TWO_INTS(read(8))) for _ in range(self._read_length(STRING_COUNT))]

    def _read_numbers(self, dtype: str) -> Any:
        values = np.empty(self._read_length(STORED_VALUES), dtype)
        for part in np.array_split(values.view(np.uint8), 1 + (values.nbytes >> 22)):  # no second copy of a matrix
            if self._stream.readinto(part.data) != len(part):
                raise struct.error
        return values

    def _read_object(self, flags: int | None = None) -> RObject:
        flags = self._read_integer() if flags is None else flags
        sexp_type = flags & 0xFF
        if sexp_type in EMPTY_TYPES:
            return RObject()
        if sexp_type == REFERENCE:
            return self._references[((flags >> 8) or self._read_integer()) - 1]
        if sexp_type in PAIR_TYPES:
            return self._read_pairs(flags)
        if sexp_type == ALTREP:
            description, state, attributes = (self._read_object() for _ in range(3))
            values = _expand_altrep(description.value[0][1].value, state.value, self._budget)
            return RObject(values, dict(attributes.value or ()))
        node = RObject()
        if sexp_type in (SYMBOL, ENVIRONMENT, POINTER, *NAMED_ENVIRONMENTS):
            self._references.append(node)
        node.value = self._read_value(sexp_type, flags)
        if flags & HAS_ATTRIBUTES:
            node.attributes = dict(self._read_object().value or ())
        return node

    def _read_value(self, sexp_type: int, flags: int) -> Any:
        if sexp_type in NUMBERS:
            return self._read_numbers(NUMBERS[sexp_type])
        if sexp_type == STRINGS:
            return self._read_strings()
        if sexp_type in (LIST, EXPRESSIONS):
            return [self._read_object() for _ in range(self._read_length(OBJECTS))]
        if sexp_type in (CHARACTERS, *BUILT_INS):
            return self._read_text(flags, self._read_integer())
        if sexp_type == SYMBOL:
            return self._read_text(*_TWO_INTS(self._stream.read(8)))
        if sexp_type in NAMED_ENVIRONMENTS:
            self._read_integer()
            self._read_strings()
        elif sexp_type == ENVIRONMENT:
            self._read_integer()
        elif sexp_type == BYTE_CODE:
            self._read_integer()
            self._skip_code(BYTE_CODE)
        elif sexp_type not in (S4, POINTER):
            raise ValueError
        for _ in range({ENVIRONMENT: 4, POINTER: 2}.get(sexp_type, 0)):
            self._read_object()
        return None

    def _skip_code(self, sexp_type: int) -> None:
        """A saved workspace may hold compiled functions beside its tables."""
        if sexp_type == FIRST_OF_REPEATED:
            _, sexp_type = self._read_integer(), self._read_integer()
        if sexp_type == REPEATED_CALL:
            self._read_integer()
            return
        for _ in range(1 + (sexp_type in CALLS_WITH_ATTRIBUTES)):
            self._read_object()
        for _ in range(
            self._read_length(OBJECTS) if sexp_type == BYTE_CODE else 2 * (sexp_type in CALLS + CALLS_WITH_ATTRIBUTES)
        ):
            self._skip_code(self._read_integer())

    def _read_pairs(self, flags: int) -> RObject:
        pairs = []
        while flags & 0xFF in PAIR_TYPES:
            self._budget.charge(OBJECTS, 1)
            if flags & HAS_ATTRIBUTES:
                self._read_object()
            tag = self._read_object().value if flags & HAS_TAG else ""
            pairs.append((str(tag), self._read_object()))
            flags = self._read_integer()
        self._read_object(flags)
        return RObject(tuple(pairs))


def _expand_altrep(form: str, state: Any, budget: _Budget) -> Any:
    """The plain vector that one of R's compact forms stands for."""
    if form in ("compact_intseq", "compact_realseq"):
        length, first, step = map(int, state.tolist())  # which refuses infinity
        return first + step * np.arange(budget.charge(EXPANDED_VALUES, length), dtype=np.int64)
    if form == "deferred_string":
        budget.charge(STRING_COUNT, len(numbers := state[0][1].value))
        return [f"{number:.15g}" if number == number else "" for number in _to_floats(numbers).tolist()]
    if form.startswith("wrap_"):
        return (state[0][1] if isinstance(state, tuple) else state[0]).value
    raise NotImplementedError


def read_r_tables(path: Path) -> dict[str, StoredTable]:
    """By name. Lists are searched recursively."""
    objects, budget = read_objects(path), _Budget(path)
    try:
        tables = dict(table for name, node in objects.items() for table in _find_tables(name, node, budget))
    except InputError:
        raise
    except MemoryError:
        raise _make_memory_error(path) from None
    except ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError:
        raise InputError(f"{path} holds a table whose dimensions are inconsistent. Save a plain matrix.") from None
    if not tables:
        raise InputError(
            f"{path} holds no data frame, and no matrix with column names. "
            "Save one alone, as in saveRDS(getBeta(x), file) or saveRDS(assay(x), file)."
        )
    return tables


def _find_tables(name: str, node: RObject, budget: _Budget) -> Iterator[tuple[str, StoredTable]]:
    if "listData" in node.attributes and "nrows" in node.attributes:  # Bioconductor's DataFrame
        row_count = int(node.get("nrows")[0])
        yield name, _wrap_frame(node.attributes["listData"], node.get("rownames"), row_count, budget)
    elif "listData" in node.attributes:  # its SimpleList
        yield from _find_tables(name, node.attributes["listData"], budget)
    elif "row.names" in node.attributes:
        row_names = node.get("row.names")
        is_compact = isinstance(row_names, np.ndarray) and len(row_names) == 2 and row_names[0] == NA_INTEGER
        yield name, _wrap_frame(node, row_names, abs(int(row_names[1])) if is_compact else len(row_names), budget)
    elif len(node.get("dimnames") or ()) == 2 and _are_strings(node.get("dimnames")[1].value):
        yield name, _wrap_matrix(node)
    elif isinstance(node.value, list) and not _are_strings(node.value):
        for number, (label, part) in enumerate(zip(node.get("names") or node.value, node.value, strict=True), 1):
            yield from _find_tables(f"{name}${label if isinstance(label, str) and label else number}", part, budget)


def _are_strings(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _to_floats(values: Any) -> Floats:
    with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN; adding zero makes it an ordinary one
        return np.where(values == NA_INTEGER, np.nan, values) if values.dtype.kind == "i" else values.real + 0.0


def _wrap_matrix(node: RObject) -> StoredTable:
    row_names, names = (part.value for part in node.get("dimnames"))
    row_count = int(node.get("dim")[0])
    texts = {0: row_names} if _are_strings(row_names) else {}
    first = len(texts)
    if len(node.value) != row_count * len(names) or (texts and len(row_names) != row_count):
        raise ValueError
    if _are_strings(node.value):
        texts |= {first + index: node.value[index * row_count : (index + 1) * row_count] for index in range(len(names))}
    elif not isinstance(node.value, np.ndarray):
        raise ValueError

    def read_numbers(columns: list[int], rows: int) -> Iterator[Floats]:
        by_column, indices = node.value.reshape(len(names), row_count), np.array(columns, dtype=np.intp) - first
        return (_to_floats(by_column[indices, start : start + rows]).T for start in range(0, row_count, rows))

    return StoredTable([""] * first + names, texts, read_numbers)


def _wrap_frame(node: RObject, row_names: Any, row_count: int, budget: _Budget) -> StoredTable:
    named = [("", row_names)] if _are_strings(row_names) else []
    for name, column in zip(node.get("names") or (), node.value, strict=True):
        named += _split_column(name, column, row_count, budget)
    columns = [column for _, column in named]
    if not all(isinstance(name, str) and len(column) == row_count for name, column in named):
        raise ValueError

    def read_numbers(indices: list[int], rows: int) -> Iterator[Floats]:
        rows = max(rows, MIN_BATCH_ROWS)
        for start in range(0, row_count, rows):
            yield np.column_stack([_to_floats(columns[index][start : start + rows]) for index in indices])

    texts = {index: column for index, column in enumerate(columns) if isinstance(column, list)}
    return StoredTable([name for name, _ in named], texts, read_numbers)


def _split_column(name: str, column: RObject, row_count: int, budget: _Budget) -> list[tuple[str, Any]]:
    """A matrix within a data frame gives a column for each of its own, named as R prints it."""
    if column.get("class") == ["Rle"]:
        values, lengths = _convert_vector(column.attributes["values"]), column.get("lengths").astype(np.int64)
        budget.charge(EXPANDED_VALUES, int(lengths.sum()))
        is_text = isinstance(values, list)
        return [
            (name, np.repeat(np.array(values, object), lengths).tolist() if is_text else np.repeat(values, lengths))
        ]
    values = _convert_vector(column)
    if values is None:  # a list, a date-time or a nested table: text, so that it is not taken for a sample
        return [(name, ["<object>"] * budget.charge(EXPANDED_VALUES, row_count))]
    if column.get("dim") is None or len(values) == row_count or not row_count:
        return [(name, values)]
    width = budget.charge(OBJECTS, len(values) // row_count)
    labels = (column.get("dimnames") or [RObject()])[-1].value
    if not _are_strings(labels) or len(labels) != width:
        labels = range(1, width + 1)
    starts = range(0, len(values), row_count)
    return [(f"{name}.{label}", values[start : start + row_count]) for label, start in zip(labels, starts, strict=True)]


def _convert_vector(vector: RObject) -> Any:
    """An array or a list of strings. None if `vector` is not atomic."""
    if _are_strings(levels := vector.get("levels")):
        return [levels[code - 1] if code > 0 else "" for code in vector.value.tolist()]
    if vector.get("class") == ["integer64"]:  # stored in the bits of doubles
        integers = vector.value.view(">i8")
        return np.where(integers == np.iinfo(np.int64).min, np.nan, integers)
    return vector.value if isinstance(vector.value, np.ndarray) or _are_strings(vector.value) else None
