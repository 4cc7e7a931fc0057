"""compare, ewas and celldmc give the same results as commands and as library functions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import methcensus
from support import simulate_betas


@pytest.mark.parametrize(
    ("command", "function", "suffix"),
    [
        ("compare", "compare_groups", "comparison.tsv"),
        ("ewas", "run_ewas", "ewas.tsv"),
        ("celldmc", "celldmc", "celldmc.tsv"),
    ],
)
def test_commands_match_functions(run, rng, monkeypatch, command, function, suffix):
    monkeypatch.setattr("methcensus.loaders.study_levels.MAX_BLOCK_ROWS", 16)
    betas, _, fractions = simulate_betas(rng, 40, 4, 60)
    betas = betas.mask(rng.random(betas.shape) < 0.002).rename({betas.index[1]: '=1+"1"'})
    columns = {"group": ["a", "b", "@c"] * 20, "age": rng.normal(50, 9, 60), "donor": np.arange(60) // 2}
    sheet = pd.DataFrame(columns, betas.columns).rename_axis("sample")
    betas.to_csv("levels.csv")
    fractions.rename_axis("sample").to_csv("fractions.csv")
    sheet.to_csv("sheet.csv")
    inputs, frames = ["levels.csv", "--fractions", "fractions.csv"], [betas, fractions]
    if command == "compare":
        inputs, frames = inputs[2:], frames[1:]
    flags = ["--covariates", "age", "--subject", "donor", "--exclude", "type3", "--baseline", "b", "--threads", 2]
    run(command, *inputs, "--samples", "sheet.csv", "--phenotype", "group", *flags, "--prefix", "command")
    options = {"subject": "donor", "exclude": ["type3"], "baseline": "b"}
    table = getattr(methcensus, function)(*frames, sheet, "group", "age", **options)
    written = pd.read_csv(f"command.{suffix}", sep="\t")
    assert set(written.term) == {"a", "'@c"} and ("probe" not in written or '\'=1+"1"' in set(written.probe))
    pd.testing.assert_frame_equal(written.replace("^'", "", regex=True), pd.DataFrame(table), check_dtype=False)
    table.save("library")
    suffixes = [sorted(path.suffixes for path in Path().glob(f"{prefix}.*")) for prefix in ("command", "library")]
    assert suffixes[0] == suffixes[1]
    with pytest.raises(methcensus.InputError, match="threshold"):
        getattr(methcensus, function)(*frames, sheet, "group", threshold=2)
