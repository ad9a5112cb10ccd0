"""The page at /, in headless Chromium. It leaves screenshots in the build's screenshots/."""

import json
import re
import urllib.parse

import pytest
from agent_model import TEMPLATE
from browser import SHIFT, Browser, find_chromium
from harness import BUILD_DIR, wait_until
from picture_files import data_url, encoded, pattern, saved, square
from raw_http import post
from scripted_model import write_scripted_model
from tenants import bearer, write_tenants

MARKUP = "<img src=x onerror=alert(1)>"
THOUGHT = "A loop will do, and it needs no recursion."
CODE = (
    "def fibonacci(n):\n    a, b = 0, 1\n    for _ in range(n):\n        a, b = b, a + b"
    "  # a comment that is long enough to be scrolled on a phone\n    return a"
)
ANSWER = (
    f"This takes **linear time** and two variables:\n\n```python\n{CODE}\n```\n\n"
    "1. It starts from `0` and `1`.\n2. Each turn moves the pair *one place* along."
)
HOSTILE = f"{MARKUP} <script>alert(2)</script> [a](javascript:alert(3)) ![b](http://b.invalid/b)"
STORY = "Once upon a time" + ", and again" * 160
REPLIES = {
    "Fibonacci": f"<think>{THOUGHT}</think>{ANSWER}",
    "Show markup": f"<think>{MARKUP}</think>{HOSTILE}",
    "Tell a story": STORY,
    "Thank you": "You are welcome.",
}
DESKTOP, PHONE = (1200, 860), (390, 800)
SCREENSHOTS = BUILD_DIR / "screenshots"
PREFIX, REQUEST_ID = "/team/llm", "job/7?<b>#"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("page") / "poet.gguf", REPLIES, TEMPLATE)


@pytest.fixture(scope="module")
def site(start_module_server, model):
    """Each of its tenants but the admin has sent a request."""
    tenants = {"ops": {"admin": True}, "research": {}, MARKUP: {}}
    tenants["spent"] = {"limits": {"tokens_per_day": 1}}
    config = write_tenants(model.with_suffix(".yaml"), **tenants)
    flags = ["-m", model, "-t", 1, "-c", 4096, "--kv-cache-tokens", 8192]
    server = start_module_server(*config, *flags)
    for name, tokens in [("research", 130), (MARKUP, 70), ("spent", 5)]:
        body = {"prompt": [7] * tokens, "max_tokens": 3, "ignore_eos": True}
        assert server.request("POST", "/v1/completions", body, bearer(name))[0] == 200
    return server


def status(site, tenant):
    return site.request("GET", "/v1/status", headers=bearer(tenant))[1]


def test_the_page_needs_no_key_but_its_data_does(site):
    assert site.request("GET", "/", headers={})[1].startswith("<!doctype html>")
    assert site.request("GET", "/web/main.js", headers={})[0] == 200
    assert site.request("GET", "/web/absent.js", headers={})[0] == 404
    assert site.request("POST", "/", headers={})[0] == 405
    assert site.request("GET", "/v1/status", headers={})[0] == 401


def test_a_tenants_status_says_nothing_of_the_others(site):
    own = {"tenant": MARKUP, "running": 0, "waiting": 0, "cache_tokens": 64}
    own |= {"prompt_tokens": 70, "completion_tokens": 3}
    fixed = {"model": "poet", "slots": 8, "cache_capacity_tokens": 8192}
    assert status(site, MARKUP) == fixed | {"tenant": MARKUP, "admin": False, "data": [own]}
    rows = status(site, "ops")["data"]
    assert [row["tenant"] for row in rows] == ["ops", "research", MARKUP, "spent"]
    assert rows[2] == own
    assert "/status outcome=ok" not in site.log()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = find_chromium()
    if not program:
        pytest.skip("there is no Chromium (Ubuntu has it only as a snap); name one in $CHROMIUM")
    SCREENSHOTS.mkdir(exist_ok=True)
    with Browser(program, tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def page(browser, site):
    """The page as it first opens. No test may make it fail or reach beyond its server."""
    browser.events.clear()
    browser.emulate(*DESKTOP)
    browser.open(site.url)
    yield browser
    browser.evaluate("sessionStorage.clear(), localStorage.clear()")
    assert browser.reported("Runtime.exceptionThrown") == []
    entries = [event["entry"] for event in browser.reported("Log.entryAdded")]
    assert [entry for entry in entries if entry["source"] == "security"] == []
    urls = [event["request"]["url"] for event in browser.reported("Network.requestWillBeSent")]
    assert {urllib.parse.urlsplit(url).hostname for url in urls} <= {"127.0.0.1", None}


def enter(page, text):
    page.type(text)
    page.press("Enter")


def sign_in(page, tenant):
    page.wait_for_texts("dialog h2")
    enter(page, f"key-{tenant}")
    wait_until(lambda: page.texts("#account") == [tenant], "the tenant's name")


def ask(page, text):
    enter(page, text)
    page.wait_for_texts(".reply:last-child:not([aria-busy])")


def sent_messages(page):
    requests = [event["request"] for event in page.reported("Network.requestWillBeSent")]
    return json.loads([each for each in requests if "postData" in each][-1]["postData"])["messages"]


def tab_to(page, selector):
    for _ in range(20):
        page.press("Tab")
        if page.evaluate(f"document.activeElement.matches({json.dumps(selector)})"):
            return
    pytest.fail(f"Tab never reaches {selector}")


def offer_file(page, kind, name, file, mime="image/png"):
    """As a paste or a drop does."""
    event = {"paste": "ClipboardEvent", "drop": "DragEvent"}[kind]
    page.evaluate(
        f"{{ const bytes = Uint8Array.from(atob('{encoded(file)}'), (c) => c.charCodeAt(0));"
        "const data = new DataTransfer();"
        f"data.items.add(new File([bytes], {json.dumps(name)}, {{ type: '{mime}' }}));"
        "const fields = { bubbles: true, clipboardData: data, dataTransfer: data };"
        f"document.getElementById('prompt').dispatchEvent(new {event}('{kind}', fields)) }}"
    )


def test_pictures_are_pasted_dropped_and_sent(page, start_server, make_tiny_model, model):
    seeing = make_tiny_model("llama", "q8_0", "pictures")
    flags = ["--mmproj", make_tiny_model("idefics3", "f16"), "-c", 1024, "-t", 1, "-n", 8]
    page.open(start_server("-m", seeing, *flags).url)
    page.wait_for_texts("#attach")
    files = [saved(square("red", (320, 200))), saved(pattern()), saved(pattern(seed=2))]
    for count, (kind, file) in enumerate(zip(["paste", "drop", "drop"], files, strict=True), 1):
        offer_file(page, kind, MARKUP, file)
        page.wait_for(f"document.querySelectorAll('#pictures img').length == {count}")
    page.click("#pictures li:last-child button")
    ask(page, "What is in these?")
    *pictures, text = sent_messages(page)[0]["content"]
    assert [part["image_url"]["url"] for part in pictures] == [data_url(file) for file in files[:2]]
    assert text == {"type": "text", "text": "What is in these?"}
    assert page.evaluate(
        "[...document.querySelectorAll('.shown img')].map(i => i.naturalWidth)"
    ) == [320, 96]
    assert not page.texts("#pictures li") and not page.texts(".reply .error")

    offer_file(page, "paste", "b.png", files[2])
    page.wait_for_texts("#pictures li")
    offer_file(page, "drop", "a.pdf", b"%PDF", "application/pdf")
    assert "a.pdf is not a PNG" in page.wait_for_texts("#picture-error")[0]
    page.screenshot(SCREENSHOTS / "pictures.png")
    page.emulate(*PHONE, "dark")
    page.screenshot(SCREENSHOTS / "pictures-phone.png")

    page.emulate(*DESKTOP)
    page.open(start_server("-m", model, "-c", 4096, "-t", 1).url)
    page.wait_for_texts("#model:not(:empty)")
    offer_file(page, "paste", "b.png", files[2])
    assert page.wait_for_texts("#picture-error") == ["This model reads text only."]
    assert not page.texts("#attach")


def test_an_open_server_asks_for_no_key(page, start_server, model):
    page.open(start_server("-m", model, "-c", 4096, "-t", 1).url)
    page.wait_for_texts("#model:not(:empty)")
    ask(page, "Thank you")
    assert page.texts(".answer, dialog, #account, #picker") == ["You are welcome."]


def test_a_wrong_key_is_asked_for_again_and_a_right_one_is_kept(page, site):
    page.wait_for_texts("dialog h2")
    enter(page, "wrong")
    assert page.wait_for_texts("#key-error") == ["The server does not know this key."]
    sign_in(page, "research")
    assert page.evaluate("localStorage.length") == 0
    page.open(site.url)
    assert page.wait_for_texts("#account") == ["research"]
    page.click("#account")
    page.click("#forget")
    page.wait_for_texts("dialog h2")
    assert page.evaluate("sessionStorage.length") == 0


def test_another_tenants_key_starts_a_new_chat(page):
    sign_in(page, "research")
    ask(page, "Thank you")
    assert page.texts(".answer") == ["You are welcome."]
    page.click("#account")
    sign_in(page, "ops")
    assert page.texts(".answer") == []


def test_a_conversation_from_the_keyboard(page):
    sign_in(page, "research")
    page.type("Fibonacci,")
    page.press("Enter", SHIFT)
    ask(page, "please")
    assert page.texts(".answer pre, .answer strong") == ["linear time", CODE]
    assert page.texts("pre .keyword") == ["def", "for", "in", "return"]
    assert re.fullmatch(r"[\d,.]+ tokens/s", page.texts(".reply footer span")[0])

    assert page.texts(".reasoning p") == []
    tab_to(page, "summary")
    page.press("Enter")
    assert page.texts(".reasoning p") == [THOUGHT]
    tab_to(page, ".copy")
    page.press("Enter")
    wait_until(lambda: page.texts(".copy") == ["Copied"], "the copy")

    tab_to(page, "#prompt")
    ask(page, "Thank you")
    assert sent_messages(page) == [
        {"role": "user", "content": "Fibonacci,\nplease"},
        {"role": "assistant", "content": ANSWER, "reasoning_content": THOUGHT},
        {"role": "user", "content": "Thank you"},
    ]
    tab_to(page, "#new-chat")
    page.press("Enter")
    ask(page, "Thank you")
    assert len(sent_messages(page)) == len(page.texts(".reply")) == 1

    tab_to(page, "[href='#status']")
    page.press("Enter")
    assert page.wait_for_texts(".chart h3") == ["Output", "Prompts", "Queue", "Cache"]


@pytest.fixture
def slow_network(page):
    """At this speed the story takes a minute, however fast the model is."""

    def limit(bytes_a_second):
        speeds = {"downloadThroughput": bytes_a_second, "uploadThroughput": -1}
        page.call("Network.emulateNetworkConditions", offline=False, latency=0, **speeds)

    sign_in(page, "research")
    limit(2000)
    yield
    limit(-1)


@pytest.mark.parametrize("control", ["button", "key"])
def test_a_reply_shows_as_it_streams_and_can_be_stopped(page, slow_network, control):
    enter(page, "Tell a story")
    page.wait_for_texts(".answer p")
    assert page.wait_for_texts("footer span")[0].endswith(" tokens/s")
    assert page.texts("#send, #stop") == ["Stop"]
    if control == "button":
        page.click("#stop")
    else:
        page.press("Escape")
    assert page.wait_for_texts(".reply:not([aria-busy]) footer") == ["Stopped"]
    [shown] = page.texts(".answer")
    assert STORY.startswith(shown) and 0 < len(shown) < len(STORY)
    assert page.texts("#send, #stop") == ["Send"]
    wait_until(
        lambda: any(event["canceled"] for event in page.reported("Network.loadingFailed")),
        "the request to be cancelled",
    )


def test_a_refusal_is_shown_and_the_question_handed_back(page):
    sign_in(page, "spent")
    ask(page, "Thank you")
    assert "tokens a day is spent" in page.texts(".reply .error")[0]
    assert page.evaluate("document.getElementById('prompt').value") == "Thank you"


def test_model_output_and_tenant_names_stay_text(page):
    sign_in(page, MARKUP)
    ask(page, f"Show markup {MARKUP}")
    page.click("summary")
    assert page.texts("#turns p, .question") == [f"Show markup {MARKUP}", MARKUP, HOSTILE]
    page.click("[href='#status']")
    assert page.wait_for_texts("#usage tbody th") == [MARKUP]
    assert page.texts("#scope") == [f"Only {MARKUP}"]
    assert page.evaluate("document.querySelectorAll('[src=x], main script, main a').length") == 0


def test_the_policy_forbids_markup_from_strings(page):
    with pytest.raises(AssertionError, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")
    page.reported("Log.entryAdded")
    page.events.clear()  # this violation was intended


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a *b* **c `d`** e_f_g", "<p>a <em>b</em> <strong>c <code>d</code></strong> e_f_g</p>"),
        ("2 * 3 * 4, `**a**` \\*", "<p>2 * 3 * 4, <code>**a**</code> *</p>"),
        ("## A\n> b\n\n---", "<h3>A</h3><blockquote><p>b</p></blockquote><hr>"),
        ("3. a\n   - b\n\n4. c", "<ol><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p>"),
        ("a|b\n-|-\n1|2", "<th>a</th><th>b</th></tr></thead><tbody><tr><td>1</td><td>2</td>"),
        ("- a\n  ````\n  ```\n   b", "<pre><code>```\n b</code></pre></figure></li>"),
        ("[a](https://a.invalid)", "<p><a>a</a></p>"),
        (">" * 5000, "&gt;</p></blockquote>"),
    ],
    ids=["spans", "not spans", "blocks", "lists", "table", "open fence", "link", "deep"],
)
def test_markdown(browser, site, source, expected):
    if not browser.evaluate(f"location.origin == '{site.url}'"):
        browser.open(site.url)
    markup = browser.evaluate(
        f"import('./web/markdown.js').then(module => module.renderMarkdown({json.dumps(source)})"
        ".map(node => node.outerHTML).join(''))"
    )
    assert expected in re.sub(r' \w+="[^"]*"', "", markup)


def test_an_admin_sees_everyones_usage_and_load(page, site):
    sign_in(page, "ops")
    page.click("[href='#status']")
    page.evaluate("period.value = '', period.dispatchEvent(new Event('change'))")
    assert {"research", MARKUP, "spent"} <= set(page.wait_for_texts("#usage tbody th"))
    assert page.texts("#usage tbody tr:last-child > *") == ["spent", "1", "5", "0", "3", "8"]
    assert float(page.texts(".chart .violet b")[0]) > 0

    def output_plot():
        return page.evaluate("document.querySelector('.chart svg').ariaLabel")

    assert output_plot().endswith("a peak of 0")
    body = {"prompt": "Thank you"}
    assert site.request("POST", "/v1/completions", body, bearer("research"))[0] == 200
    wait_until(lambda: not output_plot().endswith("a peak of 0"), "the plot to rise")


@pytest.fixture(scope="module")
def box(start_module_server, model, tiny_model, make_tiny_model):
    """A server of several models, under a prefix."""
    bard = write_scripted_model(model.with_name("bard.gguf"), {"Thank you": "Adieu."})
    tenants = {"ops": {"admin": True}, "research": {}, MARKUP: {}}
    flag, path = write_tenants(model.with_name("box.yaml"), **tenants)
    models = [
        {"name": "embed", "path": str(make_tiny_model("bert", "f16"))},
        {"name": "random", "path": str(tiny_model)},
        {"name": "poet", "path": str(model), "default": True, "context": 1024},
        {"name": "bard", "path": str(bard), "load": "on_demand", "context": 1024},
    ]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"models": models}))
    return start_module_server(flag, path, "-t", 1, "-np", 1, "--api-prefix", PREFIX)


def test_the_chat_picks_a_model_and_the_status_shows_it_loaded(page, box):
    page.open(box.url + PREFIX)
    sign_in(page, "research")
    options = page.evaluate("[...picker.options].map(option => option.text)")
    assert options == ["random", "poet", "bard (not loaded)"]
    ask(page, "Thank you")
    assert page.texts("#model, .answer") == ["poet", "You are welcome."]
    page.evaluate("picker.value = 'bard', picker.dispatchEvent(new Event('change'))")
    ask(page, "Thank you")
    page.wait_for("picker.selectedOptions[0].text == 'bard'")
    assert page.texts("#model, .answer") == ["bard", "You are welcome.", "Adieu."]
    page.screenshot(SCREENSHOTS / "picker.png")
    page.click("[href='#status']")
    assert page.wait_for_texts("#models .loaded h3") == ["embed", "random", "poet", "bard"]


def start_unread_request(server, tenant):
    """It cannot finish, since nothing reads its stream."""
    body = {"model": "random", "prompt": "a", "n": 128, "logprobs": 20, "ignore_eos": True}
    body |= {"max_tokens": 4000, "stream": True}
    headers = f"x-api-key: key-{tenant}\r\nx-request-id: {REQUEST_ID}\r\n".encode()
    connection = server.connect()
    connection.sendall(
        post(f"{PREFIX}/v1/completions".encode(), json.dumps(body).encode(), headers=headers)
    )
    assert connection.recv(100).startswith(b"HTTP/1.1 200")
    return connection


def test_an_admin_stops_one_of_two_tenants_requests(page, box):
    page.open(f"{box.url}{PREFIX}/#status")
    sign_in(page, "ops")
    assert page.texts("#requests p") == ["Nothing is running or queued."]
    with start_unread_request(box, MARKUP), start_unread_request(box, "research"):
        wait_until(lambda: page.texts("#requests bdi") == [MARKUP, "research"], "both rows")
        assert page.texts("#requests code") == [REQUEST_ID] * 2
        assert page.texts("#requests [data-label=Model]") == ["random"] * 2
        for name, size in [("phone", PHONE), ("desktop", DESKTOP)]:
            page.emulate(*size)
            page.evaluate("document.getElementById('requests').scrollIntoView({block: 'end'})")
            page.screenshot(SCREENSHOTS / f"{name}-requests.png")
            assert page.evaluate("document.getElementById('status-view').scrollWidth") <= size[0]

        tab_to(page, "#requests button")
        age = page.texts("#requests [data-label=Age]")
        wait_until(lambda: page.texts("#requests [data-label=Age]") != age, "a later poll")
        page.press("Enter")  # the button has kept the focus
        wait_until(lambda: page.texts("#requests bdi") == ["research"], "the row to go")
        _, listed = box.request("GET", f"{PREFIX}/v1/requests", headers=bearer("ops"))
        assert [request["tenant"] for request in listed["data"]] == ["research"]


@pytest.mark.parametrize(
    ("name", "size", "scheme"), [("desktop", DESKTOP, "light"), ("phone", PHONE, "dark")]
)
def test_both_views_fit_the_screen(page, name, size, scheme):
    def check(view, container):
        page.screenshot(SCREENSHOTS / f"{name}-{view}.png")
        for node in ("document.documentElement", f"document.querySelector('{container}')"):
            assert page.evaluate(f"{node}.scrollWidth") <= size[0]

    page.emulate(*size, scheme)
    red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).color"))[0])
    assert (red > 128) == (scheme == "dark")
    page.wait_for_texts("dialog h2")
    check("key", "dialog")
    sign_in(page, "ops")
    check("welcome", "#scroller")
    ask(page, "How do I compute Fibonacci numbers?")
    check("chat", "#scroller")
    assert page.evaluate("send.getBoundingClientRect().bottom") <= size[1]
    page.click("[href='#status']")
    page.wait_for_texts("#usage table")
    check("status", "#status-view")
