"""What a writer may put in a memory."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticSerializationError, to_json

from estratos.core import limits
from estratos.core.credentials import find_credential
from estratos.core.errors import Invalid, TooLarge
from estratos.core.shapes import Fraction, Label, Note, checked_by, one_line, storable
from estratos.instants import EndInstant, Instant
from hierarchy.paths import NameSlug
from memories.anchors import AnchorFields
from memories.models import Memory
from memories.tag_names import Tags
from memories.types import DEFAULT_TYPE

SourceType = Literal["human", "agent", "import", "system"]
Derivation = Literal["original", "extracted", "merged", "summary"]
# What a memory says, and how and when it counts, apart from where it applies and where it came from.
SUBSTANCE = ("title", "content", "type", "tags", "importance", "pinned", "identity_key", "valid_from", "valid_until")


def refuse_credentials(text: str) -> None:
    if text and (found := find_credential(text)):
        line, kind = found
        raise Invalid(
            f"Line {line} holds {kind}, and memories must not hold credentials.",
            code="credential_found",
            hint="Say where it is kept instead.",
        )


def check_size(content: str) -> None:
    if len(content) > limits.CONTENT_BYTES or len(storable(content).encode()) > limits.CONTENT_BYTES:
        raise TooLarge(f"A memory's content can be at most {limits.CONTENT_BYTES // 1024} KB.")


def _check_content(content: str) -> None:
    check_size(content)
    if not content or content.isspace():
        raise Invalid("A memory needs some content.")
    refuse_credentials(content)


def _check_metadata(metadata: dict[str, Any]) -> None:
    try:
        size = len(to_json(metadata))
    except PydanticSerializationError:
        raise Invalid("Metadata must be plain JSON.") from None
    if size > limits.METADATA_BYTES:
        raise TooLarge(f"Metadata can be at most {limits.METADATA_BYTES // 1024} KB.")
    _check_nested(metadata, 1)


def _check_nested(value: object, depth: int) -> None:
    if isinstance(value, str):
        refuse_credentials(value)
    elif isinstance(value, float) and value - value != 0:
        raise Invalid("Metadata cannot hold NaN or an infinity.")
    elif isinstance(value, dict | list):
        if depth > limits.METADATA_DEPTH:
            raise Invalid(f"Metadata can be nested at most {limits.METADATA_DEPTH} deep.")
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_nested(inner, depth + 1)


_NO_SECRET = checked_by(refuse_credentials)


def _or_blank(of: Any) -> BeforeValidator:
    return BeforeValidator(lambda given: of() if given is None else given, json_schema_input_type=of | None)


Content = Annotated[str, Field(min_length=1, description="Markdown, stored as given."), checked_by(_check_content)]
Title = Annotated[
    str, StringConstraints(max_length=limits.TITLE_CHARS), AfterValidator(one_line), _NO_SECRET, _or_blank(str)
]
OptionalLabel = Annotated[Label, _NO_SECRET, _or_blank(str)]
Evidence = Annotated[Note, _NO_SECRET, _or_blank(str)]
Metadata = Annotated[dict[str, Any], checked_by(_check_metadata), _or_blank(dict)]
Version = Annotated[int | None, Field(ge=1, description="Refuse with 409 unless the memory is at this version.")]


class MemoryFields(AnchorFields):
    content: Content
    title: Title = ""
    type: NameSlug = DEFAULT_TYPE
    """An unknown type is created, as knowledge."""
    tags: Annotated[Tags, checked_by(lambda tags: refuse_credentials(" ".join(tags)))] = []
    importance: Fraction = 0.5
    """Above 0.7 when an agent without it would do the job wrong."""
    pinned: bool = False
    """A pinned memory is the last to leave a bundle."""
    identity_key: OptionalLabel = ""
    """For entity types: the same anchor, type and key updates the memory in place."""
    source_type: SourceType | None = None
    source: OptionalLabel = ""
    derivation: Derivation = "original"
    occurred_at: Instant | None = None
    valid_from: Instant | None = None
    valid_until: EndInstant | None = None
    """A bare date includes that day."""
    overrides: OptionalLabel = ""
    """The id of an inherited memory that this one replaces within its own reach."""
    metadata: Metadata = {}


def assign(memory: Memory, values: dict[str, Any]) -> None:
    """Set fields, other than the anchor's, from their parsed values."""
    for name, value in values.items():
        if name == "tags":
            memory.tag_names = value
        elif name == "metadata":
            memory.metadata = to_json(value).decode()
        elif name == "overrides" and value != memory.overrides:
            memory.overrides, memory.also_overrides = value, []
        elif name == "occurred_at":
            memory.occurred_at = value or memory.created_at
        elif name != "source_type" or value is not None:
            setattr(memory, name, value)
    if memory.valid_from and memory.valid_until and memory.valid_until <= memory.valid_from:
        raise Invalid("A memory cannot end before it starts.", field="valid_until")
