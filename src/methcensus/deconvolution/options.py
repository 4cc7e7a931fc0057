"""The options of `regress-deconv` and `deconvolve`. Nothing heavy is imported here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from methcensus.core.errors import InputError
from methcensus.core.library_quality import QualityThresholds
from methcensus.core.options import declare_option
from methcensus.deconvolution.methods import DEFAULT_METHOD, METHODS
from methcensus.preprocessing.options import IdatOptions

SCALES = ("auto", "beta", "percent", "m", "logit", "as-is")
NORMALISATIONS = ("none", "z_score", "col_z_score", "min_max", "col_min_max", "qn", "lognorm")
MIN_OVERLAP = 0.2  # a 450K array has a third of the markers of an EPIC reference
MIN_READ_OVERLAP = 0.02  # RRBS covers a few percent of an atlas
MAX_COMPONENTS = 20
UNEXPLAINED_GROUP = "tumours, and cell types that no reference has"
ALL = "all"
_ALIASES = {"epidish": "rpc", "cp_inequality": "cp"}
_declare_fit_option = partial(declare_option, group="fitting")


def expand_names(names: Iterable[str], choices: Iterable[str], noun: str) -> tuple[str, ...]:
    """The canonical spelling of each of `names`, with `all` replaced by `choices`."""
    choices, keys = tuple(choices), [name.strip().lower().replace("-", "_") for name in names]
    expanded = [name for key in keys for name in (choices if key == ALL else [_ALIASES.get(key, key)])]
    if invalid := [name for name in expanded if name not in choices]:
        raise InputError(f"there is no {noun} '{invalid[0]}'. Choose from {', '.join(choices)}.")
    return tuple(dict.fromkeys(expanded))


def _declare_names(choices: Iterable[str], noun: str, default: str, alias: str | None = None) -> tuple[str, ...]:
    def validate_name(name: str) -> str:
        expand_names([name], choices, noun)
        return name.strip().lower()

    help = f"one or more of {', '.join(choices)}; or all (default: {default})"
    return _declare_fit_option((), help, convert=validate_name, multiple=True, alias=alias)


def _parse_components(text: object) -> str:
    if (name := str(text).strip().lower()) != "auto" and not (name.isdecimal() and 2 <= int(name) <= MAX_COMPONENTS):
        raise ValueError(f"'{text}' is not auto or a whole number from 2 to {MAX_COMPONENTS}")
    return name


@dataclass(frozen=True)
class FitOptions(QualityThresholds, IdatOptions):
    accept_licence: bool = declare_option(False, "accept the licence of a published reference for research use only")
    keep_going: bool = declare_option(False, "report a file that cannot be read as a failed sample")
    method: tuple[str, ...] = _declare_names(METHODS, "method", DEFAULT_METHOD)
    normalise: tuple[str, ...] = _declare_names(NORMALISATIONS, "normalisation", "none", alias="--normalize")
    raw: bool = _declare_fit_option(False, "report the original tool's output, not rescaled to sum 1")
    include: tuple[str, ...] = _declare_fit_option((), "fit only these cell types", multiple=True, metavar="TYPE")
    exclude: tuple[str, ...] = _declare_fit_option((), "omit these cell types", multiple=True, metavar="TYPE")
    scale: str = _declare_fit_option("auto", "scale of a matrix's values, or auto to detect it", choices=SCALES)
    min_overlap: float | None = _declare_fit_option(
        None, f"minimum proportion of markers (default: {MIN_OVERLAP}; reads, {MIN_READ_OVERLAP})", limits=(0.0, 1.0)
    )
    variance_floor: float = _declare_fit_option(0.001, "minimum marker variance in EMeth", limits=(1e-12, 1.0))
    unknowns: int = _declare_fit_option(
        1, "number of unknown cell types, for celfie; for cohort, the maximum", limits=(0, 20)
    )
    components: str | None = declare_option(
        None,
        "find K cell types without a reference; auto chooses K",
        convert=_parse_components,
        metavar="K",
        group=UNEXPLAINED_GROUP,
    )
    ploidy: float = declare_option(
        2.7, "of the tumours, for purity; 2 gives the fraction of DNA", limits=(1.0, 10.0), group=UNEXPLAINED_GROUP
    )
    split: str | None = declare_option(None, "cell type to divide among --subtypes", metavar="TYPE", group="refining")
