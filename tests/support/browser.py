"""A headless browser. Playwright is imported on use, so that other tests run without it."""

import shutil
from contextlib import contextmanager

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def expect(subject):
    from playwright import sync_api

    return sync_api.expect(subject)


@contextmanager
def headless_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_OFFLINE
        )
        yield browser
        browser.close()
