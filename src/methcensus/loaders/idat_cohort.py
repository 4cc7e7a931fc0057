"""Preprocess any number of IDAT pairs, holding only a few in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np

from methcensus.core.catalogue import PUBLISHED_FILES
from methcensus.core.dtypes import Floats, Ints
from methcensus.core.errors import InputError
from methcensus.core.estimates import DOUBTFUL, FAILED, GOOD, Estimates, list_sample_warnings
from methcensus.core.parallel import Workers
from methcensus.formats.io.download import fetch_original
from methcensus.formats.microarray.betas import BetaStore
from methcensus.formats.microarray.idat import read_idat_pair
from methcensus.formats.microarray.idat_samples import IdatSample
from methcensus.formats.microarray.manifest_files import find_companion_files, load_manifest, read_controls
from methcensus.preprocessing.arrays import ARRAY_TYPES, CUSTOM_ARRAY, MANIFEST_SUFFIX, find_array_name
from methcensus.preprocessing.identity import Identity, compare_genotypes
from methcensus.preprocessing.intensities import AddressLookup
from methcensus.preprocessing.manifest import Manifest
from methcensus.preprocessing.noob import GREEN_NORMALISATION, RED_NORMALISATION
from methcensus.preprocessing.options import IdatOptions
from methcensus.preprocessing.qc import FEMALE, MALE, ArrayQc
from methcensus.preprocessing.recipes import preprocess_array
from methcensus.preprocessing.status import Statuses, combine_problems

MIN_ADDRESS_OVERLAP = 0.8  # the right manifest gives over 0.98, and a wrong one under 0.1
MAX_CACHED_LOOKUPS = 8
RETAINED_HEAP_BYTES = 32_000_000  # just under the limit of glibc's dynamic mmap threshold
DECLARED_SEXES = {"f": FEMALE, "female": FEMALE, "woman": FEMALE, "m": MALE, "male": MALE, "man": MALE}


@dataclass(frozen=True)
class SampleResult:
    sample: IdatSample
    qc: ArrayQc
    manifest: Manifest | None = None  # None if the sample has no betas
    array_id: str | None = None
    masked_count: int | None = None


@dataclass(frozen=True)
class IdatCohort:
    betas: BetaStore
    table: dict[str, list[Any]]  # the columns of the samples table
    statuses: Statuses
    qc: dict[str, Any]
    warnings: list[str]  # without those for single samples

    @property
    def estimates(self) -> Estimates:
        """The statuses in the form that the estimators' summaries take."""
        return Estimates("", self.betas.samples, [], np.empty(0), self.table["status"], self.table["reason"])

    def list_sample_warnings(self) -> list[str]:
        return list_sample_warnings(self.estimates)


class ManifestCache:
    """Reads each array type's manifest once, when a sample first needs it."""

    def __init__(self, options: IdatOptions) -> None:
        self._options, self._lock = options, Lock()
        self._manifests: dict[str | None, Manifest] = {}
        self._lookups: list[AddressLookup] = []

    def get_lookup(self, addresses: Ints) -> AddressLookup | None:
        """None if the array type is unknown."""
        name = self._options.array or find_array_name(len(addresses))
        if not name and not self._options.manifest:
            return None
        with self._lock:
            lookup = next((each for each in self._lookups if np.array_equal(each.addresses, addresses)), None)
            if lookup is None:
                if name not in self._manifests:
                    self._manifests[name] = self._read_manifest(name)
                lookup = AddressLookup(self._manifests[name], addresses)
                self._lookups = [lookup, *self._lookups][:MAX_CACHED_LOOKUPS]
            return lookup

    def _read_manifest(self, name: str | None) -> Manifest:
        def fetch_file(content: str) -> Path:
            return fetch_original(PUBLISHED_FILES[array.file_names[content]], fetch_name=f"{name}{MANIFEST_SUFFIX}")

        array, options = ARRAY_TYPES[name] if name else CUSTOM_ARRAY, self._options
        if options.manifest:
            path = Path(options.manifest)
            manifest = load_manifest({"probes": path, **find_companion_files(path)}, array)
        else:
            paths = {content: fetch_file(content) for content in array.file_names if content != "controls"}
            manifest = replace(load_manifest(paths, array), source=f"the {array.label} manifest")
        if options.control_probes:
            addresses, types = read_controls(Path(options.control_probes))
        elif name and not len(manifest.control_addresses):
            try:
                addresses, types = read_controls(fetch_file("controls"))
            except InputError as error:
                raise InputError(f"{error} Or give a table of control probes with --control-probes.") from None
            if array.borrows_controls:
                is_shared = np.isin(types, ("NEGATIVE", *GREEN_NORMALISATION, *RED_NORMALISATION))
                addresses, types = addresses[is_shared], types[is_shared]
        else:
            return manifest
        return replace(manifest, control_addresses=addresses, control_types=types)


def preprocess_cohort(
    samples: Sequence[IdatSample], options: IdatOptions, temp_file: BinaryIO, workers: Workers
) -> IdatCohort:
    """A bad file fails its sample alone. A bad manifest, or a cohort with no readable sample, raises InputError."""
    # Freeing a block of this size raises glibc's mmap and trim thresholds. Each sample then reuses the pages of the
    # last one's arrays, where faulting in new pages would take a fifth of its time.
    np.empty(RETAINED_HEAP_BYTES, np.uint8)
    manifests, store, results = ManifestCache(options), BetaStore(temp_file), []
    for result, betas in workers.map_as_step(
        lambda sample: _preprocess_sample(sample, options, manifests), samples, "Preprocessing", "arrays"
    ):
        store.add_sample(result.sample.name, result.manifest, betas)
        results.append(result)
    if not (used_manifests := list(dict.fromkeys(result.manifest for result in results if result.manifest))):
        reason = results[0].qc.problems[0][1].removeprefix("unreadable: ")
        raise InputError(f"no IDAT sample could be read. {results[0].sample.name}: {reason}.")
    identities = compare_genotypes(_join_snp_betas(results), [sample.person.casefold() for sample in samples])
    rows = [_describe_sample(result, identity, samples) for result, identity in zip(results, identities, strict=True)]
    table = {name: [row[name] for row in rows] for name in rows[0]}
    statuses = {row["sample"]: (row["status"], row["reason"]) for row in rows if row["status"] != GOOD}
    qc = {
        "recipe": options.recipe,
        "detection_p": options.detection_p,
        "manifests": [manifest.source for manifest in used_manifests],
        "probes": len(store.probes),
        "samples": rows,
    }
    warnings = [warning for manifest in used_manifests for warning in _list_manifest_warnings(manifest)]
    return IdatCohort(store, table, statuses, qc, list(dict.fromkeys(warnings)))


def _preprocess_sample(
    sample: IdatSample, options: IdatOptions, manifests: ManifestCache
) -> tuple[SampleResult, Floats]:
    def fail_sample(reason: object) -> tuple[SampleResult, Floats]:
        return SampleResult(sample, ArrayQc(problems=((FAILED, str(reason).rstrip(".")),))), np.empty(0)

    if sample.error:
        return fail_sample(f"unreadable: {sample.error}")
    try:
        green, red = read_idat_pair(*sample.paths)
    except InputError as error:
        return fail_sample(f"unreadable: {error}")
    if (lookup := manifests.get_lookup(green.addresses)) is None:
        return fail_sample(
            f"unreadable: {sample.paths[0]} has {len(green.addresses):,} bead addresses, which fits no methylation "
            "array. If it is a subset or a custom array, give --array or --manifest"
        )
    if lookup.overlap < MIN_ADDRESS_OVERLAP:
        return fail_sample(
            f"unreadable: {sample.paths[0]} shares only {lookup.overlap:.0%} of its bead addresses with "
            f"{lookup.manifest.source}, so it is of another array type. Check --array and --manifest"
        )
    try:
        betas, qc = preprocess_array(lookup.select_intensities(green.means, red.means), options)
    except InputError as error:
        return fail_sample(error)
    array_id = f"{green.barcode}_{green.position}".strip("_") or None
    return SampleResult(sample, qc, lookup.manifest, array_id, int(np.isnan(betas).sum())), betas


def _join_snp_betas(results: Sequence[SampleResult]) -> Floats:
    """Samples × the SNPs of all their arrays. A failed sample has no values, since its betas may be noise."""
    manifests = dict.fromkeys(result.manifest for result in results if result.manifest and len(result.qc.snp_betas))
    snp_ids = {manifest: manifest.probes[manifest.probe_indices[manifest.is_genotyping]] for manifest in manifests}
    all_ids = np.unique(np.concatenate([np.empty(0, "S1"), *snp_ids.values()]))
    columns = {manifest: np.searchsorted(all_ids, ids) for manifest, ids in snp_ids.items()}
    table = np.full((len(results), len(all_ids)), np.nan, np.float32)
    for row, result in zip(table, results, strict=True):
        if result.manifest in columns and combine_problems(result.qc.problems)[0] != FAILED:
            row[columns[result.manifest]] = result.qc.snp_betas
    return table


def _describe_sample(result: SampleResult, identity: Identity, samples: Sequence[IdatSample]) -> dict[str, Any]:
    """A row of the samples table."""
    sample, qc, problems = result.sample, result.qc, list(result.qc.problems)
    if qc.sex and (declared_sex := DECLARED_SEXES.get(sample.sex.lower(), qc.sex)) != qc.sex:
        problems.append((DOUBTFUL, f"its X and Y probes are {qc.sex}, but the sheet has {declared_sex}"))
    if identity.false_match is not None:
        other = samples[identity.false_match].name
        problems.append((DOUBTFUL, f"it has the genotype of {other}, but the sheet has different persons for them"))
    if identity.false_mismatch is not None:
        other = samples[identity.false_mismatch].name
        problems.append((DOUBTFUL, f"its genotype differs from that of {other}, but the sheet has one person for both"))
    status, reason = combine_problems(problems)
    return {
        "sample": sample.name,
        "status": status,
        "reason": reason,
        "array": result.manifest.array.label if result.manifest else np.nan,
        "detection_rate": qc.detection_rate,
        "probes_missing": np.nan if result.masked_count is None else result.masked_count,
        "conversion_ratio": qc.conversion_ratio,
        "gct": qc.gct,
        "sex": qc.sex or np.nan,
        "sex_score": qc.sex_score,
        "contamination": qc.contamination,
        "individual": identity.individual or np.nan,
        "closest_sample": np.nan if identity.closest_sample is None else samples[identity.closest_sample].name,
        "snp_distance": identity.distance,
        "array_id": result.array_id or np.nan,
        "file": str(sample.paths[0]) if sample.paths else np.nan,
    }


def _list_manifest_warnings(manifest: Manifest) -> list[str]:
    warnings = []
    if not len(manifest.control_addresses):
        warnings.append(f"{manifest.source} has no control types, so conversion is not checked. Add --control-probes.")
    if manifest.array.assembly and not manifest.is_on_x.any():
        warnings.append(f"{manifest.source} has no probes on chromosome X, so sex is not checked.")
    return warnings
