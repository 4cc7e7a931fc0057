"""Fit the parameters of hmm-deconv's models to methylomes of sorted cells.

  methcensus train b_cells.cov.gz monocytes.cov.gz --prefix blood
  hmm-deconv tumour.cov.gz --trained blood.model.json

writes P.model.json and P.qc.json. The default model is fitted to pairs of cell
types, so it needs two or more methylomes. One is enough for --model dxm.
"""

from collections.abc import Iterator
from pathlib import Path

from methcensus.cli.hmm_options import add_format_inputs
from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result


def add_inputs(parser: Parser) -> None:
    parser.add_input("files", metavar="FILE", type=Path, nargs="+", help="counts or fragments in any format")
    add_format_inputs(parser)


def describe_result(result: Result) -> Iterator[str]:
    inputs = result.qc["inputs"]
    models = "both models" if result.qc["pair_sites"] else "the dxm model"
    yield f"Trained {models} on {sum(qc['sites_used'] for qc in inputs):,} sites of {len(inputs):,} methylome(s)."


main = Command("methcensus train", __doc__, "train_models", add_inputs, describe_result)
