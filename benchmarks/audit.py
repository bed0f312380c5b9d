"""Plant problems in the large firm, then time the audit and count how many of them it finds."""

from time import perf_counter
from typing import Any

from benchmarks import firm
from benchmarks.harness import Bench, api
from benchmarks.planting import Planter
from benchmarks.timing import Http, Rival, race, report, target

EACH = 50


def findings(ours: Http, kind: str, path: str) -> list[Any]:
    page = ours.get(f"/api/v1/audit?kind={kind}&path={path}&limit=200")
    found = page["results"]
    while page["next"]:
        page = ours.get(page["next"][page["next"].index("/api/") :])
        found += page["results"]
    return list(found)


def named(finding: Any) -> set[str]:
    return {*(memory["id"] for memory in finding["memories"]), *finding.get("tags", ()), finding.get("path", "")}


def run(bench: Bench) -> None:
    ours, narrow = api(bench.large), api(bench.large, "write", firm.client(7))
    planter = Planter(ours, firm.LARGE.clients)
    try:
        planter.plant(EACH)
        planter.plant_letters()
        began = perf_counter()
        ours.post("/api/v1/audit/refresh", {})
        counts = ours.get("/api/v1/audit")["counts"]
        target("a scan and the first page", perf_counter() - began, " s", most=60)
        found, planted = 0, set(planter.written)
        for kind, expected in planter.expected.items():
            # The firm has large bundles of its own, and each one that is listed is built.
            within = firm.client(2) if kind == "heavy_bundles" else "root"
            names = [named(finding) for finding in findings(ours, kind, within)]
            hits = sum(any(wanted <= some for some in names) for wanted in expected)
            others = sum(some.isdisjoint(planted.union(*expected)) for some in names)
            report(kind, f"{hits} of {len(expected)}", f"{counts[kind]:,} in all; {others:,} not planted, in {within}")
            found += hits
        target("planted problems found", 100 * found / sum(map(len, planter.expected.values())), "%", least=100)
        race(
            {
                "a page of findings, whole firm": Rival(lambda _: ours.get("/api/v1/audit")),
                "a page of findings, token for one client": Rival(lambda _: narrow.get("/api/v1/audit")),
            },
            5,
        )
    finally:
        planter.clear()
