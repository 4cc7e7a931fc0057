"""The options of `methcensus compare`, `ewas` and `celldmc`. Nothing heavy is imported here."""

from dataclasses import dataclass

from methcensus.core.options import Options, declare_option


@dataclass(frozen=True)
class StudyOptions(Options):
    baseline: str | None = declare_option(
        None,
        "the baseline group (default: one named control or similar, else the first in order)",
        convert=str,
        metavar="GROUP",
    )
    covariates: tuple[str, ...] = declare_option((), "traits to adjust for", multiple=True, metavar="COLUMN")
    factors: tuple[str, ...] = declare_option(
        (), "traits whose numbers name groups (default: slides, plates and batches)", multiple=True, metavar="COLUMN"
    )
    subject: str | None = declare_option(
        None, "the column that names each sample's donor, for repeated measures", convert=str, metavar="COLUMN"
    )
    keep_flagged: bool = declare_option(False, "also use doubtful samples, and failed ones that have values")
    exclude: tuple[str, ...] = declare_option((), "omit these cell types", multiple=True, metavar="TYPE")
    threshold: float = declare_option(0.05, "adjusted p-value below which an effect is called", limits=(0.0, 1.0))


@dataclass(frozen=True)
class EwasOptions(StudyOptions):
    m_values: bool = declare_option(False, "fit M-values in place of levels")
    errors: str = declare_option(
        "auto",
        "the standard errors; auto is robust if a few samples dominate the design",
        choices=("auto", "moderated", "robust"),
    )


@dataclass(frozen=True)
class CellDmcOptions(StudyOptions):
    original: bool = declare_option(False, "the published CellDMC tests, which make more false calls")
