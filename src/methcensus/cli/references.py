"""List the published references and probe positions, or download them in advance.

  methcensus references
  methcensus references fetch blood positions
  methcensus references fetch all --accept-licence --cache /shared/methcensus

A name works wherever --reference or --probes takes a file. Its table is
downloaded once from its authors' repository, verified and cached. `fetch` prints
each table's path. With --prefix it also writes P.NAME.tsv and P.qc.json.

The files that IDAT preprocessing needs have the name ARRAY-manifest, where ARRAY
is 27k, 450k, epic, epicv2, msa, mouse or mammal40. `all` does not include them.
"""

from methcensus.cli.console import print_output
from methcensus.cli.parser import Command, Parser
from methcensus.core.catalogue import FetchOptions
from methcensus.core.result import Result


def add_inputs(parser: Parser) -> None:
    parser.add_input("action", nargs="?", choices=("list", "fetch"), default="list", help="(default: list)")
    parser.add_input("names", metavar="NAME", nargs="*", help="names from the list, or auto, positions or all")


def describe_result(result: Result) -> list[str]:
    """The list or the paths go to standard output, even with --quiet."""
    tables = result.qc["tables"]
    if result.outputs:
        print_output("".join(f"{path}\n" for path in result.value.values()))
        return [f"{table['name']}: cite {table['citation']}. Licence: {table['licence']}." for table in tables]
    rows = [list(tables[0]), *(list(table.values()) for table in tables)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print_output("".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() + "\n" for row in rows))
    return [f"Use a name with --reference or --probes. Tables are cached in {result.value}"]


main = Command(
    "methcensus references", __doc__, "fetch_references", add_inputs, describe_result, FetchOptions, default_prefix=None
)
