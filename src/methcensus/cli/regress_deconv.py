"""Estimate the cell-type fractions of samples from a reference.

  regress-deconv betas.csv.gz --reference blood --prefix results/cohort
  regress-deconv betas.csv.gz --reference auto
  regress-deconv plasma.pat.gz --reference Atlas.U250.l4.hg19.tsv
  regress-deconv a.cov.gz b.cov.gz --reference blood
  regress-deconv tumours.csv --controls normals.csv
  regress-deconv betas.csv.gz --components auto

writes P.fractions.tsv (samples × cell types), P.estimates.tsv (one fraction per
row, with its interval), P.samples.tsv (each sample's status), P.fit.tsv (for
plots) and P.qc.json. With --groups or a published reference, P.sums.tsv has
sums of cell types, such as all T cells.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.cli.summaries import describe_calibration, describe_fractions, describe_sums
from methcensus.core.result import Result
from methcensus.deconvolution.options import UNEXPLAINED_GROUP, FitOptions
from methcensus.formats.names import FORMAT_HELP, GROUPS_HELP


def add_inputs(parser: Parser) -> None:
    add = parser.add_input
    help = "a beta matrix; IDAT files, their directory or their sheet; or a sample's counts, tallies or fragments"
    add("files", metavar="FILE", type=Path, nargs="*", help=help)
    add("--samples", metavar="SHEET", type=Path, help="more files, in a table with the columns sample and file")
    add("--reference", metavar="FILE_OR_NAME", help="a table, a published name, or auto")
    help = "normal samples; without --reference, gives tumour purity"
    add("--controls", metavar="FILE", type=Path, nargs="+", help=help, group=UNEXPLAINED_GROUP)
    add = partial(parser.add_input, group="refining")
    add("--calibrate", metavar="TRUTH", type=Path, help="learn each type's bias from inputs of known fractions")
    add("--calibration", metavar="FILE", type=Path, help="apply an earlier run's P.calibration.tsv")
    add("--groups", metavar="TABLE", type=Path, help=f"{GROUPS_HELP} (default: a published reference's groups)")
    add("--subtypes", metavar="FILE_OR_NAME", help="a second reference, of the subtypes of --split")
    add = partial(parser.add_input, group="sequencing data")
    add("--probes", metavar="FILE_OR_NAME", help="probe positions (default: published, for the assembly)")
    add("--fasta", metavar="FA", type=Path, help="the genome, for files with CpG numbers or without strands")
    add("--format", metavar="F", help=FORMAT_HELP)


def describe_result(result: Result) -> Iterator[str]:
    (first, *other_runs), sums = result.value
    if "reference" not in result.qc:
        controls = result.qc["controls"]
        yield from describe_fractions(first, f"{controls['markers']:,} markers of {len(controls['samples'])} controls")
        return
    marker_count = result.qc["reference"]["markers"]
    matched_count = max((qc.get("markers_found", 0) for qc in result.qc["inputs"]), default=0)
    if selection := result.qc.get("reference_selection"):
        yield selection["reason"]
    yield from describe_fractions(first, f"{min(matched_count, marker_count):,} of {marker_count:,} markers")
    yield from describe_sums(sums)
    if cohort := result.qc.get("cohort"):
        yield f"Cell types that the reference lacks: {cohort['missing_types'] or 'none found'}."
    for row in result.qc.get("components", {}).get("table", ()):
        correlation = row["correlation"] or 0  # None if no published reference is available
        nearest = f", nearest to {row['nearest_type']} (r = {correlation})" if correlation > 0 else ""
        yield f"{row['component']}: stability {row['stability']:.2f}{nearest}."
    if other_runs:
        yield f"The estimates table also has {len(other_runs)} other runs."
    yield from describe_calibration(result.qc.get("calibration", {}).get(first.method))


main = Command(
    "regress-deconv",
    __doc__,
    "estimate_fractions",
    add_inputs,
    describe_result,
    FitOptions,
    main_output="fractions.tsv",
)
