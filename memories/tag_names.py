"""How tags are spelt, and the rows behind their names."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import from_json

from estratos.core import limits
from estratos.core.errors import Invalid
from estratos.core.shapes import storable
from estratos.database import sql
from hierarchy.paths import fold

_SEPARATORS = re.compile(r"[\s_-]+")
_TOO_LONG = f"A tag can have at most {limits.TAG_CHARS} characters."
_TOO_MANY = f"A memory can have at most {limits.TAGS} tags."
# Repeats and separators count for nothing, so the exact limits come later. This one is checked before any work.
_MOST_GIVEN = 8 * limits.TAGS * limits.TAG_CHARS


def spell(name: str) -> str:
    if len(name) > 4 * limits.TAG_CHARS:
        raise Invalid(_TOO_LONG)
    return _spell(name)


@lru_cache(maxsize=10_000)
def _spell(name: str) -> str:
    spelt = _SEPARATORS.sub("-", fold(storable(name))).strip("-")
    if len(spelt) > limits.TAG_CHARS:
        raise Invalid(_TOO_LONG)
    if not spelt and name.strip():
        raise Invalid("A tag needs more than hyphens and underscores.")
    return spelt


def key(spelt: str) -> str:
    """What all spellings of one tag share."""
    return spelt.replace("-", "")


def key_of_part(typed: str) -> str:
    """What to look for in keys, given any part of a name."""
    return _SEPARATORS.sub("", fold(typed))


def as_list(given: object) -> object:
    """Accept a list, a JSON list in a string, one string, or null."""
    if isinstance(given, str | list) and len(given) > _MOST_GIVEN:
        raise Invalid(f"{_TOO_MANY} {_TOO_LONG}", code="too_many_tags")
    if not isinstance(given, str):
        return [] if given is None else given
    if not given.lstrip().startswith("["):
        return [given]
    try:
        return from_json(storable(given))
    except ValueError:
        raise Invalid('This starts like a JSON list but is not one. Write ["a", "b"] or a, b.') from None


def distinct(names: Iterable[str]) -> list[str]:
    """Each tag once, as first spelt. A comma always parts two tags, so that any tag can be named in a filter."""
    tags: dict[str, str] = {}
    for name in names:
        for part in name.split(","):
            if spelt := spell(part):
                tags.setdefault(key(spelt), spelt)
            if len(tags) > limits.TAGS:
                raise Invalid(_TOO_MANY, code="too_many_tags")
    return list(tags.values())


def _one(name: str) -> str:
    if len(names := distinct([name])) != 1:
        raise Invalid("Give one tag.")
    return names[0]


Tags = Annotated[
    list[str],
    BeforeValidator(as_list, json_schema_input_type=list[str] | str | None),
    AfterValidator(distinct),
    Field(description="A list, a comma-separated string, or a JSON list in a string."),
]
TagName = Annotated[str, AfterValidator(_one)]


class StoredTag(NamedTuple):
    id: int
    name: str


def stored(names: Iterable[str]) -> dict[str, StoredTag]:
    """The row for each spelt name, by its key. Tags that are new are added, as first spelt here."""
    wanted: dict[str, str] = {}
    for name in names:
        wanted.setdefault(key(name), name)
    found = _find(wanted)
    if new := sorted(wanted.keys() - found.keys()):
        sql.rows(
            """INSERT INTO memories_tag (slug, name) SELECT * FROM unnest(%s::text[], %s::text[])
               ON CONFLICT (slug) DO NOTHING""",
            [new, [wanted[slug] for slug in new]],
        )
        found |= _find(new)
    return found


def _find(keys: Iterable[str]) -> dict[str, StoredTag]:
    if not (slugs := list(keys)):
        return {}
    found = sql.rows("SELECT slug, id, name FROM memories_tag WHERE slug = ANY(%s::text[])", [slugs])
    return {slug: StoredTag(id, name) for slug, id, name in found}
