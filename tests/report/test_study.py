"""A study's table and its files."""

import contextlib
import csv
import dataclasses

import numpy as np
import pytest
from scipy import stats

from jdsr.base.layout import STUDIES
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import Gain
from jdsr.report.page import render_report
from jdsr.report.results import read_result
from jdsr.report.study import Trial, study_sheet, write_study
from jdsr.report.tables import Cell, Column, Grid, Sheet
from tests.report.conftest import MARKUP


@pytest.fixture
def trials(reproduction):
    with contextlib.chdir(reproduction):
        return [
            Trial({"=key": value, "train.seed": seed, "train.steps": 5}, read_result(f"{row}_{seed}", "trials", {}))
            for seed in range(3)
            for row, value in (("a", MARKUP), ("b", 1))
        ]


def test_the_files_and_the_report_hold_the_means_and_the_paired_gains(trials, reproduction, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study("mine", "c", study_sheet("mine", "c", trials))
    with (STUDIES / "mine.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["set"], row["metric"]) == ("Set5", "ssim")]
    ssim = [trial.result.scores.sets["Set5"].methods["model"].means["ssim"] for trial in trials]
    a, b = ssim[::2], ssim[1::2]
    assert [row["row"] for row in rows] == [f"'=key={MARKUP}", "'=key=1", f"'=key=1 minus =key={MARKUP}"]
    assert [float(rows[1][key]) for key in ("mean", "spread", "seeds")] == pytest.approx([np.mean(b), stats.tstd(b), 3])
    assert [float(rows[2][key]) for key in ("low", "high")] == pytest.approx(
        stats.ttest_rel(b, a).confidence_interval()
    )
    assert rf"{np.mean(b):.4f} $\pm$ {stats.tstd(b):.4f}" in (STUDIES / "mine.tex").read_text("utf-8")

    monkeypatch.setattr("jdsr.report.study.STUDIES", STUDIES.resolve())
    monkeypatch.chdir(reproduction)
    page = render_report("p", [read_result("c", "x4", {})])
    assert "Study mine" in page and f"± {stats.tstd(b):.4f}" in page and "<img src=x" not in page
    assert "Study mine" not in render_report("p", [read_result("d", "x4", {})])


def test_runs_that_are_no_seeds_of_one_another_are_refused(trials):
    first, second = trials[0], trials[2]
    with pytest.raises(JdsrError, match="same settings and seed"):
        study_sheet("s", "e", [first, first])
    edited = dataclasses.replace(second.result, record=second.result.record.model_copy(update={"own_code": "other"}))
    with pytest.raises(JdsrError, match="differ in your code"):
        study_sheet("s", "e", [first, Trial(second.asked, edited)])


def test_rows_on_other_pictures_leave_gaps_and_say_so(trials, reproduction):
    with contextlib.chdir(reproduction):
        other = Trial({"dataset": "x4", "patches.size": 8}, read_result("c", "x4", {}))
    sheet = study_sheet("s", "e", [Trial({"dataset": "trials"}, trials[0].result), other])
    head, first, second, difference = sheet.grids[0].texts()
    assert [first[0], second[0]] == ["dataset=trials", "dataset=x4"] and "not the models' alone" in sheet.markdown()
    assert [bool(row[head.index("Set14")]) for row in (first, second, difference)] == [False, True, False]


def test_a_fall_is_a_gain_where_lower_is_better():
    fall = Gain(mean=-0.02, interval=(-0.03, -0.01))
    assert Column("lpips", True).gain_cell(fall) == Cell("-0.0200", "[-0.0300, -0.0100]", "better")
    assert Column("ssim").gain_cell(fall).tone == "worse"


def test_names_stay_text_in_latex():
    text = Sheet("", "a\n\\end", "", [Grid(["[a_b] & 5%"], [[Cell("\\input{x} $^~#<--")]])], []).latex()
    assert text.startswith("% a \\textbackslash{}end\n") and "\n{}[a\\_b] \\& 5\\% \\\\\n" in text
    assert r"{}\textbackslash{}input\{x\} \$\textasciicircum{}\textasciitilde{}\#$<$-{}- \\" in text
