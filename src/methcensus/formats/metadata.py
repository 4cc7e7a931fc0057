"""The `##key=value` lines with which a file that has coordinates opens."""

from collections.abc import Iterable, Mapping

from methcensus.core.errors import InputError

FORMAT_VERSION = 1  # of every format so far
FORMAT_PREFIX = "methcensus-"


def format_metadata(format_name: str, metadata: Mapping[str, object]) -> str:
    """Values that are None are left out."""
    pairs = {"format": FORMAT_PREFIX + format_name, "version": FORMAT_VERSION, **metadata}
    return "".join(f"##{key}={value}\n" for key, value in pairs.items() if value is not None)


def parse_metadata(lines: Iterable[str], source: object) -> dict[str, str]:
    """Other lines are ignored. A file of ours in a later format version is refused."""
    pairs = (line[2:].partition("=") for line in lines if line.startswith("##") and "=" in line)
    metadata = {key: value.strip("\t\r\n ,;") for key, _, value in pairs}  # a spreadsheet pads lines with separators
    version = metadata.get("version", "1")
    if metadata.get("format", "").startswith(FORMAT_PREFIX) and version not in map(str, range(FORMAT_VERSION + 1)):
        raise InputError(f"{source} is in version {version} of its format, which needs a newer methcensus.")
    return metadata


def get_declared_format(metadata: Mapping[str, str]) -> str | None:
    """The name in a file's ##format line, if that is one of methcensus's formats."""
    name = metadata.get("format", "")
    return name.removeprefix(FORMAT_PREFIX) if name.startswith(FORMAT_PREFIX) else None
