"""A sample that is processed in several parts gives the result of one part."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from methcensus import find_subpopulations, simulate_subpopulations
from methcensus.formats.io import external_sort
from methcensus.loaders import sequenced_sample
from methcensus.subpopulations import coupled, dxm


@pytest.fixture(scope="module")
def sample():
    return simulate_subpopulations(windows=24, mode="binary", depth=30)


def write_input(sample, layout, path):
    """Each four windows are moved to another genomic bin, and the second half to another contig."""

    def move_rows(frame):
        group = frame.start // 80_000
        shift = group % 3 * (1 << 20)
        return frame.assign(
            chrom="chr" + (1 + group // 3).astype(str), start=frame.start + shift, end=frame.end + shift
        )

    counts = move_rows(sample.counts)
    if layout == "fragments":
        frame = move_rows(sample.fragments).assign(haplotype=np.arange(len(sample.fragments)) % 3)
        path.write_text("##format=methcensus-fragments\n#" + frame.to_csv(sep="\t", index=False))
    elif layout == "dxm":  # names recur on both contigs
        frame = counts.assign(
            methylated="G" + (counts.start // 20_000 % 4).astype(str), total=counts.methylated / counts.total
        )
        frame.assign(depth=counts.total).to_csv(path, sep="\t", header=False, index=False, float_format="%.5f")
    else:  # a Bismark coverage file, with no row for the bottom strand of some sites
        top = counts[["chrom"]].assign(a=counts.start + 1, b=counts.start + 1, p=100 * counts.methylated / counts.total)
        top = top.assign(m=counts.methylated, u=counts.total - counts.methylated)
        frame = pd.concat([top, top.assign(a=top.a + 1, b=top.b + 1)[top.index % 50 > 0]]).sort_values(["chrom", "a"])
        frame.to_csv(path, sep="\t", header=False, index=False, float_format="%.4f")
    return move_rows(sample.regions).eval("end = end + 15000")  # so that neighbours overlap


@pytest.mark.parametrize(
    ("layout", "has_regions", "options"),
    [
        ("fragments", False, {}),
        ("fragments", True, {}),
        ("bismark", False, {"model": "dxm", "prevalence": "estimate"}),
        ("dxm", False, {}),
    ],
)
def test_the_result_is_independent_of_the_part_size(sample, tmp_path, monkeypatch, layout, has_regions, options):
    path, solution_calls = tmp_path / "input.tsv", []
    regions = write_input(sample, layout, path)
    expected = find_subpopulations(path, regions if has_regions else None, prefix=tmp_path / "whole", **options)
    monkeypatch.setattr(sequenced_sample, "PART_SITES", 500)
    monkeypatch.setattr(external_sort, "MIN_GROUP_BYTES", 1)
    module, name = (dxm, "_build_solution") if options else (coupled, "build_solution")
    build = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: solution_calls.append(1) or build(*arguments))
    actual = find_subpopulations(path, regions if has_regions else None, prefix=tmp_path / "parts", **options)
    assert len(solution_calls) > 1 and actual.qc == expected.qc and (options or len(expected.idmrs) > 5)
    for table in ("profiles", "regions", "idmrs"):
        frames = (getattr(result, table).astype({"chrom": str, "region": str}) for result in (actual, expected))
        first, second = (frame.sort_values(["chrom", "start", "region"], ignore_index=True) for frame in frames)
        pd.testing.assert_frame_equal(
            first.drop(columns="rank", errors="ignore"),
            second.drop(columns="rank", errors="ignore"),
            atol=0.1 if layout == "dxm" else 1e-4,
        )
    assert sorted(actual.idmrs["rank"]) == list(range(1, len(actual.idmrs) + 1))
    if layout != "dxm":  # whose regions are in input order only within a part
        for suffix in ("profiles.tsv.gz", "regions.tsv", "idmrs.bed"):
            first, second = (
                pd.read_csv(Path(tmp_path, f"{p}.{suffix}"), sep="\t", skiprows=2) for p in ("parts", "whole")
            )
            pd.testing.assert_frame_equal(first, second, atol=0.011)
