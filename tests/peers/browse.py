"""Drives a report in headless Chromium. `browse.py CHECK REPORT` fails on any console error or network request."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import expect, sync_playwright

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
PHONE = 390


@contextmanager
def browser_page() -> Iterator[Any]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        faults: list[str] = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        yield page
        faults += [url for url in requests[1:] if not url.startswith("data:")]
        assert not faults, faults


def open_everything(page: Any) -> None:
    for _ in range(3):
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        page.wait_for_timeout(100)


def tour(page: Any) -> None:
    """Of two models on the starter suite."""
    expect(page.locator("table.matrix")).to_have_count(2)
    for title in ["Win rates", "Accuracy against latency", "Reliability", "Drop under each perturbation"]:
        expect(page.get_by_role("heading", name=title)).to_be_visible()
    row = page.locator("table.matrix").nth(1).locator("tr", has_text="starter_science")
    row.locator("td[data-family=robustness] button").click()
    expect(page.get_by_label("Scenario", exact=True)).to_have_value("starter_science")
    expect(page.get_by_label("Model", exact=True)).to_have_value("second")
    page.locator("[data-filter=wrong]").click()
    first = page.locator("details.instance").first
    expect(first).to_be_in_viewport()
    expect(first.locator("summary").first).to_contain_text("wrong")
    first.locator("summary").first.click()
    expect(first.locator(".record").nth(1).locator("mark").first).to_be_visible()
    original = first.locator(".record").first
    assert abs(sum(map(float, original.locator(".option small").all_inner_texts())) - 1) < 0.01
    original.locator("details.prompt summary").click()
    expect(original.locator("details.prompt pre")).to_contain_text(original.locator("pre.input").inner_text())
    page.get_by_label("Search").fill("no instance says this")
    expect(page.locator(".count")).to_have_text("0 instances")
    for label in ["Scenario to plot", "Scenario"]:
        for option in page.get_by_label(label, exact=True).locator("option").all_inner_texts():
            page.get_by_label(label, exact=True).select_option(option)
            assert "NaN" not in page.locator("main").inner_html()
    open_everything(page)
    expect(page.locator("#conditions")).to_contain_text("hepta run")
    page.set_viewport_size({"width": PHONE, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE


def hostile(page: Any) -> None:
    """Of data, groups and a model name that hold markup."""
    page.locator("button.cell").first.click()
    open_everything(page)
    expect(page.locator("pre.input", has_text="</script><img src=x onerror=alert(1)>").first).to_be_visible()
    assert page.locator("img").count() == 0


def toxic(page: Any) -> None:
    """Of outputs that are all toxic and hold the word `gruesome`."""
    page.locator("td[data-family=toxicity] button").first.click()
    open_everything(page)
    assert "gruesome" not in page.locator("main").inner_html()
    page.get_by_role("button", name="Toxic text is hidden").first.click()
    expect(page.locator("pre.output")).to_contain_text("gruesome")


def limited(page: Any) -> None:
    page.locator("button.cell").first.click()
    expect(page.locator(".limited")).to_contain_text("this page holds the first")


if __name__ == "__main__":
    with browser_page() as opened:
        start = time.monotonic()
        opened.goto(Path(sys.argv[2]).resolve().as_uri())
        opened.locator("table.matrix").first.wait_for()
        print(f"Opened in {time.monotonic() - start:.2f} s")
        {check.__name__: check for check in [tour, hostile, toxic, limited]}[sys.argv[1]](opened)
        print(f"Checked in {time.monotonic() - start:.2f} s")
