"""Compare the profiles and i-DMRs of hmm-deconv with the truth.

  methcensus score subpopulations run1 run2 --truth simulated.truth.tsv.gz

writes P.accuracy.tsv, with a row for each run, and P.qc.json.
"""

from collections.abc import Iterator
from math import isnan
from pathlib import Path

from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.subpopulations.options import AccuracyOptions

MAX_RUNS_PRINTED = 10
METRIC_LABELS = {"idmr_precision": "i-DMR precision", "idmr_recall": "recall", "false_split": "false splits"}


def add_inputs(parser: Parser) -> None:
    parser.add_input("runs", metavar="PREFIX", nargs="+", help="a run's prefix, any of its files, or a directory")
    parser.add_input("--truth", metavar="FILE", type=Path, required=True, help="from 'simulate subpopulations'")


def describe_result(result: Result) -> Iterator[str]:
    for row in result.value[:MAX_RUNS_PRINTED]:
        metrics = [f"{label} {row[name]:.1%}" for name, label in METRIC_LABELS.items() if not isnan(row[name])]
        yield f"{row['sample']}: {row['idmrs']:,} i-DMRs for {row['true_dmrs']:,} true DMRs; {', '.join(metrics)}."


main = Command(
    "methcensus score subpopulations", __doc__, "score_subpopulations", add_inputs, describe_result, AccuracyOptions
)
