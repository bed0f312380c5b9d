"""What wants a person's attention, and how busy the firm's memory has been."""

from datetime import date, datetime, time, timedelta

from django.db import connection
from django.db.models import Q
from django.utils import timezone
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.database import stamps
from hierarchy.access import access_for
from memories import reading, visibility
from memories.reading import MemoryQuery
from memories.records import MemoryRecord
from memories.types import IMPORTANT

LATELY = timedelta(days=14)
SOON = timedelta(days=30)
BUSY_DAY = 1_000
_SHOWN = 5


class WorkList(TypedDict):
    by_agents: list[MemoryRecord]
    expiring: list[MemoryRecord]
    unverified: list[MemoryRecord]
    # Exceptions whose rule has changed.
    flagged: list[MemoryRecord]


class Day(TypedDict):
    day: date
    agents: int
    people: int
    or_more: bool


def work_list(actor: Actor) -> WorkList:
    """The first few of each kind. Verifying takes a memory off every list but `expiring`."""
    seen, now = stamps.read(), timezone.now()
    access = access_for(actor, seen)
    live = reading.complete(reading.matching(access, MemoryQuery(), seen))
    agent_wrote = Q(edited_by_kind="agent") | Q(author_kind="agent", edited_by_kind="")
    wanted = [
        live.filter(agent_wrote, updated_at__gte=now - LATELY)
        .exclude(verified_by_kind="person")
        .order_by("-updated_at"),
        live.filter(valid_until__lte=now + SOON).order_by("valid_until"),
        live.filter(importance__gt=IMPORTANT, verified_at=None).order_by("-importance", "-pk"),
        live.with_changed_rule().order_by("overrides", "pk"),
    ]
    lists = [list(memories[:_SHOWN]) for memories in wanted]
    records = {record["id"]: record for record in reading.records(access, [m for some in lists for m in some], seen)}
    by_agents, expiring, unverified, flagged = ([records[memory.id] for memory in some] for some in lists)
    return {"by_agents": by_agents, "expiring": expiring, "unverified": unverified, "flagged": flagged}


def changes_by_day(actor: Actor, days: int = 14) -> list[Day]:
    """How many changes were made to visible memories on each of the last days, in the firm's time zone.

    Counting a day stops at `BUSY_DAY`, so that an import neither slows the answer nor dwarfs the other days.
    """
    dates = [timezone.localdate() - timedelta(days=back) for back in range(days - 1, -2, -1)]
    midnights = [datetime.combine(day, time.min, timezone.get_default_timezone()) for day in dates]
    access = access_for(actor)
    recent = visibility.revisions(access).filter(updated_at__gte=midnights[0]).values("updated_at", "actor_kind")
    statement, params = recent.query.sql_with_params()
    with connection.cursor() as cursor:
        # A few folders' changes are best found once, by their anchors, and those of many day by day.
        cursor.execute(
            f"""WITH recent AS {"NOT" if access.sees_much else ""} MATERIALIZED ({statement})
                SELECT agents, total - agents
                FROM unnest(%s::timestamptz[], %s::timestamptz[]) WITH ORDINALITY day (starts, ends, place), LATERAL (
                    SELECT count(*) AS total, count(*) FILTER (WHERE actor_kind = 'agent') AS agents FROM (
                        SELECT actor_kind FROM recent WHERE updated_at >= starts AND updated_at < ends LIMIT {BUSY_DAY}
                    ) changes
                ) counted ORDER BY place""",
            [*params, midnights[:-1], midnights[1:]],
        )
        return [
            {"day": day, "agents": agents, "people": people, "or_more": agents + people == BUSY_DAY}
            for day, (agents, people) in zip(dates, cursor.fetchall(), strict=False)
        ]
