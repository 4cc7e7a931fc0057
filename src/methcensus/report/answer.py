"""The opening of the page: the study's answer in a few sentences, and one figure."""

from collections.abc import Iterator, Sequence

from methcensus.report.components import Plot, Section


def list_answer_paragraphs(sections: Sequence[Section]) -> Iterator[str]:
    """One for each design. It names the design once, and ends with the cautions, each once."""
    answers = [section.answer for section in sections if section.answer]
    for design in dict.fromkeys(answer.design for answer in answers):
        same = [answer for answer in answers if answer.design == design]
        first, *others = (sentence for answer in same for sentence in answer.sentences)
        cautions = dict.fromkeys(caution for answer in same for caution in answer.cautions)
        yield " ".join([first, *(sentence.replace(f" {design}", "") for sentence in others), *cautions])


def select_lead_plot(sections: Sequence[Section], has_fractions: bool) -> Plot | None:
    """The first plot of a section with an answer, or else of the samples' composition, which is the first section."""
    candidates = [section for section in sections if section.answer] + list(sections[:1] if has_fractions else ())
    return next((block for section in candidates for block in section.blocks if isinstance(block, Plot)), None)
