"""What must hold on every page, checked on a firm in which every name is a piece of script."""

from datetime import timedelta
from io import BytesIO
from urllib.parse import quote, urlencode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from estratos.accounts.actors import OPERATOR
from estratos.accounts.bearers import authenticate
from estratos.core.shapes import parse
from estratos.database import stamps
from hierarchy import access, connections, folders, grants, groups, layers, staff, tokens
from memories import editing, lifecycle, reorganising, types, work
from memories.hygiene import audit
from memories.transfer import jobs
from memories.transfer.protocol import Options
from tests.browser import serious_violations, signed_in_client
from tests.cast import api, person
from tests.dashboard.conftest import remember

SCRIPT = "\"'><img/src=x/onerror=alert(1)><script>alert(2)</script>{{7*7}}"


def furnish(maya, round):
    """Some more of everything. Returns the address of each page."""
    agent = authenticate(api("publish").token, "api", stamps.read())
    for path in ("root", "root.acme", "root.acme.vat"):
        folders.create_folder(maya, parse(folders.NewFolder, {"parent": path, "name": f"{round}{SCRIPT}"}))
    soon = timezone.now() + timedelta(days=3)
    text = {"title": SCRIPT, "tags": [SCRIPT, f"t{round}"], "source": SCRIPT, "importance": 0.9, "valid_until": soon}
    content = f"Invoice {round} {SCRIPT}\n\n[a link](javascript:alert(3))\n\n- [x] done\n\n| a |\n|--:|\n| 1 |"
    for anchor in ({"path": "root"}, {"layer": "services", "restricted_to": "vat"}, {"layer": "clients"}):
        remember(content, agent, **text, **anchor)
    id = remember(content, agent, **text, path="root.acme.vat")["id"]
    editing.append(maya, id, editing.Addition(content=SCRIPT))
    lifecycle.verify(maya, id, lifecycle.Verification(evidence=SCRIPT))
    user, _ = staff.invite(maya, staff.Invitation(username=f"guest{round}", level="read", path="root.acme"))
    group = groups.create_group(maya, groups.GroupName(name=f"{round}{SCRIPT}"))
    groups.add_member(maya, group["id"], groups.Member(user=f"guest{round}"))
    grants.create_grant(maya, grants.NewGrant(group=group["name"], path="root.acme", level="read"))
    tokens.create_token(maya, tokens.NewToken(name=SCRIPT, path="root.acme"))
    return [
        *("/", "/welcome", "/activity", "/account", "/tokens", "/tokens/new", "/hierarchy", "/hierarchy?q=script"),
        *(f"/folders/root.acme.vat{page}" for page in ("", "?max_tokens=400", "/new", "/edit", "/move")),
        *(f"/folders/root.acme/{page}" for page in ("archive", "delete")),
        *(
            "/memories/scoped",
            "/memories/tagged",
            "/memories/new",
            f"/search?q=invoice+{quote(SCRIPT)}&min_importance=0.9",
        ),
        *(f"/memories/{id}{page}" for page in ("", "/edit", "/verify", "/supersede", "/history")),
        *(f"/admin/{page}" for page in ("layers", "layers/services/edit", "types", "types/note/edit", "tags")),
        *(f"/admin/{page}" for page in ("people", "people/invite", f"people/{user}", "groups", "grants")),
        f"/admin/groups/{group['id']}",
        f"/admin/tags/rename?tag={quote(SCRIPT)}",
        *("/connect", "/connect?agent=claude-desktop", "/connect?agent=chatgpt", "/import", "/export", "/health"),
        f"/memories/new?replaces={id}",
        *furnish_control(maya, round, content),
    ]


def furnish_control(maya, round, content):
    """Proposals, exceptions, receipts and something to undo."""
    since = quote(timezone.now().isoformat())
    agent, text = api("write", "root.acme", name=f"{round}{SCRIPT}"), {"title": SCRIPT, "tags": [SCRIPT]}
    rule = remember(f"Rule {content}", path="root.acme", **text)["id"]
    exception = agent.remember(f"But {content}", path="root.acme.vat", overrides=rule, **text)["id"]
    proposer = api("propose", "root.acme")
    new, rejected = (proposer.remember(f"{content} {n}", 202, **text)["proposal"] for n in range(2))
    stale = proposer.patch(f"/memories/{rule}", 202, content=SCRIPT)["proposal"]
    addition = proposer.post(f"/memories/{rule}/append", 202, content=SCRIPT)["proposal"]
    agent.post(f"/proposals/{rejected}/reject", reason=SCRIPT)
    agent.post(f"/memories/{rule}/append", content=SCRIPT)
    agent.get("/bundles/root.acme.vat", q=SCRIPT)
    [receipt] = agent.get("/receipts")["results"]
    reorganising.update_folder(maya, "root.acme.payroll", reorganising.FolderChange(restricted=True))
    return [
        *("/review", "/review?status=rejected", f"/review/{new}", f"/review/{stale}"),
        *(f"/review/{stale}/edit", f"/review/{addition}/edit"),
        *(f"/memories/{rule}", f"/memories/{rule}/exception?path=root.acme.vat", f"/memories/{exception}"),
        *(f"/folders/root.acme.payroll/{page}" for page in ("access", "wall", "as?as_user=maya", "erase")),
        *(f"/folders/root.acme.vat/{page}" for page in (f"past?as_of={since}", f"changes?since={since}")),
        *("/receipts", f"/receipts/{receipt['id']}", f"/tokens/{receipt['token']}/undo?since=2020-01-01"),
    ]


def visited_once(maya):
    """Pages in the middle of an import, a connection or an invitation, and each kind of finding."""
    table = f"title,content,importance\n{SCRIPT[1:]},Fine,0.5\nBad,Wrong,<script>\n".encode()
    imports = [jobs.start(maya, [("notes.csv", BytesIO(table))], Options(path="root.acme")).id for _ in range(2)]
    for id in imports:
        jobs.advance(maya, id)
    jobs.advance(maya, jobs.confirm(maya, imports[1]).id)
    callback = "https://assistant.example/back"
    client = connections.register({"client_name": SCRIPT, "redirect_uris": [callback]})["client_id"]
    consent = {
        "client_id": client,
        "response_type": "code",
        "code_challenge": "c" * 43,
        "code_challenge_method": "S256",
    }
    for content in ("The fee is 100 a month.", "The fee is 200 a month."):
        remember(f"{content} {SCRIPT}", title=SCRIPT)
    audit.refresh(maya)
    kinds = [kind for kind, count in audit.audit(maya, audit.AuditQuery())["counts"].items() if count]
    assert len(kinds) > 1
    return [
        *(f"/import/{id}" for id in imports),
        *(f"/health?kind={kind}" for kind in kinds),
        f"/oauth/authorize?{urlencode(consent)}",
        f"/join/{staff.invite(maya, staff.Invitation(username='newcomer'))[1]}",
    ]


@pytest.fixture
def owner(firm):
    maya = person("maya", "admin")
    for path in ("root", "root.acme", "root.acme.vat"):
        reorganising.update_folder(maya, path, reorganising.FolderChange(name=SCRIPT, description=SCRIPT))
    layers.update_layer(maya, "services", layers.LayerChange(name=SCRIPT, description=SCRIPT))
    types.update_type(OPERATOR, "note", types.TypeChange(guidance=SCRIPT, template=SCRIPT))
    return maya


def test_pages_are_accessible_in_both_themes_fit_a_phone_and_keep_script_as_text(browse, owner):
    page, faults = browse("maya"), {}
    addresses = furnish(owner, 0)
    for address in [*addresses, *visited_once(owner), "/login", "/folders/root.missing"]:
        page.set_viewport_size({"width": 1280, "height": 800})
        assert page.goto(address).status == (404 if "missing" in address else 200), address
        page.evaluate("document.querySelectorAll('details:not(.menu)').forEach((details) => (details.open = true))")
        found = serious_violations(page)
        found += page.locator("img[src^=x], body script:not([type]), [href^=javascript]").all()
        page.set_viewport_size({"width": 360, "height": 740})
        if page.evaluate("document.documentElement.scrollWidth") > 360:
            found.append("wider than a phone")
        if found:
            faults[address] = found
    assert faults == {}


def test_more_rows_need_no_more_queries(owner):
    browser = signed_in_client("maya")

    def counts(addresses):
        for address in addresses:
            browser.get(address)
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(address).status_code == 200
            yield len(queries)

    def pages(round):
        # Which kinds of finding Health loads depends on which there are. Its own tests count its queries.
        return [address for address in furnish(owner, round) if address != "/health"]

    pages(0)
    few = list(counts(pages(1)))
    for round in (2, 3):
        addresses = pages(round)
    assert dict(zip(addresses, counts(addresses), strict=True)) == dict(zip(addresses, few, strict=True))


def test_another_clients_staff_find_nothing_of_this_one_on_any_page(owner):
    addresses = furnish(owner, 0)
    reorganising.update_folder(owner, "root.acme", reorganising.FolderChange(name="Zebrafish"))
    remember("Zebrafish", title="Zebrafish", tags=["zebrafish"], importance=1)
    person("gil", "write", "root.globex")
    browser = signed_in_client("gil")
    fragments = [f"/suggest/{kind}?q=zebra" for kind in ("folders", "tags", "memories", "people")]
    fragments += ["/suggest/values?layer=clients", "/memories/reach?where=layer&layer=clients", "/hierarchy/branch"]
    fragments += ["/home/chart", "/home/latest"]
    fragments += ["/memories/new?path=root.acme", "/memories?path=root.acme", "/search/quick?q=zebrafish"]
    for address in addresses + fragments:
        response = browser.get(address)
        assert "Zebrafish" not in response.text, address
        assert "zebrafish" not in response.text or "zebrafish" in address, address
        assert response.status_code == 403 if address.startswith("/admin") else response.status_code < 500, address
    assert "Zebrafish" in signed_in_client("maya").get("/suggest/folders?q=zebra").text


@pytest.mark.parametrize("junk", ["\x00", "", "root..*", "9" * 3_000])
def test_junk_in_any_field_is_refused_and_never_a_crash(owner, junk):
    browser = signed_in_client("maya")
    browser.raise_request_exception = True
    names = "name path layer restricted_to content title type tags version slug parent level user username by do"
    names += " memories q cursor valid_until preset password current_password expires_at allowed_values"
    asked = [f"/{page}" for page in ("memories/reach", "memories/new", "memories", "search", "hierarchy", "activity")]
    names += " decision proposals reason restricted confirm preview"
    addresses = furnish(owner, 0)
    for address in [*addresses, "/review/decide", "/memories/bulk", "/memories/similar", "/memories/preview"]:
        assert browser.post(address, dict.fromkeys(names.split(), junk)).status_code < 500, address
    for address in [*asked, "/suggest/folders", "/suggest/tags", "/suggest/values", "/admin/tags"]:
        for name in ("q", "path", "parent", "layer", "restricted_to", "replaces", "cursor"):
            assert browser.get(address, {name: junk}).status_code < 500, (address, name)
    for address, names in {
        "/review": "status path cursor",
        "/receipts": "path actor token since",
        "/folders/root.acme/as": "as_user as_token",
        "/folders/root.acme/past": "as_of time",
        "/folders/root.acme/changes": "since until",
        addresses[-1].partition("?")[0]: "since time",
    }.items():
        for name in names.split():
            assert browser.get(address, {name: junk}).status_code < 500, (address, name)


def test_the_chart_and_the_audit_are_the_same_when_a_writer_counts_as_seeing_much(owner, monkeypatch):
    furnish(owner, 0)
    remember("Hidden from gil.", path="root.globex", tags=["2019-03"])
    gil = person("gil", "write", "root.acme")

    def shown():
        return work.changes_by_day(gil), audit.audit(gil, audit.AuditQuery())["counts"]

    usual = shown()
    monkeypatch.setattr(access, "_MANY_FOLDERS", 0)
    assert access.access_for(gil).sees_much
    assert shown() == usual
