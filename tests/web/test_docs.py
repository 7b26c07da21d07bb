"""The API's page in a real browser, whose fixture fails on an error or a request to another host."""

from playwright.async_api import expect

from tests.support.browser import page  # noqa: F401
from tests.support.service import serving


async def test_the_page_works_without_any_other_host(page, tmp_path):  # noqa: F811
    (tmp_path / "models").mkdir()
    async with serving(tmp_path, {"http": {"port": 0}}) as api:
        await page.goto(f"{api.service.web.url}/docs")
        await expect(page.get_by_text("OAS 3.1")).to_be_visible()
        await page.get_by_text("/healthz").click()
        await page.get_by_role("button", name="Try it out").click()
        await page.get_by_role("button", name="Execute").click()
        await expect(page.locator(".live-responses-table")).to_contain_text("alive")
        assert (await api.get("/docs/redoc.standalone.js")).status_code == 404
