"""LlamaIndex indexes a folder and answers a question from it. test_retrieval.py runs this.

python answer_from_documents.py openai|ollama URL KEY FOLDER QUESTION
"""

import json
import sys
from typing import Any

from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.embeddings.ollama import OllamaEmbedding
from llama_index.embeddings.openai_like import OpenAILikeEmbedding
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai_like import OpenAILike
from llama_index.postprocessor.jinaai_rerank import JinaRerank


def connect(dialect: str, url: str, key: str) -> tuple[Any, Any]:
    if dialect == "openai":
        access = {"api_base": f"{url}/v1", "api_key": key}
        return (
            OpenAILike(model="chat", is_chat_model=True, temperature=0, **access),
            OpenAILikeEmbedding(model_name="embed", **access),
        )
    headers = {"Authorization": f"Bearer {key}"}
    return (
        Ollama("chat", base_url=url, temperature=0, headers=headers, request_timeout=600),
        OllamaEmbedding("embed", base_url=url, client_kwargs={"headers": headers}),
    )


def main(dialect: str, url: str, key: str, folder: str, question: str) -> None:
    chat_model, embedder = connect(dialect, url, key)
    documents = SimpleDirectoryReader(folder, file_metadata=lambda _: {}).load_data()
    index = VectorStoreIndex.from_documents(documents, embed_model=embedder)
    found = index.as_retriever(similarity_top_k=3).retrieve(question)
    ranker = JinaRerank(model="rank", top_n=1, base_url=f"{url}/v1", api_key=key)
    engine = index.as_query_engine(llm=chat_model, similarity_top_k=3, node_postprocessors=[ranker])
    answer = engine.query(question)
    report = {
        "found": [node.text for node in found],
        "ranked": [node.text for node in answer.source_nodes],
        "answer": str(answer),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
