import unicodedata

import pytest

from memories.models import Memory, Passage, Posting
from memories.search import index
from tests.cast import at_once
from tests.search.conftest import embed_all, found, write_all

pytestmark = pytest.mark.usefixtures("any_width")

FILLER = "Section {} covers the upkeep of the office, the watering of its plants and the rota for the kitchen. " * 3
LOOKALIKES = {
    "O'Brien": ("Send the letter to Ms O'Brien.", "Brien is called O by Brien's friends."),
    "R&D": ("They claim R&D relief every year.", "Forms R and D, then R and D again."),
    "12%": ("The late fee is 12% of the bill.", "12 boxes, 12 files and 12 stamps."),
    "P11D(b)": ("File the P11D(b) by early July.", "P11D, plan B and the P11D notes."),
    "INV-2027-0042": ("We chased INV-2027-0042 twice in spring.", "INV-2027-0043 and INV-2026-0042."),
    "()&!:": ("The export shows ()&!: in broken rows.", "Brackets () and marks & ! : stand apart."),
    '"': ('A stray " ends the field.', "No such mark here."),
    "'": ("Leading ' marks keep zeros.", "Nor here."),
    "\\": ("Paths use a \\ on Windows.", "Paths use a / elsewhere."),
    "to be or not to be": ("The essay asks to be or not to be.", "Not to be paid, or to be held."),
}


def test_the_memory_with_the_very_text_comes_first(writer, either):
    write_all(writer, [text for query, pair in LOOKALIKES.items() if query != "'" for text in pair], "root.acme.vat")
    write_all(writer, LOOKALIKES["'"], "root.acme.payroll")
    either()
    paths = {"'": "root.acme.payroll"}
    first = {query: found(writer, query, path=paths.get(query, "root.acme.vat"))[0] for query in LOOKALIKES}
    assert first == {query: pair[0] for query, pair in LOOKALIKES.items()}


def test_the_very_text_comes_before_a_more_important_lookalike(writer, either):
    write_all(writer, [f"Invoice {2020 + number} went to the framers, inv {number}." for number in range(40)])
    meant = "Among the many things that came up in the spring meeting, we chased INV-2027-0042 twice."
    writer.remember(meant, importance=0.2)
    writer.remember("INV-2027-0043, order 0042", importance=1)
    either()
    assert found(writer, "INV-2027-0042")[0] == meant


def test_a_whole_question_finds_a_memory_with_some_of_its_words(writer):
    write_all(writer, ["Invoices are approved by Dana.", "The kitchen is cleaned on Fridays."])
    answer = writer.get("/search", q="Who is the person that approves our supplier invoices these days?")
    assert [result["content"] for result in answer["results"]] == ["Invoices are approved by Dana."]
    assert answer["semantic"] is False


@pytest.mark.parametrize(
    ("query", "content"),
    [
        ("汇率", "所有外币交易都按月末汇率折算成人民币。"),
        ("cafe", "The Café opens early."),
        ("cafe", unicodedata.normalize("NFD", "The Café opens early.")),
        ("istanbul", "The İstanbul branch files alone."),
    ],
)
def test_accents_case_and_chinese_need_no_embedder(writer, query, content):
    write_all(writer, [content, "今天下午开会。", "Something else."])
    assert found(writer, query) == [content]


def test_a_rare_word_outweighs_a_common_one(writer):
    write_all(writer, [f"Payment payment note {number}." for number in range(20)] + ["The escrow account."])
    assert found(writer, "payment escrow")[0] == "The escrow account."


def test_words_that_stand_together_outrank_the_same_words_apart(writer):
    together, apart = "Capital gains rose, and rent fell.", "Capital rose, and rent gains fell."
    write_all(writer, [together, apart, "Rent is due."])
    assert found(writer, "what about capital gains?")[:2] == [together, apart]


def test_titles_and_tags_count(writer):
    writer.remember("Count the timber by hand.", title="Stocktake")
    writer.remember("Ask for the bank letter.", tags=["Year End"])
    writer.remember("After the stocktake, count it.")
    assert found(writer, "stocktake") == ["Count the timber by hand.", "After the stocktake, count it."]
    assert found(writer, "year end") == ["Ask for the bank letter."]


def test_the_last_paragraph_of_a_long_memory_is_found_and_is_the_snippet(writer, either):
    answer = "Mileage is reimbursed at 45 pence for staff who drive their own car."
    long = "\n\n".join([*(FILLER.format(n, n, n) for n in range(135)), answer])
    assert len(long) > 40_000
    id = writer.remember(long)["id"]
    write_all(writer, ["Staff may park a car behind the office.", "Train fares are reimbursed monthly."])
    either()
    best = writer.get("/search", q="What is the mileage rate for my own car?")["results"][0]
    assert (best["id"], best["snippet"]) == (id, answer)


def test_one_long_memory_does_not_crowd_out_the_rest(writer, either):
    writer.remember("\n\n".join(f"Payroll payroll, part {number}.".ljust(700) + "Payroll." for number in range(70)))
    write_all(writer, [f"Note {number} is on many things, among them lunch and payroll." for number in range(12)])
    either()
    assert len(set(found(writer, "payroll"))) == 10


@pytest.mark.parametrize(
    ("content", "query"),
    [
        (" ".join(f"w{number:x}" for number in range(42_000)), "wa40f"),
        ("[a](" * 65_000 + " needle", "needle"),
        ("x" * 3_000 + " needle", "needle"),
        ("y" * 1_000, "y" * 1_000),
    ],
    ids=["distinct words", "brackets", "beside a long word", "a long word"],
)
def test_outsized_text_is_indexed(writer, content, query):
    writer.remember(content)
    assert found(writer, query) == [content]


@pytest.mark.parametrize(
    "query",
    ["<|endoftext|>", "[CLS] [SEP]", "%s %(now)s", "\u200b", "\u0301", "😀", "(?<", ",", "a" * 2000, "税" * 2000],
)
def test_odd_queries_are_answered(writer, model, query):
    write_all(writer, ["<|endoftext|> [CLS]", "...", "😀"])
    embed_all()
    assert len(found(writer, query)) == 3


@pytest.mark.parametrize(
    ("params", "field"),
    [
        ({}, "q"),
        ({"q": "a\x00"}, "q"),
        ({"q": "a" * 2001}, "q"),
        ({"q": "a", "mode": "x"}, "mode"),
        ({"q": "a", "pth": "x"}, "pth"),
    ],
)
def test_a_bad_search_is_refused_by_name(writer, params, field):
    assert writer.get("/search", 400, **params)["field"] == field


def test_meaning_finds_a_memory_with_no_word_in_common(writer, model):
    wages = "Wages go out on the last Friday of each month."
    write_all(writer, [wages, "The timber yard is insured against fire.", "Our auditor prefers spreadsheets."])
    embed_all()
    query = "When do employees get paid?"
    assert found(writer, query, mode="keyword") == []
    for mode in ("hybrid", "semantic", "keyword_first"):
        answer = writer.get("/search", q=query, mode=mode)
        assert (answer["results"][0]["content"], answer["semantic"]) == (wages, True)


def test_keyword_modes_leave_the_embedder_alone_when_they_can(writer, remote):
    write_all(writer, ["Red timber is dear.", "Blue paint is cheap."])
    assert writer.get("/search", q="red paint", mode="keyword")["semantic"] is False
    assert found(writer, "timber red", mode="keyword_first") == ["Red timber is dear."]
    assert not remote.requests
    assert writer.get("/search", q="red paint", mode="keyword_first")["semantic"] is True


def test_a_memory_that_is_not_yet_embedded_competes_with_those_that_are(writer, model):
    write_all(writer, [f"The {thing} is kept in the office." for thing in ("safe", "stamp", "ledger", "key", "float")])
    embed_all()
    writer.remember("The franking machine is leased until March.")
    best = writer.get("/search", q="when does the office franking lease end")["results"][0]
    assert best["content"].startswith("The franking")
    assert best["score_parts"]["meaning"] is None


def test_search_follows_every_change_at_once(admin):
    id = admin.remember("Deliveries come on Monday.", tags=["yard"])["id"]
    assert found(admin, "monday")
    admin.patch(f"/memories/{id}", content="Deliveries come on Thursday.")
    assert (found(admin, "monday"), len(found(admin, "thursday"))) == ([], 1)
    admin.patch("/tags/yard", name="depot")
    assert (found(admin, "yard"), len(found(admin, "depot"))) == ([], 1)
    admin.patch(f"/memories/{id}", path="root.globex")
    assert (found(admin, "thursday", path="root.acme"), len(found(admin, "thursday", path="root.globex"))) == ([], 1)
    admin.post(f"/memories/{id}/archive")
    assert (found(admin, "thursday"), len(found(admin, "thursday", include_archived=True))) == ([], 1)
    admin.delete(f"/memories/{id}")
    assert not Passage.objects.exists()
    assert not Posting.objects.exists()


def test_other_text_leads_to_its_memory_and_moves_with_it(admin):
    id = admin.remember("The signed lease.")["id"]
    index.update_part(Memory.objects.get(pk=id), "file-1", "lease.pdf", "The break clause falls in June.")
    admin.patch(f"/memories/{id}", path="root.globex", content="The lease, signed.")
    [result] = admin.get("/search", q="break clause", path="root.globex")["results"]
    assert (result["id"], result["snippet"], result["snippet_from"]) == (
        id,
        "The break clause falls in June.",
        "file-1",
    )
    index.update_part(Memory.objects.get(pk=id), "file-1", "", "")
    assert (found(admin, "break clause"), len(found(admin, "lease"))) == ([], 1)


def test_parallel_writers_of_the_same_words_are_all_indexed(transactional_db, admin):
    paths = ["root.acme", "root.globex", "root.acme-ltd", "root.acme.vat"]
    at_once([lambda path=path: write_all(admin, [f"Shared ledger {n}" for n in range(25)], path) for path in paths])
    assert len(found(admin, "ledger", limit=200)) == 100
