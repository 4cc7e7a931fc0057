"""The methods by name. Each is a function from a `Problem` to `Estimates` with its original tool's raw output.

This module imports no method, so that listing the names is fast.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Method:
    module: str  # in this package
    function: str
    # Any numbers; levels from 0 to 1; counts of calls; fragments; or fragment classes with a UXM reference.
    needs: Literal["numbers", "levels", "counts", "fragments", "classes"] = "numbers"
    intercept: bool = False  # whether it requires an intercept
    cohort: bool = False  # whether it must fit all samples at once
    options: tuple[str, ...] = ()  # the method-specific fields of FitOptions that it reads
    # Markers with a level for every cell type; also imputed ones; or only those of the fitted types.
    markers: Literal["complete", "extended", "targeted"] = "complete"
    is_binary: bool = False  # whether it prefers a binary reference and the majority calls of fragments
    has_intervals: bool = False  # if so, its fractions already sum to 1
    has_unknown: bool = False  # whether its last column is the fraction that the reference does not explain
    is_weighted: bool = False  # whether both sides are multiplied by the reference's marker weights for it
    reads_range: bool = False  # whether it uses invariant probes and range probes, and the marker weights as they are
    min_samples: int = 0  # if positive, it learns from all samples together, and returns a learned reference
    needs_controls: bool = False  # if so, the reference's last column is the controls' pooled level


DEFAULT_METHOD, DEFAULT_FOR_TRANSFORMED, CONTROLS_METHOD = "auto", "rpc", "controls"
_AUTO = Method(
    "auto.estimator", "fit_auto", "levels", markers="extended", has_intervals=True, has_unknown=True, reads_range=True
)
METHODS = {
    "auto": _AUTO,
    "cohort": replace(
        _AUTO, module="cohort", function="fit_cohort", cohort=True, options=("unknowns",), min_samples=10
    ),
    CONTROLS_METHOD: Method(
        "controls", "fit_controls", "levels", cohort=True, markers="extended", has_intervals=True, needs_controls=True
    ),
    "rpc": Method("robust", "fit_rpc", is_weighted=True),
    "nnls": Method("constrained", "fit_nnls", is_weighted=True),
    "minfi": Method("constrained", "fit_nnls", is_weighted=True),
    "meth_atlas": Method("constrained", "fit_meth_atlas", is_weighted=True),
    "bvls": Method("constrained", "fit_bvls", is_weighted=True),
    "ols": Method("constrained", "fit_ols", is_weighted=True),
    "cp": Method("constrained", "fit_cp", is_weighted=True),
    "cp_equality": Method("constrained", "fit_cp_equality", is_weighted=True),
    "ridge": Method("penalised", "fit_ridge", intercept=True),
    "elastic_net": Method("penalised", "fit_elastic_net", intercept=True),
    "lasso": Method("penalised", "fit_lasso", intercept=True),
    "dcq": Method("penalised", "fit_dcq", intercept=True),
    "methylresolver": Method("trimmed", "fit_methylresolver", intercept=True),
    "methylresolver_search": Method("trimmed", "fit_methylresolver_search", intercept=True),
    "fardeep": Method("fardeep", "fit_fardeep", intercept=True),
    "emeth_normal": Method("emeth", "fit_emeth_normal", cohort=True, options=("variance_floor",)),
    "emeth_binom": Method("emeth", "fit_emeth_binom", cohort=True, options=("variance_floor",)),
    "emeth_laplace": Method("emeth", "fit_emeth_laplace", cohort=True, options=("variance_floor",)),
    "icedt": Method("icedt", "fit_icedt", "levels", cohort=True),
    "cbs": Method("support_vector", "fit_cbs", intercept=True),
    "episort": Method("robust", "fit_episort", is_binary=True),
    "uxm": Method("constrained", "fit_uxm", "classes", markers="targeted"),
    "celfie": Method("celfie", "fit_celfie", "counts", cohort=True, options=("unknowns",)),
    "celfie_ish": Method("fragment_likelihood", "fit_celfie_ish", "fragments"),
}
