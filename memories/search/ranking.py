"""Orders candidates by how well they match. Plain arithmetic: nothing here reads the database.

Each signal is measured in standard deviations over the candidates, and the signals are added with fixed weights.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memories.search import signals
from memories.search.candidates import Candidate
from memories.search.questions import Question, Scores
from memories.search.terms import fold

WEIGHTS = {"keywords": 0.7, "phrases": 1.0, "meaning": 1.3, "tokens": 1.7, "opening": 3.0}
# With a few candidates that are all alike, a trifling difference must not be stretched into a large one.
_LEAST_SPREAD = {"keywords": 0.03, "phrases": 0.01, "meaning": 0.03, "tokens": 0.015, "opening": 0.012}
_LEAST_RANGE = 20.0
# A long memory has many passages, and so many chances to match by luck.
_FIRST_PASSAGE = 1.5
_VERBATIM_LEAD = 6.0
# The most that any other passage gets of a verbatim one's match. Importance cannot make up the rest to the best one.
_SHARE_OF_VERBATIM = 0.55
_PHRASES_WITHOUT_MEANING = 0.15

# Token matching is the costly step, so it stops once the most promising candidates' signs come to this many bytes.
# That is 3,000 tokens of the default model.
_BYTES_MATCHED = 3_000 * 48
_LEAST_MATCHED = 24


@dataclass(frozen=True)
class Ranking:
    candidates: list[Candidate]
    # From 0 to 1.
    matches: Scores
    # By name, as measured.
    signals: dict[str, Scores]
    verbatim: NDArray[np.bool_]


def rank(question: Question, candidates: list[Candidate], wanted: int, *, keywords: bool = True) -> Ranking:
    """Measure the passages of at least `wanted` memories. Without `keywords`, only meaning counts."""
    words = signals.words(question, candidates)
    measured, verbatim = {"keywords": words.keywords, "phrases": words.phrases}, words.has_all_terms & keywords
    for index in verbatim.nonzero()[0]:
        verbatim[index] = _quotes(question, candidates[index])
    if embedding := question.embedding:
        measured["meaning"] = signals.cosines(question, embedding, candidates)
        if embedding.tokens is not None and question.token_rarities is not None:
            if sum([len(found.token_signs or b"") for found in candidates]) > _BYTES_MATCHED:
                kept = _most_promising(candidates, _combine(measured, keywords) + verbatim * 1e6, wanted)
                candidates, verbatim = [candidates[index] for index in kept], verbatim[kept]
                measured = {name: values[kept] for name, values in measured.items()}
            measured |= signals.tokens(embedding.tokens, question.token_rarities, candidates)
    total = _combine(measured, keywords) + _FIRST_PASSAGE * np.array([found.is_first for found in candidates])
    if verbatim.any() and not verbatim.all():
        total[verbatim] += max(total[~verbatim].max() + _VERBATIM_LEAD - total[verbatim].min(), 0)
    behind = total.max() - total
    matches = 1 - behind / max(behind.max(), _LEAST_RANGE)
    if verbatim.any() and matches[~verbatim].any():
        matches[~verbatim] *= min(_SHARE_OF_VERBATIM * matches[verbatim].min() / matches[~verbatim].max(), 1)
    return Ranking(candidates, matches, measured, verbatim)


def _quotes(question: Question, candidate: Candidate) -> bool:
    return bool(question.verbatim and question.verbatim.search(fold(f"{candidate.heading}\n{candidate.text}")))


def _most_promising(candidates: list[Candidate], promise: Scores, wanted: int) -> list[int]:
    kept: list[int] = []
    memories: set[str] = set()
    size = 0
    for index in np.argsort(-promise, kind="stable").tolist():
        if size >= _BYTES_MATCHED and len(kept) >= _LEAST_MATCHED and len(memories) >= wanted:
            break
        kept.append(index)
        memories.add(candidates[index].memory_id)
        size += len(candidates[index].token_signs or b"")
    return kept


def _combine(measured: dict[str, Scores], keywords: bool) -> Scores:
    """A signal that a passage lacks is taken to agree with those that it has, so a new memory is not held back."""
    scores = {name: _standard(values, _LEAST_SPREAD[name]) for name, values in measured.items()}
    by_words = scores["keywords"] + _PHRASES_WITHOUT_MEANING * scores["phrases"]
    scores["meaning"] = meaning = _or(scores.get("meaning"), by_words)
    both = (by_words + meaning) / 2 if keywords else meaning
    scores |= {name: _or(scores.get(name), both) for name in ("tokens", "opening")}
    if not keywords:
        del scores["keywords"], scores["phrases"]
    weights: Scores = np.array([WEIGHTS[name] for name in scores])
    stacked: Scores = np.array(list(scores.values()))
    return weights @ stacked


def _standard(values: Scores, least_spread: float) -> Scores:
    known = values[~np.isnan(values)]
    if not len(known):
        return values
    mean = float(known.sum()) / len(known)
    variance = max(float(known @ known) / len(known) - mean * mean, least_spread**2)
    return (values - mean) / float(variance**0.5)


def _or(values: Scores | None, otherwise: Scores) -> Scores:
    return otherwise if values is None else np.where(np.isnan(values), otherwise, values)
