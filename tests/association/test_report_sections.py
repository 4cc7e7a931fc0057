import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from methcensus import celldmc, compare_groups, make_report, run_ewas


def read_answer(report):
    return [html.unescape(text) for text in re.findall(r'<p class="answer">(.*?)</p>', report.html)]


def test_the_report_opens_with_the_answer_and_one_figure(study):
    betas, fractions, sheet = study
    fractions = fractions.assign(**{"<b>": np.where(sheet.status == "case", 0.4, 0.1) + sheet.age / 1000})
    inputs = fractions.div(fractions.sum(axis=1), axis=0)[1:], sheet, "status"
    comparison = compare_groups(*inputs)
    report = make_report(celldmc(betas, *inputs), run_ewas(betas, *inputs), comparison, figures="svg")
    (answer,) = read_answer(report)
    assert answer.startswith(
        "1 of the 4 cell types differs between case (39 samples) and Control (40 samples). "
        f"Higher in case than in Control: <b> (+{100 * comparison.difference[3]:.2f} percentage points; q = "
    )
    assert answer.count("between") == 1 and answer.count("1 sample of the sheet was left out") == 1
    assert "With cell composition allowed for" in answer and "Within single cell types" in answer
    summary = report.html.partition('<section id="section-1">')[0]
    assert re.findall(r'<figure data-name="(\w+)"', summary) == ["comparison"] and "cell types: <b>" not in summary
    assert report.html.count('data-name="comparison"') == 1 and "Control: &lt;b&gt;" in summary
    assert list(report.figures) == ["comparison.svg", "manhattan.svg", "qq.svg", "volcano.svg"]
    assert "Smyth 2004" in report.html and "Zheng et al. 2018" in report.html


def test_a_celldmc_run_of_the_first_release_is_reported(run):
    parameters = {"phenotype": "status", "threshold": 0.05}
    record = {"schema_version": 1, "command": "methcensus celldmc", "version": "0.1.0", "parameters": parameters}
    Path("old.qc.json").write_text(json.dumps(record | {"samples": 80, "calls": {"B": 0, "NK": 2}}))
    report = make_report("old")
    assert "with status in 80 samples: 2 calls, with 2 in NK" in report.findings[0] and "jackknife" not in report.html


def test_a_null_result_and_a_confounded_batch_are_stated(study):
    _, fractions, sheet = study
    sheet = sheet.assign(batch=pd.qcut(sheet.age, 3, labels=False))
    (answer,) = read_answer(make_report(compare_groups(fractions, sheet, "age", "site")))
    assert answer.startswith("None of the 3 cell types differs with age in 80 samples, adjusted for site")
    assert "Caution: age is confounded with the batch batch" in answer
