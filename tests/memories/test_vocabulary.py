import pytest

from memories.models import Memory


def counts(caller, **params):
    return [(tag["name"], tag["count"]) for tag in caller.get("/tags", **params)["results"]]


@pytest.mark.parametrize("tags", [["a", "B c"], "a, b_c", '["a", "b-c"]', ["a,B  C", "", "A"]])
def test_tags_are_accepted_in_every_usual_form(writer, tags):
    assert writer.remember("x", tags=tags)["tags"] == ["a", "b-c"]
    assert sorted(Memory.objects.get().tags.names()) == ["a", "b-c"]


def test_spellings_of_one_tag_are_one_tag_as_first_seen(writer):
    for number, tag in enumerate(["Year End", "yearEnd", "year_end", "c++", "c#"]):
        writer.remember(str(number), tags=[tag])
    assert counts(writer) == [("year-end", 3), ("c#", 1), ("c++", 1)]
    assert writer.listed(tags="YEAREND") == writer.bundled("root.acme", tags="YEAREND") == ["0", "1", "2"]
    assert counts(writer, q="end") == [("year-end", 3)]
    assert writer.get(writer.get("/tags", limit=2)["next"].partition("/api/v1")[2])["results"][0]["name"] == "c++"


def test_a_filter_needs_all_its_tags(writer):
    writer.remember("both", tags="a,b")
    writer.remember("one", tags="a")
    for tags in ("a,b", ["a", "b"]):
        assert writer.listed(tags=tags) == writer.bundled("root.acme", tags=tags) == ["both"]
    assert writer.listed(tags="a,unknown") == []


def test_an_admin_renames_and_merges_tags(admin, publisher):
    first = admin.remember("1", tags=["invoices", "billing"])
    admin.remember("2", tags=["invoices"])
    admin.bundled("root.acme")
    publisher.patch("/tags/invoices", 403, name="billing")
    assert admin.patch("/tags/Invoices", name="Bill-ing") == {"name": "billing", "count": 2}
    assert counts(admin) == [("billing", 2)]
    admin.patch("/tags/billing", name="bill ing")
    assert admin.get("/bundles/root.acme")["sections"][0]["memories"][0]["tags"] == ["bill-ing"]
    assert admin.get(f"/memories/{first['id']}/revisions/1")["tags"] == ["billing", "invoices"]
    admin.patch("/tags/invoices", 404, name="x")


def test_the_built_in_types_have_guidance_and_templates(reader):
    types = {row["name"]: row for row in reader.get("/types")["results"]}
    assert len(types) == 23
    assert all(row["guidance"] for row in types.values())
    for name in ("fact", "decision", "architecture", "meeting", "task", "error", "pattern", "contact"):
        assert types[name]["template"]
    assert (types["contact"]["category"], types["log"]["category"]) == ("entity", "event")


def test_an_unknown_type_is_created_as_knowledge_and_admins_edit_it(admin, writer):
    memory = writer.remember("x", type="Site Visit", occurred_at="2020-01-01")
    assert writer.get("/types/site-visit")["category"] == "knowledge"
    assert writer.bundled("root.acme") == writer.listed(category="knowledge") == ["x"]
    writer.patch("/types/site-visit", 403, category="event")
    admin.patch("/types/site-visit", category="event", template="## Seen")
    assert (writer.bundled("root.acme"), writer.listed(category="event")) == ([], ["x"])
    admin.delete("/types/site-visit", 409)
    writer.patch(f"/memories/{memory['id']}", type="note")
    admin.delete("/types/site-visit")
    admin.delete("/types/fact", 409)
    admin.post("/types", 400, name="risk", importance_min=0.9, importance_max=0.1)


def test_a_blank_type_or_layer_is_no_fault_of_a_path(admin):
    refusals = [
        admin.remember("Text", 400, type=" "),
        admin.remember("Text", 400, layer=""),
        admin.get("/memories", 400, type="%"),
        admin.post("/types", 400, name="-"),
    ]
    assert {refusal["code"] for refusal in refusals} == {"invalid"}


def test_a_rule_for_a_slug_that_no_folder_has_comes_with_a_warning(admin):
    assert "'vats'" in admin.remember("Text", layer="services", restricted_to="vats")["warning"]
    assert "warning" not in admin.remember("Text", layer="services", restricted_to="vat")
