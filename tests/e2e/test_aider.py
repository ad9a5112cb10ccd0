"""aider, as PyPI has it, edits a file through the default model."""

import json
import os
import subprocess

import pytest

MODEL = "openai/ternd"
AIDER_SECONDS = 1800

# Python runs this before aider. Whatever would leave the machine is recorded, and fails.
GUARD = """
import os, sys

def guard(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["CONTACTS"], "a") as contacts:
        print(host, file=contacts)
    if host != "127.0.0.1":
        raise OSError(f"{host} is not loopback")

sys.addaudithook(guard)
"""

# So small a model goes on to copy aider's examples and its reminder of the format. The reminder is
# therefore given once, and the reply ends with the first file.
CAP = {"max_tokens": 200, "stop": ["```\n\n"]}

FILES = {
    "sitecustomize.py": GUARD,
    ".gitconfig": "[user]\nname = test\nemail = test@localhost\n",
    # With these, aider does not look the model's prices up.
    ".aider.model.metadata.json": json.dumps(
        {MODEL: {"max_input_tokens": 4096, "litellm_provider": "openai", "mode": "chat"}}
    ),
    ".aider.model.settings.yml": json.dumps(
        [{"name": MODEL, "reminder": "none", "extra_params": CAP}]
    ),
}
FLAGS = [
    "--no-check-update",
    "--no-analytics",
    "--no-show-release-notes",
    "--no-auto-commits",
    "--no-gitignore",
    "--no-detect-urls",
    "--no-pretty",
    "--yes-always",
]


@pytest.mark.full
@pytest.mark.skipif("AIDER" not in os.environ, reason="$AIDER does not name the aider program")
def test_aider_makes_a_one_line_edit(start_server, pull_model, tmp_path):
    server = start_server("-m", pull_model("HuggingFaceTB/SmolLM2-1.7B-Instruct"), "-c", 4096)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    repository = tmp_path / "repository"
    repository.mkdir()
    (repository / "config.py").write_text('HOST = "localhost"\nPORT = 8000\nDEBUG = False\n')
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path),
        "CONTACTS": str(tmp_path / "contacts"),
        "BROWSER": "true",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "OPENAI_API_BASE": f"{server.url}/v1",
        "OPENAI_API_KEY": "unused",
    }

    def run(*command):
        result = subprocess.run(
            command,
            cwd=repository,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=AIDER_SECONDS,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run("git", "init")
    run("git", "add", "config.py")
    run("git", "commit", "-m", "Start")
    task = "In config.py, change PORT from 8000 to 9000."
    output = run(os.environ["AIDER"], "--model", MODEL, *FLAGS, "--message", task, "config.py")
    edited = (repository / "config.py").read_text().splitlines()
    assert edited == ['HOST = "localhost"', "PORT = 9000", "DEBUG = False"], output
    assert set((tmp_path / "contacts").read_text().split()) == {"127.0.0.1"}
