"""Repeated IDs, the base of log odds, a reference's weights and measure, and the causes of low overlap."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from methcensus import InputError, deconvolve
from methcensus.formats.results.reference import read_reference
from support import compute_max_difference, simulate_betas


def test_repeated_ids_must_agree(rng):
    betas, reference, _ = simulate_betas(rng)
    expected = deconvolve(betas, reference, "nnls").fractions
    actual = deconvolve(pd.concat([betas, betas[:9]]), pd.concat([reference, reference[:5]]), "nnls").fractions
    assert compute_max_difference(actual, expected) < 1e-9
    with pytest.raises(InputError, match="repeats IDs with different values: cg00000003"):
        deconvolve(pd.concat([betas, 1 - betas[3:4]]), reference)
    with pytest.raises(InputError, match="repeats IDs with different values: cg00000003"):
        deconvolve(betas, pd.concat([reference, 1 - reference[3:4]]))


def test_natural_logits_are_not_read_as_m_values(rng):
    betas, reference, _ = simulate_betas(rng)
    logits = np.log(betas / (1 - betas))
    with pytest.raises(InputError, match="--scale logit"):
        deconvolve(logits, reference)
    actual = deconvolve(logits, reference, "nnls", scale="logit").fractions
    assert compute_max_difference(actual, deconvolve(betas, reference, "nnls").fractions) < 1e-9


def test_weight_column_gives_weighted_least_squares(rng):
    betas, reference, _ = simulate_betas(rng)
    weights = rng.uniform(0, 5, len(reference)) * (np.arange(len(reference)) >= 10)
    result = deconvolve(betas, reference.assign(weight=weights), "nnls", raw=True)
    factors = np.sqrt(weights)
    expected = [nnls(reference.mul(factors, axis=0), betas[sample] * factors)[0] for sample in betas]
    np.testing.assert_allclose(result.fractions, expected, atol=1e-8)
    assert result.qc["reference"]["markers_not_used"] == 10 and not result.qc["warnings"]
    result = deconvolve(betas, reference.assign(Weight=weights), "ridge")
    assert list(result.fractions) == list(reference) and "'weight'" in result.qc["warnings"][0]
    with pytest.raises(InputError, match="the weight -1 in row 1"):
        deconvolve(betas, reference.assign(weight=-1.0))


@pytest.mark.parametrize(("header", "cell", "measure"), [("", "", "level"), ("direction\t", "U\t", "uxm")])
def test_cpg_numbers_alone_do_not_make_an_atlas(header, cell, measure, tmp_path):
    rows = "".join(f"chr1\t{n}01\t{n}09\t{n}0\t{n}3\t{cell}0.1\t0.9\n" for n in range(1, 9))
    (path := tmp_path / "blocks.tsv").write_text(f"chr\tstart\tend\tstartCpG\tendCpG\t{header}A\tB\n{rows}")
    assert read_reference(path).measure == measure


def test_low_overlap_names_the_27k_array(rng):
    probes = [f"cg{number:08d}" for number in range(115, 115 + 27_578)]
    with pytest.raises(InputError, match="27,578 probes suggest a 27K array"):
        deconvolve(pd.DataFrame({"s": rng.random(len(probes))}, probes), simulate_betas(rng)[1])


@pytest.mark.parametrize(("depth", "cause"), [(1, "depth is too low"), (30, "reference's assembly")])
def test_few_covered_markers_name_the_cause(depth, cause, rng, tmp_path):
    starts = 1000 * np.arange(1, 121)
    reference = simulate_betas(rng)[1].reset_index(drop=True)
    coordinates = pd.DataFrame({"chr": "chr1", "start": starts, "end": starts + 100})
    path = tmp_path / "s.cov"
    path.write_text("".join(f"chr1\t{start + 5}\t{start + 5}\t100\t{depth}\t0\n" for start in starts[:3]))
    assert cause in deconvolve(path, pd.concat([coordinates, reference], axis=1)).samples.reason.iloc[0]
