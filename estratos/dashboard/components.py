"""Template tags for the parts that pages are built from. Every template has them."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django import template
from django.conf import settings
from django.templatetags.static import static
from django.utils import timezone
from django.utils.dateformat import format as format_date
from django.utils.html import format_html
from django.utils.safestring import SafeString

from estratos.core.errors import EstratosError
from estratos.dashboard.forms import Form

register = template.Library()

# These refusals' own hints are for programs.
_PLAIN_HINTS = {
    "needs_review": "This kind of change cannot be sent for review, so ask a colleague who may make it.",
    "rules_would_change": "Check them below, then confirm.",
    "version_conflict": "Someone changed it while you were working, and nothing of yours was saved yet.",
}
_MARKUP = re.compile(r"^[ \t]*(?:#+ |>+|[-*+] (?:\[[ xX]\] )?|\|?[-:| ]{3,}$)|\*\*|`|\|", re.MULTILINE)


@register.simple_tag
def icon(name: str) -> SafeString:
    return _icon(name)


@cache
def _icon(name: str) -> SafeString:
    sprite = static("vendor/lucide/icons.svg")
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name)


@register.inclusion_tag("parts/field.html")
def field(form: Form, name: str, label: str, type: str = "text", **options: Any) -> dict[str, Any]:
    """A labelled input, `textarea`, `select` or `checkbox`, with its value and its refusal.

    `help`, `choices` (pairs) and `id` are options. Any other becomes an attribute: `data_suggest` is `data-suggest`.
    """
    value = form.values.get(name)
    at_fault = form.error and (form.error.field or "").partition(".")[0] == name
    return {
        "name": name,
        "label": label,
        "type": type,
        "value": "" if value is None or type == "password" else value,
        "error": form.error if at_fault else None,
        "id": options.pop("id", f"field-{name}"),
        "help": options.pop("help", ""),
        "choices": options.pop("choices", ()),
        "attributes": {key.replace("_", "-"): given for key, given in options.items() if given is not False},
    }


@register.simple_tag
def sign_on_provider() -> str:
    return str(settings.CONFIG.sign_on.name)


@register.inclusion_tag("parts/problem.html")
def problem(form: Form) -> dict[str, Any]:
    return {"error": form.error}


@register.filter
def without_flags(reason: str) -> str:
    """An import's reasons name the command's options in brackets. The page has those options beside them."""
    return re.sub(r" \(--[a-z-]+\)", "", reason)


@register.filter
def plain_hint(error: EstratosError) -> str:
    return _PLAIN_HINTS.get(error.code, error.hint or "")


@register.filter
def when(instant: datetime) -> SafeString:
    """A recent time as a distance, and any other as a date. Hovering shows it in full."""
    local, minutes = timezone.localtime(instant), (timezone.now() - instant).total_seconds() // 60
    if 0 <= minutes < 60:
        text = f"{minutes:.0f} min ago" if minutes else "just now"
    elif local.date() == timezone.localdate():
        text = f"today at {local:%H:%M}"
    else:
        text = format_date(local, "j M Y")
    full = format_date(local, "j F Y, H:i T")
    return format_html('<time datetime="{}" title="{}">{}</time>', instant.isoformat(), full, text)


@register.filter
def final_day(end: datetime) -> datetime:
    """An end is exclusive, so one at midnight belongs to the day before."""
    return timezone.localtime(end - timedelta(microseconds=1))


@register.filter
def excerpt(markdown: str, length: int = 200) -> str:
    """The opening of a text as one plain line."""
    line = " ".join(_MARKUP.sub("", markdown[: 3 * length].replace("<br>", " ")).split())
    return line if len(line) <= length else f"{line[: length - 1].rstrip()}…"


@register.filter
def heading(memory: Mapping[str, Any]) -> str:
    return memory["title"] or excerpt(memory["content"], 70) or "Untitled"
