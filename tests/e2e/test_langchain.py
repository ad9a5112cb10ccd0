"""LangChain's structured output and tools."""

from typing import Literal

import openai
import pydantic
import pytest
from agent_model import ANSWER
from harness import PATIENCE_SECONDS
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langsmith import tracing_context


class Verdict(pydantic.BaseModel, extra="forbid"):
    """A judgement."""

    colour: Literal["red", "green"]
    stars: int = pydantic.Field(ge=1, le=5)


@tool
def read(path: str) -> str:
    """Reads a file."""
    return f"int main() {{}} // {path}"


@pytest.fixture(autouse=True)
def no_tracing():
    with tracing_context(enabled=False):
        yield


def chat_model(server, **options):
    return ChatOpenAI(
        base_url=f"{server.url}/v1",
        api_key="unused",
        model="any",
        max_retries=0,
        timeout=PATIENCE_SECONDS,
        http_client=openai.DefaultHttpxClient(trust_env=False),  # never through a proxy
        **options,
    )


@pytest.mark.parametrize("use_responses_api", [False, True])
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_a_random_model_gives_structured_output_turn_after_turn(server, method, use_responses_api):
    model = chat_model(server, temperature=1, use_responses_api=use_responses_api)
    judge = model.with_structured_output(Verdict, method=method, include_raw=True)
    history = []
    for question in ("Judge this.", "And again."):
        history.append(HumanMessage(question))
        result = judge.invoke(history)
        assert isinstance(result["parsed"], Verdict), result
        history.append(result["raw"])
        history += [ToolMessage("Noted.", tool_call_id=c["id"]) for c in result["raw"].tool_calls]


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_a_streamed_exchange_with_tools(agent, use_responses_api):
    model = chat_model(agent, streaming=True, use_responses_api=use_responses_api)
    model = model.bind_tools([read])
    question = HumanMessage("Compare a.c and b.c")
    turn = model.invoke([question])
    assert [call["args"] for call in turn.tool_calls] == [{"path": "a.c"}, {"path": "b.c"}]
    assert model.invoke([question, turn, *map(read.invoke, turn.tool_calls)]).text == ANSWER
