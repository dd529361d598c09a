"""The two pages in headless Chromium: `make test-browser`."""

import json
import re
import shutil
import subprocess

import pandas as pd
import pytest
from conftest import reviewed, study_in

from fundus_jax.data import synthetic

pytestmark = pytest.mark.browser
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "Install chromium and poppler-utils."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        yield page
    assert not errors


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    own, other = (synthetic.write_cohort(home, size, 64, size) for size in (150, 30))
    settings = {
        "tasks": "glaucoma,vcdr",
        "sweep.onh": 40,
        "sweep.periphery": 30,
        "sweep.seeds": 3,
        "train.epochs": 1,
        "controls": True,
        "data.external": other,
        "data.unrelated_ids": f"{other.parent.name}-{other.stem}",
    }
    return (study_in(home)(own, settings=settings) / "report.html").as_uri()


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 664)])
def test_the_verdict_is_on_the_first_screen_and_nothing_is_cut_off(page, report, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(report)
    answer = page.locator(".answer").first
    box = answer.bounding_box()
    assert box["y"] + box["height"] <= height
    assert re.search(
        r"95% interval.*have glaucoma and \d+ do not.*caveat", answer.inner_text(), re.S
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_printed_report_holds_every_cell(page, report, paper, tmp_path):
    page.goto(report)
    page.pdf(
        path=tmp_path / "report.pdf", format=paper, margin=dict.fromkeys(("left", "right"), "1cm")
    )
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
    printed, tables = re.sub(r"[\s-]", "", text).casefold(), page.locator("tr").all_text_contents()
    assert len(tables) > 50
    assert not [row for row in tables if re.sub(r"[\s-]", "", row).casefold() not in printed]


def test_a_correction_survives_a_reload_and_reaches_photos_csv(page, study, rows, tmp_path):
    name = '=<img src=x onerror="alert(1)">#.png'
    shutil.copy(rows.image[8], tmp_path / name)
    rows.loc[8, "image"], rows.loc[[8, 9], "patient"] = name, "MRN-4711"
    rows.loc[20, "glaucoma"], sides = "", pd.read_csv(study(rows, "prepare") / "photos.csv").eye
    workdir = study(rows, "prepare")

    def searched():
        page.goto((workdir / "review.html").as_uri())
        page.keyboard.press("/")
        page.keyboard.type("mrn-47")
        assert page.locator("figure").count() == 2
        return page.locator("figure", has_text="row 10,")

    figure = searched()
    assert name in figure.inner_text() and "1 excluded: no glaucoma label" in page.inner_text(
        "body"
    )
    figure.locator("figcaption img").click()  # the cup's close-up is no place for a disc
    assert "corrected" not in figure.inner_text()
    figure.locator(".picture img").click(position={"x": 128, "y": 64})
    page.keyboard.press("s")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    page.wait_for_function("document.querySelector('dialog img').naturalWidth == 96")
    assert page.locator("dialog .picture img").bounding_box()["width"] > 400
    page.keyboard.press("u")

    def saved():
        assert searched().locator(".mark").is_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Save").click()
        download.value.save_as(tmp_path / "corrections.csv")
        return (tmp_path / "corrections.csv").read_text()

    first = saved()
    study(rows, "prepare", settings={"data.corrections": tmp_path / "corrections.csv"})
    photos = pd.read_csv(workdir / "photos.csv")
    assert (photos.disc_x[8], photos.disc_y[8]) == (48, 24) and photos.eye[8] != sides[8]
    assert photos.reason[9] == "marked ungradable in the review"
    page.evaluate("localStorage.clear()")  # as on another computer
    assert sorted(saved().splitlines()) == sorted(first.splitlines())


def test_the_review_of_twenty_thousand_rows_draws_one_page_and_searches_all(page, study, rows):
    file = study(rows, "prepare") / "review.html"
    many = reviewed(file.parent).sample(20_000, replace=True, random_state=0)
    many = many.assign(patient=[f"p{number // 2}" for number in range(20_000)])
    data = json.dumps({**json.loads(many.to_json(orient="split")), "storage": ""})
    data = data.replace('"data":', '"rows":')
    file.write_text(re.sub(r'(?<=id="data">).*(?=</script>)', lambda _: data, file.read_text()))
    page.goto(file.as_uri())
    assert page.locator("figure").count() == 120 and "of 167" in page.inner_text("#place")
    page.get_by_role("searchbox").fill("p9999")
    assert page.locator("figure").count() == 2
    print(
        page.evaluate("performance.timing.loadEventEnd - performance.timing.navigationStart"), "ms"
    )
