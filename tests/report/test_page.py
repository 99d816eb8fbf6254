import base64
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import math
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from jdsr.base.layout import REPORT
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.evaluation.scores import Gain, read_scores
from jdsr.report.charts import ERROR_RAMP, Axis, Chart, Series, crop_addresses, error_map, short_number
from jdsr.report.page import render_report
from jdsr.report.published import x4_figures
from jdsr.report.results import CURVE_POINTS, compare, read_result
from jdsr.report.tables import gain_cell, score_rows
from jdsr.task import Task
from tests.helpers import ROOT


@pytest.fixture
def results(project):
    with contextlib.chdir(project):
        yield [read_result(*names, {}) for names in [("joint", "mosaics"), ("first", "x4"), ("second", "x4")]]


def changed(result, **changes):
    return dataclasses.replace(result, scores=result.scores.model_copy(update=changes))


def as_real_set14(result):
    return changed(result, sets={"mine": result.scores.sets["Set5"].model_copy(update={"benchmark": "Set14"})})


def test_the_page_is_small_and_refers_to_nothing_outside(project):
    page = (project / REPORT).read_text(encoding="utf-8")
    assert len(page) < 500_000
    assert page.count('class="slider"') <= 3 * 3
    assert all(address.startswith(("data:", "#")) for address in re.findall(r'(?:src|href)="([^"]*)', page))
    assert str(project) not in page and "<img src=x" not in page
    metrics = json.loads((project / "results/first/evaluate/metrics.json").read_text())
    assert f">{metrics['Set5']['model']['ssim']:.4f}</span></td>" in page


def test_only_a_demonstration_is_labelled_as_one(results):
    assert "A demonstration." in render_report("p", results)
    assert "demonstration" not in render_report("p", [changed(result, demonstration=False) for result in results])


def test_experiments_share_a_table_only_under_one_protocol(results):
    _, x4 = compare(results)
    assert x4.set_names == ["Set5", "valid"]
    assert [row.name for row in score_rows(x4, "Set5")] == ["bicubic", "first", "second"]
    assert len(compare([results[1], changed(results[2], settings=EvaluateSettings(protocol="rgb"))])) == 2


@pytest.mark.parametrize(
    ("interval", "pictures", "tone"),
    [
        ((0.1, 2), 5, "better"),
        ((-0.1, 2), 50, "unsure"),
        ((0.1, 2), 4, "unsure"),
        (None, 1, "unsure"),
        ((-2, -1), 5, "worse"),
    ],
)
def test_a_gain_is_coloured_only_where_it_is_sure(interval, pictures, tone):
    assert gain_cell(Gain(mean=np.mean(interval or 1), interval=interval), pictures).tone == tone


def test_the_page_names_what_each_figure_is(project, results):
    page, (_, set_name, example) = (project / REPORT).read_text(encoding="utf-8"), results[0].examples()[0]
    baseline, model, truth = np.hsplit(np.asarray(Image.open(results[0].folder / example.file)), 3)
    before, after = (peak_signal_noise_ratio(truth, crop) for crop in (baseline, model))
    whole = results[0].scores.sets[set_name].methods["model"].psnr[int(example.picture[-1])]
    assert re.search(rf"this crop {before:.2f} → {after:.2f} dB; whole picture \S+ → {whole:.2f} dB", page)
    assert "3 pictures: too few for a reliable interval" in page
    assert "<dt>train.batch</dt> <dd>8</dd>" in page and "kind: folder, path: pictures/Set5" in page


@pytest.mark.parametrize(("start", "steps"), [(28, [0, 10]), (35, [0, 10]), (7, [10])])
def test_a_curve_shows_step_0_unless_that_is_random(results, start, steps):
    history = [{"step": 0, "validation_psnr": start}, {"step": 10, "validation_psnr": 30}]
    assert [step for step, _ in dataclasses.replace(results[0], history=history).curve("validation_psnr")] == steps


def test_markers_never_hide_each_other():
    points = [(1000, 30)] * 9 + [(1001, 30.01), (10, 25)]
    chart = Chart([Series("", "", [point], str(number)) for number, point in enumerate(points)], "", "", "x")
    badges = chart.badges()
    assert min(math.dist(one[2], other[2]) for one, other in itertools.combinations(badges, 2)) > 18
    assert badges[-1][1] == badges[-1][2]


def test_the_scores_of_format_1_are_shown_as_the_ensembles(results, tmp_path):
    shutil.copy(ROOT / "tests/evaluation/scores_format_1.json", tmp_path / "scores.json")
    scores = read_scores(tmp_path)
    for example in scores.sets["valid"].examples:
        (tmp_path / example.file).parent.mkdir(exist_ok=True)
        Image.new("RGB", (9, 3)).save(tmp_path / example.file)
    assert "first, self-ensemble" in render_report(
        "p", [dataclasses.replace(results[1], scores=scores, folder=tmp_path)]
    )


def test_published_rows_follow_the_pictures_and_not_their_name(results):
    assert "LPCN-SR+" not in render_report("p", [results[1]])
    page = render_report("p", [as_real_set14(results[1])])
    assert re.search(
        r"LPCN-SR\+ <span class=\"tag\">paper's</span></th>\s*<td[^>]*>28.12</td><td[^>]*>0.7686</td>", page
    )


@pytest.mark.parametrize(
    "change",
    [
        {"settings": EvaluateSettings(protocol="rgb")},
        {"settings": EvaluateSettings(protocol="luma", shave=0)},
        {"settings": EvaluateSettings(protocol="luma", crop=128)},
        {"task": Task(scale=2)},
        {"task": Task(scale=4, shrink="progressive")},
        {"task": Task(scale=4, cfa="RGGB")},
        {"task": Task(scale=4, blur=1)},
    ],
)
def test_published_rows_need_the_papers_task_and_protocol(results, change):
    assert x4_figures(changed(as_real_set14(results[1]), **change).scores, "mine") == {}


def test_the_joint_papers_figures_are_context_for_its_task_alone(results):
    assert "not comparable" in render_report("p", results[:1])
    assert "FlexISP" not in render_report("p", results[1:])


def test_a_run_with_no_test_set_and_no_usable_history_still_renders(results):
    result = changed(results[1], sets={"valid": results[1].scores.sets["valid"]})
    page = render_report("p", [dataclasses.replace(result, history=[{"step": 1, "loss": float("nan")}])])
    assert 'class="slider"' in page and "nan," not in page


def test_crops_are_shown_without_loss(results):
    file = results[0].folder / results[0].scores.sets["valid"].examples[0].file
    addresses = crop_addresses(file)
    parts = (base64.b64decode(addresses[name].split(",")[1]) for name in ("baseline", "model", "truth"))
    assert np.array_equal(np.hstack([Image.open(io.BytesIO(part)) for part in parts]), Image.open(file))


def test_error_maps_have_one_scale_for_either_sign():
    truth = np.full((1, 4, 3), 100, np.uint8)
    output = np.array([100, 76, 124, 255], np.uint8).repeat(3).reshape(1, 4, 3)
    assert np.array_equal(error_map(output, truth)[0], np.array(ERROR_RAMP)[[0, 2, 2, 4]])


def test_dvc_gets_short_tables_without_blanks(project):
    for kind in ("loss", "validation_psnr", "gain"):
        rows = list(csv.DictReader((project / REPORT.with_name("plots") / kind / "first.csv").read_text().splitlines()))
        assert 100 < len(rows) <= CURVE_POINTS
        assert np.isfinite([float(row[kind]) for row in rows]).all()


def test_missing_results_say_what_to_run(results):
    with pytest.raises(JdsrError, match="dvc repro"):
        read_result("untrained", "x4", {})


@given(st.lists(st.floats(-1e4, 1e7).map(lambda value: round(value, 6)), min_size=1), st.booleans())
def test_an_axis_holds_every_value(values, log):
    axis = Axis("", values, 50, 350, log)
    assert all(50 <= axis.place(value) <= 350 for value in values)
    assert 2 <= len(axis.ticks) <= 9


def test_short_numbers():
    assert list(map(short_number, [0, 696, 999_999, 28_630_531])) == ["0", "696", "1M", "28.6M"]
