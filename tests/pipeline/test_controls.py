"""Control rows without a reference: simulated tumours of known purity, as IDAT files and as counts."""

import json

import numpy as np
import pandas as pd
import pytest

from simulated_idats import SimulatedArray
from support import read_table

SITE_COUNT, CONTROL_COUNT, DEPTH = 3000, 5, 400
PURITIES = {"low": 0.3, "high": 0.7}


def test_control_rows_give_the_purity_in_one_task_for_each_route(launcher, rng):
    normal = pd.Series(rng.choice([0.05, 0.95], SITE_COUNT)).rename("cg{:08d}".format)
    tumour = normal.where(rng.random(SITE_COUNT) < 0.7, 1 - normal)
    array = SimulatedArray.create("epic", list(normal.index))
    manifest = array.write_manifest(launcher.directory / "manifest")
    rows = ["sample,file,Control"]
    for index, (name, purity) in enumerate(({f"c{n}": 0 for n in range(CONTROL_COUNT)} | PURITIES).items()):
        levels = normal + purity * (tumour - normal)
        array.write_sample(launcher.directory / name, levels, person=index)
        counts = enumerate(rng.binomial(DEPTH, levels), 1)
        lines = (f"chr1\t{1000 * n}\t{1000 * n}\t{100 * m / DEPTH}\t{m}\t{DEPTH - m}" for n, m in counts)
        launcher.write_file(f"{name}.cov", *lines)
        rows += [f"{name}_array,{name}_Grn.idat,{'' if purity else 'Yes'}", f"{name}_counts,{name}.cov,{not purity}"]
    launcher.run_pipeline(
        *("--input", launcher.write_file("sheet.csv", *rows), "--ploidy", "2.0"),
        *("--manifest", manifest["probes"], "--control_probes", manifest["controls"]),
    )
    expected = {f"{name}_{route}": purity for name, purity in PURITIES.items() for route in ("array", "counts")}
    assert launcher.read_fractions()["unknown"].to_dict() == pytest.approx(expected, abs=0.06)
    processes = [task.split()[0] for task in launcher.list_tasks()]
    assert processes == ["GATHER", "IDAT", "IDAT", "REGRESS_DECONV", "REGRESS_DECONV", "REPORT"]
    for path in launcher.output_directory.glob("fractions/*.qc.json"):
        assert len(json.loads(path.read_text())["controls"]["samples"]) == CONTROL_COUNT
    (path,) = launcher.output_directory.glob("fractions/high_counts*.tumour.tsv.gz")
    assert np.abs(read_table(path)["high_counts"].to_numpy() - tumour.to_numpy()).mean() < 0.04
    assert "Tumour purity was estimated" in (launcher.output_directory / "methcensus.report.html").read_text()
