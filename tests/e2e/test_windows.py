"""The zip for Windows and its service, under Wine. tests/windows/run.sh runs these."""

import contextlib
import hashlib
import os
import pty
import re
import select
import socket
import struct
import subprocess
import termios
import zipfile
from pathlib import Path

import openai
import pytest
from commands import refuse, run, succeed
from harness import PATIENCE_SECONDS, REPOSITORY, clean_environment, wait_until
from lavapipe import on_lavapipe
from mock_hub import MockHub
from tenants import key_hash

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        "WINDOWS_PACKAGE" not in os.environ, reason="`tests/run.sh windows` runs it"
    ),
]

DRIVE = Path(os.environ.get("WINEPREFIX", "")) / "drive_c"
SERVICE_DATA = DRIVE / "ProgramData/ternd"
OBJDUMP = REPOSITORY / "build/windows-tools/gcc/bin/x86_64-w64-mingw32-objdump"
WINDOWS_OWN = re.compile(
    r"(api-ms-win-.*|advapi32|bcrypt|crypt32|dnsapi|iphlpapi|kernel32|mswsock|secur32|shell32|user32"
    r"|winmm|wldap32|ws2_32)\.dll"
)
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def wine(*arguments):
    command = [os.environ["WINE"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def on_linux(path):
    """Where a path that Windows gave lies."""
    drive, rest = path.strip().replace("\\", "/").split(":/")
    return Path({"C": DRIVE, "Z": "/"}[drive], rest)


@pytest.fixture(scope="module")
def unzipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zip") / "我的 程序"
    with zipfile.ZipFile(os.environ["WINDOWS_PACKAGE"]) as archive:
        archive.extractall(folder)
    (top,) = folder.iterdir()
    return top


@pytest.fixture(scope="module")
def program(unzipped, tmp_path_factory):
    """It finds no DLL but those beside it and Wine's own."""
    script = tmp_path_factory.mktemp("launcher") / "ternd"
    script.write_text(f'#!/bin/sh\nexec "$WINE" "{unzipped}/ternd.exe" "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture
def hub(tmp_path):
    with contextlib.closing(MockHub(tmp_path / "模型 缓存")) as hub:
        yield hub


def test_the_zip_has_every_library_but_those_of_windows(unzipped):
    files = [unzipped / "ternd.exe", *unzipped.glob("*.dll")]
    headers = subprocess.check_output([OBJDUMP, "-p", *files], text=True)
    needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)", headers)}
    bundled = {file.name.lower() for file in files[1:]}
    assert {name for name in needed if not WINDOWS_OWN.fullmatch(name)} == bundled


def test_each_library_has_its_licence(unzipped):
    makers = {
        "comerr|gssapi|k5sprt|krb5": "krb5", "icu": "icu", "jpeg": "libjpeg-turbo",
        "libcrypto|libssl": "openssl", "libcurl": "libcurl", "libexif": "libexif",
        "libpng": "libpng", "libpq": "postgresql", "libsharpyuv|libwebp": "libwebp",
        "libssh2": "libssh2", "msvcp|vcruntime": "vc14_runtime", "pcre2": "pcre2",
        "psl": "libpsl", "zlib": "zlib", "zstd": "zstd",
    }  # fmt: skip
    for library in unzipped.glob("*.dll"):
        if library.name != "sqlite3.dll":  # it is in the public domain
            (maker,) = (name for start, name in makers.items() if re.match(start, library.name))
            assert list(unzipped.glob(f"licenses/{maker}*")), library.name


def test_no_wide_vector_moves_as_if_the_stack_were_aligned(unzipped):
    """Windows aligns a stack to 16 bytes, and such a crash may not show under Wine."""
    pipeline = (
        f"'{OBJDUMP}' -d --no-show-raw-insn '{unzipped}/ternd.exe' | grep '%[yz]mm.*(\\|(.*%[yz]mm'"
    )
    with_memory = subprocess.check_output(pipeline, shell=True, text=True)
    assert "vmovups" in with_memory
    assert not re.findall(r"vmov(?:ap[sd]|dqa\d*) .*", with_memory)[:5]


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_it_pulls_a_real_model_into_a_chinese_folder_and_serves_it(
    start_server, program, hub, device
):
    if "REAL_MODEL" not in os.environ:
        pytest.skip("SmolLM2-135M could not be downloaded")
    hub.repositories["Owner/Smol"] = {"smol-Q8_0.gguf": Path(os.environ["REAL_MODEL"]).read_bytes()}
    env = hub.env | (on_lavapipe(is_recent=True)["env"] if device == "vulkan" else {})
    flags = ["-hf", "Owner/Smol", "--device", device, "-c", 256, "-np", 1]
    server = start_server(*flags, env=env, program=program)
    reply = server.client.chat.completions.create(
        model="smol", messages=QUESTION, temperature=0, max_tokens=8
    )
    assert "Paris" in reply.choices[0].message.content
    assert ("llvmpipe" in server.log()) == (device == "vulkan")
    assert len(hub.cached("smol-Q8_0.gguf")) == 1


def test_downloads_and_state_go_under_local_app_data(start_server, program, hub, tiny_model):
    hub.repositories["Owner/Tiny"] = {"tiny-Q8_0.gguf": tiny_model.read_bytes()}
    env = hub.env | {"CACHE_DIRECTORY": "", "STATE_DIRECTORY": ""}
    base = on_linux(wine("cmd", "/c", "echo %LOCALAPPDATA%")) / "ternd"
    pulled = on_linux(succeed("pull", "Owner/Tiny", env=env, program=program))
    assert pulled.is_relative_to(base / "cache") and pulled.exists()
    server = start_server("-hf", "Owner/Tiny", "-t", 1, env=env, program=program)
    assert on_linux(server.wait_for_log("recorded in (.*)")[1]).parent == base / "state"


def test_a_tilde_is_the_users_profile(program, tiny_model, tmp_path):
    profile = on_linux(wine("cmd", "/c", "echo %USERPROFILE%"))
    (profile / "tiny.gguf").write_bytes(tiny_model.read_bytes())
    (tmp_path / "ternd.yaml").write_text("model:\n  path: ~/tiny.gguf\n")
    report = succeed("check-config", "--config", tmp_path / "ternd.yaml", program=program)
    assert on_linux(re.search(r"model.path: (\S+)", report)[1]) == profile / "tiny.gguf"


def test_a_hub_cannot_name_another_drive(program, hub):
    hub.repositories["Owner/Bad"] = {"C:/model-Q8_0.gguf": b"GGUF"}
    assert "unsafe name" in refuse("pull", "Owner/Bad", env=hub.env, program=program)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("quote", ["", "'"])
def test_settings_as_notepad_and_powershell_save_them(
    program, tiny_model, tmp_path, encoding, quote
):
    model = tmp_path / "new café" / "tiny.gguf"
    model.parent.mkdir()
    model.write_bytes(tiny_model.read_bytes())
    path = "Z:" + str(model).replace("/", "\\")
    settings = tmp_path / "设置.yaml"
    settings.write_text(f"model:\n  path: {quote}{path}{quote}\n", encoding, newline="\r\n")
    report = succeed("check-config", "--config", settings, program=program)
    assert path in report and "not checked" not in report


def test_a_console_takes_and_shows_unicode(program, tiny_model):
    """The tiny model has a token for each byte, so the prompt's length shows what arrived."""
    terminal, console = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], console)
    command = [program, "run", "-m", tiny_model, "-t", "1", "-n", "1", "-c", "64"]
    screen = b""

    def shows(pattern):
        nonlocal screen
        if select.select([terminal], [], [], 0.1)[0]:
            screen += os.read(terminal, 4096)
        return re.search(
            pattern, re.sub(r"\x1b\[[\d;?]*\w|\s", "", screen.decode(errors="replace"))
        )

    def length_of(text):
        nonlocal screen
        screen = b""
        os.write(terminal, f"{text}\r".encode())
        return int(wait_until(lambda: shows(r"(\d{3,})tokens.*afresh.*>"), "the refusal")[1])

    with subprocess.Popen(command, env=clean_environment(), **streams) as process:
        try:
            wait_until(lambda: shows("quits.>"), "the prompt")
            # Until Wine's first read, Linux would turn the Enter key into a line feed.
            wait_until(lambda: not termios.tcgetattr(console)[0] & termios.ICRNL, "a raw terminal")
            assert length_of("模型" * 30) - length_of("模型" * 20) == len(("模型" * 10).encode())
            assert shows("模型模型")
            os.write(terminal, b"/exit\r")
            assert process.wait(PATIENCE_SECONDS) == 0
        finally:
            process.kill()


class Service:
    def __init__(self, program, model):
        self.program = program
        self.model = model
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def control(self, action):
        return succeed("service", action, program=self.program)

    def configure(self, key, more=""):
        text = (
            f"model:\n  path: Z:{self.model}\nengine:\n  threads: 1\nserver:\n  port: {self.port}\n"
            f"tenants:\n  - name: a\n    keys: ['{key_hash(key)}']\n{more}"
        )
        (SERVICE_DATA / "ternd.yaml").write_text(text, "utf-16", newline="\r\n")

    def complete(self, key, **options):
        url = f"http://127.0.0.1:{self.port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=direct)
        return client.completions.create(model="m", prompt="a", **{"max_tokens": 2} | options)

    def log(self):
        return (SERVICE_DATA / "logs/ternd.log").read_text()


@pytest.fixture
def service(program, tiny_model):
    run("service", "uninstall", program=program)  # after a run that was cut short
    subprocess.run(["rm", "-rf", SERVICE_DATA], check=True)
    service = Service(program, tiny_model)
    service.control("install")
    yield service
    service.control("uninstall")
    assert not (DRIVE / "Program Files/ternd").exists() and (SERVICE_DATA / "ternd.yaml").exists()
    assert "not installed" in refuse("service", "start", program=program)


def test_the_service_answers_reloads_drains_and_stops(service, program):
    service.configure("first")
    service.control("start")
    assert service.complete("first").usage.prompt_tokens > 0

    service.configure("second")
    service.control("reload")
    with pytest.raises(openai.AuthenticationError):
        service.complete("first")
    service.configure("third", more="nonsense: 1\n")
    assert "nonsense" in refuse("service", "reload", program=program)

    service.configure("second")
    chunks = service.complete(
        "second", max_tokens=500, stream=True, extra_body={"ignore_eos": True}
    )
    next(chunks)
    service.control("stop")
    assert [chunk.choices[0].finish_reason for chunk in chunks][-1] == "length"
    assert "stopping" in service.log()
    with pytest.raises(openai.APIConnectionError):
        service.complete("second")
    assert "not running" in refuse("service", "reload", program=program)
    usage = succeed("usage", "--state-dir", SERVICE_DATA / "state", program=program)
    assert re.search(r"(?m)^a +2 ", usage), usage


def test_it_is_registered_under_an_account_of_its_own(service, unzipped):
    entry = wine("reg", "query", r"HKLM\System\CurrentControlSet\Services\ternd")
    assert r"NT SERVICE\ternd" in entry
    assert r'"C:\Program Files\ternd\ternd.exe" service run' in entry
    numbers = struct.unpack("<5I", hashlib.sha1("TERND".encode("utf-16-le")).digest())
    sid = "-".join(map(str, ["S-1-5-80", *numbers]))
    assert sid.encode() in (unzipped / "ternd.exe").read_bytes()
    assert all(path.stat().st_mode & 0o007 == 0 for path in [SERVICE_DATA, SERVICE_DATA / "state"])


def test_a_failed_start_names_its_cause(service, program):
    assert "model" in refuse("service", "start", program=program).split("did not start")[1]


def test_installing_again_upgrades_a_running_service(service):
    service.configure("key")
    service.control("start")
    service.control("install")
    assert service.log().count("listening on") == 2
    assert service.complete("key").usage.prompt_tokens > 0


def test_the_log_is_rotated(service):
    logs = SERVICE_DATA / "logs"
    for number in range(1, 5):
        (logs / f"ternd.log.{number}").write_text(str(number))
    service.configure("key")
    service.control("start")
    os.truncate(logs / "ternd.log", 16 << 20)
    wait_until(lambda: (logs / "ternd.log").exists() and "listening" not in service.log(), "a log")
    service.control("reload")
    service.control("stop")
    assert "reloaded" in service.log() and "listening" in (logs / "ternd.log.1").read_text()
    assert [(logs / f"ternd.log.{number}").read_text() for number in (2, 3, 4)] == ["1", "2", "3"]
    assert len(list(logs.iterdir())) == 5
