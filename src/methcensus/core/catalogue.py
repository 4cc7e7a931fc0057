"""The published references and probe positions that can be requested by name. The package has none of their data."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from methcensus.core.options import Options, declare_option

# The licences that a user must accept, and what each allows.
RESTRICTED_LICENCES = {"research only": "research use only", "non-commercial": "non-commercial use only"}
REFERENCE, PROBES, CHAIN, FILE = "reference", "probes", "chain", "file"
CACHE_VARIABLE, MIRROR_VARIABLE, OFFLINE_VARIABLE = "METHCENSUS_CACHE", "METHCENSUS_MIRROR", "METHCENSUS_OFFLINE"
AUTO = "auto"  # in place of a reference's name
ADULT_BLOOD, ANY_TISSUE = "adult blood", "any tissue"  # values of `sample_type`
UNGROUPED = "other"  # in a grouping, the key of the cell types that are in no group
type Grouping = dict[str, list[str]]  # by group, its cell types and subgroups
# By assembly, the tables in which a probe's position is looked up, in order.
POSITION_TABLES: dict[str, tuple[str, ...]] = {
    "hg38": ("450k-hg38", "epic-hg38", "epicv2-hg38", "msa-hg38", "27k-hg38", "mammal40-hg38"),
    "hg19": ("450k",),
    "mm10": ("mouse-mm10",),
    "mm39": ("mouse-mm39",),
}


@dataclass(frozen=True)
class FetchOptions(Options):
    accept_licence: bool = declare_option(False, "accept a research-only or non-commercial licence")
    cache: str | None = declare_option(
        None, f"the cache (default: ${CACHE_VARIABLE}, else ~/.cache/methcensus/references)", convert=str, metavar="DIR"
    )
    mirror: str | None = declare_option(
        None, f"replaces GitHub as the host (default: ${MIRROR_VARIABLE})", convert=str, metavar="URL_OR_DIR"
    )


@dataclass(frozen=True)
class Repository:
    name: str  # on GitHub
    commit: str
    licence: str
    licence_url: str | None = None  # if the terms are not the repository's

    @property
    def url(self) -> str:
        return f"https://github.com/{self.name}/tree/{self.commit}"


@dataclass(frozen=True)
class PublishedTable:
    name: str
    tissue: str
    size: str  # markers × cell types
    platform: str
    citation: str
    repository: Repository
    path: str
    sha256: str
    assembly: str | None = None  # None for a table of probe IDs, which applies to any assembly
    kind: str = REFERENCE
    table_sha256: str | None = None  # of the text that the file is converted to; None if it is used unchanged
    inverted: bool = False  # whether the file stores 1 − level
    layout: str | None = None  # a key of CONVERTERS in formats/published_layouts.py; by default, the file's suffix
    object_name: str | None = None  # in an R file with several tables
    dependency: str | None = None  # the name of a published file that the conversion also reads
    layers: Mapping[str, str] = field(default_factory=dict, hash=False)  # by cell type, the reference that splits it
    sample_type: str | None = None  # the tissue for which `--reference auto` considers it; None if it does not
    background: Sequence[str] = field(default=(), hash=False)  # its cell types that are no evidence of that tissue
    aliases: Sequence[str] = field(default=(), hash=False)

    @property
    def metadata(self) -> str:
        """The lines that precede the cached table."""
        return f"##assembly={self.assembly}\n" if self.assembly else ""

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def url(self) -> str:
        return f"https://raw.githubusercontent.com/{self.repository.name}/{self.repository.commit}/{self.path}"


def _read_catalogue() -> tuple[list[PublishedTable], dict[str, PublishedTable], list[Grouping]]:
    catalogue = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
    repositories = {key: Repository(**fields) for key, fields in catalogue["repositories"].items()}
    tables = []
    for name, fields in catalogue["tables"].items():
        fields = catalogue["templates"].get(fields.pop("template", None), {}) | fields
        sha256 = fields.pop("sha256", None) or catalogue["files"][fields["repository"]][fields["path"]]
        tables.append(
            PublishedTable(name, sha256=sha256, **fields | {"repository": repositories[fields["repository"]]})
        )
    files = [
        PublishedTable(PurePosixPath(path).name, "", "", "", "", repositories[key], path, sha256, kind=FILE)
        for key, checksums in catalogue["files"].items()
        for path, sha256 in checksums.items()
    ]
    return tables, {entry.name: entry for entry in files}, list(catalogue["groupings"].values())


CATALOGUE, PUBLISHED_FILES, GROUPINGS = _read_catalogue()  # the files, by name, are not listed or converted to tables


def find_natural_groups(cell_types: Collection[str]) -> dict[str, list[str]]:
    """Each group's members among `cell_types`, if those are some or all of a published reference's cell types."""
    for grouping in GROUPINGS:
        groups = {name: _expand_group(grouping, name) for name in grouping}
        if set().union(*groups.values()).issuperset(cell_types):
            return {name: [t for t in cell_types if t in groups[name]] for name in groups if name != UNGROUPED}
    return {}


def _expand_group(grouping: Grouping, name: str) -> set[str]:
    return set().union(*(_expand_group(grouping, item) if item in grouping else [item] for item in grouping[name]))


def find_published_table(name: str) -> PublishedTable | None:
    """`name` is the catalogue's name, an alias, or the authors' name of a file with one table, such as MethylSig."""
    for entry in CATALOGUE:
        stem = PurePosixPath(entry.path).stem.lower()
        file_names = () if entry.object_name else (stem, stem.removesuffix(".m"))
        if name.lower() in (entry.name, *entry.aliases, *file_names):
            return entry
    return None


def find_invariant_source(entry: PublishedTable) -> PublishedTable | None:
    """The atlas whose invariant probes test for foreign DNA with `entry`. Its `background` is its blood types."""
    return find_published_table("tissues") if entry.sample_type == "adult blood" else None


def get_published_table(name: str) -> PublishedTable:
    """For a name that the catalogue or the code itself gives."""
    return {entry.name: entry for entry in CATALOGUE}[name]
