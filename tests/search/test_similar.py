from memories.models import Memory
from memories.search import index
from tests.search.conftest import embed_all, write_all

RULE = "The VAT return is due on the 7th of each month, and Dana signs it."
REWORDED = "VAT returns are due by the 7th of every month; Dana signs them."


def test_a_write_names_its_near_duplicates_and_needs_no_embedder(admin, writer, remote):
    inherited = admin.remember(RULE, path="root")
    admin.remember(RULE, path="root.globex")
    admin.post(f"/memories/{admin.remember(RULE)['id']}/archive")
    assert writer.remember("The VAT number is on the letterhead.")["similar"] == []
    [near] = writer.remember(REWORDED, path="root.acme.vat")["similar"]
    assert near["id"] == inherited["id"]
    assert 0.75 <= near["similarity"] < 1
    assert not remote.requests


def test_a_near_duplicate_is_named_among_many_that_share_its_common_words(writer):
    write_all(
        writer,
        [f"The VAT return for shop s{number} in town t{number} is late, says c{number}." for number in range(200)],
    )
    [near] = writer.remember("VAT return for shop s170 in town t170 is very late, says c170")["similar"]
    assert "s170" in writer.get(f"/memories/{near['id']}")["content"]


def test_similar_memories_are_found_by_words_across_the_firm(admin):
    ours, theirs = admin.remember(RULE), admin.remember(REWORDED, path="root.globex")
    admin.remember("The VAT number is on the letterhead.")
    assert [found["id"] for found in admin.post("/similar", id=ours["id"])["results"]] == [theirs["id"]]
    assert [found["id"] for found in admin.post("/similar", content=RULE)["results"]] == [ours["id"], theirs["id"]]
    assert admin.post("/similar", id=ours["id"], path="root.acme")["results"] == []


def test_similar_memories_are_found_by_meaning(writer, model):
    first = writer.remember("Employees get their wages on the final Friday of the month.")
    second = writer.remember("Staff are paid on the last Friday of each month.")
    writer.remember("The office shuts early on Friday.")
    assert second["similar"] == []
    embed_all()
    assert [found["id"] for found in writer.post("/similar", id=first["id"])["results"]] == [second["id"]]
    assert len(writer.post("/similar", content="Salaries are paid on the month's last Friday.")["results"]) == 2


def test_long_memories_that_share_only_an_opening_are_not_alike(writer, model):
    opening = "This letter sets out the terms on which we act for you. " * 20
    ids = [writer.remember(f"{opening}\n\n" + " ".join(f"{name}{n}" for n in range(80)))["id"] for name in ("a", "b")]
    embed_all()
    assert writer.post("/similar", id=ids[0])["results"] == []


def test_a_hidden_subject_looks_missing(writer, outsider):
    hidden = outsider.post("/similar", 404, id=writer.remember(RULE)["id"])
    assert hidden == outsider.post("/similar", 404, id="0" * 16)
    assert writer.post("/similar", 400)["field"] == "content"


def test_an_attached_file_has_no_part_in_how_alike_two_memories_are(writer, model):
    wages = "Employees get their wages on the final Friday of the month."
    alike = writer.remember("Staff are paid on the last Friday of each month.")
    unlike = writer.remember("The boiler was serviced.")
    index.update_part(Memory.objects.get(pk=alike["id"]), "file", "menu.txt", "Soup, then fish on Friday.")
    index.update_part(Memory.objects.get(pk=unlike["id"]), "file", "wages.txt", wages)
    embed_all()
    assert [found["id"] for found in writer.post("/similar", content=wages)["results"]] == [alike["id"]]
