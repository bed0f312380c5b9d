"""The filters that queries use, against the plain rule, for seeded mixes of walls, grants and tokens."""

from dataclasses import replace
from itertools import product
from random import Random

import pytest

from estratos.accounts.actors import OPERATOR
from estratos.accounts.levels import Level
from hierarchy import folders, grants
from hierarchy.access import access_for
from hierarchy.models import Folder
from hierarchy.paths import contains
from memories import visibility
from memories.anchors import anchors_at
from memories.models import Memory
from tests.cast import person

LEVELS = (Level.READ, Level.PROPOSE, Level.WRITE)


@pytest.mark.parametrize("seed", range(4))
def test_filters_admit_just_what_lies_on_the_walk_to_a_readable_folder(admin, seed):
    random = Random(seed)
    folders.create_missing(OPERATOR, ["root.globex.audit.q2", "root.acme.vat.q2"])
    tree = list(Folder.objects.order_by("path"))
    anchors = [{"path": folder.path} for folder in tree]
    for depth, layer in enumerate(("clients", "services", "engagements"), 1):
        slugs = {"unused", *(folder.slug for folder in tree if folder.level == depth)}
        anchors += [{"layer": layer, "restricted_to": slug} for slug in (None, *slugs)]
    admin.post("/memories/batch", memories=[{"content": "text", **anchor} for anchor in anchors])
    for folder in random.sample(tree[1:], 3):
        admin.patch(f"/folders/{folder.path}", restricted=True)
    people = [person(f"person{number}", level) for number, level in enumerate((None, "read", "write", "publish"))]
    for actor in people:
        for folder in random.sample(tree[1:], 2):
            level = random.choice(LEVELS).label
            grants.create_grant(OPERATOR, grants.NewGrant(user=actor.name, path=folder.path, level=level))

    for actor, top in product(people, (None, tree[0], random.choice(tree))):
        access = access_for(replace(actor, folder_id=top.pk, ceiling=random.choice(LEVELS)) if top else actor)
        for level in LEVELS:
            held = {folder for folder in tree if access.level_at(folder.path) >= level}
            assert set(Folder.objects.filter(access.where(level=level))) == held
        readable = [folder.path for folder in tree if access.level_at(folder.path)]
        walked = {folder for folder in tree if any(contains(folder.path, path) for path in readable)}
        assert set(access.folders()) == walked
        keys = {anchor.key for folder in walked for anchor in anchors_at(folder.pk, folder.level, folder.slug)}
        seen = set(Memory.objects.filter(anchor_key__in=keys).values_list("pk", flat=True))
        for for_list in (False, True):
            assert set(visibility.memories(access, for_list=for_list).values_list("pk", flat=True)) == seen
        assert set(visibility.revisions(access).values_list("memory_id", flat=True)) == seen
