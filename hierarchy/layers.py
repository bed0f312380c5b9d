"""Layers: what each depth of the tree stands for."""

from typing import Annotated, NotRequired

from django.db.models import ProtectedError
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import Conflict, Invalid, NotFound
from estratos.core.shapes import Change, Name, Note, Shape, named
from estratos.database import locks, stamps
from estratos.database.stamps import STRUCTURE, StampedCache, Stamps
from hierarchy.access import Access, access_for, require_admin
from hierarchy.activity import log
from hierarchy.history import note_former
from hierarchy.models import Folder, Layer
from hierarchy.paths import ROOT, NameSlug, Slug, slugify

AllowedValues = Annotated[
    list[Slug] | None,
    Field(max_length=10_000, description="The only folder slugs that the layer accepts. Empty or null accepts any."),
    AfterValidator(lambda values: list(dict.fromkeys(values or ()))),
]


class NewLayer(Shape):
    slug: NameSlug | None = None
    """Made from the name if left out."""
    name: Name | None = None
    description: Note = ""
    allow_tagged: bool = True
    allowed_values: AllowedValues = []


class LayerChange(Change):
    slug: NameSlug = ""
    name: Name = ""
    description: Note = ""
    allow_tagged: bool = True
    allowed_values: AllowedValues = []


class LayerRecord(TypedDict):
    slug: str
    name: str
    description: str
    depth: int
    allow_tagged: bool
    allowed_values: list[str]
    # In the answer to a change. These keep applying when `allow_tagged` is switched off.
    tagged_memories: NotRequired[int]


_layers: StampedCache[None, list[Layer]] = StampedCache(1)


def current(seen: Stamps | None = None) -> list[Layer]:
    """The layers, indexed by depth. The instances are shared, so are only for reading."""
    return _layers.get(None, (seen or stamps.read())[STRUCTURE], lambda: list(Layer.objects.all()))


def by_slug(layers: list[Layer], slug: str) -> Layer:
    for layer in layers:
        if layer.slug == slug:
            return layer
    hint = f"The layers are {', '.join(layer.slug for layer in layers)}."
    raise NotFound(f"There is no layer '{slug}'.", code="unknown_layer", field="layer", hint=hint)


def check_value(access: Access, layer: Layer, slug: str) -> None:
    if not layer.accepts(slug):
        values = _visible_values(access, layer)
        hint = f"It accepts {', '.join(values[:30])}{' and more' if len(values) > 30 else ''}." if values else None
        raise Invalid(f"The layer '{layer.slug}' does not accept '{slug}'.", code="value_not_allowed", hint=hint)


def list_layers(actor: Actor) -> list[LayerRecord]:
    seen = stamps.read()
    access = access_for(actor, seen)
    return [_record(access, layer) for layer in current(seen)]


def add_layer(actor: Actor, new: NewLayer) -> LayerRecord:
    with locks.restructuring():
        access = require_admin(actor, "Adding a layer")
        if (depth := Layer.objects.count()) >= limits.LAYERS:
            raise Invalid(f"There can be at most {limits.LAYERS} layers.", code="too_many_layers")
        if not (label := new.name or new.slug):
            raise Invalid("A layer needs a name or a slug.", field="name")
        layer = Layer(depth=depth, **{**dict(new), "slug": new.slug or slugify(label), "name": label})
        _save(layer)
        log(actor, "layer.added", layer.slug)
        return _record(access, layer)


def update_layer(actor: Actor, slug: str, change: LayerChange) -> LayerRecord:
    with locks.restructuring():
        access = require_admin(actor, "Changing a layer")
        layer = by_slug(list(Layer.objects.all()), slugify(slug))
        if change.slug:
            note_former("layer slug", layer.depth, layer.slug)
        for field, value in named(change).items():
            setattr(layer, field, value)
        if layer.depth == 0 and (layer.allow_tagged or layer.allowed_values):
            raise Invalid(
                "The root layer is structural: it takes no tagged memories and no list of values.",
                code="tagged_not_allowed",
                hint=f"A memory scoped to {ROOT} reaches every folder.",
            )
        _save(layer)
        log(actor, "layer.changed", layer.slug, **named(change))
        return {**_record(access, layer), "tagged_memories": layer.memories.filter(folder=None).live().count()}


def remove_layer(actor: Actor, slug: str) -> None:
    with locks.restructuring():
        require_admin(actor, "Removing a layer")
        layers = list(Layer.objects.all())
        layer = by_slug(layers, slugify(slug))
        if layer != layers[-1]:
            raise Conflict(f"Only the last layer, '{layers[-1].slug}', can be removed.", code="layer_in_use")
        if Folder.objects.filter(level=layer.depth).exists():
            raise Conflict(f"The layer '{layer.slug}' still has folders.", code="layer_in_use")
        note_former("layer slug", layer.depth, layer.slug)
        try:
            layer.delete()
        except ProtectedError:
            raise Conflict(
                f"The layer '{layer.slug}' still has tagged memories, or proposals of them that wait.",
                code="layer_in_use",
            ) from None
        log(actor, "layer.removed", layer.slug)


def _save(layer: Layer) -> None:
    if Layer.objects.filter(slug=layer.slug).exclude(depth=layer.depth).exists():
        raise Conflict(f"There is already a layer '{layer.slug}'.", code="slug_taken", field="slug")
    layer.save()


def _visible_values(access: Access, layer: Layer) -> list[str]:
    # Just below the root a value is a client's name. Deeper down it is shared vocabulary.
    return [value for value in layer.allowed_values if layer.depth != 1 or access.sees(f"{ROOT}.{value}")]


def _record(access: Access, layer: Layer) -> LayerRecord:
    return {
        "slug": layer.slug,
        "name": layer.name,
        "description": layer.description,
        "depth": layer.depth,
        "allow_tagged": layer.takes_tagged,
        "allowed_values": _visible_values(access, layer),
    }
