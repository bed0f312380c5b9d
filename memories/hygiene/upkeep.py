"""Findings about one memory each: its age, its end, its rule or its wording."""

from collections.abc import Callable
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from estratos import instants
from memories import reading
from memories.hygiene.findings import Finding, Found, Kind, Offer, Scope, each
from memories.models import Memory
from memories.models.memory import VOUCHED_AT, MemoryQuerySet
from memories.work import SOON

OLD = timedelta(days=365)
STALE = timedelta(days=30)
_RENEWAL = timedelta(days=365)


def check(scope: Scope) -> dict[Kind, Found]:
    now = scope.now
    # A decision stands until it is reversed, and an event is a record of its time.
    ageing = scope.live.exclude(type__in=["decision", "context", *scope.categories.named("event")])
    old = ageing.alias(vouched=VOUCHED_AT).filter(vouched__lt=now - OLD)

    def found(
        kind: Kind, memories: MemoryQuerySet, say: Callable[[Memory], str], *fixes: Callable[[Memory], Offer | None]
    ) -> tuple[Kind, Found]:
        def describe(memory: Memory) -> Finding:
            return scope.finding(kind, say(memory), [memory], *(fix(memory) for fix in fixes))

        return kind, each(reading.complete(memories), describe)

    def verify(memory: Memory) -> Offer | None:
        return scope.offer("It is still right", "verify", [memory])

    def archive(memory: Memory) -> Offer | None:
        return scope.offer("Archive it", "archive", [memory])

    def renew(memory: Memory) -> Offer | None:
        last_day = timezone.localdate(max(now, memory.valid_until or now)) + _RENEWAL
        return scope.offer("Renew it for a year", "verify", [memory], valid_until=last_day.isoformat())

    def end(memory: Memory) -> str:
        return instants.show_end(memory.valid_until or now)

    def last_vouched(memory: Memory) -> str:
        if memory.verified_at:
            return f"It was last verified on {instants.show_day(memory.verified_at)}."
        return f"It dates from {instants.show_day(memory.occurred_at)}, and nobody has verified it."

    return dict(
        [
            found(
                "changed_rules",
                scope.live.with_changed_rule().order_by("pk"),
                lambda _: "The rule that this replaces has changed since anyone looked at the exception.",
                verify,
                lambda memory: scope.offer("End the exception", "archive", [memory]),
            ),
            found(
                "expired",
                scope.active.filter(valid_until__lte=now).order_by("-valid_until", "pk"),
                lambda memory: f"It applied until {end(memory)}, and agents no longer get it.",
                archive,
                renew,
            ),
            found(
                "expiring",
                scope.live.filter(valid_until__lte=now + SOON, superseded_by="").order_by("valid_until", "pk"),
                lambda memory: f"It applies until {end(memory)}.",
                renew,
            ),
            found(
                "stale_context",
                scope.live.filter(type="context", updated_at__lt=now - STALE).order_by("updated_at", "pk"),
                lambda memory: f"It says where work stood on {instants.show_day(memory.updated_at)}.",
                archive,
                verify,
            ),
            found("unverified", old.order_by("-importance", "pk"), last_vouched, verify, archive),
            found(
                "vague",
                scope.live.filter(mark__vague=True, mark__fingerprint=F("fingerprint"), verified_at=None).order_by(
                    "pk"
                ),
                lambda _: "It says too little for an agent to act on.",
                archive,
                lambda memory: scope.offer("It is clear enough", "verify", [memory]),
            ),
        ]
    )
