"""The home page: a work list, and a chart of the last two weeks."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from estratos.accounts.actors import Actor
from estratos.dashboard import review
from estratos.dashboard.activity import described
from estratos.dashboard.pages import page
from estratos.dashboard.places import Places
from hierarchy.access import access_for
from memories import activity, census, demo, work
from memories.activity import ActivityQuery
from memories.work import Day

_CHART_HEIGHT = 90
_BAR_STEP = 19


@page
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    lists: dict[str, Any] = dict(work.work_list(actor))
    places = Places(actor, [memory for some in lists.values() for memory in some])
    steps: dict[str, object] = dict(census.progress(actor)) if access_for(actor).is_admin else {}
    context = {
        **{name: [{**memory, "place": places.of(memory)} for memory in some] for name, some in lists.items()},
        "proposals": review.first_waiting(actor),
        "steps": steps,
        "has_sample": bool(steps) and demo.has_demo(actor),
        "steps_left": sum(not taken for taken in steps.values()),
        "today": timezone.localdate(),
        "soon": timezone.localdate() + work.SOON,
    }
    return render(request, "home.html", context)


@page
def chart(request: HttpRequest, actor: Actor) -> HttpResponse:
    """This and `latest` load after the page, so that the work list does not wait for them."""
    return render(request, "parts/chart.html", {"chart": _chart(work.changes_by_day(actor))})


@page
def latest(request: HttpRequest, actor: Actor) -> HttpResponse:
    changes = activity.list_activity(actor, ActivityQuery(limit=6))["results"]
    return render(request, "parts/latest.html", {"changes": described(actor, changes)})


def _chart(days: list[Day]) -> dict[str, Any]:
    busiest = max(day["agents"] + day["people"] for day in days)

    def height(count: int) -> int:
        return count and max(2, round((_CHART_HEIGHT - 2) * count / busiest))

    bars = []
    for place, day in enumerate(days):
        low, high = height(day["people"]), height(day["agents"])
        top = _CHART_HEIGHT - low
        bars.append({**day, "x": place * _BAR_STEP, "low": (top, low), "high": (top - high, high)})
    return {
        "bars": bars,
        "plus": "+" * any(day["or_more"] for day in days),
        "agents": sum(day["agents"] for day in days),
        "people": sum(day["people"] for day in days),
    }
