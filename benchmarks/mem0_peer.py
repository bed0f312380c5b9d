"""mem0 at its quickest: pgvector, no LLM, the same small model as ours, behind bare FastAPI routes with no token.

The arguments are its database's URL and the file of the model's weights.
"""

import socket
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mem0 import Memory

MODEL = "Xenova/all-MiniLM-L6-v2"

TextEmbedding.add_custom_model(
    MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), dim=384, model_file=f"onnx/{sys.argv[2]}"
)
memory = Memory.from_config(
    {
        "vector_store": {
            "provider": "pgvector",
            "config": {"connection_string": sys.argv[1], "embedding_model_dims": 384},
        },
        "embedder": {"provider": "fastembed", "config": {"model": MODEL}},
        # It must be configured, and with `infer=False` is never called.
        "llm": {"provider": "openai", "config": {"api_key": "unused"}},
    }
)
app = FastAPI()


@app.get("/memories")
def get_all(user_id: str, limit: int) -> JSONResponse:
    return JSONResponse(memory.get_all(filters={"user_id": user_id}, top_k=limit))


@app.get("/search")
def search(q: str, user_id: str, limit: int) -> JSONResponse:
    return JSONResponse(memory.search(q, filters={"user_id": user_id}, top_k=limit))


@app.post("/memories")
def add(body: dict[str, Any]) -> JSONResponse:
    messages = [{"role": "user", "content": text} for text in body["texts"]]
    return JSONResponse(memory.add(messages, user_id=body["user_id"], metadata=body.get("metadata"), infer=False))


listener = socket.create_server(("127.0.0.1", 0))
print(f"mem0 is running at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=75)).run([listener])
