"""One sample, from raw intensities to masked betas and QC."""

from dataclasses import replace

from methcensus.core.dtypes import Floats
from methcensus.core.estimates import DOUBTFUL
from methcensus.preprocessing.intensities import Intensities, RecipeResult, average_replicates, compute_betas
from methcensus.preprocessing.noob import run_minfi_noob
from methcensus.preprocessing.options import IdatOptions
from methcensus.preprocessing.qc import ArrayQc, assess_array
from methcensus.preprocessing.sesame import run_sesame


def preprocess_array(intensities: Intensities, options: IdatOptions) -> tuple[Floats, ArrayQc]:
    """The betas are at `manifest.probes`, with NaN where a probe is masked or absent."""
    raw_p_values = intensities.compute_p_values()
    qc = assess_array(intensities, raw_p_values)
    if options.recipe == "sesame":
        result = run_sesame(intensities)
    elif options.recipe == "noob":
        betas, skipped_steps = run_minfi_noob(intensities)
        result = RecipeResult(betas, raw_p_values, skipped_steps)
    else:
        result = RecipeResult(compute_betas(*intensities.compute_signals()), raw_p_values)
    betas = average_replicates(intensities.manifest, result.betas, result.p_values <= options.detection_p)
    return betas, replace(qc, problems=(*qc.problems, *((DOUBTFUL, reason) for reason in result.skipped_steps)))
