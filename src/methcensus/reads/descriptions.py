"""What read-call corrected, in sentences for its messages and for the report. Nothing heavy is imported here."""

from collections.abc import Iterator, Mapping
from typing import Any

from methcensus.core.library_quality import POSITION_DUPLICATES, VARIANTS

END_DESCRIPTIONS = {
    "fragment_3": "3' end of the fragment",
    "fragment_5": "5' end of the fragment",
    "read1_5": "start of read 1",
    "read1_3": "end of read 1",
    "read2_5": "start of read 2",
    "read2_3": "end of read 2",
}
LIBRARY_DESCRIPTIONS = {"rrbs": "an RRBS", "amplicon": "an amplicon"}


def describe_corrections(qc: Mapping[str, Any]) -> Iterator[str]:
    """`qc` is read-call's, of any release."""
    files, corrected = qc.get("files", ()), qc.get("corrected", ())
    ranges = [
        f"{row['first']} to {row['last']} from the {END_DESCRIPTIONS[row['end']]}"
        for file in files
        for row in file["m_bias_positions"]
    ]
    if ranges:
        count = qc["calls"]["dropped"]["m_bias"]
        yield f"Left out {count:,} calls with M-bias, at bases {', and '.join(dict.fromkeys(ranges))}."
    if any(file["unconverted_reads_dropped"] for file in files):
        yield f"Left out {qc['reads']['dropped']['unconverted']:,} reads of molecules that escaped conversion."
    if POSITION_DUPLICATES in corrected:
        library = LIBRARY_DESCRIPTIONS[next(filter(None, (file["marked_by_position"] for file in files)))]
        yield f"Used the reads marked as duplicates, since this is {library} library and they were marked by position."
    if VARIANTS in corrected:
        yield f"Left out {qc['variant_sites']:,} site{'s' * (qc['variant_sites'] > 1)} with a C>T variant."
