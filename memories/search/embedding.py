"""What every embedder gives, and how one fails."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

Floats = NDArray[np.float32]

QUERY_TIMEOUT_SECONDS = 3.0
PAUSE_SECONDS = 15.0

_HALFVEC_HEADER = 4
# Looking a half-precision number up is several times faster than having NumPy convert it.
_HALVES = np.arange(2**16, dtype=np.uint16).view(">f2").astype(np.float32)


@dataclass(frozen=True)
class Embedding:
    """A text's vector, of length one. A local model also gives a vector for each token, from the same pass."""

    vector: Floats
    tokens: Floats | None = None

    @cached_property
    def literal(self) -> str:
        """The vector as pgvector reads it, to the precision that a halfvec keeps."""
        return to_json(self.vector.astype(np.float64).round(5).tolist()).decode()

    @property
    def token_signs(self) -> bytes:
        """One bit for each number of `tokens`, which matches as well as the numbers do in a 32nd of the space."""
        return b"" if self.tokens is None else np.packbits(self.tokens > 0, axis=1).tobytes()


class EmbedderDown(Exception):
    """No text can be embedded for now. Any other exception is taken to be about the texts that were given."""

    def __init__(self, reason: str, retry_after: float = PAUSE_SECONDS) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Embedder(Protocol):
    # Stored beside each vector. Two embedders have the same id only if their vectors can be compared.
    id: int
    batch_size: int

    def embed(self, texts: Sequence[str]) -> list[Embedding]: ...

    def embed_query(self, text: str) -> Embedding:
        """Quickly or not at all: somebody is waiting."""

    def token_counts(self, words: Sequence[str]) -> list[int]:
        """How many rows of `Embedding.tokens` each word takes."""


def identify(*parts: bytes) -> int:
    """A positive id that fits a bigint."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return int.from_bytes(digest.digest()[:7]) + 1


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("The embedder gave a vector that is all zeros or is not made of numbers.")
    return vectors / lengths  # type: ignore[no-any-return]


def unpack(sent: Iterable[bytes | None]) -> Floats:
    """Vectors as `halfvec_send` gives them, end to end. A missing one is passed over."""
    return _HALVES.take(np.frombuffer(b"".join([vector[_HALFVEC_HEADER:] for vector in sent if vector]), np.uint16))
