"""The design matrix that `compare`, `ewas` and `celldmc` share: a phenotype, covariates and repeated measures."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import model_matrix
from scipy.special import fdtrc

from methcensus.core.dtypes import Floats, Ints
from methcensus.core.errors import InputError, format_names

BASELINES = (
    *("control", "controls", "ctrl", "normal", "healthy", "unaffected", "untreated"),
    *("no", "none", "false", "wt"),
)
MAX_GROUPS = 30  # of a phenotype
RANK_TOLERANCE = 1e-7  # of a unit-length column's residual, as in R's lm
MAX_CLOSED_SUM_SD = 0.002  # fractions whose sums vary less than this are taken to sum to a constant
# A batch is reported as confounded if it explains this proportion of the phenotype's variance, beyond chance.
MIN_CONFOUNDED_VARIANCE, MIN_ADJUSTED_CONFOUNDED_VARIANCE, MAX_CONFOUNDED_P = 0.1, 0.5, 0.01

type Trait = pd.Series[Any]  # numbers, or a categorical whose first category is the baseline


@dataclass(frozen=True)
class Design:
    phenotype: Trait
    terms: list[str]  # each group but the baseline, or the name of a numeric phenotype
    term_columns: Floats  # samples × terms
    covariates: dict[str, Floats]  # each samples × columns, without an intercept
    subjects: Ints | None  # each sample's subject, numbered from 0

    @property
    def groups(self) -> list[str]:
        """The baseline is first. Empty for a numeric phenotype."""
        return list(self.phenotype.cat.categories) if is_factor(self.phenotype) else []

    @property
    def intercept(self) -> Floats:
        return np.ones((len(self.phenotype), 1))

    def describe_contrast(self) -> str:
        return f"{format_names(self.groups[1:], MAX_GROUPS)} against {self.groups[0]}" if self.groups else "one unit"


def is_factor(trait: Trait) -> bool:
    return isinstance(trait.dtype, pd.CategoricalDtype)


def build_design(phenotype: Trait, covariates: Sequence[Trait], subjects: Trait | None) -> Design:
    """Factors get treatment coding. A covariate with one value has no column."""
    name, value_count = str(phenotype.name), phenotype.nunique()
    if value_count < 2:
        raise InputError(
            f"the phenotype {name} has only the value {phenotype.iloc[0]}. It needs two groups, or numbers that vary."
        )
    terms = [name]
    if is_factor(phenotype):
        if value_count > MAX_GROUPS:
            raise InputError(f"the phenotype {name} has {value_count:,} groups. The limit is {MAX_GROUPS}.")
        _require_replication(phenotype, subjects)
        is_numbered = pd.to_numeric(phenotype.cat.categories.to_series(), errors="coerce").notna().all()
        terms = [f"{name}={group}" if is_numbered else group for group in phenotype.cat.categories[1:]]
    varying = [trait for trait in covariates if trait.nunique() > 1]
    term_columns, *covariate_columns = _encode_traits([phenotype, *varying])
    encoded = {str(trait.name): columns for trait, columns in zip(varying, covariate_columns, strict=True)}
    _require_independent_numbers({str(t.name): encoded[str(t.name)] for t in varying if not is_factor(t)})
    codes = None if subjects is None or subjects.is_unique else pd.factorize(subjects)[0]
    return Design(phenotype, terms, term_columns, encoded, codes)


def _encode_traits(traits: Sequence[Trait]) -> list[Floats]:
    """The formula has generated names, so that no text from a sheet is evaluated."""
    frame = pd.DataFrame({f"trait_{index}": trait for index, trait in enumerate(traits)})
    matrix = model_matrix(" + ".join(["1", *frame.columns]), frame, output="numpy", context={})
    return [np.asarray(matrix, float)[:, matrix.model_spec.get_slice(name)] for name in frame.columns]


def _require_replication(phenotype: Trait, subjects: Trait | None) -> None:
    counts = phenotype.value_counts() if subjects is None else subjects.groupby(phenotype, observed=True).nunique()
    if single := counts.index[counts < 2].tolist():
        raise InputError(
            f"the phenotype {phenotype.name} has only one {'sample' if subjects is None else 'subject'} in the group "
            f"{format_names(single)}. A group needs at least two: correct its name, or write NA to leave it out."
        )


def _require_independent_numbers(columns: Mapping[str, Floats]) -> None:
    if len(columns) > 1 and len(matrix := np.hstack([*columns.values()])) > len(columns):
        _, singular_values, directions = np.linalg.svd(scale_columns(matrix - matrix.mean(axis=0)), False)
        if singular_values[-1] < RANK_TOLERANCE:
            names = [name for name, weight in zip(columns, directions[-1], strict=True) if abs(weight) > 0.01]
            raise InputError(f"the covariates {format_names(names)} are collinear. Omit one of them.")


def scale_columns(matrix: Floats) -> Floats:
    """To unit length. A column of zeros is unchanged."""
    norms = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(norms > 0, norms, 1)


def select_baseline(groups: Sequence[str], baseline: str | None) -> str:
    """`baseline` in the spelling of `groups`; without it a group named as in BASELINES, else the first."""
    matches = [group for group in groups if group.casefold() in ((baseline.casefold(),) if baseline else BASELINES)]
    if baseline and not matches:
        raise InputError(f"the baseline {baseline} is not among the phenotype's groups, {format_names(groups, 12)}.")
    return (matches or groups)[0]


def has_constant_sum(fractions: Floats) -> bool:
    return bool(fractions.sum(axis=1).std() < MAX_CLOSED_SUM_SD)


def describe_association(phenotype: Trait, samples: Collection[str]) -> str:
    """How `samples` differ from the rest in the phenotype, as in `0 of 30 control, 11 of 30 case`.

    Empty if chance explains it, by Fisher's test of each group, or by Mann and Whitney's of a numeric phenotype.
    """
    is_selected = phenotype.index.to_series().isin(samples)
    if is_selected.nunique() < 2:
        return ""
    from scipy.stats import hypergeom, mannwhitneyu  # slow to import

    if not is_factor(phenotype):
        selected, others = phenotype[is_selected], phenotype[~is_selected]
        description = f"their mean {phenotype.name} is {selected.mean():.3g}, against {others.mean():.3g}"
        return description if mannwhitneyu(selected, others).pvalue < MAX_CONFOUNDED_P else ""
    counts = is_selected.groupby(phenotype, observed=True).agg(["sum", "size"])
    distribution = hypergeom(len(phenotype), int(is_selected.sum()), counts["size"].to_numpy())
    # The lower tail detects `samples` that are absent from one group and spread evenly over the others.
    p_values = np.minimum(distribution.sf(counts["sum"] - 1), distribution.cdf(counts["sum"]))
    if p_values.min() * (2 if len(counts) == 2 else 2 * len(counts)) >= MAX_CONFOUNDED_P:
        return ""
    return ", ".join(f"{count:,} of {size:,} {group}" for group, count, size in counts.itertuples())


def list_confounding_warnings(design: Design, covariates: Sequence[Trait], batches: Sequence[Trait]) -> Iterator[str]:
    """By one-way analysis of variance of each term on each batch. `batches` may have missing values.

    Of batches that divide the samples alike, only the first is named.
    """
    factors = list(filter(is_factor, covariates))
    for batch in {pd.factorize(batch)[0].tobytes(): batch for batch in reversed(batches)}.values():
        is_present = batch.notna().to_numpy()
        terms, labels = pd.DataFrame(design.term_columns[is_present]), batch[is_present].to_numpy()
        between_df, within_df = batch.nunique() - 1, len(terms) - batch.nunique()
        if between_df < 1 or within_df < 1 or not terms.var().all():
            continue
        within = ((terms - terms.groupby(labels).transform("mean")) ** 2).sum() / within_df
        unexplained = max(float((within / terms.var()).min()), 1e-12)
        f_statistic = ((len(terms) - 1) / unexplained - within_df) / between_df
        is_adjusted = any(batch.groupby(each, observed=True).nunique().max() == 1 for each in factors)
        if 1 - unexplained < (MIN_ADJUSTED_CONFOUNDED_VARIANCE if is_adjusted else MIN_CONFOUNDED_VARIANCE):
            continue
        if fdtrc(between_df, within_df, f_statistic) * len(design.terms) < MAX_CONFOUNDED_P:
            if is_adjusted:
                advice = "The effects are adjusted for it, and rest on the batches that mix phenotypes"
            elif unexplained < RANK_TOLERANCE:
                advice = "No analysis can tell a batch effect from the phenotype's"
            else:
                advice = "A batch effect would look like the phenotype's. Add the batch to --covariates"
            yield (
                f"{design.phenotype.name} is confounded with the batch {batch.name}, which explains "
                f"{1 - unexplained:.0%} of its variance. {advice}."
            )
