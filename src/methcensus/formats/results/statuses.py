"""The samples that an estimator flagged as doubtful or failed, for the commands that take its fractions."""

import json
from pathlib import Path

from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.formats.tables.reader import has_columns, read_table
from methcensus.formats.tables.stored import StoredTable, TableInput
from methcensus.preprocessing.status import Statuses

STATUSES_ATTRIBUTE = "methcensus_statuses"  # in the `attrs` of a DataFrame of fractions: `Statuses` as JSON


def read_statuses(source: TableInput) -> Statuses:
    """From a samples table. A sample's first row is that of the method whose fractions were written."""
    table = read_table(source, dict.fromkeys(("sample", "status", "reason"), ()), required=("sample", "status"))
    reasons = table.columns.get("reason") or [""] * len(table.lines)
    statuses: dict[str, tuple[str, str]] = {}
    for sample, status, reason in zip(table.get_cells("sample"), table.get_cells("status"), reasons, strict=True):
        statuses.setdefault(sample, (status.lower(), reason))
    return {sample: entry for sample, entry in statuses.items() if entry[0] in (DOUBTFUL, FAILED)}


def find_statuses(fractions: TableInput) -> Statuses:
    """From P.samples.tsv beside P.fractions.tsv or P.estimates.tsv, or from a library result. Empty without these."""
    if isinstance(fractions, StoredTable):
        entries = json.loads(fractions.metadata.get(STATUSES_ATTRIBUTE, "{}"))
        return {sample: (status, reason) for sample, (status, reason) in entries.items()}
    for suffix in (".fractions.tsv", ".estimates.tsv"):
        path = Path(str(fractions).removesuffix(suffix) + ".samples.tsv")
        if fractions.name.endswith(suffix) and path.is_file() and has_columns(path, ["sample", "status", "reason"]):
            return read_statuses(path)
    return {}
