"""A methods paragraph for a paper, with citations."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from methcensus import __version__
from methcensus.core.catalogue import PublishedTable, find_published_table
from methcensus.deconvolution.methods.auto.constants import FALSE_DETECTION_RATE
from methcensus.formats.results.runs import Run
from methcensus.report.components import join_words
from methcensus.report.method_names import (
    BENCHMARK,
    EPISORT,
    NORMALISATION_NAMES,
    PAIRS,
    find_method_name,
)
from methcensus.report.sections.study import list_method_sentences

type Part = str | tuple[str | None]  # text, or a citation in a 1-tuple
DXM = "Fong et al. 2021, Nucleic Acids Res 49:e93"
SESAME = "Zhou et al. 2018"
HEPIDISH = "Zheng et al. 2018, Epigenomics 10:925"
DEFAULT_ESTIMATOR = (
    "The default estimator (the method auto) fits non-negative fractions, with markers weighted by their expected "
    "precision and outliers down-weighted. Arrays are fitted with a free offset and gain, t-distributed errors, and "
    "random effects from any replicates in the reference; sequencing counts by quasi-likelihood, with terms for "
    "conversion errors. Its 95% intervals allow for errors in the reference, and cell types are detected at a false "
    f"detection rate of {FALSE_DETECTION_RATE:.0%} per sample."
)
DEFAULT_PAIRS_ESTIMATOR = (
    "The default estimator of ep-pairs (the method auto) fits the levels of the enhancers and promoters and their "
    "correlations by generalised least squares, allowing for noise in the pure samples and for each run's labelling "
    "efficiency. Its 95% interval is the wider of the model's and a block jackknife's."
)
FOREIGN_DNA_TEST = (
    "Where the reference allowed it, DNA of other cell types was tested for by shifts at markers where all types "
    "agree, and by the weakening of every type's markers."
)
MAX_METHODS_LISTED = 6  # beyond this, methods and normalisations are listed separately
COMMANDS = (
    *("idat", "read-call", "marker-select", "udmr-scan", "regress-deconv", "hmm-deconv"),
    *("ep-pairs count", "ep-pairs deconv", "compare", "ewas", "celldmc", "score", "benchmark"),
)
RECIPES = {
    "noob": ("with single-sample noob", "Triche et al. 2013"),
    "sesame": ("with SeSAMe's channel inference, dye bias correction and noob", SESAME),
    "raw": ("without correction", None),
}
CORRECTIONS = {
    "m_bias": "In libraries with M-bias, the affected positions were found from the data and left out.",
    "unconverted_reads": "Molecules that escaped conversion were left out where they were 0.5% of a library or more.",
    "duplicates": "In RRBS and amplicon libraries, reads that were marked as duplicates by position were used.",
    "variants": "Sites at which the opposite strand showed a C>T variant were left out.",
}
CHEMISTRIES = {"bisulfite": "bisulfite or enzymatically converted reads", "modifications": "modified-base calls"}


def describe_methods(runs: Sequence[Run]) -> tuple[str, list[str]]:
    """The paragraph, and the citations that its bracketed numbers refer to."""
    citations: list[str] = []

    def format_part(part: Part) -> str:
        if isinstance(part, str):
            return part
        if part[0] and part[0] not in citations:
            citations.append(part[0])
        return f" [{citations.index(part[0]) + 1}]" if part[0] else ""

    versions = sorted({str(run.get_qc_value("version")) for run in runs if run.get_qc_value("version")})
    opening = f"Analyses used methcensus {', '.join(versions)}." if versions else f"Drawn by methcensus {__version__}."
    sorted_runs = sorted((run for run in runs if run.command in COMMANDS), key=lambda run: COMMANDS.index(run.command))
    sentences = ("".join(map(format_part, parts)) for run in sorted_runs for parts in _describe_run(run))
    return " ".join([opening, *dict.fromkeys(sentences)]), citations


def _describe_run(run: Run) -> Iterator[Sequence[Part]]:
    """Yields each sentence as a sequence of parts."""
    if (recipe := run.get_qc_value("idat", "recipe")) in RECIPES:
        (description, citation), limit = RECIPES[recipe], run.get_qc_value("idat", "detection_p")
        masking: list[Part] = [f", and probes with a pOOBAH p-value above {limit:g} were masked", (SESAME,)]
        yield [f"Betas were computed from IDAT files {description}", (citation,), *(masking if limit < 1 else ()), "."]
    match run.command:
        case "read-call":
            chemistry = str(run.get_qc_value("chemistry"))
            read_type = CHEMISTRIES.get(chemistry, f"{chemistry.upper()} reads")
            yield [f"CpG methylation was called from {read_type} with read-call, counting overlapping mates once."]
            yield from ([CORRECTIONS[name]] for name in run.get_qc_value("corrected") or ())
        case "marker-select" if source := run.get_qc_value("extended", "source"):
            yield ["Cell types from purified samples were added with marker-select to ", *_cite_reference(source), "."]
        case "marker-select" if run.get_qc_value("rule") == "none":
            yield ["Purified samples were measured at given regions with marker-select."]
        case "marker-select":
            rule = run.get_qc_value("rule") or run.get_qc_value("parameters", "rule")
            yield [f"Markers were chosen from purified samples with marker-select{f' (rule {rule})' if rule else ''}."]
        case "udmr-scan":
            yield ["Uniformly methylated marker regions were found with udmr-scan, after EpiSort", (EPISORT,), "."]
        case "regress-deconv":
            yield from _describe_regression(run)
        case "hmm-deconv":
            model = f"the {run.get_qc_value('model')} hidden Markov model of hmm-deconv"
            subject = "Subpopulations' profiles and the regions where they differ (i-DMRs)"
            yield [f"{subject} were inferred with {model}, after DXM", (DXM,), "."]
            if run.get_qc_value("idmrs_with_haplotypes"):
                yield ["The two haplotypes of each i-DMR were compared by Fisher's exact test."]
        case "ep-pairs count":
            yield ["Enhancer–promoter methylation patterns were counted on single molecules", (PAIRS,), "."]
        case "ep-pairs deconv":
            yield from _describe_pair_deconvolution(run)
        case "benchmark":
            yield ["Methods were ranked on mixtures of known fractions, after a published benchmark", (BENCHMARK,), "."]
        case "compare" | "ewas" | "celldmc":
            yield from list_method_sentences(run)
        case "score":
            yield ["Estimates were scored against known fractions."]


def _describe_regression(run: Run) -> Iterator[Sequence[Part]]:
    selected = run.get_qc_value("reference_selection", "selected")
    reference = _cite_reference(selected or run.get_qc_value("parameters", "reference"))
    labels = _list_methods(run)
    for label in labels[:1]:
        if label in ("components", "purity"):
            yield from _describe_components(run) if label == "components" else _describe_purity(run)
            continue
        yield [
            "Cell-type fractions were estimated with regress-deconv, by ",
            *_cite_method(label),
            ", against ",
            *reference,
            ".",
        ]
        yield from _describe_cell_types(run)
        yield from _describe_further_methods(labels[1:])
        for method in dict.fromkeys(label.partition("+")[0] for label in labels):
            yield from _describe_estimator(run, method)
    if selected:
        yield ["The reference was chosen among published ones by its fit to the samples."]
    for assembly, qc in (run.get_qc_value("marker_positions") or {}).items():
        for origin in qc["from"]:
            entry = find_published_table(origin)
            description = f"the table '{entry.name}'" if entry else origin
            yield [f"Markers were located on {assembly} by {description}", (entry.citation if entry else None,), "."]
    if run.get_qc_value("parameters", "calibrate") or run.get_qc_value("parameters", "calibration"):
        yield ["Fractions were calibrated on mixtures of known composition."]


def _list_methods(run: Run) -> list[str]:
    labels = run.read_output("samples.tsv", "method").get_cells("method") if run.has_output("samples.tsv") else []
    return list(dict.fromkeys(labels))


def _cite_method(label: str) -> list[Part]:
    description, citation = find_method_name(label)
    return [description, (citation,)]


def _describe_further_methods(labels: Sequence[str]) -> Iterator[Sequence[Part]]:
    """With several normalisations, each method and normalisation is named once."""
    methods = list(dict.fromkeys(label.partition("+")[0] for label in labels))
    steps = list(dict.fromkeys(NORMALISATION_NAMES.get(s, s) for label in labels if (s := label.partition("+")[2])))
    is_crossed = len(labels) > MAX_METHODS_LISTED
    if names := methods if is_crossed else labels:
        parts = [part for name in names for part in ("; ", *_cite_method(name))]
        ending = f", with these normalisations: {join_words(steps)}." if is_crossed and steps else "."
        yield ["For comparison, fractions were also estimated by ", *parts[1:], ending]


def _describe_cell_types(run: Run) -> Iterator[Sequence[Part]]:
    if names := run.get_qc_value("reference", "cell_types_left_out"):
        if run.get_qc_value("parameters", "include"):
            yield [f"Only its cell types {join_words(run.get_qc_value('reference', 'cell_types'))} were fitted."]
        else:
            yield [f"{join_words(names)} {'was' if len(names) == 1 else 'were'} left out of that reference."]
    splits = {name: qc["source"] for name, qc in (run.get_qc_value("layers") or {}).items()}
    if subtypes := run.get_qc_value("parameters", "subtypes"):
        splits[run.get_qc_value("parameters", "split")] = subtypes
    for name, source in splits.items():
        opening = f"The fraction of {name} was divided among subtypes by a second fit, as in HEpiDISH"
        yield [opening, (HEPIDISH,), ", against ", *_cite_reference(source), "."]
    if run.has_output("sums.tsv"):
        yield ["Sums of related cell types were reported, with intervals of their own where the method gives any."]
    if run.get_qc_value("parameters", "raw"):
        yield ["Fractions are as each method's original tool reports them, so they need not sum to 1."]


def _describe_pair_deconvolution(run: Run) -> Iterator[Sequence[Part]]:
    labels, opening = _list_methods(run), "Fractions were estimated from enhancer–promoter patterns"
    for label in labels[:1]:
        yield [opening, (PAIRS,), " with ep-pairs, by ", *_cite_method(label), ", against pure samples."]
    yield from _describe_further_methods(labels[1:])
    if "auto" in labels:
        yield [DEFAULT_PAIRS_ESTIMATOR]


def _describe_estimator(run: Run, method: str) -> Iterator[Sequence[Part]]:
    if method in ("auto", "cohort") and run.get_qc_value("outputs"):  # version 0.1.0 had another, and no such key
        yield [DEFAULT_ESTIMATOR]
        yield [FOREIGN_DNA_TEST]
    if method == "cohort":
        yield [
            "Cell types that the reference lacks were searched for in the leading singular vectors of all samples' "
            f"residuals, and {run.get_qc_value('cohort', 'missing_types') or 'none'} passed the test. Any such type "
            "was added to the reference with the most distinct profile that the samples allow, and reported as unknown."
        ]
    if method == "controls":
        yield [
            f"Each cell type's excess was fitted over the pooled levels of {_count_controls(run)}, with markers "
            "weighted by the inverse of their variance. It counted as detected above a prediction limit from the "
            "controls' leave-one-out scores, with Bonferroni's correction for the number of cell types."
        ]


def _describe_components(run: Run) -> Iterator[Sequence[Part]]:
    yield [
        f"The profiles of {run.get_qc_value('components', 'count')} components were learned without a reference with "
        "regress-deconv, as the vertices of a simplex in the leading principal components of the most variable markers."
    ]
    if run.get_qc_value("components", "held_out_errors"):
        yield ["Their number was chosen by bi-cross-validation", ("Owen and Perry 2009",), "."]
    yield [
        "A component's stability is its mean correlation with its counterpart in other restarts. Fractions were fitted "
        "to the components by methcensus's default estimator, with intervals widened for the error of the profiles."
    ]
    names = (row["nearest_reference"] for row in run.get_qc_value("components", "table"))
    for name in dict.fromkeys(name for name in names if isinstance(name, str)):
        yield ["Components were matched by correlation to cell types of ", *_cite_reference(name), "."]


def _describe_purity(run: Run) -> Iterator[Sequence[Part]]:
    ploidy = run.get_qc_value("parameters", "ploidy")
    yield [
        f"Tumour purity was estimated with regress-deconv against {_count_controls(run)}, without a reference. At "
        "markers that are steadily methylated or unmethylated in the controls, each level's distance towards the "
        "opposite extreme was measured. The upper edge of these distances, corrected for the controls' noise, was "
        f"taken as the fraction of tumour DNA, and converted to a fraction of cells at a ploidy of {ploidy:g}."
    ]


def _count_controls(run: Run) -> str:
    return f"{len(run.get_qc_value('controls', 'samples')):,} control samples"


def _cite_reference(path: object) -> list[Part]:
    name = Path(str(path)).name
    if published := _find_published_reference(name):
        return [f"the reference '{published.name}'", (published.citation,)]
    return [name if name.startswith("the ") else f"the reference in '{name}'"]


def _find_published_reference(reference: str) -> PublishedTable | None:
    """`reference` matches as a name, or as the P.NAME.tsv that `references fetch` writes, but not as NAME.tsv."""
    parts = reference.split(".")
    return find_published_table(parts[-2] if len(parts) > 2 and parts[-1] == "tsv" else reference)
