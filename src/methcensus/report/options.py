"""The options of the commands that summarise other runs."""

from dataclasses import dataclass

from methcensus.core.options import Options, declare_option


@dataclass(frozen=True)
class GatherOptions(Options):
    multiqc: bool = declare_option(False, "also write P.*_mqc.tsv, which MultiQC plots")


@dataclass(frozen=True)
class ReportOptions(Options):
    title: str = declare_option("Methylation census", "the page's title", convert=str, metavar="TITLE")
    figures: tuple[str, ...] = declare_option(
        (),
        "also save each figure in these formats",
        choices=("svg", "pdf", "png"),
        multiple=True,
        metavar="svg,pdf,png",
    )
