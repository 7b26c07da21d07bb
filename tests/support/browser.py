"""The system's Chromium, on the operator's screen.

    from tests.support.browser import log_in, page, visit  # noqa: F401

    async def test_it(page):
        async with serving(...) as api:
            await visit(page, api, "#/alarms")
            await expect(page.get_by_text("No alarms")).to_be_visible()

A test fails on a console error, or on a request to another host. A 401, which only leads to the login,
and a connection that breaks are no errors; add other patterns to `page.expected_errors`.
The page's policy forbids `eval`, so wait with `expect` or `until`, not with `wait_for_function`.
"""

import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.service import PASSWORD

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
async def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    errors, addresses = [], set()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = await browser.new_page(viewport={"width": 1920, "height": 1080})
        page.expected_errors = ["status of 401", "net::ERR_(CONNECTION|EMPTY|SOCKET)", "WebSocket connection"]
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        page.on("request", lambda request: addresses.add(request.url))
        page.on("websocket", lambda socket: addresses.add(socket.url))
        yield page
        await browser.close()
    assert not [e for e in errors if not any(re.search(pattern, e) for pattern in page.expected_errors)]
    assert {urlsplit(address).hostname for address in addresses} <= {"127.0.0.1", None}


async def visit(page, api, route="#/"):
    await page.goto(f"{str(api.base_url).rstrip('/')}/{route}")


async def log_in(page, api, role="operator"):
    """Through the form, which is opened unless it is open already. The user is named after the role."""
    await api.as_role(role)
    form = page.get_by_role("dialog", name="Log in")
    if not await form.count():
        await page.locator("#user").get_by_role("button", name="Log in").click()
    await form.get_by_label("Name").fill(role)
    await form.get_by_label("Password").fill(PASSWORD)
    await page.keyboard.press("Enter")
    await expect(page.locator("#user")).to_contain_text(role)
