"""Pages in a real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = (375, 1280)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


def program(*names):
    """CI must have it. Elsewhere the test is skipped without it."""
    found = next(filter(None, map(shutil.which, names)), None)
    if not found and not os.environ.get("CI"):
        pytest.skip(f"needs {names[0]} on the path")
    assert found
    return found


@contextmanager
def opened(folder, width, served=None):
    """Fails on a page that scrolls sideways, raises, opens a dialog, or reaches past the folder.

    `served` is the address of a server that stands for the folder.
    """
    chromium, requests, faults = program("chromium", "chromium-browser"), [], []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))

        def visit(file):
            page.goto(file.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width, file.name

        yield page, visit
    assert faults == []
    assert requests
    assert all(url.startswith(served or folder.as_uri()) for url in requests)
