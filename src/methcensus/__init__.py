"""What a DNA methylation sample is made of. The public API is described in docs/library.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from methcensus.core.errors import InputError

if TYPE_CHECKING:
    from methcensus.api.association import celldmc as celldmc
    from methcensus.api.association import compare_groups as compare_groups
    from methcensus.api.association import run_ewas as run_ewas
    from methcensus.api.evaluation import Benchmark as Benchmark
    from methcensus.api.evaluation import benchmark as benchmark
    from methcensus.api.gather import GatheredResults as GatheredResults
    from methcensus.api.gather import gather_results as gather_results
    from methcensus.api.gather import merge_lanes as merge_lanes
    from methcensus.api.idat import PreprocessedArrays as PreprocessedArrays
    from methcensus.api.idat import preprocess_idats as preprocess_idats
    from methcensus.api.markers import Markers as Markers
    from methcensus.api.markers import Mixtures as Mixtures
    from methcensus.api.markers import select_markers as select_markers
    from methcensus.api.markers import simulate_mixtures as simulate_mixtures
    from methcensus.api.pairs import PairDeconvolution as PairDeconvolution
    from methcensus.api.pairs import SimulatedMolecules as SimulatedMolecules
    from methcensus.api.pairs import build_pairs as build_pairs
    from methcensus.api.pairs import count_patterns as count_patterns
    from methcensus.api.pairs import deconvolve_pairs as deconvolve_pairs
    from methcensus.api.pairs import place_molecules as place_molecules
    from methcensus.api.pairs import simulate_molecules as simulate_molecules
    from methcensus.api.reads import ReadCalls as ReadCalls
    from methcensus.api.reads import call_reads as call_reads
    from methcensus.api.references import fetch_references as fetch_references
    from methcensus.api.references import list_references as list_references
    from methcensus.api.references import load_reference as load_reference
    from methcensus.api.regions import RegionReference as RegionReference
    from methcensus.api.regions import scan_udmrs as scan_udmrs
    from methcensus.api.regions import select_regions as select_regions
    from methcensus.api.regression import Deconvolution as Deconvolution
    from methcensus.api.regression import deconvolve as deconvolve
    from methcensus.api.report import Report as Report
    from methcensus.api.report import make_report as make_report
    from methcensus.api.scores import score as score
    from methcensus.api.simulated_counts import Methylomes as Methylomes
    from methcensus.api.simulated_counts import ReadMixtures as ReadMixtures
    from methcensus.api.simulated_counts import mix_counts as mix_counts
    from methcensus.api.simulated_counts import simulate_methylomes as simulate_methylomes
    from methcensus.api.simulated_counts import simulate_reads as simulate_reads
    from methcensus.api.subpopulations import CohortSummary as CohortSummary
    from methcensus.api.subpopulations import SimulatedSubpopulations as SimulatedSubpopulations
    from methcensus.api.subpopulations import Subpopulations as Subpopulations
    from methcensus.api.subpopulations import find_subpopulations as find_subpopulations
    from methcensus.api.subpopulations import plot_region as plot_region
    from methcensus.api.subpopulations import score_subpopulations as score_subpopulations
    from methcensus.api.subpopulations import simulate_subpopulations as simulate_subpopulations
    from methcensus.api.subpopulations import summarise_cohort as summarise_cohort
    from methcensus.api.subpopulations import train_dxm as train_dxm

__version__ = "0.2.0"
_PUBLIC = {
    "association": "celldmc compare_groups run_ewas",
    "evaluation": "Benchmark benchmark",
    "gather": "GatheredResults gather_results merge_lanes",
    "idat": "PreprocessedArrays preprocess_idats",
    "markers": "Markers Mixtures select_markers simulate_mixtures",
    "pairs": "PairDeconvolution SimulatedMolecules build_pairs count_patterns "
    "deconvolve_pairs place_molecules simulate_molecules",
    "reads": "ReadCalls call_reads",
    "references": "fetch_references list_references load_reference",
    "regions": "RegionReference scan_udmrs select_regions",
    "regression": "Deconvolution deconvolve",
    "report": "Report make_report",
    "scores": "score",
    "simulated_counts": "Methylomes ReadMixtures mix_counts simulate_methylomes simulate_reads",
    "subpopulations": "CohortSummary SimulatedSubpopulations Subpopulations find_subpopulations "
    "plot_region score_subpopulations simulate_subpopulations summarise_cohort train_dxm",
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = ["InputError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    # The API needs pandas, which takes longer to import than most commands take to run.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"methcensus.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
