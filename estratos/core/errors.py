"""The refusals that operations raise. Each interface renders them in one place."""

from http import HTTPStatus
from typing import Any, Self


class EstratosError(Exception):
    """A refusal with a stable `code`. `extra` holds facts that a caller can act on, such as near paths."""

    status = 400
    code = "invalid"

    def __init__(
        self, detail: str, *, code: str | None = None, field: str | None = None, hint: str | None = None, **extra: Any
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.field = field
        self.hint = hint
        self.extra = extra

    def __str__(self) -> str:
        """The refusal as one line, for interfaces that have no place for its parts."""
        return " ".join(filter(None, [self.field and f"{self.field}:", self.detail, self.hint]))

    def as_problem(self) -> dict[str, Any]:
        """An RFC 9457 problem document."""
        helps = {"field": self.field, "hint": self.hint}
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            **{name: value for name, value in helps.items() if value},
            **self.extra,
        }

    def within(self, *place: str | int) -> Self:
        """Say where in a nested input the fault lies, as in `memories.3.content`."""
        self.field = ".".join(str(part) for part in (*place, self.field) if part is not None) or None
        return self


class Invalid(EstratosError, ValueError):
    """A ValueError too, so that pydantic notes which field's validator raised it."""


class Unauthenticated(EstratosError):
    status = 401
    code = "unauthenticated"


class Forbidden(EstratosError):
    status = 403
    code = "forbidden"


class NotFound(EstratosError):
    """Also raised, in the same words, for what exists but is hidden from the caller."""

    status = 404
    code = "not_found"


class Incomplete(EstratosError):
    status = 408
    code = "incomplete_request"

    def __init__(self) -> None:
        super().__init__("The request's body did not all arrive.")


class Conflict(EstratosError):
    status = 409
    code = "conflict"


class TooLarge(Invalid):
    status = 413
    code = "too_large"


class RateLimited(EstratosError):
    status = 429
    code = "rate_limited"


class Unavailable(EstratosError):
    status = 503
    code = "unavailable"


class DiskFull(EstratosError):
    status = 507
    code = "disk_full"
