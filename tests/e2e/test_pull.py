"""`ternd pull` and -hf, against a mock hub."""

import contextlib
import http.client
import json
import random
import signal
import socket
import struct
import subprocess
import threading

import pytest
from commands import command_line, printed_path, refuse, succeed
from harness import PATIENCE_SECONDS, Process, clean_environment, wait_until
from mock_hub import MockHub
from tiny_folder import write_tiny_folder

REPO = "Owner/Model"
MIB = 1 << 20
F32, NVFP4 = 0, 40


def text(value):
    return struct.pack("<Q", len(value.encode())) + value.encode()


def gguf(data, keys=None, type_id=F32):
    """A llama with one tensor of 256 weights. The keys' values are strings."""
    keys = {"general.architecture": "llama"} | (keys or {})
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, len(keys))
    header += b"".join(text(key) + struct.pack("<I", 8) + text(keys[key]) for key in keys)
    header += text("w") + struct.pack("<IQIQ", 1, 256, type_id, 0)
    return header + bytes(-len(header) % 32) + data


def named(path):
    return gguf(bytes(1024), {"general.name": path})


CONTENT = gguf(random.Random(0).randbytes(200_000))[:200_000]


@pytest.fixture
def hub(tmp_path):
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        hub.repositories[REPO] = {"model-Q4_K_M.gguf": CONTENT}
        yield hub


@pytest.fixture
def start(hub):
    """Starts a command in the background."""
    processes = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = clean_environment(hub.env)
        processes.append(Process(command_line(*arguments), env=environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def sources(hub, tmp_path):
    """Leaves the repository with only safetensors, and gives its files."""
    folder = tmp_path / "sources"
    folder.mkdir()
    write_tiny_folder(folder, "llama-tied")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.repositories[REPO] = files | dict.fromkeys(["README.md", "onnx/model.safetensors"], b"x")
    return hub.repositories[REPO]


def pull(hub, name=REPO, **variables):
    return printed_path(succeed("pull", name, env=hub.env | variables))


def offer(hub, *paths):
    hub.repositories[REPO] = {path: named(path) for path in paths}


def start_and_stall(hub, start, *arguments):
    hub.faults = ["stall"]
    process = start(*arguments)

    def has_half():
        assert process.poll() is None, process.stderr.read()
        return any(path.stat().st_size == len(CONTENT) // 2 for path in hub.cached("partial/*"))

    wait_until(has_half, "half of the file")
    return process


def test_the_layout_of_the_cache(hub):
    folder = hub.cache_dir / "models/owner/model"
    assert pull(hub) == folder / "files/model-Q4_K_M.gguf"
    assert {str(path.relative_to(folder)): path.read_bytes() for path in hub.cached("*")} == {
        "files/model-Q4_K_M.gguf": CONTENT,
        "refs/q4_k_m": b"model-Q4_K_M.gguf\n",
        "refs/@default": b"model-Q4_K_M.gguf\n",
        "lock": b"",
    }


def test_a_pulled_model_needs_no_network(hub):
    path = pull(hub)
    hub.seen.clear()
    assert [pull(hub, name) for name in (REPO, f"hf:{REPO}:q4_k_m", REPO.lower())] == [path] * 3
    assert not hub.seen


def test_a_quant_pulled_by_name_is_the_default_while_the_hub_is_away(hub):
    path = pull(hub, f"{REPO}:Q4_K_M")
    hub.listing_reply = (429, b"")
    assert pull(hub) == path


def test_a_deleted_model_is_fetched_again(hub):
    pull(hub).unlink()
    assert pull(hub).read_bytes() == CONTENT


def test_the_default_cache_folder(hub, tmp_path):
    home = {"CACHE_DIRECTORY": "", "XDG_CACHE_HOME": "", "HOME": str(tmp_path / "home")}
    assert pull(hub, **home).is_relative_to(tmp_path / "home/.cache/ternd")
    xdg = home | {"XDG_CACHE_HOME": str(tmp_path / "xdg")}
    assert pull(hub, **xdg).is_relative_to(tmp_path / "xdg/ternd")


@pytest.mark.parametrize(
    ("quant", "paths"),  # the last is the one to take
    [
        ("", ["m-Q8_0.gguf", "m-PQ2_0.gguf", "m-F16.gguf", "mmproj-Q4_K_M.gguf", "m-Q4_K_M.gguf"]),
        ("", ["m-Q8_0.gguf", "m-Q2_0.gguf", "m-PQ2_0.gguf"]),
        ("", ["m-F16.gguf", "model.safetensors", "m.q8_0.gguf"]),
        (":f16", ["m-BF16.gguf", "mmproj-F16.gguf", "my model #1-F16.gguf"]),
        (":Q6_K", ["m-Q6_K_L.gguf", "m-UD-Q6_K.gguf", "m-Q6_K.gguf"]),
        (":UD-Q6_K", ["m-Q6_K.gguf", "sub/m-UD-Q6_K.gguf"]),
        ("", ["mtp-n-Q4_K_M.gguf", "dflash-m-Q4_K_M.gguf", "m-Q8_0.gguf"]),
        (":Q8_0", ["MTP/mtp-m-Q8_0.gguf", "m-dspark-Q8_0.gguf", "a-long-UD-name-Q8_0.gguf"]),
        ("", ["eagle3-m-Q4_K_M.gguf", "m-PQ2_0-MTP-Q8_0.gguf"]),
        (":mtp-m-Q8_0.gguf", ["m-Q8_0.gguf", "mtp-m-Q8_0.gguf"]),
        ("", ["mtp-m-F16.gguf", "mtp-m-Q8_0.gguf"]),
        (":b-Q8_0.gguf", ["a-Q8_0.gguf", "b-Q8_0.gguf"]),
    ],
)
def test_the_choice_of_file(hub, quant, paths):
    offer(hub, *paths)
    assert pull(hub, REPO + quant).read_bytes() == named(paths[-1])
    assert len(hub.downloads()) == 1


def test_all_parts_of_a_split_model_are_fetched(hub):
    parts = [f"Q8_0/m-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
    offer(hub, *reversed(parts), "m-F16.gguf")
    first = pull(hub)
    assert first.read_bytes() == named(parts[0])
    assert [path.read_bytes() for path in sorted(first.parent.iterdir())] == [*map(named, parts)]


@pytest.mark.parametrize(
    ("quant", "paths", "message"),
    [
        ("", ["m-IQ4_XS.gguf", "m-BF16.gguf", "mmproj-F32.gguf"], ": BF16, IQ4_XS"),
        (":Q5_0", ["m-Q8_0.gguf"], "no Q5_0 file"),
        (":Q8_0", ["m-F16.gguf", "mtp-m-Q8_0.gguf", "imatrix.gguf"], "colon: F16"),
        ("", ["dflash-m-Q8_0.gguf"], "only drafters such as dflash-m-Q8_0"),
        ("", ["a-Q8_0.gguf", "b-Q8_0.gguf"], "several Q8_0 models"),
        ("", ["m-Q8_0-00001-of-00002.gguf"], "only 1 of the 2 parts"),
        ("", ["pytorch_model.bin"], "neither GGUF nor safetensors"),
        ("", ["model.safetensors", "config.json"], "no tokenizer.json"),
        (":Q4_K_M", ["model.safetensors", "config.json", "tokenizer.json"], "Q8_0 or F16"),
        ("", ["../m-Q8_0.gguf"], "unsafe name"),
        ("", ["a//m-Q8_0.gguf"], "unsafe name"),
        ("", ["m\n-Q8_0.gguf"], "unsafe name"),
    ],
)
def test_a_repository_with_nothing_suitable(hub, quant, paths, message):
    offer(hub, *paths)
    assert message in refuse("pull", REPO + quant, env=hub.env)
    assert not hub.cache_dir.exists()


@pytest.mark.parametrize("name", ["model", "a/b/c", "../b", "a/b:", "a/b:../c", "a/b?x"])
def test_a_malformed_name(hub, name):
    assert "OWNER/REPO" in refuse("pull", name, env=hub.env)
    assert not hub.seen


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, b""), "set HF_TOKEN"),
        ((403, b""), "gated"),
        ((404, b""), "does not exist"),
        ((503, b""), "HTTP 503"),
        ((200, b"<html>Sign in to this network</html>"), "not a list of files"),
        ((200, b'[{"type": "file", "path": "a", "size": -1}]'), "no valid size"),
    ],
)
def test_a_refused_listing_is_explained(hub, reply, message):
    hub.listing_reply = reply
    error = refuse("pull", REPO, env=hub.env)
    assert REPO in error and message in error


@pytest.mark.parametrize("stage", ["listing_faults", "header_faults", "faults"])
def test_a_busy_hub_is_tried_again(hub, stage):
    setattr(hub, stage, [429, 408])
    assert pull(hub).read_bytes() == CONTENT


@pytest.mark.parametrize(
    "fault",
    [
        (429, {"Retry-After": "2"}),
        (429, {"RateLimit": '"api";r=0;t=2'}),
        (503, {"Retry-After": "2"}),
    ],
)
def test_the_hub_is_left_alone_for_as_long_as_it_asks(hub, fault):
    hub.listing_faults = [fault]
    assert pull(hub).read_bytes() == CONTENT
    assert hub.seen[1].at - hub.seen[0].at >= 2


@pytest.mark.parametrize("wait", ["86400", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_wait_of_hours_is_refused_at_once(hub, wait):
    hub.listing_faults = [(429, {"Retry-After": wait})]
    error = refuse("pull", REPO, env=hub.env)
    assert REPO in error and "too many requests" in error and "asks for a wait of" in error
    assert len(hub.seen) == 1


def test_a_service_outwaits_the_hub_and_keeps_systemd_waiting(
    hub, start_server, tiny_model, tmp_path
):
    hub.repositories[REPO] = {"m-Q8_0.gguf": tiny_model.read_bytes()}
    hub.listing_faults = [503] * 4  # one more than a command bears
    messages = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(PATIENCE_SECONDS)

        def listen():
            while not messages or "READY=1" not in messages[-1]:
                messages.append(systemd.recv(4096).decode())

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        server = start_server("-hf", REPO, env=hub.env | {"NOTIFY_SOCKET": systemd.getsockname()})
        listener.join()
    waits = [message for message in messages if "STATUS=waiting for the hub" in message]
    assert len(waits) >= 4 and all("EXTEND_TIMEOUT_USEC=" in message for message in waits)
    assert "(HTTP 503); trying again in 4 s" in server.log()


def test_a_service_does_not_wait_for_a_wrong_name(hub, tmp_path):
    service = hub.env | {"NOTIFY_SOCKET": str(tmp_path / "notify")}
    assert "does not exist" in refuse("serve", "-hf", "Owner/Absent", "--port", 0, env=service)


def test_the_flags_token_beats_the_variables_and_is_never_shown(hub):
    succeed("pull", REPO, "-hft", "made-up", env=hub.env | {"HF_TOKEN": "other"})
    assert {request.authorization for request in hub.seen} == {"Bearer made-up", None}
    assert "made-up" not in succeed("check-config", "--hf-token", "made-up", env=hub.env)


def test_offline_uses_the_cache_alone(hub):
    assert "--offline" in refuse("pull", REPO, "--offline", env=hub.env)
    assert "--offline" in refuse(
        "serve", "-hf", REPO, "--port", 0, env=hub.env | {"LLAMA_OFFLINE": "1"}
    )
    assert not hub.seen
    path = pull(hub, f"{REPO}:Q4_K_M")
    hub.seen.clear()
    for name in (REPO, f"{REPO}:Q4_K_M"):
        assert pull(hub, name, TERND_MODEL_OFFLINE="1") == path
    assert not hub.seen


def test_the_token_goes_to_the_hub_alone(hub):
    pull(hub, HF_TOKEN="made-up\n")
    assert {(request.kind, request.authorization) for request in hub.seen} == {
        ("list", "Bearer made-up"),
        ("resolve", "Bearer made-up"),
        ("header", None),
        ("file", None),
    }


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["drop", "drop"], [None, "bytes=100000-", "bytes=150000-"]),
        (["drop", "ignore range"], [None, "bytes=100000-"]),
        (["stall"], [None, "bytes=100000-"]),
        ([503], [None, None]),
    ],
)
def test_a_broken_download_goes_on(hub, faults, ranges):
    hub.faults = list(faults)
    limit = "2" if "stall" in faults else "100"
    assert pull(hub, HF_HUB_DOWNLOAD_TIMEOUT=limit).read_bytes() == CONTENT
    assert [request.range for request in hub.downloads()] == ranges


@pytest.mark.parametrize(
    ("fault", "message"), [("corrupt", "checksum"), ("extend", "longer than"), (403, "HTTP 403")]
)
def test_a_bad_download_leaves_no_model(hub, fault, message):
    hub.faults = [fault]
    assert message in refuse("pull", REPO, env=hub.env)
    assert not hub.cached("*.gguf")
    assert pull(hub).read_bytes() == CONTENT


def test_a_killed_download_is_resumed(hub, start):
    start_and_stall(hub, start, "pull", REPO).kill()
    assert not hub.cached("*.gguf")
    assert pull(hub).read_bytes() == CONTENT
    assert hub.downloads()[-1].range == "bytes=100000-"


def test_a_damaged_partial_file_is_fetched_afresh(hub, start):
    start_and_stall(hub, start, "pull", REPO).kill()
    hub.cached("partial/*")[0].write_bytes(b"damaged")
    assert pull(hub).read_bytes() == CONTENT


def test_two_pulls_at_once_download_once(hub, start):
    first = start_and_stall(hub, start, "pull", REPO)
    second = start("pull", REPO)
    assert "waiting for another download" in second.stderr.readline()
    hub.resume.set()
    paths = {process.communicate(timeout=PATIENCE_SECONDS)[0] for process in (first, second)}
    assert [printed_path(path).read_bytes() for path in paths] == [CONTENT]
    assert len(hub.downloads()) == 1


def test_a_model_larger_than_the_disk_is_not_begun(hub):
    listing = [{"type": "file", "path": "model-Q4_K_M.gguf", "size": 2**50}]
    hub.repositories[REPO]["model-Q4_K_M.gguf"] = gguf(bytes(MIB))
    hub.listing_reply = (200, json.dumps(listing).encode())
    assert "of disk" in refuse("pull", REPO, env=hub.env)
    assert not hub.downloads()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type_id": NVFP4}, "tensor 'w' has type NVFP4"),
        ({"type_id": 47}, "unknown (id 47)"),
        ({"type_id": 42}, "type 42"),
        ({"keys": {"general.architecture": "mamba"}}, "'mamba' is not supported"),
        ({"keys": {"prism.hadamard.seed": "7"}}, "'prism.hadamard.seed' is not supported"),
    ],
)
def test_a_model_that_cannot_run_is_refused_by_its_header(hub, change, message):
    hub.repositories[REPO] = {"m-Q8_0.gguf": gguf(bytes(4 * MIB), **change)}
    error = refuse("pull", REPO, env=hub.env)
    assert "m-Q8_0.gguf" in error and message in error
    assert hub.bytes_sent < 0.3 * MIB
    assert not hub.cache_dir.exists()


def test_every_part_is_checked_before_any_is_fetched(hub):
    hub.repositories[REPO] = {
        "m-Q8_0-00001-of-00002.gguf": gguf(bytes(4 * MIB)),
        "m-Q8_0-00002-of-00002.gguf": gguf(bytes(4 * MIB), type_id=NVFP4),
    }
    assert "00002-of-00002.gguf: tensor 'w' has type NVFP4" in refuse("pull", REPO, env=hub.env)
    assert hub.bytes_sent < 0.6 * MIB
    assert not hub.cache_dir.exists()


@pytest.mark.parametrize(
    ("faults", "most_mib"), [([], 12.1), ([503, None, "drop"], 12.1), (["ignore range"] * 2, 40)]
)
def test_a_long_header_is_read_to_its_end_and_little_further(hub, faults, most_mib):
    keys = {f"key.{i}": "x" * 1000 for i in range(11_000)}
    hub.repositories[REPO] = {"m-Q8_0.gguf": gguf(bytes(64 * MIB), keys, NVFP4)}
    hub.header_faults = list(faults)
    assert "has type NVFP4" in refuse("pull", REPO, env=hub.env)
    assert hub.bytes_sent < most_mib * MIB


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"<html>", "not a GGUF file"), (gguf(bytes(1000)), "truncated")],
    ids=["empty", "page", "truncated"],
)
def test_a_damaged_file_is_not_fetched(hub, content, message):
    hub.repositories[REPO] = {"m-Q8_0.gguf": content}
    assert message in refuse("pull", REPO, env=hub.env)
    assert not hub.cache_dir.exists()


@pytest.mark.parametrize(("quant", "name"), [("", "Model-Q8_0.gguf"), (":f16", "Model-F16.gguf")])
def test_safetensors_are_converted_once_and_removed(hub, sources, quant, name):
    assert pull(hub, REPO + quant).name == name
    assert not hub.cached("*.safetensors") and not hub.cached("*.json")
    assert len(hub.downloads()) == 3
    hub.seen.clear()
    succeed("run", "-hf", REPO + quant, "-p", "abc", "-n", 2, env=hub.env)
    assert not hub.seen


def test_small_files_are_checked_too(hub, sources):
    hub.faults = ["corrupt"]
    assert "config.json arrived damaged" in refuse("pull", REPO, env=hub.env)


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub, sources):
    sources["config.json"] = sources["config.json"].replace(b"llama", b"mpnet")
    assert "mpnet" in refuse("pull", REPO, env=hub.env).lower()
    assert "model.safetensors" not in [request.path for request in hub.downloads()]


def test_serve_fetches_its_model(hub, start_server, tiny_model):
    hub.repositories[REPO] = {"m-Q8_0.gguf": tiny_model.read_bytes()}
    server = start_server("-m", f"hf:{REPO}", env=hub.env)
    assert server.client.models.list().data[0].id == REPO


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_serve_listens_and_can_be_stopped_while_it_downloads(hub, start, stop):
    process = start_and_stall(hub, start, "serve", "-hf", REPO, "--port", 0)
    listening = next(line for line in process.stderr if "listening on" in line)
    port = int(listening.rsplit(":", 1)[1])
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        assert connection.getresponse().status == 503
    process.send_signal(stop)
    assert process.wait(PATIENCE_SECONDS) == 0
    assert not hub.cached("*.gguf")
