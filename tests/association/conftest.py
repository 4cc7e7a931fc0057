import pandas as pd
import pytest

from support import simulate_betas


@pytest.fixture
def study(rng):
    """Betas with missing values, fractions and a sheet. The first probe is higher in type1 of the cases."""
    betas, _, fractions = simulate_betas(rng, 30, 3, 80, noise=0.01)
    sheet = pd.DataFrame({"status": ["case", "Control"] * 40, "age": rng.integers(20, 80, 80)}, betas.columns)
    sheet["site"] = rng.choice(["x", "y", "z"], 80)
    betas = 0.2 + 0.5 * betas
    betas.iloc[0] += 0.2 * fractions.type1 * (sheet.status == "case")
    return betas.mask(rng.random(betas.shape) < 0.02), fractions, sheet


@pytest.fixture
def study_files(study, run):
    """Writes the study, and returns the arguments of `ewas` and `celldmc`."""
    betas, fractions, sheet = study
    betas.to_csv("betas.csv")
    fractions.rename_axis("sample").to_csv("run.fractions.tsv", sep="\t")
    sheet.rename_axis("Sample").to_csv("sheet.csv", sep=";")
    return "betas.csv", "--fractions", "run.fractions.tsv", "--samples", "sheet.csv", "--phenotype", "status"
