"""Slugs and dotted paths."""

import re
import unicodedata
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, Field

from estratos.core import limits
from estratos.core.errors import Invalid
from estratos.core.shapes import checked_by, storable

ROOT = "root"

_CLEAN_SLUG = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_APOSTROPHES = str.maketrans("", "", "'’`\N{SOFT HYPHEN}\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}")
_WILDCARD = re.compile(r"[*%?]")


def fold(text: str) -> str:
    """`text` in the one form that all its spellings by case and composition share."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("i\N{COMBINING DOT ABOVE}", "i")
    return unicodedata.normalize("NFKC", folded)


def slugify(name: str) -> str:
    """Letters and digits of any script, in lower case, with one hyphen for whatever stood between them."""
    slug = name if _CLEAN_SLUG.fullmatch(name) else "-".join(as_words(name))
    if not slug:
        raise Invalid(f"'{name[:40]}' has no letter or digit to make a slug from.", code="invalid_path")
    if len(slug) > limits.SLUG_CHARS:
        raise Invalid(f"A slug can have at most {limits.SLUG_CHARS} characters.", code="invalid_path")
    return slug


def as_words(text: str) -> list[str]:
    """The parts that a slug of `text` would have."""
    kept = [" "]
    for char in fold(storable(text).translate(_APOSTROPHES)):
        kind = unicodedata.category(char)[0]
        # Many scripts write their vowels as marks, which count where they follow a letter.
        kept.append(char if kind in "LN" or (kind == "M" and kept[-1] != " ") else " ")
    return "".join(kept).split()


def segments(text: str) -> list[str]:
    """The parts of a path as they were typed."""
    if len(text) > limits.PATH_BYTES:
        raise _too_long()
    plain = unicodedata.normalize("NFKC", storable(text))
    if "/" in plain or "\\" in plain:
        raise Invalid("The parts of a path are joined by dots, not slashes.", code="invalid_path")
    parts = [_exact(part).strip() for part in plain.split(".")]
    if not all(parts):
        raise Invalid("A path cannot be empty or have an empty part.", code="invalid_path", hint="Try root.client.vat.")
    if len(parts) > limits.LAYERS:
        raise Invalid(f"A path can have at most {limits.LAYERS} parts.", code="invalid_path")
    return parts


def _exact(text: str) -> str:
    if _WILDCARD.search(text):
        raise Invalid("Wildcards (*, % and ?) are not allowed: name one folder.", code="invalid_path")
    return text


@lru_cache(maxsize=20_000)
def normalise(text: str) -> str:
    return within_limit(".".join([slugify(part) for part in segments(text)]))


def within_limit(path: str) -> str:
    if len(path.encode()) > limits.PATH_BYTES:
        raise _too_long()
    return path


def _too_long() -> Invalid:
    return Invalid(f"A path can have at most {limits.PATH_BYTES:,} bytes.", code="invalid_path")


def prefixes(path: str) -> list[str]:
    """The paths on the walk from the root to `path`, both included."""
    slugs = path.split(".")
    return [".".join(slugs[: depth + 1]) for depth in range(len(slugs))]


def contains(top: str, path: str) -> bool:
    return path == top or path.startswith(top + ".")


def display_name(typed: str) -> str:
    """A folder's name when only its path was given: as typed, unless that was just the slug."""
    return typed.replace("-", " ").title() if typed == slugify(typed) else " ".join(typed.split())


def _name_slug(name: str) -> str:
    if not as_words(name):
        raise Invalid("This needs a letter or a digit.")
    try:
        return slugify(name)
    except Invalid as error:
        raise Invalid(error.detail) from None


# A path keeps its spelling until it is looked up, because a new folder takes its display name from it.
PathText = Annotated[str, Field(examples=["root.pennine-joinery.vat"]), checked_by(normalise)]
Slug = Annotated[str, Field(max_length=limits.NAME_CHARS), checked_by(_exact), AfterValidator(slugify)]
# A type's or a layer's, which is spelt like a folder's but is no part of a path.
NameSlug = Annotated[str, Field(max_length=limits.NAME_CHARS), AfterValidator(_name_slug)]
