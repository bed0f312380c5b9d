import shutil
import threading
import time

import numpy as np
import psutil
import pytest
from django.utils.http import http_date

from estratos.core import config
from estratos.core.config import BadSetting, EmbedderChoice
from memories import tasks
from memories.models import Passage
from memories.search import backlog, embedders, local_embedder, remote_embedder
from memories.search.embedding import EmbedderDown
from memories.search.remote_embedder import RemoteEmbedder
from tests.cast import at_once
from tests.search.conftest import embed_all, found, write_all
from tests.servers import alive, wait_for


def waiting(api):
    return api.get("/status")["embedding_backlog"]


def client_of(service):
    return RemoteEmbedder("small-1536", service.url, "test-key")


@pytest.mark.parametrize(
    ("value", "kind", "name"),
    [
        ("", "hub", config.DEFAULT_MODEL),
        ("None", "none", "none"),
        ("owner/model", "hub", "owner/model"),
        ("/srv/models/mini", "folder", "mini"),
        ("openai:nomic:v1.5", "openai", "openai:nomic:v1.5"),
    ],
)
def test_the_setting_names_an_embedder(monkeypatch, value, kind, name):
    monkeypatch.setenv("ESTRATOS_EMBEDDER", value)
    assert (config.load().embedder.kind, config.load().embedder.name) == (kind, name)


@pytest.mark.parametrize(("name", "value"), [("EMBEDDER", "openai"), ("EMBEDDER", "a b"), ("IMPORTANCE_WEIGHT", "25")])
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"ESTRATOS_{name}", value)
    with pytest.raises(BadSetting, match=name):
        config.load()


def test_the_service_is_asked_in_batches_and_its_vectors_are_matched_by_index(writer, remote):
    write_all(writer, [f"ledger number{number}" for number in range(130)])
    assert waiting(writer) == 130
    assert not remote.requests
    embed_all()
    assert [len(request["input"]) for request in remote.requests] == [128, 2]
    assert (remote.requests[0]["path"], remote.requests[0]["headers"]["Authorization"]) == (
        "/v1/embeddings",
        "Bearer test-key",
    )
    assert waiting(writer) == 0
    assert len(Passage.objects.first().vector) == 1536
    assert found(writer, "number7", mode="semantic")[0] == "ledger number7"
    embed_all()
    assert len(remote.requests) == 3


def test_a_memory_is_embedded_again_only_when_its_words_change(admin, model):
    route = f"/memories/{admin.remember('Wages go out on Fridays.')['id']}"
    embed_all()
    [before] = admin.get("/search", q="salary day")["results"]
    admin.patch(route, path="root.globex", tags=["payroll"])
    assert waiting(admin) == 0
    assert admin.get("/search", q="salary day", path="root.globex")["results"][0]["score_parts"]["tokens"] == (
        pytest.approx(before["score_parts"]["tokens"])
    )
    for change in ({"title": "Pay"}, {"content": "Wages go out on Mondays."}):
        admin.patch(route, **change)
        assert waiting(admin) == 1
        embed_all()


def test_a_rate_limit_is_waited_out_for_as_long_as_the_service_asks(service, monkeypatch):
    monkeypatch.setattr(remote_embedder, "_FIRST_WAIT_SECONDS", 0.01)
    service.refusals = [(429, {"Retry-After": "0.2"}), (503, {})]
    assert len(client_of(service).embed(["a"])) == 1
    assert service.requests[1]["at"] - service.requests[0]["at"] >= 0.2
    service.refusals = [(429, {"Retry-After": "90"})]
    with pytest.raises(EmbedderDown) as down:
        client_of(service).embed(["a"])
    assert (down.value.retry_after, len(service.requests)) == (90, 4)


def test_any_server_error_is_tried_again_and_a_wait_may_be_given_as_a_date(service, monkeypatch):
    monkeypatch.setattr(remote_embedder, "_FIRST_WAIT_SECONDS", 0.01)
    service.refusals = [(520, {}), (429, {"Retry-After": http_date(time.time() + 600)})]
    with pytest.raises(EmbedderDown) as down:
        client_of(service).embed(["a"])
    assert 500 < down.value.retry_after <= 600


def test_vectors_without_an_index_are_taken_in_order(service):
    service.answer = lambda body: (200, {}, {"data": [{"embedding": [1, 0]}, {"embedding": [0, 1]}]})
    assert [list(one.vector) for one in client_of(service).embed(["a", "b"])] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("impatient", [remote_embedder, embedders])
def test_search_goes_by_keywords_while_the_service_hangs(writer, remote, monkeypatch, impatient):
    monkeypatch.setattr(impatient, "QUERY_TIMEOUT_SECONDS", 0.2)
    remote.before_answering = lambda texts: time.sleep(2)
    writer.remember("The ledger.")
    for mode in ("hybrid", "semantic"):
        answer = writer.get("/search", q="ledger", mode=mode)
        assert (len(answer["results"]), answer["semantic"]) == (1, False)
    assert len(wait_for(lambda: remote.requests)) == 1
    assert writer.get("/status")["embedder"] == {"name": "openai:small-1536", "state": "unavailable", "problem": None}


@pytest.mark.parametrize("status", [400, 401])
def test_a_service_that_refuses_everything_is_reported_and_blames_no_memory(transactional_db, admin, remote, status):
    write_all(admin, ["One.", "Two."])
    remote.refusals = [(status, {})] * 10
    tasks.embed()
    embedders.provider_of.cache_clear()
    report = admin.get("/status")
    assert (report["embedding_backlog"], report["embedding_failures"], report["semantic"]) == (2, 0, False)
    assert str(status) in report["embedder"]["problem"]
    remote.refusals = []
    tasks.embed()
    assert (waiting(admin), admin.get("/status")["semantic"]) == (0, True)


def test_one_bad_memory_does_not_hold_up_the_rest(writer, remote):
    write_all(writer, ["first note", "unembeddable note", "third note", "fourth note"])
    embed_all()
    report = writer.get("/status")
    assert (report["embedding_backlog"], report["embedding_failures"]) == (0, 1)
    assert len(found(writer, "note", mode="semantic")) == 3
    assert len(found(writer, "note")) == 4
    backlog.retry_failures()
    assert waiting(writer) == 1


def test_an_edit_during_embedding_neither_waits_nor_gets_the_old_vector(transactional_db, writer, remote):
    id = writer.remember("old words")["id"]
    remote.before_answering = lambda texts: at_once([lambda: writer.patch(f"/memories/{id}", content="new text")])
    embed_all()
    assert list(Passage.objects.values_list("text", "vector")) == [("new text", None)]
    remote.before_answering = lambda texts: None
    embed_all()
    assert writer.get("/search", q="new text")["results"][0]["score_parts"]["meaning"] == pytest.approx(1, abs=0.01)


def test_an_edit_embeds_only_the_passages_that_it_changed(writer, remote):
    id = writer.remember("\n\n".join(f"Paragraph {number} goes on. " * 40 for number in range(5)))["id"]
    embed_all()
    writer.patch(f"/memories/{id}", importance=0.9)
    assert waiting(writer) == 0
    writer.post(f"/memories/{id}/append", content="One more line.")
    embed_all()
    assert [len(request["input"]) for request in remote.requests] == [5, 1]


def test_parallel_runs_share_the_backlog(transactional_db, writer, service, use_embedder):
    use_embedder(service.choice("tiny-8"))
    write_all(writer, [f"note {number}" for number in range(600)])
    at_once([tasks.embed, embed_all])
    assert waiting(writer) == 0
    assert len({text for request in service.requests for text in request["input"]}) == 600
    assert sum(len(request["input"]) for request in service.requests) < 900


def test_changing_the_model_loses_no_write_and_mixes_no_vectors(writer, model, service, use_embedder):
    write_all(writer, ["timber yard", "wages day"])
    embed_all()
    for count, name in enumerate(["first-1536", "second-1536"], 3):
        use_embedder(service.choice(name))
        writer.remember(f"written under {name}")
        assert waiting(writer) == count
        [result] = writer.get("/search", q="timber")["results"]
        assert result["score_parts"]["meaning"] is None
        embed_all()
        assert waiting(writer) == 0
        results = writer.get("/search", q="timber yard")["results"]
        assert (len(results), results[0]["score_parts"]["meaning"]) == (count, pytest.approx(1, abs=0.01))


def test_a_text_has_one_vector_whatever_it_is_embedded_with(model):
    alone, [beside, _] = model.embed_query("Wages are due."), model.embed(["Wages are due.", "A long tale. " * 300])
    assert np.array_equal(alone.vector, beside.vector)
    assert sum(model.token_counts(["Wages", "are", "due."])) == len(alone.tokens)


def test_a_copy_of_the_model_in_a_folder_keeps_its_vectors(admin, model, model_folder, use_embedder, tmp_path):
    admin.remember("Wages are due.")
    embed_all()
    use_embedder(EmbedderChoice("folder", str(tmp_path)))
    assert "tokenizer.json" in admin.get("/status")["embedder"]["problem"]
    assert found(admin, "wages")
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(model_folder / name, tmp_path)
    embedders.provider_of.cache_clear()
    assert (waiting(admin), found(admin, "salary")) == (0, ["Wages are due."])


def test_with_no_network_it_starts_writes_and_searches_by_keyword(start_web, admin, tmp_path):
    server = start_web("--workers", "1", ESTRATOS_EMBEDDER="", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "hub"))
    client = server.client(admin.token)
    client.post("/api/v1/memories", json={"path": "root", "content": "The ledger."}).raise_for_status()
    answer = client.get("/api/v1/search", params={"q": "ledger"}).json()
    assert (len(answer["results"]), answer["semantic"]) == (1, False)
    assert "could not be downloaded" in wait_for(lambda: client.get("/api/v1/status").json()["embedder"]["problem"])
    assert "keywords alone" in server.output


def test_nothing_waits_for_the_download(admin, model_folder, use_embedder, monkeypatch):
    arrived = threading.Event()
    monkeypatch.setattr(local_embedder, "download", lambda repository: arrived.wait(30))
    monkeypatch.setattr(local_embedder, "downloaded", lambda repository: model_folder if arrived.is_set() else None)
    use_embedder(EmbedderChoice("hub", "slow/model"))
    admin.remember("Wages are due.")
    assert found(admin, "wages")
    assert (admin.get("/status")["embedder"]["state"], waiting(admin)) == ("downloading", 1)
    arrived.set()
    wait_for(lambda: admin.get("/status")["semantic"])
    embed_all()
    assert found(admin, "salary")


def test_a_worker_killed_in_mid_batch_loses_nothing(start_server, external_url, service):
    settings = {
        "ESTRATOS_DATABASE_URL": external_url,
        "ESTRATOS_EMBEDDER": "openai:tiny-8",
        "ESTRATOS_EMBEDDER_URL": service.url,
    }
    asked, killed = threading.Event(), threading.Event()
    service.before_answering = lambda texts: (asked.set(), killed.wait(30))
    server = start_server("serve", "--workers", "1", **settings)
    client = server.client(token := server.token())
    batch = [{"path": "root", "content": f"note {number}"} for number in range(5)]
    client.post("/api/v1/memories/batch", json={"memories": batch}).raise_for_status()
    assert asked.wait(30)
    children = psutil.Process(server.process.pid).children()
    for child in children:
        child.kill()
    wait_for(lambda: not any(map(alive, children)))
    killed.set()
    client = server.client(token)
    wait_for(lambda: client.get("/api/v1/status").json()["embedding_backlog"] == 0)
    assert len(client.get("/api/v1/search", params={"q": "other", "mode": "semantic"}).json()["results"]) == 5
