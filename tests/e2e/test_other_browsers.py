"""A visit to the page in Firefox and in WebKit. test_page.py goes through all of it in Chromium."""

import shutil

import pytest
from agent_model import TEMPLATE
from harness import Server, wait_until
from isolation import run_isolated
from scripted_model import write_scripted_model
from tenants import write_tenants
from test_page import CODE, HOSTILE, REPLIES, SCREENSHOTS, THOUGHT
from webdriver import ENTER, Firefox, WebKit

pytestmark = pytest.mark.full


def visit(browser, flags, folder):
    """Gives what the page showed. No reply is looked at before it has ended."""

    def ask(text, turn):
        page.click("#prompt")
        page.type(text + ENTER)
        page.texts(f".reply:nth-child({2 * turn}):not([aria-busy])")

    def look(view):
        page.screenshot(SCREENSHOTS / f"{browser.__name__.lower()}-{view}.png")
        overflow = "document.documentElement.scrollWidth > innerWidth"
        seen["overflows"] = seen.get("overflows") or page.evaluate(overflow)

    seen = {}
    server = Server(flags, folder / "log")
    page = browser(folder)
    page.command("Navigate", url=server.url)
    page.texts("dialog h2")
    page.type("wrong" + ENTER)
    seen["refusal"] = page.texts("#key-error:not(:empty)")
    page.type("key-ann" + ENTER)
    wait_until(lambda: page.texts("#account") == ["ann"], "the tenant's name")

    ask("Fibonacci", 1)
    seen["markdown"] = page.texts(".answer pre, .answer strong")
    page.click("summary")
    seen["reasoning"] = page.texts(".reasoning p")
    ask("Show markup", 2)
    seen["markup"] = page.texts(".reply:last-child .answer")
    seen["injected"] = page.evaluate("document.querySelectorAll('[src=x], main script').length")
    look("chat")

    page.click("[href='#status']")
    seen["charts"] = page.texts(".chart h3")
    seen["usage"] = page.texts("#usage tbody tr > *")[:2]
    look("status")
    return seen


@pytest.mark.parametrize("browser", [Firefox, WebKit])
def test_a_tenant_signs_in_chats_and_sees_its_usage(browser, tmp_path):
    if not shutil.which(browser.program):
        pytest.skip(f"there is no {browser.program}")
    SCREENSHOTS.mkdir(exist_ok=True)
    model = write_scripted_model(tmp_path / "poet.gguf", REPLIES, TEMPLATE)
    flags = ["-m", model, "-t", 1, "-c", 4096, *write_tenants(tmp_path / "ternd.yaml", ann={})]
    assert run_isolated(visit, browser, flags, tmp_path) == {
        "refusal": ["The server does not know this key."],
        "markdown": ["linear time", CODE],
        "reasoning": [THOUGHT],
        "markup": [HOSTILE],
        "injected": 0,
        "overflows": False,
        "charts": ["Output", "Prompts", "Queue", "Cache"],
        "usage": ["ann", "2"],
    }
