from estratos.accounts.actors import OPERATOR
from memories import lifecycle
from memories.models import Memory, Proposal
from tests.browser import signed_in_client
from tests.cast import person
from tests.dashboard.conftest import code_of, remember, stored


def replace(browser, old, **fields):
    return browser.post(f"/memories/new?replaces={old['id']}", {"content": "Yearly.", **fields}, follow=True)


def test_a_replacement_is_not_kept_if_the_old_memory_cannot_be_superseded(tom):
    old = remember()
    response = replace(tom, old, valid_until="2020-01-01")
    assert code_of(response) == "successor_not_live"
    assert "Yearly." in response.text
    assert [memory.pk for memory in Memory.objects.all()] == [old["id"]]


def test_a_replacement_that_says_the_same_changes_nothing(tom):
    old = remember("Yearly.")
    assert code_of(replace(tom, old, tags="new")) == "unchanged"
    assert stored(old)["version"] == 1


def test_two_people_cannot_each_replace_one_memory(tom, maya):
    old = remember()
    replace(maya, old)
    assert code_of(replace(tom, old, content="Weekly.")) == "already_superseded"
    assert Memory.objects.count() == 2


def test_the_replacement_of_an_exception_keeps_its_rule_out(tom):
    rule = remember()
    old = remember("Monthly.", path="root.acme.vat", overrides=rule["id"])
    replace(tom, old)
    new = stored({"id": stored(old)["superseded_by"]})
    assert new["overrides"] == rule["id"]
    lifecycle.archive(OPERATOR, rule["id"], lifecycle.AtVersion())
    replace(tom, new, content="Weekly.")
    assert stored(new)["status"] == "superseded"


def test_the_step_of_a_replacement_that_needs_review_is_kept_for_it(tom):
    person("pat", "propose", "root.acme")
    assert "The earlier memory stays." in replace(signed_in_client("pat"), remember()).text
    narrower = replace(tom, remember(path="root"), where="scoped", path="root.acme.vat", confirm="on")
    assert "Yours is saved." in narrower.text
    assert sorted(Proposal.objects.values_list("action", flat=True)) == ["created", "superseded"]
    assert Memory.objects.active().count() == 3
