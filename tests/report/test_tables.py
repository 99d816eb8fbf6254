"""The papers' tables and the tables over seeds."""

import contextlib
import dataclasses
import json
import re

import numpy as np
import pytest
from scipy import stats

import stages.results
from jdsr.base.layout import REPORT
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.report.page import leading_sheets, render_report
from jdsr.report.results import compare, read_result
from jdsr.report.tables import Cell, Grid, Sheet
from tests.evaluation.project import X4, photographs, write_dataset, write_params, write_training


@pytest.fixture(scope="module")
def results(reproduction):
    experiments = json.loads((reproduction / "params.yaml").read_text())["active"]["experiments"]
    with contextlib.chdir(reproduction):
        return {name: read_result(name, entry["dataset"], {}) for name, entry in experiments.items()}


@pytest.fixture(scope="module")
def tables(reproduction):
    return {
        each["table"]: each["rows"] for each in json.loads((reproduction / "report/tables.json").read_text())["tables"]
    }


def method(result, set_name, name="model"):
    return result.scores.sets[set_name].methods[name]


def changed(result, **changes):
    return dataclasses.replace(result, scores=result.scores.model_copy(update=changes))


def scoring(result, **psnr):
    """The result, as if its model had these scores on these sets."""
    result = changed(result, sets={name: each.model_copy(deep=True) for name, each in result.scores.sets.items()})
    for name, value in psnr.items():
        method(result, name).psnr[:] = np.broadcast_to(value, len(method(result, name).psnr)).tolist()
    return result


def test_only_the_papers_networks_fill_its_table(tables, results):
    rows = {row["row"]: row for row in tables["x4"]}
    filled = {name: row["experiments"] for name, row in rows.items() if "experiments" in row}
    assert filled == {"SRCNN": ["c"], "LPCN-SR": ["f"], "LPCN-SR+": ["g"]} and len(tables["x4"]) == 7
    set14, ours = rows["LPCN-SR+"]["sets"]["Set14"], method(results["g"], "Set14")
    assert set14["paper"] == {"psnr": 28.12, "ssim": 0.7686, "seconds": 2.39, "gain": 2.12}
    assert [set14[key] for key in ("psnr", "ssim", "seconds")] == pytest.approx(
        [ours.means["psnr"], ours.means["ssim"], np.mean(ours.seconds)]
    )
    assert "paper" not in rows["SRCNN"]["sets"]["Urban100"] and "psnr" not in rows["ESPCN"]["sets"]["Set5"]


def test_a_budget_includes_the_starts(reproduction):
    assert "| 50 x 8, 0.1 min, after f's 50 x 8, 0.1 min |" in (reproduction / "report/tables.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("psnr", "verdict"),
    [
        ((31.436, 27.98, 28), "| PSNR reached |"),
        ((31.434, 27.98, 28), "| PSNR reached only on Set14, BSD100 |"),
        ((31, 27, 27), "not reached"),
    ],
)
def test_the_papers_psnr_is_reached_as_exactly_as_it_is_stated(results, psnr, verdict):
    (sheet,) = leading_sheets([scoring(results["f"], **dict(zip(("Set5", "Set14", "BSD100"), psnr, strict=True)))])
    assert verdict in sheet.markdown()


def test_a_demonstration_or_another_protocol_fills_no_table(results):
    chosen = [results[name] for name in "fjk"]
    assert [sheet.key for sheet in leading_sheets(chosen)] == ["x4", "joint", "filter_arrays"]
    assert not leading_sheets([changed(result, demonstration=True) for result in chosen])
    assert not leading_sheets([changed(results["f"], settings=EvaluateSettings(protocol="rgb"))])
    assert not leading_sheets(
        [changed(results["j"], task=results["j"].scores.task.model_copy(update={"shrink": "bicubic"}))]
    )


def test_the_joint_margin_is_over_demosaicnet_and_each_srcnn(tables, results):
    margins = {row["shrink"]: row for row in tables["joint"] if "shrink" in row}
    for shrink, rival in {"bicubic": "demosaicnet+h", "progressive": "demosaicnet+i"}.items():
        expected = method(results["j"], "Kodak24").means["psnr"] - method(results["j"], "Kodak24", rival).means["psnr"]
        gain = margins[shrink]["sets"]["Kodak24"]
        assert gain["interval"][0] < gain["mean"] == pytest.approx(expected)
    assert margins["bicubic"]["paper"] == {"mean": 1.3} and margins["progressive"]["paper"] is None
    ahead = {
        name: np.add(method(results["j"], name, "demosaicnet+h").psnr, by)
        for name, by in [("Kodak24", 1.31), ("large", 1.2)]
    }
    text = leading_sheets([scoring(results["j"], **ahead)])[0].markdown()
    assert "| +1.3 | reached only on Kodak24 |" in text and "cut down to width 8" in text


def test_other_filter_arrays_stand_beside_their_classical_baseline(tables, results):
    cygm, xtrans = tables["filter_arrays"]
    assert (cygm["row"], xtrans["row"], list(cygm["sets"])) == ("CYGM", "XTRANS", ["Kodak24"])
    expected = method(results["l"], "McMaster", "bilinear+bicubic").means["psnr"]
    assert xtrans["sets"]["McMaster"]["classical"]["psnr"] == pytest.approx(expected)


def test_seeds_form_one_row_and_rows_are_paired_by_seed(tables, results):
    a, b = ([method(results[f"{row}_{seed}"], "Set5").means["psnr"] for seed in range(3)] for row in "ab")
    first, _, difference = (row for row in tables["seeds"] if row["metric"] == "psnr")
    assert first["experiments"] == ["a_0", "a_1", "a_2"] and difference["row"] == "a minus b"
    assert [first["sets"]["Set5"][key] for key in ("mean", "spread")] == pytest.approx([np.mean(a), np.std(a, ddof=1)])
    expected = pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))
    assert tuple(difference["sets"]["Set5"]["interval"]) == expected
    shuffled = [results[name] for name in ("a_0", "a_1", "a_2", "b_2", "b_0", "b_1")]
    sheet = leading_sheets(shuffled)[-1]
    assert sheet.data[2]["sets"]["Set5"]["interval"] == expected and "network.pooling (2 and 1)" in sheet.markdown()


def test_a_repeated_seed_is_no_second_seed(results):
    (comparison,) = compare([results["a_0"], dataclasses.replace(results["a_0"], name="again")])
    assert [variant.label for variant in comparison.variants] == ["a_0", "again"]


def test_a_failed_training_is_flagged_before_all_else(reproduction):
    page = (reproduction / REPORT).read_text(encoding="utf-8")
    assert page.count("</strong> its 29.80 dB") == 1
    assert page.index("The training of e failed") < page.index("<table")
    assert page.count('class="slider"') <= 3 * 12


def test_names_stay_text_in_markdown():
    text = Sheet("", "<b>", "", [Grid(["a|b\nc"], [[Cell("[x](y) *z*")]])], []).markdown()
    assert text == "## \\<b\\>\n\n| a\\|b c |\n|---|\n| [x]\\(y) \\*z\\* |"


def test_every_metric_and_every_degraded_set_is_in_the_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def worst(output, truth):\n    return abs(output - truth).max()\n")
    write_dataset("x4", X4, {"valid": photographs(1, 24), "Set5": photographs(2, 24)})
    plain = {"protocol": "luma", "degradations": {"rough": [{"name": "quantise", "bits": 3}]}}
    own = plain | {"metrics": [{"file": "mine.py", "name": "worst", "lower_is_better": True}]}
    params = write_params(tmp_path, {"plain": ("x4", plain), "own_0": ("x4", own), "own_1": ("x4", own)})
    for seed, name in enumerate(("plain", "own_0", "own_1")):
        write_training(name, X4, seed=seed, network={"name": "srcnn"})
        stages.results.run_evaluate(params, name)
    results = [read_result(name, "x4", {}) for name in ("plain", "own_0", "own_1")]
    for result in results:
        result.scores.sets["Set5"] = result.scores.sets["Set5"].model_copy(update={"benchmark": "Set5"})

    def worst(set_name, name="model"):
        return f"{np.mean([method(result, set_name, name).means['worst'] for result in results[1:]]):.4g}"

    papers, seeds = (sheet.grids[-1].texts() for sheet in leading_sheets(results))
    assert papers[0] == ["worst ↓", "Set5"] and [row[1] for row in papers[1:]] == [worst("Set5")]
    assert seeds[0] == ["worst ↓", "Set5", "Set5+rough"] and seeds[1][2].startswith(f"{worst('Set5+rough')} ± ")
    panels = render_report("p", results).split("<summary>")
    (panel,) = (each for each in panels if each.startswith("validation+rough"))
    shown = re.findall(r'data-column="worst ↓">(?:<span class="">(.*?)<)?', panel)
    assert shown == [worst("valid+rough", "bicubic"), "", worst("valid+rough")]
