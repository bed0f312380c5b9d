"""What a page of findings costs, and that the short cuts which keep it cheap miss nothing."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.cast import api
from tests.hygiene.conftest import REWORDED, RULE, found

PAIRS = {"conflicts": (f"{RULE} The fee is 100.", f"{RULE} The fee is 200."), "duplicates": (RULE, REWORDED)}


@pytest.mark.parametrize("kind", PAIRS)
def test_more_pairs_on_a_page_need_no_more_queries(firm, large, kind):
    admin, writer = api("admin"), api("write")

    def queries_with(clients):
        for client in clients:
            for text in PAIRS[kind]:
                admin.remember(f"{text} For {client}.", path=f"root.{client}", create_folders=True)
        admin.post("/audit/refresh")
        found(writer, kind)
        with CaptureQueriesContext(connection) as queries:
            findings = found(writer, kind)
        return len(findings), len(queries)

    few, cost = queries_with(["ash"])
    assert (few, queries_with(["birch", "cedar", "elm"])) == (1, (4, cost))


@pytest.mark.parametrize("level_and_path", [("admin", "root"), ("read", "root"), ("read", "root.acme")])
def test_a_tag_is_broad_by_its_live_memories_however_many_links_others_have(firm, level_and_path):
    admin = api("admin")

    def write(count, tag):
        batch = [{"path": "root.acme", "content": f"Note {n} on {tag}.", "tags": [tag]} for n in range(count)]
        return admin.post("/memories/batch", memories=batch)["results"]

    write(7, "usual"), write(4, "other"), write(1, "2019-03")
    for memory in [*write(9, "former"), *write(1, "2020-04")]:
        admin.post(f"/memories/{memory['id']}/archive")
    caller = api(*level_and_path)
    [broad], [dated] = found(caller, "broad_tags"), found(caller, "date_tags")
    assert (broad["tags"], dated["tags"]) == (["usual"], ["2019-03"])
    assert "7 of 12" in broad["summary"]

    write(30, "later"), write(30, "latest")
    assert found(caller, "broad_tags") == []
    assert [finding["tags"] for finding in found(caller, "date_tags")] == [["2019-03"]]
