"""The page as a user meets it: opened from a file, in headless Chromium."""

import base64
import io
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

from jdsr.base.layout import REPORT
from tests.report.conftest import MARKUP

QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def browser(project, tmp_path_factory):
    chromium, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("put chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*QUIET.split(), "window-size=1280,900", "host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    # Alone in another folder, so that it can lean on no other file.
    page = tmp_path_factory.mktemp("alone") / "report.html"
    shutil.copy(project / REPORT, page)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get(page.as_uri())
        yield browser


def test_it_loads_with_no_error_and_no_request(browser):
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 15 and all(widths)
    assert all(line.size["width"] > 100 for line in browser.find_elements(By.CSS_SELECTOR, ".curves polyline"))


def test_names_stay_text(browser):
    assert browser.title == f"{MARKUP} (demonstration): jdsr report"
    assert not browser.find_elements(By.CSS_SELECTOR, "[onerror]")
    for place in ("h1", "#scores summary", ".example figcaption", "#data p"):
        assert MARKUP in browser.find_element(By.CSS_SELECTOR, place).text


def test_dragging_the_slider_uncovers_the_other_picture(browser):
    slider = browser.find_element(By.CLASS_NAME, "slider")
    browser.execute_script("arguments[0].scrollIntoView()", slider)
    side, shots = slider.size["width"], []
    for offset in (-0.45, 0.45):
        webdriver.ActionChains(browser, duration=0).drag_and_drop_by_offset(slider, int(offset * side), 0).perform()
        shot = np.asarray(Image.open(io.BytesIO(slider.screenshot_as_png)))
        shots.append(shot[side // 4 : -side // 4, side // 5 : -side // 5])
    changed = (shots[0] != shots[1]).any(axis=2)
    assert all(half.mean() > 0.5 for half in np.array_split(changed, 2, axis=1))


@pytest.fixture
def large_page(browser, reproduction):
    """The browser on a page of sixteen experiments."""
    address = browser.current_url
    browser.get((reproduction / REPORT).as_uri())
    yield browser
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.get(address)


@pytest.mark.parametrize("width", [390, 770, 1024, 1280])
def test_no_column_is_hidden(large_page, width):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    large_page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    hidden = large_page.execute_script("""
        document.querySelectorAll("details").forEach(part => part.open = true);
        const right = element => element.getBoundingClientRect().right;
        return [...document.querySelectorAll("td:not(:empty)")].filter(cell => !cell.offsetWidth
            || right(cell) > Math.min(right(cell.closest("div, .panel")) + 1, innerWidth)
            || cell.scrollWidth > cell.clientWidth + 1).map(cell => cell.outerHTML)""")
    assert hidden == []
    assert large_page.execute_script("return document.documentElement.scrollWidth") <= width


def test_printing_shows_what_is_folded_and_the_last_column(browser, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("put pdftotext on PATH")
    folded = len(browser.find_elements(By.CSS_SELECTOR, "details:not([open])"))
    (tmp_path / "page.pdf").write_bytes(base64.b64decode(browser.print_page()))
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "page.pdf", "-"], text=True)
    assert len(re.findall(r"\d ms\b", text)) == len(browser.find_elements(By.CSS_SELECTOR, "[data-column='CPU time']"))
    assert "train.batch" in text and "FlexISP" in text
    assert len(browser.find_elements(By.CSS_SELECTOR, "details:not([open])")) == folded > 0


def test_its_links_work_in_a_frame_like_mlflows(large_page, reproduction, tmp_path):
    (tmp_path / "host.html").write_text('<iframe sandbox="allow-scripts" width="1000" height="600"></iframe>')
    large_page.get((tmp_path / "host.html").as_uri())
    large_page.execute_async_script(
        """const [html, done] = arguments, frame = document.querySelector("iframe");
        frame.onload = () => done();
        frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));""",
        (reproduction / REPORT).read_text(encoding="utf-8"),
    )
    large_page.switch_to.frame(0)
    large_page.find_element(By.LINK_TEXT, "Pictures").click()
    assert abs(large_page.execute_script("return document.querySelector('#pictures').getBoundingClientRect().top")) < 2
