"""Illumina's IDAT files, version 3: the mean intensity of each bead address in one colour.

A file has a header, a table of (uint16 code, int64 offset), and the fields at those offsets. All is little-endian.
"""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from xopen import xopen

from methcensus.core.dtypes import Ints
from methcensus.core.errors import InputError
from methcensus.formats.io.text import translate_read_errors

HEADER, FIELD = struct.Struct("<4sqi"), struct.Struct("<Hq")
SIGNATURE, VERSION, GZIP_SIGNATURE = b"IDAT", 3, b"\x1f\x8b"
ADDRESS_COUNT, ADDRESSES, MEANS, BARCODE, POSITION = 1000, 102, 104, 402, 404  # field codes
MAX_BYTES = 128_000_000  # an EPICv2 file has 14 MB
MAX_FIELD_COUNT = 1000  # files have 17 to 19
MAX_LENGTH_BYTES = 2  # of a string's length, since a barcode or position has a few characters


@dataclass(frozen=True)
class Idat:
    addresses: Ints  # ascending
    means: Ints
    barcode: str
    position: str


def read_idat(path: Path) -> Idat:
    """Of an uncompressed file, only the fields that are needed are read."""
    with translate_read_errors(path), path.open("rb") as stream:
        if stream.read(len(GZIP_SIGNATURE)) != GZIP_SIGNATURE:
            return parse_idat(stream, str(path))
        with xopen(path, "rb", threads=0, format="gz") as decompressed:
            return parse_idat(io.BytesIO(decompressed.read(MAX_BYTES + 1)), str(path))


def parse_idat(stream: BinaryIO, source: str) -> Idat:
    def read_bytes(offset: int, count: int) -> bytes:
        stream.seek(offset)
        return stream.read(count)

    def make_damage_error(cause: str) -> InputError:
        return InputError(f"{source} is truncated or corrupt: {cause}. Copy it from the scanner again.")

    def read_numbers(code: int, dtype: str, count: int) -> Ints:
        if code not in offsets:
            raise make_damage_error(f"it has no field {code}")
        if offsets[code] + count * np.dtype(dtype).itemsize > size:
            raise make_damage_error(f"field {code} ends after the file's {size:,} bytes")
        return np.frombuffer(read_bytes(offsets[code], count * np.dtype(dtype).itemsize), dtype)

    def read_string(code: int) -> str:
        """Its length comes first, with seven bits a byte. A set top bit means that another byte follows."""
        if code not in offsets:
            return ""
        length = 0
        for index, byte in enumerate(read_bytes(offsets[code], MAX_LENGTH_BYTES)):
            length |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return read_numbers(code, "u1", index + 1 + length)[index + 1 :].tobytes().decode(errors="replace")
        raise make_damage_error(f"field {code} is not a string")

    if (size := stream.seek(0, io.SEEK_END)) > MAX_BYTES:
        raise InputError(f"{source} is over {MAX_BYTES // 10**6} MB, the limit for an IDAT file. Check that it is one.")
    data = read_bytes(0, HEADER.size + MAX_FIELD_COUNT * FIELD.size)
    if not data.startswith(SIGNATURE):
        cause = "it is empty" if not data else "it starts with only zero bytes" if not data.strip(b"\0") else ""
        raise make_damage_error(cause) if cause else InputError(f"{source} is not an IDAT file. Check its name.")
    if size < HEADER.size:
        raise make_damage_error("its header is incomplete")
    _, version, field_count = HEADER.unpack_from(data)
    if version & 0xFFFFFFFF == 1:  # this version's number has four bytes
        raise InputError(f"{source} is an IDAT file of version 1, from an expression array. Leave it out.")
    table_end = HEADER.size + field_count * FIELD.size
    if version != VERSION or not 0 < field_count <= MAX_FIELD_COUNT or table_end > size:
        raise make_damage_error(f"its header has version {version} and {field_count:,} fields")
    offsets: dict[int, int] = dict(FIELD.iter_unpack(data[HEADER.size : table_end]))
    if invalid_codes := [code for code, offset in offsets.items() if not table_end <= offset <= size]:
        raise make_damage_error(f"field {invalid_codes[0]} starts outside the file's {size:,} bytes")
    if (count := int(read_numbers(ADDRESS_COUNT, "<i4", 1)[0])) <= 0:
        raise make_damage_error(f"it has {count:,} bead addresses")
    addresses, means = read_numbers(ADDRESSES, "<i4", count), read_numbers(MEANS, "<u2", count)
    if not (addresses[1:] > addresses[:-1]).all():
        addresses, first_indices = np.unique(addresses, return_index=True)
        if len(addresses) < count:
            raise make_damage_error("it repeats bead addresses")
        means = means[first_indices]
    return Idat(addresses, means, read_string(BARCODE), read_string(POSITION))


def read_idat_pair(green_path: Path, red_path: Path) -> tuple[Idat, Idat]:
    """A file does not store its colour, so this can only check that the two are different scans of one array."""
    green, red = read_idat(green_path), read_idat(red_path)
    if (green.barcode, green.position) != (red.barcode, red.position):
        cause = f"they are of the arrays {green.barcode}_{green.position} and {red.barcode}_{red.position}"
    elif not np.array_equal(green.addresses, red.addresses):
        cause = "their bead addresses differ"
    elif np.array_equal(green.means, red.means):
        cause = "they have the same intensities"
    else:
        return green, red
    raise InputError(f"{green_path} and {red_path.name} are not a pair: {cause}. Copy both from the scanner again.")
