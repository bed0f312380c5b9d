"""Search and embedding beside mem0's, on the same model: with a few thousand memories, and with 100,000."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from urllib.parse import urlencode

from benchmarks import firm
from benchmarks.harness import Bench, api, settle
from benchmarks.retrieval import TOP, WITH_MODEL, Question, RetrievalSet, wait_until_embedded, write
from benchmarks.timing import Http, Rival, race, report, target
from tests.servers import Server

WRITES = 200


def run(bench: Bench) -> None:
    if not (sets := bench.data("retrieval")):
        return
    chats, rules = RetrievalSet.read(sets / "locomo"), RetrievalSet.read(sets / "obliqa")
    with (
        bench.server(crowded_home(bench, sets), **WITH_MODEL) as large,
        bench.server(None, **WITH_MODEL) as small,
        bench.mem0(small) as peer,
        bench.mem0(small, "model.onnx") as unquantised,
    ):
        crowded, ours = api(large), api(small)
        rule_ids = rules.store(crowded)
        settle(large)
        report("the large store", f"{crowded.get('/api/v1/status')['counts']['memories']:,} memories")

        chat_ids = compare_embedding(ours, peer, chats)
        report("mem0 with unquantised weights", f"{fill_mem0(unquantised, chats):.0f}/s")
        settle(small)
        compare_searches(small, large, [peer, unquantised], chats, rules)

        def peer_answer(question: Question) -> list[list[str]]:
            results = peer.get(peer_route(question))["results"]
            return [chats.corpus[question.folder, result["memory"]] for result in results]

        for name, quality in (("ours", chats.score_search(ours, chat_ids)), ("mem0", chats.score(peer_answer))):
            report(f"locomo nDCG@10, {name}", f"{quality.ndcg:.3f}", f"recall@10 {quality.recall:.3f}")
        usual, best = rules.score_search(crowded, rule_ids), rules.score_search(crowded, rule_ids, exhaustive="true")
        report("firm-wide nDCG@10 among 100,000", f"{usual.ndcg:.3f}", f"exhaustive {best.ndcg:.3f}")
        target("loss against exhaustive scoring", best.ndcg - usual.ndcg, "", most=0.01)
        compare_writes(ours, peer, chats)
        search_after_writes(ours, chats)


def crowded_home(bench: Bench, sets: Path) -> Path:
    """100,000 memories, all embedded: two retrieval sets, and notes to make up the number."""
    home = bench.kept("searched-firm")
    with bench.server(home, **WITH_MODEL) as server:
        ours = api(server)
        if not (home / "loaded").exists():
            chats, rules = RetrievalSet.read(sets / "locomo"), RetrievalSet.read(sets / "obliqa")
            stored = len(rules.store(ours)) + len(chats.store(ours))
            write(ours, filler(firm.LARGE.memories - stored, rules))
            (home / "loaded").touch()
        wait_until_embedded(ours)
    return home


def fill_mem0(peer: Http, chats: RetrievalSet) -> float:
    """Returns the memories a second, once its model is loaded."""
    by_folder = defaultdict(list)
    for folder, text in chats.corpus:
        by_folder[folder].append(text)
    peer.post("/memories", {"user_id": "warm-up", "texts": ["A first memory."]})
    began = perf_counter()
    for folder, texts in by_folder.items():
        peer.send("POST", "/memories", {"user_id": folder, "texts": texts})
    return len(chats.corpus) / (perf_counter() - began)


def compare_embedding(ours: Http, peer: Http, chats: RetrievalSet) -> dict[str, list[str]]:
    write(ours, [("root.warm-up", "A first memory.")])
    wait_until_embedded(ours)
    theirs, began = fill_mem0(peer, chats), perf_counter()
    ids = chats.store(ours)
    wait_until_embedded(ours)
    rate = len(chats.corpus) / (perf_counter() - began)
    report("from batch write to fully embedded", f"{rate:.0f}/s", f"mem0 {theirs:.0f}/s")
    target("that, over mem0", rate / theirs, least=3)
    return ids


def compare_searches(small: Server, large: Server, peers: list[Http], chats: RetrievalSet, rules: RetrievalSet) -> None:
    short, long = chats.questions, rules.questions
    ours, crowded = api(small, "read"), api(large, "read")
    narrow = {folder: api(large, "read", f"root.{folder}") for folder in {question.folder for question in short}}
    times = race(
        {
            "mem0 search, locomo": Rival(lambda turn: peers[0].send("GET", peer_route(short[turn]))),
            "mem0 with unquantised weights": Rival(lambda turn: peers[1].send("GET", peer_route(short[turn]))),
            "search, locomo": Rival(lambda turn: ours.send("GET", short[turn].route())),
            "by keywords alone": Rival(lambda turn: ours.send("GET", short[turn].route(mode="keyword"))),
            "one client among 100,000": Rival(lambda turn: crowded.send("GET", short[turn].route())),
            "the same, with that client's token": Rival(
                lambda turn: narrow[short[turn].folder].send("GET", short[turn].route())
            ),
            "firm-wide, long questions": Rival(lambda turn: crowded.send("GET", long[turn].route())),
        },
        min(len(short), len(long)),
    )
    theirs, unquantised, locomo, _, client, _, wide = (time.median for time in times.values())
    target("locomo, over mem0", locomo / theirs, most=0.25)
    target("one client among 100,000, over locomo", client / locomo, most=1.5)
    target("firm-wide, over mem0 on locomo", wide / theirs, most=1)
    report("over mem0 with unquantised weights", f"{locomo / unquantised:.2f}x", f"firm-wide {wide / unquantised:.2f}x")


def search_after_writes(ours: Http, chats: RetrievalSet) -> None:
    """A change to a client leaves its shelf to be read again."""

    def change(turn: int) -> None:
        write(ours, [(f"root.{chats.questions[turn].folder}", f"Note {turn}.")])
        wait_until_embedded(ours)

    rival = Rival(lambda turn: ours.send("GET", chats.questions[turn].route()), before=change)
    race({"search, locomo, just after a write": rival}, WRITES // 2)


def compare_writes(ours: Http, peer: Http, chats: RetrievalSet) -> None:
    """With the worker embedding each write, which the `writes` suite leaves out."""
    texts = [(folder, f"Again, {text}") for folder, text in random.Random(5).sample(list(chats.corpus), WRITES)]
    theirs = [{"user_id": folder, "texts": [text]} for folder, text in texts]
    mine = [{"path": f"root.{folder}", "content": text, "tags": ["a", "b", "c"]} for folder, text in texts]

    def after_our_worker(turn: int) -> None:
        wait_until_embedded(ours)

    times = race(
        {
            "mem0 add": Rival(lambda turn: peer.send("POST", "/memories", theirs[turn]), before=after_our_worker),
            "one write that has a near-duplicate": Rival(
                lambda turn: ours.send("POST", "/api/v1/memories", mine[turn])
            ),
        },
        WRITES,
    )
    peer_time, our_time = (time.median for time in times.values())
    target("that, over mem0", our_time / peer_time, most=0.5)


def peer_route(question: Question) -> str:
    return f"/search?{urlencode({'q': question.text, 'user_id': question.folder, 'limit': TOP})}"


def filler(count: int, like: RetrievalSet) -> Iterator[tuple[str, str]]:
    """Short notes for the firm's clients, each word drawn from those that follow the last one in `like`.

    They share its vocabulary, so they lengthen the very postings that its questions read, and crowd its vectors.
    """
    rng, words, following = (
        random.Random(4),
        [word for _, text in like.corpus for word in text.split()],
        defaultdict(list),
    )
    for word, after in pairwise([*words, words[0]]):
        following[word].append(after)
    folders = [path for number in range(firm.LARGE.clients) for path in firm.folders_of(number)]
    for number in range(count):
        note = [rng.choice(words)]
        for _ in range(rng.randint(10, 22)):
            note.append(rng.choice(following[note[-1]]))
        yield folders[number] if number < len(folders) else rng.choice(folders), " ".join(note)
