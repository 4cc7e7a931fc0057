"""Simulated EPIC IDAT files, against known fractions."""

import numpy as np
import pandas as pd

from simulated_idats import SimulatedArray, simulate_levels
from support import DEMO, compute_max_difference, read_table


def test_epic_idats_give_the_known_fractions(launcher):
    reference, truth = read_table(DEMO / "reference.tsv"), read_table(DEMO / "truth.tsv").iloc[:5]
    truth.index = ["first", "second", "third", "mixed", "unpaired"]
    background = simulate_levels(5000)
    array = SimulatedArray.create("epic", [*reference.index, *background.index])
    manifest = array.write_manifest(launcher.directory / "manifest")
    rows = ["[Header],,", "Investigator Name,,", "[Data],,", "Sample_Name,Sentrix_ID,Sentrix_Position"]
    for index, (name, fractions) in enumerate(truth.iterrows(), 1):
        levels = pd.concat([reference[truth.columns] @ fractions, background])
        prefix = launcher.directory / f"200000000001/200000000001_R0{index}C01"
        array.write_sample(prefix, levels, person=index, contamination=0.35 * (name == "mixed"))
        rows.append(f"{name},200000000001,R0{index}C01")
    (launcher.directory / "200000000001/200000000001_R05C01_Red.idat").unlink()
    output = launcher.run_pipeline(
        *("--input", launcher.write_file("SampleSheet.csv", *rows), "--reference", DEMO / "reference.tsv"),
        *("--manifest", manifest["probes"], "--control_probes", manifest["controls"]),
        expect_success=False,
    )
    assert "unpaired: unreadable" in output and "has no partner" in output
    fractions = launcher.read_fractions()
    assert compute_max_difference(fractions[truth.columns].iloc[:4], truth.iloc[:4]) < 0.02
    assert np.isnan(fractions.loc["unpaired"]).all()
    samples = read_table(launcher.output_directory / "methcensus.samples.tsv")
    assert list(samples["status"]) == ["good", "good", "good", "doubtful", "failed"]
    assert "contamination" in samples.loc["mixed", "reason"]
    arrays = read_table(launcher.output_directory / "arrays/idat.samples.tsv").iloc[:4]
    assert set(arrays["array"]) == {"EPIC"} and set(arrays["sex"]) == {"female"}
    assert "5 arrays read from IDAT files" in (launcher.output_directory / "methcensus.report.html").read_text()
