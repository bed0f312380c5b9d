import gc
import json
import re
from collections import defaultdict
from dataclasses import replace

import pytest
from django.http import HttpResponse
from django.urls import resolve

from estratos.api.openapi import document
from memories.models import Memory
from tests.cast import Api

NESTED = json.loads('{"a":' * 10 + "{}" + "}" * 10)


def test_a_refusal_is_a_problem_document(admin):
    response = admin.send("GET", "/memories", params={"tag": "vat"})
    assert response["Content-Type"] == "application/problem+json"
    assert response.json() == {
        "type": "about:blank",
        "title": "Bad Request",
        "status": 400,
        "code": "unknown_field",
        "detail": "No such field or parameter.",
        "field": "tag",
        "hint": "Did you mean 'tags'?",
    }
    assert admin.get("/memories/", 404)["hint"] == "Routes have no trailing slash."
    assert admin.call("PUT", "/memories", expect=405)["code"] == "method_not_allowed"


def test_every_route_needs_a_token_and_refuses_unknown_parameters(admin):
    for path, methods in document()["paths"].items():
        route = re.sub(r"\{\w+\}", "1", path.removeprefix("/api/v1"))
        for method in map(str.upper, methods):
            for token in ("", "est_wrong"):
                response = Api(token).send(method, route)
                assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer"), route
            assert admin.send(method, route, params={"nonsense": "1"}).json()["code"] == "unknown_field", route


@pytest.mark.parametrize(
    "route",
    ["/bundles/root..b", "/bundles/root.b.", "/bundles/root.a%25", "/bundles/root.*", "/bundles/root.a%00"]
    + [f"/memories?{query}" for query in ("path=", "path=root.*", "tags=", "tags=-", "type=,", "pth=root.acme")]
    + [f"/memories?{query}" for query in ("path=root&path=root.acme", "min_importance=NaN", "tags=%00", "limit=201")]
    + [f"/memories?{query}" for query in ("tags=%0A", "identity_key=%09")]
    + ["/memories?order=updated&cursor=WyIwMDAxLTAxLTAxVDAwOjAwOjAwKzIzOjAwIiwieCJd"]
    + ["/memories?cursor=zzz", "/memories?cursor=WyJcdTAwMDAiXQ", "/activity?cursor=WzEsMl0", "/hierarchy?q=%00"],
)
def test_a_malformed_request_never_widens_an_answer(admin, route):
    admin.get(route, 400)


@pytest.mark.parametrize("text", ["a\x00b", "a\ud800b"], ids=ascii)
@pytest.mark.parametrize(
    "field", ["content", "title", "type", "tags", "path", "source", "identity_key", "evidence", "valid_from"]
)
def test_text_that_cannot_be_stored_is_refused(writer, field, text):
    writer.post("/memories", 400, **{"path": "root.acme", "content": "x", field: text})


def test_a_nul_in_metadata_is_kept(writer):
    route = f"/memories/{writer.remember('x', metadata={'a': chr(0)})['id']}"
    assert writer.get(route)["metadata"] == {"a": "\x00"}


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b"\xff\xfe", b"[" * 10_000]
    + [b'{"path": "root.acme", "content": "x", %b}' % rest for rest in (b'"importance": NaN', b'"importance": "nan"')]
    + [b'{"path": "root.acme", "content": "x", "metadata": {"a": 1e999}}'],
    ids=lambda body: ascii(body[-20:]),
)
def test_a_body_that_is_no_memory_is_refused(writer, body):
    writer.call("POST", "/memories", body, expect=400)


@pytest.mark.parametrize(
    ("field", "most", "more", "limit"),
    [
        ("content", "é" * 131_072, "é" * 131_072 + "x", "256 KB"),
        ("title", "t" * 300, "t" * 301, "300"),
        ("tags", [f"t{n}" for n in range(50)], [f"t{n}" for n in range(51)], "50"),
        ("tags", ["t" * 100], ["t" * 101], "100"),
        ("metadata", {"a": "x" * 16_376}, {"a": "x" * 16_377}, "16 KB"),
        ("metadata", NESTED["a"], NESTED, "10"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_past_a_limit_the_refusal_names_it_and_nothing_is_stored(writer, field, most, more, limit):
    response = writer.send("POST", "/memories", {"path": "root.acme", "content": "x", field: more})
    assert response.status_code in (400, 413)
    assert (response.json()["field"], limit in response.json()["detail"]) == (field, True)
    assert not Memory.objects.exists()
    writer.post("/memories", 201, **{"path": "root.acme", "content": "x", field: most})


def test_a_batch_is_limited_in_count_and_size(writer):
    memories = [{"path": "root.acme", "content": str(n)} for n in range(1_001)]
    assert "1,000" in writer.post("/memories/batch", 413, memories=memories)["detail"]
    assert "32 MB" in writer.call("POST", "/memories/batch", b" " * (32 * 1024**2 + 1), expect=413)["detail"]
    assert len(writer.post("/memories/batch", 201, memories=memories[:1_000])["results"]) == 1_000


def test_each_token_has_its_own_rate_limit(writer, reader, settings):
    settings.CONFIG = replace(settings.CONFIG, rate_limit=3)
    responses = [writer.send("GET", "/layers") for _ in range(4)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert 0 < int(responses[-1]["Retry-After"]) <= 60
    reader.get("/layers")


def test_health_and_the_api_page_need_no_token_and_nothing_from_outside(client, db):
    assert client.get("/healthz").json() == {"status": "ok"}
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/api/v1/docs").content.decode())
    assert len(links) > 2
    assert all(link.startswith("/") and client.get(link).status_code == 200 for link in links)
    assert "/api/v1/bundles/{path}" in client.get("/api/v1/openapi.json").json()["paths"]


def test_an_answer_and_the_tree_are_freed_without_a_collection(admin, rf):
    batch = {"memories": [{"path": f"root.{slug}.vat", "content": "New."} for slug in "ab"], "create_folders": True}
    request = rf.post("/api/v1/memories/batch", batch, "application/json", HTTP_AUTHORIZATION=f"Bearer {admin.token}")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert resolve(request.path).func(request).status_code < 300
        gc.collect()
        assert not [left for left in gc.garbage if type(left) in (HttpResponse, defaultdict)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
