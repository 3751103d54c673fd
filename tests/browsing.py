"""Waiting for a page. Playwright's `wait_for_function` needs `eval`, which the reports forbid."""

# A page answers a new address on `hashchange`, and a new size in the next frames.
_SETTLED = """() => new Promise(done => setTimeout(() =>
    requestAnimationFrame(() => requestAnimationFrame(() => requestAnimationFrame(done)))))"""
_EXPECT_CHANGE = """link => {
    window.followed = link.closest("a").hash === location.hash
        || new Promise(done => addEventListener("hashchange", () => done(), { once: true }));
}"""


def settle(page):
    page.evaluate(_SETTLED)


def follow(link):
    """Clicks a link within the page, and returns once the page has answered."""
    link.evaluate(_EXPECT_CHANGE)
    link.click()
    link.page.evaluate("window.followed")
    settle(link.page)
