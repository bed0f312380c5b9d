"""An embedder behind an OpenAI-compatible `POST /embeddings`."""

import random
import time
from collections.abc import Sequence

import httpx
import numpy as np
from django.utils.http import parse_http_date_safe

from memories.search.embedding import QUERY_TIMEOUT_SECONDS, EmbedderDown, Embedding, identify, unit

BATCH_TIMEOUT_SECONDS = 60.0
_BATCH_ATTEMPTS = 4
_FIRST_WAIT_SECONDS = 0.5
# A longer wait is left to the sweep, so that it does not hold a worker.
_LONGEST_WAIT_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 3600
_ABOUT_THE_TEXTS = (400, 413, 422)
# As OpenAI's own client has it, these and every 5xx are worth another try.
_PASSING = (408, 409, 429)


class RemoteEmbedder:
    # OpenAI takes 2,048 texts and 300,000 tokens in one request; 128 passages cannot reach either.
    batch_size = 128

    def __init__(self, model: str, url: str, key: str) -> None:
        self.id = identify(f"{url} {model}".encode())
        self._model = model
        self._client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"} if key else {})

    def embed(self, texts: Sequence[str]) -> list[Embedding]:
        return self._request(texts, BATCH_TIMEOUT_SECONDS, _BATCH_ATTEMPTS)

    def embed_query(self, text: str) -> Embedding:
        return self._request([text], QUERY_TIMEOUT_SECONDS, attempts=1)[0]

    def token_counts(self, words: Sequence[str]) -> list[int]:
        return [0] * len(words)

    def _request(self, texts: Sequence[str], timeout: float, attempts: int) -> list[Embedding]:
        body = {"model": self._model, "input": list(texts), "encoding_format": "float"}
        attempt = 0
        while True:
            try:
                response = self._client.post("embeddings", json=body, timeout=timeout)
            except httpx.HTTPError as error:
                raise EmbedderDown(f"The embedding service did not answer ({type(error).__name__}).") from error
            if response.is_success:
                return _embeddings(response, len(texts))
            # The body is not repeated: it may quote the key or a memory.
            refusal = f"The embedding service answered {response.status_code} {response.reason_phrase}."
            if response.status_code in _ABOUT_THE_TEXTS:
                raise ValueError(refusal)
            if not (response.status_code in _PASSING or response.is_server_error):
                raise EmbedderDown(refusal)
            wait = _retry_after(response) or _FIRST_WAIT_SECONDS * 2**attempt * random.uniform(1, 1.25)
            attempt += 1
            if attempt == attempts or wait > _LONGEST_WAIT_SECONDS:
                raise EmbedderDown(refusal, wait)
            time.sleep(wait)


def _retry_after(response: httpx.Response) -> float | None:
    for header, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := response.headers.get(header, "")).replace(".", "", 1).isdecimal():
            return min(float(value) * seconds, _LONGEST_PAUSE_SECONDS)
    if date := parse_http_date_safe(response.headers.get("retry-after", "")):
        return min(max(date - time.time(), 0), _LONGEST_PAUSE_SECONDS)
    return None


def _embeddings(response: httpx.Response, count: int) -> list[Embedding]:
    try:
        # Some compatible services leave the index out.
        by_index = {item.get("index", place): item["embedding"] for place, item in enumerate(response.json()["data"])}
        vectors = np.array([by_index[index] for index in range(count)], dtype=np.float32).reshape(count, -1)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise EmbedderDown("The embedding service did not answer with a vector for each text.") from error
    return [Embedding(vector) for vector in unit(vectors)]
