"""Find the methylation profiles of a sample's subpopulations, with no reference.

  hmm-deconv tumour.cov.gz --genes gencode.gtf.gz --prefix results/tumour
  hmm-deconv tumour.fragments.tsv.gz --regions targets.bed
  hmm-deconv input.bed --model dxm --dxm-files

writes P.profiles.tsv.gz (each site's states), P.regions.tsv (each region's
profiles and their prevalences), P.idmrs.bed (where they differ) and P.qc.json.
Fragments, from read-call --fragments, give fewer false i-DMRs than counts,
and their haplotype tags tell alleles from subclones.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from methcensus.cli.hmm_options import add_format_inputs, add_region_inputs
from methcensus.cli.parser import Command, Parser
from methcensus.core.result import Result
from methcensus.subpopulations.options import ProfileOptions


def add_inputs(parser: Parser) -> None:
    parser.add_input("file", metavar="FILE", type=Path, help="counts or fragments in any format, or DXM's input")
    add_format_inputs(parser)
    add_region_inputs(parser, "those of DXM's input, or else tiles")
    add = partial(parser.add_input, group="model")
    add("--prevalence", metavar="F,F", help="known prevalences, a file of them, or with dxm 'estimate'")
    add("--signature", metavar="BED", type=Path, help="estimate prevalences from these regions, known to differ")
    add("--trained", metavar="JSON", type=Path, help="parameters from 'methcensus train'")
    add = partial(parser.add_input, group="alleles", type=Path, metavar="BED")
    add("--exclude", help="further regions to omit from the prevalence estimate")
    add("--imprinted", help="imprinted regions (default: built in, for hg38 and hg19)")
    add("--islands", help="CpG islands, for the check on chrX (default: found by CpG density)")
    add = partial(parser.add_input, group="with --model dxm", type=Path)
    add("--transitions", metavar=("BINS", "FREQS"), nargs=2, help="a transition table in DXM's two files")


def describe_result(result: Result) -> Iterator[str]:
    qc, regions, prevalence = result.qc, result.qc["regions"], result.qc["prevalence"]
    yield (
        f"{regions['split']:,} of {regions['total']:,} regions have more than one profile, with {qc['idmrs']:,} i-DMRs "
        f"({qc['model']} model on {qc['evidence']} at {qc['sites']['used']:,} sites)."
    )
    if detection := qc["subpopulations"]:
        yield f"Subpopulations {detection['status']}: {detection['reason']}."
    if qc["idmrs"]:
        yield "i-DMRs: " + ", ".join(f"{count:,} {label}" for label, count in qc["labels"].items()) + "."
    for name, description in (("imprinted", "imprinted regions"), ("chrx_islands", "CpG islands on chrX")):
        if (check := qc["checks"][name])["covered"]:
            yield f"{check['split']:,} of {check['covered']:,} {description} have two profiles."
    texts = [f"{fraction:.1%}" for fraction in prevalence["fractions"]]
    if prevalence["low"]:
        intervals = zip(texts, prevalence["low"], prevalence["high"], strict=True)
        texts = [f"{text} ({100 * low:.1f}–{100 * high:.1f})" for text, low, high in intervals]
    summary = f"({prevalence['source']}): {', '.join(texts)}" if texts else f"not determined: {prevalence['reason']}"
    yield f"Prevalence {summary}."


main = Command(
    "hmm-deconv",
    __doc__,
    "find_subpopulations",
    add_inputs,
    describe_result,
    ProfileOptions,
    main_output="profiles.tsv.gz",
)
