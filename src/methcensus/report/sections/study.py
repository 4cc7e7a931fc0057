"""What the sections of compare, ewas and celldmc share: their design, cautions and methods in words."""

from collections.abc import Iterator, Sequence

from methcensus.formats.results.runs import Run
from methcensus.report.components import Answer, Block, DataTable, Section, format_count, join_words

MAX_NAMES = 4  # in one sentence


def get_phenotype(run: Run) -> str:
    return str(run.get_qc_value("phenotype") or run.get_qc_value("parameters", "phenotype"))


def get_threshold(run: Run) -> float:
    return float(run.get_qc_value("parameters", "threshold"))


def list_groups(run: Run) -> list[str]:
    """Named as the terms are, with the baseline first. Empty for a numeric phenotype."""
    groups = list(run.get_qc_value("groups") or ())
    if groups and groups[1:] != run.get_qc_value("terms"):
        return [f"{get_phenotype(run)}={group}" for group in groups]
    return groups


def list_briefly(texts: Sequence[str]) -> str:
    others = [f"{len(texts) - MAX_NAMES + 1:,} more"]
    return join_words(texts if len(texts) <= MAX_NAMES else [*texts[: MAX_NAMES - 1], *others])


def describe_design(run: Run) -> str:
    """As in `between RA (50 samples) and control (50 samples), adjusted for age`."""
    counts = (run.get_qc_value("groups") or {}).values()
    groups = [f"{name} ({format_count(count, 'sample')})" for name, count in zip(list_groups(run), counts, strict=True)]
    if groups:
        text = f"between {groups[1]} and {groups[0]}" if len(groups) == 2 else f"among {list_briefly(groups)}"
    else:
        text = f"with {get_phenotype(run)} in {format_count(run.get_qc_value('samples'), 'sample')}"
    subjects, covariates = run.get_qc_value("subjects"), list(run.get_qc_value("covariates") or ())
    text += f", from {subjects:,} subjects" if subjects else ""
    return text + (f", adjusted for {join_words(covariates)}" if covariates else "")


def _list_cautions(run: Run) -> Iterator[str]:
    if omitted := run.get_qc_value("samples_left_out"):
        yield f"{format_count(len(omitted), 'sample')} of the sheet {'was' if len(omitted) == 1 else 'were'} left out."
    if flagged := run.get_qc_value("flagged_samples_used"):
        kinds = " or ".join(sorted(set(flagged.values())))
        yield f"The analysis includes {format_count(len(flagged), f'{kinds} sample')}."
    yield from (f"Caution: {warning}" for warning in run.get_qc_value("confounding") or ())


def make_section(run: Run, title: str, sentences: Sequence[str], blocks: Sequence[Block]) -> Section:
    answer = Answer(describe_design(run), sentences, list(_list_cautions(run)))
    rows = list((run.get_qc_value("samples_left_out") or {}).items())
    omitted = DataTable("Samples left out", "", ["sample", "why"], rows).collapse()
    return Section(title, " ".join([*sentences, *answer.cautions]), [*blocks, omitted], answer)


def list_method_sentences(run: Run) -> Iterator[Sequence[str | tuple[str]]]:
    """Each is a sequence of texts, and of citations in 1-tuples."""
    covariates = list(run.get_qc_value("covariates") or ())
    model = f"{get_phenotype(run)}{f', adjusted for {join_words(covariates)}' if covariates else ''}"
    robust = "the larger of the model's and a jackknife's (HC3, scaled by the residual degrees of freedom)"
    if run.command == "compare":
        yield [
            f"Each cell type's log-ratio to a set of unchanged types was regressed on {model}. That set began as all "
            "types, from which the most significant was removed until none was significant; "
            "if fewer than half were left, all were used. "
            f"Standard errors were {robust}."
        ]
    elif run.command == "ewas":
        scale = "M-value" if run.get_qc_value("parameters", "m_values") else "level"
        fractions = ", with the cell-type fractions as covariates" if run.get_qc_value("adjusted_for") else ""
        yield [
            f"Each probe's {scale} was regressed on {model}{fractions}. Variances were moderated as in limma",
            ("Smyth 2004",),
            f", and standard errors were {robust}." if run.get_qc_value("errors") == "robust" else ".",
        ]
    else:
        is_original = run.get_qc_value("parameters", "original") is not False  # version 0.1.0 had no such option
        yield [
            f"Differential methylation within cell types was tested for {model}, with the model of CellDMC",
            ("Zheng et al. 2018, Nat Methods 15:1059",),
            ", whose p-values are adjusted within each cell type."
            if is_original
            else f". Standard errors were {robust}.",
        ]
        if is_original:
            return
    if run.get_qc_value("subjects"):
        yield [
            "Repeated measures were modelled by a random intercept for each subject, fitted by restricted maximum "
            "likelihood, with Satterthwaite's degrees of freedom."
        ]
    yield ["In each analysis, p-values were adjusted over all its tests by the method of Benjamini and Hochberg."]
