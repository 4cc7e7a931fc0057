"""Long tables, TCGA, GDC, GEO and methylprep files, and matrices keyed by position."""

import numpy as np
import pandas as pd
import pytest

from methcensus import InputError, deconvolve
from methcensus.formats.detection import detect_content, detect_data_type
from methcensus.formats.microarray.matrix import open_matrix, read_matrix
from support import compute_max_difference, simulate_betas

STARTS = 1000 + 500 * np.arange(120)


@pytest.fixture
def cohort(rng):
    betas, reference, _ = simulate_betas(rng, n_samples=3)
    return betas.round(4), reference


def assert_matrix_equals(path, expected):
    matrix = read_matrix(path)
    actual = pd.DataFrame(matrix.values, matrix.markers, matrix.columns)
    assert matrix.columns == list(expected.columns) and len(actual) == len(expected)
    np.testing.assert_allclose(actual.loc[expected.index], expected)


def melt_betas(betas):
    return betas.reset_index().melt("probe", var_name="sample", value_name="beta")


LONG_FORMS = {
    "by sample": lambda long: long,
    "by probe": lambda long: long.sort_values(["probe", "sample"]),
    "sample first": lambda long: long[["sample", "probe", "beta"]],
    "sample last": lambda long: long[["probe", "beta", "sample"]],
    "pandas": lambda long: long.set_axis(["index", "variable", "value"], axis=1),
    "reshape2": lambda long: long.set_axis(["Var1", "Var2", "value"], axis=1),
    "tidyr": lambda long: long.set_axis(["probe", "name", "value"], axis=1),
    "covariates": lambda long: long.assign(age=40, tissue="blood", detection_p=0.0),
    "repeated rows": lambda long: pd.concat([long, long]),
}


@pytest.mark.parametrize("form", LONG_FORMS)
def test_long_table_is_pivoted(form, cohort, tmp_path):
    betas, reference = cohort
    long = LONG_FORMS[form](melt_betas(betas))
    long.to_csv(path := tmp_path / "long.csv", index=False)
    assert_matrix_equals(path, betas)
    with open_matrix(path) as reader:
        assert [len(block.markers) for block in reader.iter_blocks(100)] == [100, 20]
    expected = deconvolve(betas, reference, "nnls").fractions
    for table in (path, long):
        assert compute_max_difference(deconvolve(table, reference, "nnls").fractions, expected) < 1e-9


def test_long_table_may_number_its_samples_and_have_other_ids(cohort, tmp_path):
    betas = cohort[0].set_axis(["1", "2", "3"], axis=1).rename(lambda probe: f"gene{probe[2:]}")
    melt_betas(betas)[["sample", "probe", "beta"]].to_csv(path := tmp_path / "long.csv", index=False)
    assert_matrix_equals(path, betas)
    reference = cohort[1].set_axis(betas.index)
    assert list(deconvolve(pd.read_csv(path), reference, "nnls").fractions.index) == [1, 2, 3]


def test_long_table_with_conflicting_rows_or_an_unrecognised_header_is_rejected(cohort):
    betas, reference = cohort
    long = melt_betas(betas)
    with pytest.raises(InputError, match="different values for cg00000000 in sample s0"):
        deconvolve(pd.concat([long, long[:1].assign(beta=0.12345)]), reference)
    with pytest.raises(InputError, match="name them in a column 'sample'"):
        deconvolve(long.rename(columns={"sample": "specimen"}), reference)


def test_wide_matrix_may_have_a_sample_named_sample(cohort, tmp_path):
    betas = cohort[0].set_axis(["sample", "value", "name"], axis=1)
    betas.to_csv(path := tmp_path / "betas.csv")
    assert_matrix_equals(path, betas)
    assert list(deconvolve(betas, cohort[1], "nnls").fractions.index) == ["sample", "value", "name"]


@pytest.mark.parametrize("annotations", [{}, {"Gene_Symbol": "", "Chromosome": "X", "Genomic_Coordinate": "2082315"}])
def test_tcga_samples_are_named_by_barcode(annotations, cohort, tmp_path):
    betas = cohort[0].add_prefix("TCGA-05-")
    quantities = ["Beta_value", *annotations]
    rows = [
        ["Hybridization REF", *(sample for sample in betas for _ in quantities)],
        ["Composite Element REF", *quantities * 3],
        *([probe, *(c for x in row for c in (str(x), *annotations.values()))] for probe, row in betas.iterrows()),
    ]
    (path := tmp_path / "tcga.txt").write_text("".join("\t".join(row) + "\n" for row in rows))
    assert detect_content(path) == "matrix"
    assert_matrix_equals(path, betas)


def test_gdc_file_is_named_after_the_file(cohort, tmp_path):
    cohort[0][["s0"]].to_csv(path := tmp_path / "s0.txt", sep="\t", header=False)
    assert_matrix_equals(path, cohort[0][["s0"]])


def test_methylprep_file_is_one_sample_masked_by_poobah(cohort, tmp_path):
    levels = cohort[0]["s0"]
    columns = {"noob_meth": 900, "noob_unmeth": 100, "poobah_pval": [0.06] + [0.04] * 119, "quality_mask": 1}
    table = pd.DataFrame(columns | {"beta_value": levels, "m_value": np.log2(levels / (1 - levels))})
    table.rename_axis("IlmnID").to_csv(path := tmp_path / "s0.csv")
    assert_matrix_equals(path, levels.mask(table.poobah_pval > 0.05).to_frame())


def test_signal_columns_need_no_separator(tmp_path):
    header = ",".join(f"X1_R01C0{n}{end}" for n in (1, 2) for end in ("Methylated", "Unmethylated", "DectionPvalue"))
    (path := tmp_path / "signals.csv").write_text(f"TargetID,{header}\ncg00000001,800,100,0.0,100,800,0.5\n")
    assert_matrix_equals(path, pd.DataFrame({"X1_R01C01": 0.8, "X1_R01C02": np.nan}, ["cg00000001"]))


POSITION_KEYS = {
    "bed": {"chr": "chr1", "start": STARTS, "end": STARTS + 2},
    "granges": {"seqnames": "1", "start": STARTS + 1, "end": STARTS + 1, "width": 1, "strand": "*"},
    "row numbers": {"": range(120), "chrom": "chr1", "pos": STARTS + 1},
    "position": {"chrom": "chr1", "pos": STARTS + 1},
    "position from 0": {"chrom": "chr1", "pos": STARTS},
    "colon": {"site": [f"chr1:{start + 1}" for start in STARTS]},
    "underscore": {"site": [f"chr1_{start + 1}" for start in STARTS]},
    "range": {"site": [f"1:{start}-{start + 2}" for start in STARTS]},
}


def prepend_columns(columns, table):
    return pd.concat([pd.DataFrame(columns), table.reset_index(drop=True)], axis=1)


@pytest.mark.parametrize("keys", POSITION_KEYS)
def test_sites_are_matched_to_probes_and_regions(keys, cohort, tmp_path):
    betas, reference = cohort
    prepend_columns(POSITION_KEYS[keys], betas)[::-1].to_csv(path := tmp_path / "sites.tsv", sep="\t", index=False)
    probes = tmp_path / "probes.csv"
    pd.DataFrame({"probe": betas.index, "chrom": "chr1", "pos": STARTS + 1}).to_csv(probes, index=False)
    regions = prepend_columns({"chr": "chr1", "start": STARTS - 20, "end": STARTS + 20}, reference)
    expected = deconvolve(betas, reference, "nnls").fractions
    for result in (deconvolve(path, reference, "nnls", probes=probes), deconvolve(path, regions, "nnls")):
        assert compute_max_difference(result.fractions, expected) < 1e-9
    with pytest.raises(InputError, match="--probes"):
        deconvolve(path, reference)


@pytest.mark.parametrize("origin", [0, 1])
def test_regions_are_matched_by_equal_coordinates(origin, cohort):
    betas, reference = cohort
    columns = {"chr": "chr1", "start": STARTS, "end": STARTS + 200}
    regions = prepend_columns(columns | {"name": betas.index}, reference)
    actual = deconvolve(prepend_columns(columns | {"start": STARTS + origin}, betas), regions, "nnls").fractions
    assert compute_max_difference(actual, deconvolve(betas, reference, "nnls").fractions) < 1e-9
    with pytest.raises(InputError, match="none of the sites or regions"):
        deconvolve(prepend_columns(columns | {"end": STARTS + 300}, betas), regions)


def test_shifted_sites_and_stored_counts_are_rejected(cohort):
    betas, reference = cohort
    regions = prepend_columns(POSITION_KEYS["bed"], reference)
    with pytest.raises(InputError, match="shifted by"):
        deconvolve(prepend_columns({"chr": "chr1", "pos": STARTS + 6}, betas), regions)
    with pytest.raises(InputError, match="named like counts"):
        deconvolve(pd.DataFrame({"chr": "chr1", "pos": STARTS + 1, "N": 40, "X": STARTS % 37}), regions)


@pytest.mark.parametrize("header", ["", "chr\tpos\tfoo\tbar\tbaz\tqux\tquux\n", "a\tb\tc\td\te\tf\tg\n"])
@pytest.mark.parametrize("contig", ["chr1", "1"])
def test_coordinates_in_no_format_are_unknown(header, contig, tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text(header + "".join(f"{contig}\t{start}\t3\t17\t5\t91\t2\n" for start in STARTS))
    assert detect_content(path, {"1"}) == "unknown"
    with pytest.raises(InputError, match="has genomic coordinates"):
        detect_data_type(path, None, ())


def test_counts_with_probe_ids_are_not_a_matrix(tmp_path):
    rows = "".join(f"cg{start:08d}\tchr1\t{start}\t{start + 2}\t3\t17\n" for start in STARTS)
    (path := tmp_path / "counts.tsv").write_text(f"probe\tchr\tstart\tend\ts_meth\ts_depth\n{rows}")
    assert detect_content(path) == "wide"
