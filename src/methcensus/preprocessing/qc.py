"""The quality of one array, from its raw intensities."""

from dataclasses import dataclass, field
from math import lgamma, nan

import numpy as np

from methcensus.core.dtypes import Bools, Floats
from methcensus.core.estimates import DOUBTFUL, FAILED
from methcensus.preprocessing.histogram import IDENTITY_MAP
from methcensus.preprocessing.intensities import Intensities, compute_betas
from methcensus.preprocessing.options import DETECTION_P

FEMALE, MALE = "female", "male"
FAILED_DETECTION_RATE = 0.5
MIN_CONVERSION_RATIO = 1  # Illumina's; converted 450K samples have 8 to 12
MAX_GCT = 1.5  # complete conversion gives about 1, and samples with good conversion controls reach 1.36
MAX_FEMALE_SEX_SCORE = -2  # minfi's
MIN_SEX_PROBES, MIN_SNP_COUNT = 5, 20
MAX_CONTAMINATION = -4  # ewastools'
# ewastools' model of SNP betas (Heiss and Just 2018): uniform outliers, and a beta distribution for each genotype.
OUTLIER_PROPORTION = 0.06646095
GENOTYPE_COMPONENTS = (
    (0.2818387, 2.206479, 38.043029),
    (0.4330363, 80.830012, 84.411900),
    (0.2851250, 40.640821, 3.315509),
)

type Problem = tuple[str, str]  # a status and its reason


@dataclass(frozen=True)
class ArrayQc:
    """A measure is NaN where the array lacks the probes for it."""

    detection_rate: float = nan
    conversion_ratio: float = nan
    gct: float = nan
    sex_score: float = nan
    contamination: float = nan
    snp_betas: Floats = field(default_factory=lambda: np.empty(0))  # at the manifest's genotyping rows
    problems: tuple[Problem, ...] = ()

    @property
    def sex(self) -> str | None:
        return None if np.isnan(self.sex_score) else FEMALE if self.sex_score < MAX_FEMALE_SEX_SCORE else MALE


def assess_array(intensities: Intensities, p_values: Floats) -> ArrayQc:
    """`p_values` are those of the raw intensities."""
    manifest, array = intensities.manifest, intensities.manifest.array
    is_tested, is_detected = manifest.is_cpg & ~np.isnan(p_values), p_values <= DETECTION_P
    detection_rate = _compute_proportion(is_detected, is_tested)
    rate_without_y = _compute_proportion(is_detected, is_tested & ~manifest.is_on_y)  # a female has no Y to detect
    snp_betas = compute_betas(*intensities.select_raw_signals(manifest.is_genotyping))
    conversion_ratio, gct = _compute_conversion_ratio(intensities), _compute_gct(intensities)
    contamination = compute_contamination(snp_betas)
    low_detection = f"only {rate_without_y:.1%} of its CpG probes are above background"
    rules = [
        (rate_without_y < FAILED_DETECTION_RATE, FAILED, low_detection),
        (FAILED_DETECTION_RATE <= rate_without_y < array.min_detection_rate, DOUBTFUL, low_detection),
        (np.isnan(detection_rate), DOUBTFUL, "it has no CpG probes from which to measure detection"),
        (
            conversion_ratio < MIN_CONVERSION_RATIO,
            FAILED,
            f"bisulfite conversion failed (control ratio {conversion_ratio:.2f}, under {MIN_CONVERSION_RATIO})",
        ),
        (gct > MAX_GCT, DOUBTFUL, f"bisulfite conversion is incomplete (GCT {gct:.2f}, over {MAX_GCT})"),
        (
            contamination > MAX_CONTAMINATION,
            DOUBTFUL,
            f"its SNP probes suggest contamination with another person's DNA, or a tumour's allelic imbalance "
            f"(score {contamination:.2f}, over {MAX_CONTAMINATION})",
        ),
    ]
    problems = tuple((status, reason) for applies, status, reason in rules if applies)
    sex_score = _compute_sex_score(intensities) if rate_without_y >= FAILED_DETECTION_RATE else nan
    return ArrayQc(detection_rate, conversion_ratio, gct, sex_score, contamination, snp_betas, problems)


def _compute_proportion(is_counted: Bools, is_included: Bools) -> float:
    total = np.count_nonzero(is_included)
    return float(np.count_nonzero(is_counted & is_included) / total) if total else nan


def _compute_conversion_ratio(intensities: Intensities) -> float:
    """The weakest converted signal over the strongest unconverted one. An address with no beads has intensity 0."""
    green, red = intensities.channels
    unconverted, converted = (intensities.get_controls(channel, "BISULFITE CONVERSION II") for channel in (green, red))
    if not len(converted):  # 27K has separate beads for the two
        unconverted, converted = (intensities.get_controls(green, f"BISULFITE CONVERSION {end}") for end in "UC")
    if not converted.any() or not unconverted.any():
        return nan
    return int(converted[converted > 0].min()) / int(unconverted.max())


def _compute_gct(intensities: Intensities) -> float:
    """Red probes that extend at a non-CpG cytosine turn green where it was not converted (Zhou et al. 2017)."""
    manifest, means = intensities.manifest, []
    for is_selected in (manifest.extends_c, manifest.extends_t):
        values = IDENTITY_MAP.take(intensities.green.type_i.compress(is_selected & manifest.is_red, axis=1))
        values = values[~np.isnan(values)]
        means.append(float(values.mean()) if values.any() else nan)
    return means[0] / means[1]


def _compute_sex_score(intensities: Intensities) -> float:
    """The median log2 of the total signal on Y, minus that on X."""
    medians = []
    for is_selected in (intensities.manifest.is_on_y, intensities.manifest.is_on_x):
        totals = np.add(*intensities.select_raw_signals(is_selected))
        totals = totals[~np.isnan(totals)].clip(1)
        medians.append(float(np.median(np.log2(totals))) if len(totals) >= MIN_SEX_PROBES else nan)
    return medians[0] - medians[1]


def compute_contamination(snp_betas: Floats) -> float:
    """The mean log2 odds that a SNP's beta belongs to none of the three genotypes."""
    betas = snp_betas[~np.isnan(snp_betas)].clip(max=1 - 1e-6)  # the density is 0 at 1
    if len(betas) < MIN_SNP_COUNT:
        return nan
    densities = sum(
        weight * np.exp(lgamma(a + b) - lgamma(a) - lgamma(b) + (a - 1) * np.log(betas) + (b - 1) * np.log1p(-betas))
        for weight, a, b in GENOTYPE_COMPONENTS
    )
    return float(np.log2(OUTLIER_PROPORTION / ((1 - OUTLIER_PROPORTION) * densities)).mean())
