"""Which chat template a server uses, and which it refuses."""

import json
import subprocess

import pytest
from harness import PATIENCE_SECONDS, clean_environment
from scripted_model import CHATML, write_scripted_model

CHAT = "/v1/chat/completions"
TALK = [
    {"role": role, "content": content}
    for role, content in [("system", "S"), ("user", "Q"), ("assistant", "A"), ("user", "R")]
]


@pytest.fixture(scope="module")
def unformatted_model(tmp_path_factory):
    """It has no template, and spells its two control tokens in no format's way."""
    path = write_scripted_model(tmp_path_factory.mktemp("plain") / "model.gguf", {}, "")
    path.write_bytes(path.read_bytes().replace(b"<|im_", b"<|xx_"))
    return path


# As the models' makers describe them. This model has no BOS, and its EOS is <|xx_end|>.
FORMATS = {
    "chatml": "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n"
    "<|im_start|>assistant\nA<|im_end|>\n<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n",
    "llama2": "[INST] <<SYS>>\nS\n<</SYS>>\n\nQ [/INST] A <|xx_end|>[INST] R [/INST]",
    "llama3": "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\nQ<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\nR<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "mistral": "[INST] S\n\nQ [/INST] A<|xx_end|>[INST] R [/INST]",
    "gemma": "<start_of_turn>user\nS\n\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
    "<start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_named_template(start_server, unformatted_model, name):
    server = start_server("-m", unformatted_model, "-t", 1, "--chat-template", name)
    assert server.post("/apply-template", messages=TALK)["prompt"] == FORMATS[name]
    roles = ["assistant", "system", "user", "user", "tool", "system", "assistant"]
    odd = [{"role": role, "content": f"text {i}"} for i, role in enumerate(roles)]
    for messages in (odd, odd[1:2]):
        prompt = server.post("/apply-template", messages=messages)["prompt"]
        assert all(message["content"] in prompt for message in messages)


def test_a_model_of_unknown_format_refuses_chat_and_still_completes(
    start_server, unformatted_model
):
    server = start_server("-m", unformatted_model, "-t", 1)
    for path in (CHAT, "/v1/messages", "/v1/responses"):
        status, reply = server.request("POST", path, {"messages": TALK, "input": TALK})
        assert status == 400 and "--chat-template NAME" in reply["error"]["message"]
    server.post("/v1/completions", prompt="Q", max_tokens=1)


def test_a_model_with_chatmls_tokens_gets_chatml_within_the_limits(start_server, tmp_path):
    model = write_scripted_model(tmp_path / "model.gguf", {}, "")
    server = start_server("-m", model, "-t", 1, env={"TERND_LIMITS_TEMPLATE_STEPS": "2000"})
    assert server.post("/apply-template", messages=TALK)["prompt"] == FORMATS["chatml"]
    status, reply = server.request("POST", "/apply-template", {"messages": TALK * 500})
    assert status == 400 and "limits.template_steps" in reply["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it_gives_the_same_prompt(
    start_server, tiny_model, tmp_path, encoding
):
    template = tmp_path / "chat.jinja"
    template.write_text(CHATML + "  \n\n\n ", encoding=encoding, newline="\r\n")
    server = start_server("-m", tiny_model, "-t", 1, "--chat-template-file", template)
    assert server.post("/apply-template", messages=TALK)["prompt"] == FORMATS["chatml"]


def refusal(ternd, *flags):
    result = subprocess.run(
        [ternd, "check-config", *flags],
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert result.returncode == 1, result.stdout
    return result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CHATML.encode("utf-16")[:-1], "UTF-16"),
        (CHATML.encode("utf-16-le"), "UTF-16"),
        ((CHATML + "é").encode("latin-1"), "not in UTF-8"),
        (b"chatml\n", "--chat-template chatml"),
        (json.dumps({"chat_template": CHATML}).encode(), "is JSON"),
        (b"User: {{ .Prompt }}", "line 1"),
        (b"User: {prompt}", "loses or changes"),
        (b"{{ messages[-1].content }}", "several turns"),
        (CHATML.replace("m.content", "m.content | escape").encode(), "loses or changes"),
    ],
    ids=range(9),
)
def test_a_template_file_that_would_garble_prompts_is_refused(
    ternd, tiny_model, tmp_path, content, cause
):
    template = tmp_path / "chat.jinja"
    template.write_bytes(content)
    message = refusal(ternd, "-m", tiny_model, "--chat-template-file", template)
    assert str(template) in message and cause in message


def test_so_is_a_models_own(ternd, tmp_path):
    message = refusal(ternd, "-m", write_scripted_model(tmp_path / "model.gguf", {}, "chatml"))
    assert "loses or changes" in message and "--chat-template" in message
