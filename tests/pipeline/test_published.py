"""The pipeline with published references, from a mirror of the real files."""

import json

from published_tables import link_originals
from support import get_real_data, read_table


def test_auto_chooses_one_reference_for_all_files(launcher, tmp_path_factory):
    mirror = link_originals(tmp_path_factory.mktemp("mirror"))
    cortex = read_table(get_real_data("truth/known_tissues/cortex.tsv.gz"))
    cortex.iloc[:, :4].to_csv(launcher.directory / "a.csv")
    cortex.iloc[:, 4:].to_csv(launcher.directory / "b.csv")
    sheet = launcher.write_file("sheet.csv", "sample,file", "a,a.csv", "b,b.csv")
    variables = {"METHCENSUS_CACHE": str(launcher.directory / "cache"), "METHCENSUS_OFFLINE": ""}
    launcher.run_pipeline("--input", sheet, "--reference", "auto", "--mirror", mirror, "--method", "nnls", **variables)
    assert any((launcher.directory / "cache").iterdir())
    (qc_path,) = launcher.output_directory.glob("fractions/*.qc.json")
    selection = json.loads(qc_path.read_text())["reference_selection"]
    assert selection["selected"].startswith("brain") and not selection["not_scored"]
    assert launcher.read_fractions()["NeuNPos"].between(0.02, 0.6).sum() == 10
    assert "Choice of reference" in (launcher.output_directory / "methcensus.report.html").read_text()
