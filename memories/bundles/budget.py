"""Fitting a bundle into a token budget, whole memories at a time."""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from typing import Any

from estratos.core.errors import Invalid
from memories.bundles.bundle import Bundle, Omitted, Stratum
from memories.bundles.entries import Entry, Section
from memories.prompt_text import estimate_tokens

# Up to this share of the budget is kept for naming what was left out, since an agent can fetch what it knows of.
_NAMES_SHARE = 0.1


def by_importance(entry: Entry) -> float:
    return entry.importance


def fit(whole: Bundle, max_tokens: int, worth: Callable[[Entry], float]) -> Bundle:
    """Leave out events first and pinned memories last.

    Between them go those of least `worth`, then the unverified, the farthest from the leaf, and the oldest.
    """
    rankings = [_ranking(section, worth) for _, section in whole.strata]
    count = sum(map(len, rankings))

    def ranked() -> Iterator[tuple[int, Entry]]:
        """Merged only as far as it is read, which is little of a bundle that is far over its budget."""
        placed = [_placed(ranking, place) for place, ranking in enumerate(rankings)]
        return ((place, entry) for _, place, entry in merge(*placed, reverse=True))

    room = max_tokens - whole.frame_tokens - estimate_tokens(Omitted(count).notice())
    if room < 0:
        raise Invalid(f"This bundle needs a budget of at least {max_tokens - room} tokens.", field="max_tokens")
    kept: set[str] = set()
    begun: set[int] = set()
    whole_room, for_names = room, int(room * _NAMES_SHARE)
    for place, entry in ranked():
        heading = whole.strata[place].slot.heading_tokens
        if entry.tokens + heading > whole_room:
            # It would not fit even alone, so it is no reason to leave out the rest.
            continue
        cost = entry.tokens + (0 if place in begun else heading)
        if cost > room - (0 if entry.pinned or not kept else for_names):
            break
        room -= cost
        kept.add(entry.id)
        begun.add(place)
    left_out = (entry for _, entry in ranked() if entry.id not in kept)
    omitted = Omitted(count - len(kept), tuple(_nameable(left_out, room)))
    return Bundle.of(whole.folder, keeping(whole.strata, lambda entry: entry.id in kept), omitted, whole.deleted)


def keeping(strata: list[Stratum], wanted: Callable[[Entry], bool]) -> list[Stratum]:
    narrowed = []
    for slot, section in strata:
        if entries := [entry for entry in section.entries if wanted(entry)]:
            narrowed.append(Stratum(slot, section if len(entries) == len(section.entries) else Section.of(entries)))
    return narrowed


def _ranking(section: Section, worth: Callable[[Entry], float]) -> list[tuple[Any, str, Entry]]:
    """The usual ranking is kept with the section, and so lasts as long as that is cached."""
    if worth is by_importance and section.ranked:
        return section.ranked
    ranking = sorted([(_standing(entry, worth), entry.id, entry) for entry in section.entries], reverse=True)
    if worth is by_importance:
        section.ranked[:] = ranking
    return ranking


def _placed(ranking: list[tuple[Any, str, Entry]], place: int) -> Iterator[tuple[Any, int, Entry]]:
    return ((standing, place, entry) for standing, _, entry in ranking)


def _standing(entry: Entry, worth: Callable[[Entry], float]) -> tuple[bool, bool, float, bool]:
    """An exception counts for at least as much as its rule."""
    own = (entry.pinned, not entry.is_event, worth(entry), entry.is_verified)
    return max([own, *[_standing(rule, worth) for rule in entry.displaced]]) if entry.displaced else own


def _nameable(entries: Iterable[Entry], room: int) -> Iterable[Entry]:
    for entry in entries:
        room -= estimate_tokens(Omitted.line(entry))
        if room < 0:
            return
        yield entry
