"""Definitions of terms, each of which is shown under the first section that uses it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from methcensus.report.components import DataTable, Section

MAX_ROWS_SEARCHED = 100  # for cells that hold sentences


class Term(NamedTuple):
    name: str
    pattern: str  # a regular expression for its uses, as whole words in any letter case
    definition: str


TERMS = (
    Term("fraction", "fractions?", "A cell type's proportion of a sample."),
    Term(
        "default estimator",
        "default estimator",
        "The method auto, which methcensus uses unless another is named. Methods, at the end, describes it.",
    ),
    Term("reference", "references?", "A table of each pure cell type's methylation, with which samples are compared."),
    Term("marker", "markers?", "A probe or region whose methylation tells cell types apart."),
    Term("probe", "probes?", "An array's measurement of one CpG, a cytosine that can be methylated."),
    Term("level", "levels?", "The methylated proportion of the DNA at a site or region, from 0 to 1: an array's beta."),
    Term("site", "sites?", "One CpG, a cytosine that can be methylated, with its two strands merged."),
    Term("fragment", "fragments?", "One sequenced DNA molecule, with both reads of a pair merged."),
    Term("M-bias", "M-bias", "A dependence of methylation on the position in a read, which true methylation lacks."),
    Term(
        "conversion",
        "conversion",
        "The treatment by which methylated and unmethylated cytosines come to read differently.",
    ),
    Term("spike-in", "spike-ins?", "DNA of known methylation, such as phage lambda's, that was added to a library."),
    Term("TAPS", "TAPS", "A chemistry that converts the methylated cytosines, where bisulfite converts the others."),
    Term("contig", "contigs?", "A chromosome, or any other sequence to which reads were aligned."),
    Term("depth", "depths?", "The number of reads that cover a site."),
    Term(
        "95% interval",
        "95% intervals?",
        "A range that is built to hold the true value 95 times in 100. The wider it is, the less the data say.",
    ),
    Term("foreign DNA", "foreign DNA", "DNA of a cell type that the reference lacks."),
    Term("detection limit", "detection limits?", "The fraction that would be detected 95 times in 100."),
    Term("residual", "residuals?", "A measured level minus the level that the fitted model predicts."),
    Term("percentage point", "percentage points?", "The unit of a difference: 12% is 2 points more than 10%."),
    Term("RMSE", "RMSE", "Root mean square error: the typical size of an error, in which large ones count most."),
    Term("p-value", "p[- ]values?", "The probability of a result at least this extreme if there were no effect."),
    Term(
        "q-value",
        "q[- ]values?|q(?= [=<] )",
        "A p-value adjusted for the number of tests. Of the results with one up to 0.05, about 5% are false.",
    ),
    Term("subpopulation", "subpopulations?", "A group of a sample's cells, or of its alleles, with one profile."),
    Term("profile", "profiles?", "The pattern of methylated and unmethylated sites in one kind of cell."),
    Term("prevalence", "prevalences?", "A subpopulation's proportion of the sample."),
    Term(
        "i-DMR",
        "i-DMRs?",
        "An intra-sample differentially methylated region: consecutive sites that are methylated in one subpopulation "
        "of a sample and unmethylated in another.",
    ),
    Term("clonal i-DMR", "clonal", "One that is wholly methylated in one subpopulation, and not at all in the other."),
    Term("haplotype", "haplotypes?", "One of the two copies of a chromosome, to which a phased read is assigned."),
    Term("imprinted region", "imprinted", "A region that is methylated on the copy from one parent alone."),
    Term("promoter", "promoters?", "The DNA around the start of a gene."),
    Term("enhancer", "enhancers?", "A stretch of DNA that regulates a gene from a distance."),
    Term("TSS", "TSS", "Transcription start site: where a gene begins."),
    Term("ploidy", "ploidy", "The mean number of copies of the genome in a tumour cell. A normal cell has 2."),
    Term("IDAT file", "IDAT", "The raw intensities that an Illumina scanner saves for an array."),
)


def list_new_terms(sections: Sequence[Section]) -> Iterator[list[Term]]:
    """For each section, the terms that it uses, or that their definitions use, and that no earlier section has."""
    undefined = list(TERMS)
    for section in sections:
        text, used = " ".join(_list_texts(section)), set[Term]()
        while matches := {t for t in undefined if t not in used and re.search(rf"\b({t.pattern})\b", text, re.I)}:
            text, used = " ".join(term.definition for term in matches), used | matches
        yield [term for term in undefined if term in used]
        undefined = [term for term in undefined if term not in used]


def _list_texts(section: Section) -> Iterator[str]:
    yield from (section.title, section.finding)
    for block in section.blocks:
        if not isinstance(block, DataTable):
            yield from (block.title, block.caption)
        elif block.rows:
            yield from (block.title, block.caption, *block.column_names, *dict(block.list_definitions()).values())
            yield from (cell for row in block.rows[:MAX_ROWS_SEARCHED] for cell in row if cell.count(" ") > 3)
