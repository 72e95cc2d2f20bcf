"""A morphologist's jobs, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from leukemia_tf.runs.tables import read_csv


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def new_cells(smears, tmp_path):
    """Under other names than the run knows, which would bring its labels with them."""
    return shutil.copytree(smears, tmp_path / "cells" / "new").parent


def tab(browser, session):
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.on(
        "request",
        lambda request: request.url.startswith("http://127.0.0.1:") or pytest.fail(request.url),
    )
    page.goto(session.address)
    expect(page.locator("#grid .tile").first).to_be_visible()
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_by_keyboard_alone_with_undo_a_reload_and_a_second_tab(
    browser, review, new_cells, tmp_path
):
    with review(new_cells) as session:
        page, other = tab(browser, session), tab(browser, session)
        confirmed, count = page.locator("#grid .confirmed"), page.locator("#grid .tile").count()
        press(page, "Shift+ArrowRight", "Shift+ArrowRight", "2")
        expect(confirmed).to_have_text(["✓ lymphocyte"] * 3)
        press(page, "z")
        expect(confirmed).to_have_count(0)
        press(page, "y")
        expect(page.locator("#confirmed")).to_contain_text("3 of 72")
        # The other tab still shows those three as suggestions, and must not take them back.
        press(other, "a")
        expect(other.locator("#confirmed")).to_contain_text(f"{count} of 72")
        page.reload()
        expect(page.locator("#confirmed")).to_contain_text(f"{count} of 72")
        expect(page.locator("#agreement")).to_contain_text(f"last {count} cells")
        press(page, "x", "Enter")
        expect(page.locator("#detail h2")).to_contain_text("✓ not a cell")
        expect(page.locator("#similar .tile")).to_have_count(8)
    found = read_csv(tmp_path / "out/labels.csv")["label"].value_counts().to_dict()
    assert found == {"blast": count - 3, "lymphocyte": 3}


def test_classes_stay_text_and_a_patients_differential_prints(browser, review, new_cells):
    with review(new_cells) as session:
        page = tab(browser, session)
        press(page, "c")
        page.fill("#naming input", "<img src=x>")
        press(page, "Enter")
        expect(page.locator("#classes")).to_contain_text("<img src=x>")
        press(page, "r")
        page.fill("#naming input", "myeloblast")
        press(page, "Enter")
        expect(page.locator("#classes")).to_contain_text("myeloblast")
        press(page, "p")
        expect(page.locator("#whose")).to_have_text("Differential: patient00")
        expect(page.locator("#confirmed")).to_contain_text("0 of 12")
        page.emulate_media(media="print")
        expect(page.locator("#grid")).to_be_hidden()
        expect(page.locator("#classes small").first).to_contain_text(" to ")


def test_a_runs_own_images_open_with_their_labels(browser, review, smears):
    with review(smears) as session:
        page = tab(browser, session)
        expect(page.locator("#confirmed")).to_contain_text("72 of 72")
        expect(page.locator("#grid .confirmed").first).to_be_visible()


def test_boxes_are_added_moved_and_deleted_and_exported(browser, review, fields, tmp_path):
    with review(fields, fields=True) as session:
        page = tab(browser, session)
        press(page, "Enter")
        boxes = page.locator("#field div")
        expect(boxes).to_have_count(3)
        page.wait_for_function("() => document.querySelector('#field img').complete")
        corner = page.locator("#field").bounding_box()
        page.mouse.move(corner["x"] + 5, corner["y"] + 5)
        page.mouse.down()
        page.mouse.move(corner["x"] + 45, corner["y"] + 45)
        page.mouse.up()
        expect(boxes).to_have_count(4)
        press(page, "ArrowRight", "ArrowRight", "1", "n", "Delete")
        expect(boxes).to_have_count(3)
        press(page, "Escape")
        page.click("#open-export")
        with page.expect_download() as download:
            page.click("text=COCO")
        assert download.value.suggested_filename == "coco.zip"
    [row] = read_csv(tmp_path / "out/labels.csv").to_dict("records")
    assert row["label"] == "blast" and row["x0"] > row["y0"]
