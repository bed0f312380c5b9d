"""A query, prepared for nominating and ranking."""

import re
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from memories.search import shelves, statistics
from memories.search.concordance import Uses
from memories.search.embedders import provider
from memories.search.embedding import Embedder, Embedding
from memories.search.scopes import Scope
from memories.search.shelves import Shelf
from memories.search.statistics import Statistics
from memories.search.terms import fold, terms

# BM25's parameters. Passages differ little in length, so length counts for less than it does with whole documents.
K1 = 0.9
B = 0.4

Scores = NDArray[np.float64]


class WordScores(NamedTuple):
    """For each of some passages: BM25 and shared pairs of words, as shares of the query's weight."""

    keywords: Scores
    phrases: Scores
    has_all_terms: NDArray[np.bool_]


@dataclass
class Question:
    text: str
    sequence: list[int]
    # Distinct and sorted. `rarities` and the statistics' frequencies are in this order.
    terms: NDArray[np.int64]
    rarities: Scores
    statistics: Statistics
    # Only this embedder's vectors are read.
    embedder: Embedder | None
    # For a narrow scope: its shelf, and the scores of every passage there.
    shelf: Shelf | None = None
    shelved_words: WordScores | None = None
    shelved_cosines: Scores | None = None
    embedding: Embedding | None = None
    # The rarity of the word that each of the embedding's tokens belongs to.
    token_rarities: Scores | None = None
    _pending: Future[Embedding] | None = None

    @classmethod
    def about(cls, text: str, scope: Scope, embedder: Embedder | None, *, will_embed: bool = False) -> Self:
        """With `will_embed`, the embedder starts on another thread, while this one sees to the words."""
        pending = provider().start_embedding(embedder, text) if embedder and will_embed else None
        shelf, sequence = shelves.of(scope, embedder), terms(text)
        distinct = np.array(sorted(set(sequence)), dtype=np.int64)
        uses = shelf.concordance.uses(distinct) if shelf else None
        counted = Statistics.of(uses, len(distinct)) if uses else statistics.count(scope, distinct.tolist())
        question = cls(text, sequence, distinct, counted.rarities(), counted, embedder, shelf, _pending=pending)
        question.shelved_words = question.score(uses) if uses else None
        return question

    def score(self, uses: Uses) -> WordScores:
        weights = self.rarities / self.rarities.sum()
        damping = K1 * (1 - B) + K1 * B / self.statistics.mean_length * uses.lengths
        passages, width = len(uses.lengths), len(self.terms)
        keywords, phrases = np.zeros(passages), np.zeros(passages)
        owners, places, counts = uses.counts
        np.add.at(keywords, owners, counts / (counts + damping[owners]) * weights[places])
        has_all_terms = np.bincount(owners, minlength=passages) == width

        # A pair of terms, and then a pair in a passage, is written as one number. Each counts once in a passage.
        owners, firsts, seconds = uses.neighbours
        order, pairs = self.terms.searchsorted(self.sequence), firsts * width + seconds
        shared = np.unique((owners * width**2 + pairs)[np.isin(pairs, order[:-1] * width + order[1:])])
        np.add.at(phrases, shared // width**2, (weights[shared // width % width] + weights[shared % width]) / 2)
        return WordScores(keywords, phrases, has_all_terms)

    def embed(self) -> None:
        """Add the embedding, if there is an embedder and it answers."""
        if self.embedder is None:
            return
        pending = self._pending or provider().start_embedding(self.embedder, self.text)
        words = self.text.split()
        by_word = [max([self.rarity_of[term] for term in terms(word)], default=0.0) for word in words]
        by_token = np.repeat(by_word, self.embedder.token_counts(words))
        if embedding := provider().wait_for(pending):
            self.use(embedding)
            if embedding.tokens is not None:
                self.token_rarities = np.resize(by_token, len(embedding.tokens))

    def use(self, embedding: Embedding) -> None:
        self.embedding = embedding
        self.shelved_cosines = self.shelf.cosines(embedding.vector) if self.shelf else None

    @cached_property
    def rarity_of(self) -> dict[int, float]:
        return dict(zip(self.terms.tolist(), self.rarities.tolist(), strict=True))

    @cached_property
    def verbatim(self) -> re.Pattern[str] | None:
        """Finds the very text of the query in folded text. A lone word has none: its other forms are as good."""
        if len(self.sequence) == 1 and self.text.strip().isalpha():
            return None
        return re.compile(literal_pattern(fold(self.text), r"\b"))


def literal_pattern(text: str, boundary: str) -> str:
    """A regular expression for `text` as whole words. Python and PostgreSQL differ only in `boundary`."""
    words = text.split() or [text or " "]
    start, end = (boundary * (edge.isascii() and edge.isalnum()) for edge in (words[0][0], words[-1][-1]))
    return start + r"\s+".join(map(re.escape, words)) + end
