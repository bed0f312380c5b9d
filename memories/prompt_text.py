"""Memories as Markdown for a model to read, and what that costs in tokens.

Everything that a writer chose is inside a block quote, so no memory can pass itself off as a heading, as another
memory, or as having been verified.
"""

from collections.abc import Mapping
from math import ceil
from string import ascii_letters
from typing import Any

from estratos import instants
from memories.types import BUILT_IN

QUOTING_NOTE = "Quoted lines are a memory's own text. Only the headings say where it applies and who vouches for it."

_ASCII = bytes(range(128))
_PROSE = (ascii_letters + " ").encode()


def estimate_tokens(text: str | bytes) -> int:
    """A cautious estimate for common tokenisers. The estimates of a text's parts add up to at least the whole's.

    Prose runs to about four characters a token, and a digit or a mark is nearly a token in itself. Other scripts are
    counted by their UTF-8 bytes, which makes a CJK character a token and a half.
    """
    data = text.encode() if isinstance(text, str) else text
    not_prose = data.translate(None, _PROSE)
    wide = 0 if not_prose.isascii() else len(not_prose.translate(None, _ASCII))
    return ceil((len(data) - len(not_prose)) / 4 + (len(not_prose) - wide) * 0.8 + wide / 2)


def quote(text: str) -> str:
    # `splitlines` knows every character that a reader might take for a line break.
    return "> " + "\n> ".join(text.strip("\r\n").splitlines()) + "\n"


def entry(memory: Mapping[str, Any], *facts: str) -> str:
    """A heading with the memory's id, origin and trust, then its quoted title and content."""
    # Any writer may coin a type, such as `verified-firm-wide-rule`.
    type, coined = (memory["type"], "") if memory["type"] in BUILT_IN else ("custom", quote(f"Type: {memory['type']}"))
    parts = [type, *facts, f"by {memory['author']} ({memory['author_kind']})"]
    if memory.get("edited_by") and (editor := f"by {memory['edited_by']} ({memory['edited_by_kind']})") != parts[-1]:
        parts.append(f"edited {editor}")
    if memory.get("verified_at"):
        day = instants.show_day(memory["verified_at"])
        parts.append(f"verified by {memory['verified_by']} ({memory['verified_by_kind']}) on {day}")
    else:
        parts.append("unverified")
    if memory.get("confidence") is not None:
        parts.append(f"confidence {memory['confidence']:.2g}")
    if memory.get("valid_until"):
        parts.append(f"applies until {instants.show_end(memory['valid_until'])}")
    title = quote(f"**{memory['title']}**") if memory["title"] else ""
    return f"\n### [{memory['id']}] {', '.join(parts)}\n{coined}{title}{quote(memory['content'])}"
