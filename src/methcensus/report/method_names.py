"""The estimators' names in words, and their citations."""

from collections.abc import Iterable
from typing import NamedTuple

BENCHMARK = "De Ridder et al. 2024, Nat Commun 15:4134"
EPIDISH = "Teschendorff et al. 2017, BMC Bioinformatics 18:105"
EPISORT = "Aran et al. 2019, bioRxiv, doi:10.1101/677211"
PAIRS = "Margalit et al. 2021, Bioinformatics 37:i327"
METHYLRESOLVER = "Arneson et al. 2020, Commun Biol 3:422"


class MethodName(NamedTuple):
    description: str
    citation: str | None = None


METHOD_NAMES = {
    "auto": MethodName("the default estimator"),
    "cohort": MethodName("the default estimator with cell types learned from the cohort"),
    "components": MethodName("the default estimator with components learned from the cohort"),
    "controls": MethodName("comparison with control samples"),
    "purity": MethodName("comparison with control samples"),
    "rpc": MethodName("robust partial correlations", EPIDISH),
    "cbs": MethodName("support vector regression", EPIDISH),
    "cp": MethodName("constrained projection", EPIDISH),
    "cp_equality": MethodName("constrained projection with a sum of 1", EPIDISH),
    "nnls": MethodName("non-negative least squares"),
    "minfi": MethodName("minfi's non-negative least squares", BENCHMARK),
    "meth_atlas": MethodName("meth_atlas's non-negative least squares", BENCHMARK),
    "bvls": MethodName("bounded least squares", BENCHMARK),
    "ols": MethodName("ordinary least squares", BENCHMARK),
    "ridge": MethodName("ridge regression", BENCHMARK),
    "elastic_net": MethodName("elastic net regression", BENCHMARK),
    "lasso": MethodName("lasso regression", BENCHMARK),
    "dcq": MethodName("DCQ's elastic net", BENCHMARK),
    "fardeep": MethodName("FARDEEP's trimmed least squares", BENCHMARK),
    "emeth_normal": MethodName("EMeth with normal errors", BENCHMARK),
    "emeth_binom": MethodName("EMeth with binomial errors", BENCHMARK),
    "emeth_laplace": MethodName("EMeth with Laplace errors", BENCHMARK),
    "icedt": MethodName("ICeDT's log-normal mixture", BENCHMARK),
    "methylresolver": MethodName("least trimmed squares", METHYLRESOLVER),
    "methylresolver_search": MethodName("least trimmed squares with a search over the trimming", METHYLRESOLVER),
    "uxm": MethodName("the UXM method", "Loyfer et al. 2023, Nature, doi:10.1038/s41586-022-05580-6"),
    "episort": MethodName("the EpiSort method", EPISORT),
    "celfie": MethodName("CelFiE's model of counts", "Caggiano et al. 2021, Nat Commun 12:2717"),
    "celfie_ish": MethodName("CelFiE-ISH's model of fragments"),
    "external": MethodName("another program"),
    "mle": MethodName("maximum likelihood", PAIRS),
    "kld": MethodName("minimum Kullback–Leibler divergence", PAIRS),
    "sse": MethodName("minimum squared error", PAIRS),
    "projection": MethodName("projection onto the pure samples", PAIRS),
}
NORMALISATION_NAMES = {
    "qn": "quantile normalisation",
    "z_score": "z-score normalisation",
    "col_z_score": "z-score normalisation of each column",
    "min_max": "min–max normalisation",
    "col_min_max": "min–max normalisation of each column",
    "lognorm": "logarithmic normalisation",
}


def find_method_name(label: str) -> MethodName:
    """`label` is a method, or one with a normalisation such as rpc+qn. Another program's is returned as it is."""
    method, _, normalisation = label.partition("+")
    if method not in METHOD_NAMES:
        return MethodName(label)
    description, citation = METHOD_NAMES[method]
    step = f" after {NORMALISATION_NAMES.get(normalisation, normalisation)}" if normalisation else ""
    return MethodName(description + step, citation)


def describe_reference(name: str) -> str:
    """A name that already says what it is, as that of a table in memory does, is unchanged."""
    return name if "reference" in name.lower() else f"the reference {name}"


def define_names(labels: Iterable[str]) -> str:
    """A sentence that explains the methods and normalisations in `labels`."""
    descriptions = NORMALISATION_NAMES | {name: method.description for name, method in METHOD_NAMES.items()}
    names = dict.fromkeys(name for label in labels for name in label.split("+") if name in descriptions)
    return "; ".join(f"{name} is {descriptions[name]}" for name in names) + "." if names else ""
