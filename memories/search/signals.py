"""The ways of measuring passages against a query. Each gives NaN for a passage that it cannot measure yet."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memories.search.candidates import Candidate
from memories.search.concordance import Concordance
from memories.search.embedding import Embedding, Floats, unit, unpack
from memories.search.questions import Question, Scores, WordScores

# A match this many tokens into a passage keeps three quarters of its worth in `opening`, and a far one keeps half.
_OPENING_TOKENS = 24
# What every token of the query counts for in `opening`, beside its rarity: "when" and "why" matter there.
_ANY_TOKEN = 2.0

# The eight signs that each byte stands for.
_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) * 2 - 1
# This many tokens' signs, once they are numbers, stay in the processor's cache.
_TOKENS_AT_ONCE = 160
# A long query against a full page of long passages would otherwise take hundreds of megabytes.
_PAIRS_AT_ONCE = 1_000_000


def words(question: Question, candidates: Sequence[Candidate]) -> WordScores:
    if question.shelf and question.shelved_words:
        numbers, (keywords, phrases, has_all_terms) = question.shelf.numbers(candidates), question.shelved_words
        return WordScores(keywords[numbers], phrases[numbers], has_all_terms[numbers])
    return question.score(Concordance([candidate.terms for candidate in candidates]).uses(question.terms))


def cosines(question: Question, query: Embedding, candidates: Sequence[Candidate]) -> Scores:
    if question.shelf and question.shelved_cosines is not None:
        return question.shelved_cosines[question.shelf.numbers(candidates)]
    measured = np.full(len(candidates), np.nan)
    stored = unpack([candidate.vector for candidate in candidates]).reshape(-1, len(query.vector))
    measured[[candidate.vector is not None for candidate in candidates]] = stored @ query.vector
    return measured


def tokens(query: Floats, rarities: Scores, candidates: Sequence[Candidate]) -> dict[str, Scores]:
    """Late interaction: each token of the query finds its best match among a passage's tokens."""
    signs, width = [candidate.token_signs or b"" for candidate in candidates], -(-query.shape[1] // 8)
    lengths = np.array([len(held) for held in signs]) // width
    if len(candidates) > 1 and int(lengths.sum()) * len(query) > _PAIRS_AT_ONCE:
        half = len(candidates) // 2
        first, second = tokens(query, rarities, candidates[:half]), tokens(query, rarities, candidates[half:])
        return {name: np.concatenate([first[name], second[name]]) for name in first}
    anywhere, opening, known = np.full(len(signs), np.nan), np.full(len(signs), np.nan), lengths > 0
    if known.any():
        likeness = _likeness(query, np.frombuffer(b"".join(signs), np.uint8).reshape(-1, width))
        starts = lengths.cumsum() - lengths
        depths = (np.arange(likeness.shape[1]) - starts.repeat(lengths)).astype(np.float32)
        fading = 0.5 + _OPENING_TOKENS / 2 / (depths + _OPENING_TOKENS)
        rare, any_token = rarities + 1e-6, rarities + _ANY_TOKEN
        anywhere[known] = rare @ np.maximum.reduceat(likeness, starts[known], axis=1) / rare.sum()
        opening[known] = any_token @ np.maximum.reduceat(likeness * fading, starts[known], axis=1) / any_token.sum()
    return {"tokens": anywhere, "opening": opening}


def _likeness(query: Floats, signs: NDArray[np.uint8]) -> Floats:
    """The cosine of each of the query's tokens, by row, with each token's signs, by column."""
    dimensions = query.shape[1]
    scaled = np.ascontiguousarray(unit(query).T) * np.float32(dimensions**-0.5)
    likeness = np.empty((len(signs), len(query)), np.float32)
    for start in range(0, len(signs), _TOKENS_AT_ONCE):
        some = slice(start, start + _TOKENS_AT_ONCE)
        numbers = _SIGNS.take(signs[some], axis=0).reshape(-1, signs.shape[1] * 8)
        np.matmul(numbers[:, :dimensions], scaled, out=likeness[some])
    return np.ascontiguousarray(likeness.T)
