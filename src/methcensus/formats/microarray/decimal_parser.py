"""The rows of a very large text matrix, by a kernel for the common layout: an ID, and then only decimals.

It is several times faster than Arrow's parser. Up to 15 significant digits, both they and the power of ten are exact
doubles, so their quotient is correctly rounded (Clinger 1990). With up to 18, the quotient is corrected by its exact
remainder, which leaves a wrong last bit in about one number in 10¹⁵.
"""

from collections.abc import Sequence

import numpy as np

from methcensus.core.binary import read_i64, read_lowercase, read_u8, read_u16
from methcensus.core.dtypes import U8, F64x2, Floats
from methcensus.core.jit import helper, kernel
from methcensus.core.parallel import split_range
from methcensus.formats.tables.column_parser import (
    DOT,
    EACH_BYTE,
    LETTER_E,
    MINUS,
    NEWLINE,
    PLUS,
    ZERO,
    combine_digits,
    mask_bytes_at_least,
    read_integer,
)
from methcensus.formats.tables.delimited import clean_cell

MAX_DIGITS, MAX_MANTISSA, MAX_EXPONENT = 18, 1 << 53, 22
SPLIT_FACTOR = float((1 << 27) + 1)
POWERS = np.array([float(10**exponent) for exponent in range(MAX_EXPONENT + 1)])
INTEGER_POWERS = 10 ** np.arange(MAX_DIGITS + 1)
LETTER_N, LETTER_A = b"na"
BATCH_CELLS = 1 << 15  # so that the copies of their text stay in the processor's cache


def parse_decimal_rows(lines: Sequence[str], separator: str, column_count: int) -> tuple[list[str], Floats] | None:
    """IDs and values. None if any row is irregular; another parser then reads it or reports the error."""
    cells = [line[: line.find(separator)] for line in lines]
    ids = [clean_cell(cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell) for cell in cells]
    if "" in ids or '"' in "".join(ids) or not lines[-1].endswith("\n"):
        return None
    values = np.empty((len(lines), column_count))
    for rows in split_range(len(lines), 1 + BATCH_CELLS // column_count):
        text = np.frombuffer(bytearray("".join(lines[rows]), "utf-8"), np.uint8)
        if not _parse_rows(text, ord(separator), values[rows]):
            return None
    return ids, values


@helper
def _split_double(value: float) -> tuple[float, float]:
    """Two halves of 26 bits, whose products are exact (Dekker 1971)."""
    scaled = value * SPLIT_FACTOR
    high = scaled - (scaled - value)
    return high, value - high


@helper
def _divide_rounded(mantissa: int, power: float) -> float:
    rounded = float(mantissa)
    quotient = rounded / power
    if mantissa <= MAX_MANTISSA:
        return quotient
    (quotient_high, quotient_low), (power_high, power_low) = _split_double(quotient), _split_double(power)
    product = quotient * power
    error = quotient_high * power_high - product + quotient_high * power_low + quotient_low * power_high
    remainder = rounded - product - (error + quotient_low * power_low) + (mantissa - int(rounded))
    return quotient + remainder / power


@helper
def _read_number(text: U8, offset: int) -> tuple[float, int]:
    """Its value and end offset, which is -1 if it has over MAX_DIGITS. An empty cell, NA and NaN are NaN."""
    is_negative = read_u8(text, offset) == MINUS
    start = offset + is_negative
    mantissa = read_u8(text, start) - ZERO
    if not 0 <= mantissa <= 9:
        if read_lowercase(text, offset) == LETTER_N and read_lowercase(text, offset + 1) == LETTER_A:
            return np.nan, offset + 2 + (read_lowercase(text, offset + 2) == LETTER_N)
        return np.nan, offset
    offset, decimals = start + 1, 0
    if read_u8(text, offset) != DOT:
        mantissa, offset = read_integer(text, start)
    digit_count = offset - start - (mantissa == 0)
    if read_u8(text, offset) == DOT:
        first = offset + 1
        while not mantissa and read_u8(text, first) == ZERO:
            first += 1
        fraction, end = read_integer(text, first)
        offset, decimals, digit_count = end, end - offset - 1, digit_count + end - first
        mantissa = mantissa * INTEGER_POWERS[min(decimals, MAX_DIGITS)] + fraction
    if digit_count > MAX_DIGITS or decimals > MAX_EXPONENT:
        return np.nan, -1
    if read_lowercase(text, offset) == LETTER_E:
        sign = read_u8(text, offset + 1)
        first = offset + 1 + (sign in (MINUS, PLUS))
        exponent, offset = read_integer(text, first)
        decimals += exponent if sign == MINUS else -exponent
        if not (0 < offset - first <= 3 and 0 <= decimals <= MAX_EXPONENT):
            return np.nan, -1
    value = _divide_rounded(mantissa, POWERS[decimals])
    return -value if is_negative else value, offset


@kernel
def _parse_rows(text: U8, separator: int, values: F64x2) -> bool:
    """`text` has a line for each row of `values`, each with its line break."""
    offset, decimals = 0, 1
    for row in range(values.shape[0]):
        while read_u8(text, offset) != separator and read_u8(text, offset) != NEWLINE:
            offset += 1
        for column in range(values.shape[1]):
            if read_u8(text, offset) != separator:
                return False
            # A cell like 0.123456 that is as wide as earlier ones: its end is known without waiting for its digits.
            if decimals <= 8 and offset + 12 <= len(text) and read_u8(text, offset + 3 + decimals) == separator:
                digits = (read_i64(text, offset + 3) ^ ZERO * EACH_BYTE) << 64 - 8 * decimals
                if read_u16(text, offset + 1) == ZERO | DOT << 8 and not mask_bytes_at_least(digits, 10):
                    values[row, column] = combine_digits(digits) / POWERS[decimals]
                    offset += 3 + decimals
                    continue
            start = offset + 1
            values[row, column], offset = _read_number(text, start)
            decimals = max(offset - start - 2, 1) if column < 2 or offset - start - 2 > decimals else decimals
            if offset < 0:
                return False
        if read_u8(text, offset) != NEWLINE:
            return False
        offset += 1
    return offset == len(text)
