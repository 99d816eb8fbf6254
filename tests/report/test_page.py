import base64
import contextlib
import csv
import dataclasses
import io
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jdsr.base.layout import REPORT
from jdsr.errors import JdsrError
from jdsr.evaluation.protocol import EvaluateSettings
from jdsr.report.charts import ERROR_RAMP, Axis, crop_addresses, error_map, short_number
from jdsr.report.page import render_report
from jdsr.report.published import published_rows
from jdsr.report.results import CURVE_POINTS, read_result
from jdsr.report.tables import compare
from jdsr.task import Task


@pytest.fixture
def results(project):
    with contextlib.chdir(project):
        yield [read_result(*names) for names in [("joint", "mosaics"), ("first", "x4"), ("second", "x4")]]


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
    assert f"<td>{metrics['Set5']['model']['ssim']:.4f}</td>" in page


def test_only_a_demonstration_is_labelled_as_one(results):
    assert "A demonstration." in render_report("p", results)
    assert "demonstration" not in render_report("p", [changed(result, demonstration=False) for result in results])


def test_experiments_share_a_table_only_under_one_protocol(results):
    styles = dict.fromkeys(["joint", "first", "second"], "")
    _, x4 = compare(results, styles)
    assert [table.set_name for table in x4.tables] == ["Set5", "valid"]
    assert [row.name for row in x4.tables[0].rows] == ["bicubic", "first", "second"]
    assert len(compare([results[1], changed(results[2], settings=EvaluateSettings(protocol="rgb"))], styles)) == 2


def test_published_rows_follow_the_pictures_and_not_their_name(results):
    assert "LPCN-SR+" not in render_report("p", [results[1]])
    page = render_report("p", [as_real_set14(results[1])])
    assert re.search(r"LPCN-SR\+ <span class=\"tag\">paper's</span></th>\s*<td>28.12</td><td>0.7686</td>", page)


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
    assert published_rows(changed(as_real_set14(results[1]), **change).scores, "mine") == {}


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
        read_result("untrained", "x4")


@given(st.lists(st.floats(-1e4, 1e7).map(lambda value: round(value, 6)), min_size=1), st.booleans())
def test_an_axis_holds_every_value(values, log):
    axis = Axis("", values, 50, 350, log)
    assert all(50 <= axis.place(value) <= 350 for value in values)
    assert 2 <= len(axis.ticks) <= 9


def test_short_numbers():
    assert list(map(short_number, [0, 696, 999_999, 28_630_531])) == ["0", "696", "1M", "28.6M"]
