"""The jobs that the six tools do not cover. `methcensus COMMAND --help` describes each."""

from collections.abc import Sequence

from methcensus.cli.parser import dispatch_command

COMMANDS = {
    "references": ("references", "list the published references, or fetch them ahead"),
    "idat": ("idat", "turn IDAT files into betas, and check each sample's quality"),
    "report": ("report", "draw any tools' results as one HTML page"),
    "gather": ("gather", "join the fractions of several runs into one table"),
    "merge": ("merge", "merge the count or fragment files of one sample's lanes"),
    "simulate": ("simulation.arrays", "mix purified arrays in known fractions"),
    "simulate reads": ("simulation.reads", "mix counts, fragments or BAMs in known fractions"),
    "simulate methylomes": ("simulation.methylomes", "make a genome and purified samples of related cell types"),
    "simulate subpopulations": ("simulation.subpopulations", "make a sample with known profiles and i-DMRs"),
    "simulate molecules": ("simulation.molecules", "split long molecules into training sets and a series of mixtures"),
    "score": ("score", "compare estimated fractions with the truth"),
    "score subpopulations": ("score_subpopulations", "compare profiles and i-DMRs with the truth"),
    "benchmark": ("benchmark", "rank methods, normalisations and marker counts on your own data"),
    "compare": ("compare", "test which cell types differ between groups or along a trait"),
    "ewas": ("ewas", "test every probe or region, adjusted for composition"),
    "celldmc": ("celldmc", "find differential methylation within cell types"),
    "train": ("train", "refit hmm-deconv's transitions and emissions"),
    "cohort": ("cohort", "summarise hmm-deconv's results over many samples"),
    "plot-region": ("plot_region", "draw a region's data and profiles"),
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch_command("methcensus", __doc__, COMMANDS, argv)
