"""Settings with several models, and what a test can see of them."""

import json
from pathlib import Path
from typing import Any

from commands import succeed
from harness import Server, wait_until


def write_settings(path: Path, settings: dict[str, Any]) -> tuple[str, Path]:
    """Replaces the file in one step, and gives the flag that names it."""
    path.with_suffix(".new").write_text(json.dumps(settings, indent=1, default=str))
    path.with_suffix(".new").replace(path)
    return "--config", path


def tight_memory(model: Path) -> tuple[str, str]:
    """A reserve, and a size of cache of which one fits beside that reserve but not two.

    A cache takes RAM only as it fills, so a test uses little of it.
    """
    flags = ["--models-dir", model.parent, "--reserve-memory", "0MiB", "--json"]
    free = json.loads(succeed("check-config", *flags))["budget"]["bytes"]["RAM"] >> 20
    budget = min(free, 6000)
    return f"{free - budget}MiB", f"{budget * 2 // 3}MiB"


def model_metric(server: Server, name: str, model: str) -> float:
    return server.metric(f"ternd_model_{name}", f'model_name="{model}"')


def wait_until_loaded(server: Server, model: str, is_loaded: bool = True) -> None:
    wait_until(lambda: model_metric(server, "loaded", model) == is_loaded, f"the model {model}")


def answer_of(server: Server, model: str) -> list[float]:
    """Log-probabilities that tell one model's weights from another's."""
    fields = {"prompt": "abc", "max_tokens": 2, "temperature": 0, "logprobs": 1, "ignore_eos": True}
    reply = server.post("/v1/completions", model=model, **fields)
    scores: list[float] = reply["choices"][0]["logprobs"]["token_logprobs"]
    return scores
