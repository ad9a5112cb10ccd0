"""How to run Codex, Claude Code and Crush once, with the settings that docs/clients.md gives."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

KEY = "key-of-this-test"
CONTEXT = 262144  # the scripted model has a token for each byte

Launch = tuple[list[str], dict[str, str]]  # the arguments before the task, and the variables


def read_printed_answer(printed: str, _work: Path) -> str:
    return printed


@dataclass(frozen=True)
class Agent:
    variable: str  # it names the folder that tests/run.sh installs the agent in
    program: str  # a pattern for the program's path in that folder
    configure: Callable[[str, Path], Launch]  # takes the server's URL and the home folder
    # Takes what the program printed, and the folder that it worked in.
    read_answer: Callable[[str, Path], str] = read_printed_answer

    def find_program(self) -> Path:
        """Skips the test if the agent is not installed."""
        if self.variable not in os.environ:
            pytest.skip(f"${self.variable} is not set; `tests/run.sh slow` installs the agents")
        [program] = Path(os.environ[self.variable]).glob(self.program)
        return program


def configure_codex(url: str, home: Path) -> Launch:
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        f"""model = "local"
model_provider = "ternd"
model_context_window = {CONTEXT}

[model_providers.ternd]
name = "ternd"
base_url = "{url}/v1"
env_key = "LOCAL_API_KEY"
wire_api = "responses"
"""
    )
    return ["exec", "--skip-git-repo-check"], {"LOCAL_API_KEY": KEY}


def configure_patching_codex(url: str, home: Path) -> Launch:
    """Codex offers apply_patch only for a model that it knows."""
    arguments, env = configure_codex(url, home)
    return [*arguments, "--model", "gpt-5.5", "--sandbox", "workspace-write"], env


def configure_claude_code(url: str, _home: Path) -> Launch:
    return ["--print"], {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "ANTHROPIC_MODEL": "local",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(CONTEXT),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8192",
    }


def configure_crush(url: str, home: Path) -> Launch:
    model = {"id": "local", "name": "local", "context_window": CONTEXT, "default_max_tokens": 8192}
    provider = {"type": "openai-compat", "base_url": f"{url}/v1", "api_key": KEY, "models": [model]}
    settings = {"providers": {"ternd": provider}, "options": {"disable_provider_auto_update": True}}
    (home / ".config/crush").mkdir(parents=True)
    (home / ".config/crush/crush.json").write_text(json.dumps(settings))
    return ["run", "--quiet"], {}


def read_crush_answer(_printed: str, work: Path) -> str:
    """Crush may exit before it has printed the end of an answer that it has stored."""
    query = "SELECT parts FROM messages WHERE role = 'assistant' ORDER BY rowid DESC"
    with closing(sqlite3.connect(work / ".crush/crush.db")) as database:
        parts = json.loads(database.execute(query).fetchone()[0])
    return "".join(part["data"]["text"] for part in parts if part["type"] == "text")


PACKAGES = "lib/python*/site-packages"
CODEX = Agent("CLIENTS", f"{PACKAGES}/codex_cli_bin/bin/codex", configure_codex)
PATCHING_CODEX = Agent(CODEX.variable, CODEX.program, configure_patching_codex)
CLAUDE_CODE = Agent(
    "CLIENTS", f"{PACKAGES}/claude_agent_sdk/_bundled/claude", configure_claude_code
)
CRUSH = Agent("CRUSH", "bin/crush", configure_crush, read_crush_answer)
