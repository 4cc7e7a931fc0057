"""List the published tables, or download them to the cache."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from methcensus.core import catalogue
from methcensus.core.catalogue import (
    AUTO,
    CHAIN,
    FILE,
    POSITION_TABLES,
    PUBLISHED_FILES,
    FetchOptions,
    PublishedTable,
    find_invariant_source,
    find_published_table,
    get_published_table,
)
from methcensus.core.errors import InputError
from methcensus.core.options import reject_inputs
from methcensus.core.result import Output, Result
from methcensus.formats.io.download import (
    describe_table,
    fetch_original,
    fetch_table,
    get_cache_directory,
    get_cached_path,
    has_original,
    needs_acceptance,
)
from methcensus.jobs.job import Workspace, define_job
from methcensus.preprocessing.arrays import MANIFEST_CITATION, find_manifest_array

POSITIONS = "positions"  # names the set of human probe positions and chains


@define_job("methcensus references")
def fetch_references(workspace: Workspace, options: FetchOptions, action: str, names: Sequence[str]) -> Result:
    """The result's value is the cache directory if `action` is 'list', and each table's path if it is 'fetch'."""
    if action == "fetch" and not names:
        raise InputError("'fetch' needs table names or 'all', as in 'methcensus references fetch blood'.")
    cache = Path(options.cache or get_cache_directory())
    groups = (_resolve_name(name, options.accept_licence or action == "list", cache) for name in names or ["all"])
    entries = list(dict.fromkeys(entry for group in groups for entry in group))
    if action == "list":
        reject_inputs("without 'fetch'", prefix=workspace.prefix, mirror=options.mirror)
        return Result({}, {"tables": [_describe_entry(entry, cache) for entry in entries]}, cache)
    atlases = [atlas for atlas in dict.fromkeys(map(find_invariant_source, entries)) if atlas and atlas not in entries]
    suffixes = {entry.name: entry.name if entry.kind == FILE else f"{entry.name}.tsv" for entry in entries + atlases}
    workspace.declare_outputs(suffixes.values(), [get_cached_path(entry, cache) for entry in entries + atlases])

    def fetch_entry(entry: PublishedTable) -> Path:
        if entry.kind == FILE:
            return fetch_original(entry, cache, options.mirror)
        return fetch_table(entry, options.accept_licence, cache, options.mirror)

    requested_paths = {entry.name: fetch_entry(entry) for entry in entries}
    paths, warnings = dict(requested_paths), []
    for atlas in atlases:  # the fractions do not depend on it, so a mirror may lack it
        try:
            paths[atlas.name] = fetch_entry(atlas)
            entries.append(atlas)
        except InputError as error:
            warnings.append(f"without '{atlas.name}', blood samples cannot be tested for foreign DNA: {error}")
    outputs = {suffixes[name]: Output(partial(shutil.copyfile, path)) for name, path in paths.items()}
    tables = [_describe_entry(entry, cache) | {"address": entry.url, "sha256": entry.sha256} for entry in entries]
    # The options are not recorded: they do not affect the tables, and a mirror's URL may contain a password.
    return Result(outputs, {"parameters": {"names": names}, "tables": tables, "warnings": warnings}, requested_paths)


def _describe_entry(entry: PublishedTable, cache: Path) -> dict[str, str]:
    is_cached_file = entry.kind == FILE and has_original(entry, cache)
    return describe_table(entry, cache) | ({"cached": "yes"} if is_cached_file else {})


def _resolve_name(name: str, accept_licence: bool, cache: Path) -> list[PublishedTable]:
    """A reference brings its layers. The sets `auto` and `positions` omit tables whose licence is not accepted."""
    if name.lower() == "all":
        return catalogue.CATALOGUE
    if name.lower() == AUTO:
        names = [entry.name for entry in catalogue.CATALOGUE if entry.sample_type]
    elif name.lower() == POSITIONS:
        names = [
            *POSITION_TABLES["hg19"],
            *POSITION_TABLES["hg38"],
            *(e.name for e in catalogue.CATALOGUE if e.kind == CHAIN),
        ]
    elif entry := find_published_table(name):
        return [entry, *map(get_published_table, entry.layers.values())]
    elif array := find_manifest_array(name):
        entries = [PUBLISHED_FILES[file_name] for file_name in array.file_names.values()]
        return [
            replace(entry, tissue="manifest", platform=array.label, citation=MANIFEST_CITATION) for entry in entries
        ]
    else:
        raise InputError(f"no published table is named '{name}'. 'methcensus references' lists the names.")
    entries = [entry for member in names for entry in _resolve_name(member, accept_licence, cache)]
    return [entry for entry in entries if accept_licence or not needs_acceptance(entry, cache)]
