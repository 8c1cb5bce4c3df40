"""The report of an MPI job, against programs that know their own faults."""

import csv
import io
import json
import os

import planted
import pytest
from harness import BUILD, ROOT, WARPLINE, Recording, Workspace, need
from mpi_harness import ENVIRONMENT, MPICH, OPEN_MPI, messages

pytestmark = pytest.mark.once

RANKS, STEPS = 3, 3
# Ranks that share a core also hold each other up, in ways that were not planted.
SHARED_CORES = 0.35


@pytest.fixture(scope="module")
def shop():
    with Workspace() as workspace:
        yield workspace


@pytest.fixture(scope="module")
def program(shop):
    return OPEN_MPI.build(shop, planted.SOURCE)


@pytest.fixture(scope="module")
def chain(shop, program):
    return OPEN_MPI.record(shop, RANKS, program, "chain", STEPS, 50)


@pytest.mark.parametrize(
    "mpi, fault",
    [(OPEN_MPI, fault) for fault in planted.FAULTS if fault != "chain"]
    + [(MPICH, fault) for fault in ("imbalance", "serial", "sender")],
    ids=str,
)
def test_a_planted_fault_gets_its_rank_line_and_size(work, program, mpi, fault):
    built = program if mpi == OPEN_MPI else mpi.build(work, planted.SOURCE)
    planted.check(mpi.record(work, RANKS, built, fault, STEPS, 50), fault, SHARED_CORES)


def test_waiting_is_followed_through_a_chain_of_ranks(chain):
    report = planted.check(chain, "chain", SHARED_CORES)
    rows = chain.report("--by", "rank")["ranks"]
    caused, waited = ([row[key] for row in rows] for key in ("caused_ns", "waited_ns"))
    assert sum(caused) == pytest.approx(sum(waited), rel=0.001)
    assert caused[planted.LATE] > 0.7 * sum(caused)

    useful, job = [row["useful_ns"] for row in rows], report["mpi"]
    assert job["load_balance"] == pytest.approx(sum(useful) / RANKS / max(useful), rel=1e-4)
    assert job["communication_efficiency"] == pytest.approx(max(useful) / job["run_ns"], rel=1e-4)
    sql = """SELECT sum(end_ns - start_ns) AS ns FROM mpi_calls
             WHERE name NOT IN ('MPI_Init', 'MPI_Finalize') GROUP BY rank ORDER BY rank"""
    assert [row["mpi_ns"] for row in rows] == [row["ns"] for row in chain.query(sql)]


def test_spinning_in_mpi_is_not_compute(chain):
    report = chain.report()
    split = {part["kind"]: part["time_ns"] for part in report["split"]}
    assert sum(split.values()) == report["wall_ns"]
    assert split["mpi_waiting"] >= 0.95 * planted.truth(chain)[0] / RANKS
    own_ns = sum(
        weight for stack, weight in chain.stacks().items() if "MPI_" not in ";".join(stack)
    )
    assert 0 < split["cpu_compute"] * RANKS <= own_ns
    assert not [row for row in report["functions"] if row["name"] == "opal_progress"]


def test_messages_and_links_agree_with_the_operations(chain):
    pairs = sorted((s["rank"], r["rank"], s["start_ns"], r["end_ns"]) for s, r in messages(chain))
    rows = chain.query("SELECT sender, receiver, send_ns, receive_ns FROM messages WHERE matched")
    assert sorted(tuple(row.values()) for row in rows) == pairs and len(pairs) == 2 * STEPS
    ends = chain.query(
        """SELECT DISTINCT kind, a.name AS a, b.name AS b FROM links
           JOIN mpi_calls a ON a.id = from_id JOIN mpi_calls b ON b.id = to_id"""
    )
    assert {"kind": "message", "a": "MPI_Send", "b": "MPI_Recv"} in ends
    assert {"kind": "collective", "a": "MPI_Barrier", "b": "MPI_Barrier"} in ends
    peers = chain.report("--by", "mpi-peer")["mpi_peers"]
    assert [tuple(row.values()) for row in peers] == [(1, 2, STEPS, 24), (2, 0, STEPS, 24)]
    assert chain.report()["mpi"]["sizes"] == [
        {"min_bytes": 8, "max_bytes": 15, "messages": 2 * STEPS, "bytes": 48}
    ]


@pytest.mark.parametrize(
    "options", [["function"], ["line"], ["caller"], ["function", "--sort", "total"]], ids=str
)
def test_tables_show_the_spread_over_ranks(chain, options):
    key, time = options[0] + "s", "total_ns" if "total" in options else "self_ns"

    def even(*more):
        rows = chain.report("--by", *options, *more)[key]
        return [row for row in rows if row["name"] == "even"]

    row = even()[0]
    times = [
        sum(
            each[time]
            for each in even("--rank", rank)
            if key == "functions" or each["line"] == row["line"]
        )
        for rank in range(RANKS)
    ]
    assert (row["rank_min_ns"], row["rank_max_ns"]) == (min(times), max(times))
    assert (row["rank_mean_ns"], times[row["max_rank"]]) == (sum(times) // RANKS, max(times))


def test_text_csv_json_and_html_say_the_same(chain):
    job, page = chain.report()["mpi"], chain.read("report")
    rows = list(csv.DictReader(io.StringIO(chain.read("report", "--csv"))))
    values = {(row["section"], row["metric"]): row["value"] for row in rows}
    assert values["verdict", "bound"] == job["bound"] and job["verdict"] in page
    assert float(values["job", "load_balance"]) == pytest.approx(job["load_balance"])
    assert len(job["sections"]) == 7
    for section in job["sections"]:
        assert values[section["section"], "advice"] == section["advice"]
        assert section["advice"] in " ".join(page.split())
        for metric in section["metrics"]:
            shown = float(values[section["section"], metric["metric"]])
            assert shown == pytest.approx(metric["value"])
    for table in "rank", "mpi-call", "mpi-wait", "mpi-peer", "mpi-size", "process":
        rows = list(csv.reader(io.StringIO(chain.read("report", "--by", table, "--csv"))))
        assert len({len(row) for row in rows}) == 1
        assert len(chain.read("report", "--by", table, "--limit", 0).splitlines()) >= len(rows) > 1
    chain.read("report", "--html", "job.html")
    assert job["verdict"] in (chain.workspace.path / "job.html").read_text()


def test_narrowing_to_a_time_or_rank(chain):
    whole = chain.report("--by", "rank")
    middle = whole["findings"][0]["start_ns"] + 1000
    halves = [chain.report("--by", "rank", "--time", t) for t in (f"..{middle}ns", f"{middle}ns..")]
    for key in "waited_ns", "mpi_ns", "sent_bytes":
        for rank in range(RANKS):
            assert sum(half["ranks"][rank][key] for half in halves) == whole["ranks"][rank][key]
    assert chain.report("--by", "rank", "--rank", 2)["ranks"] == [whole["ranks"][2]]
    assert (
        "no MPI rank 3"
        in chain.workspace.warpline("report", chain.path, "--rank", 3, status=1).stderr
    )


def test_a_summary_gives_what_it_can(work, program):
    words = program, "imbalance", STEPS, 50
    recording = OPEN_MPI.record(work, RANKS, *words, flags=["--mpi=summary"])
    report = recording.report("--by", "rank")
    job = report["mpi"]
    assert job["mode"] == "summary" and report["ranks"][0]["waited_ns"] is None
    assert job["load_balance"] == pytest.approx(planted.load_balance(recording), abs=0.05)
    assert sum(row["calls"] for row in job["calls"] if row["name"] == "MPI_Allreduce") == 15
    assert (job["waits"][0]["rank"], job["waits"][0]["estimated"]) == (planted.LATE, True)
    assert "who waited for whom" in [note["subject"] for note in report["notes"]]


def test_files_are_counted_but_not_those_of_mpi_itself(work, program):
    report = OPEN_MPI.record(work, 2, program, "output", 0).report()
    section = next(row for row in report["mpi"]["sections"] if row["section"] == "io")
    values = {metric["metric"]: metric["value"] for metric in section["metrics"]}
    assert values["written"] == 8 << 20 and values["read"] < 20_000


@pytest.mark.parametrize(
    "fault, state, text",
    [("crash", "crashed", "crashed with signal 11"), ("abort", "aborted", "MPI_Abort with code 7")],
)
def test_a_rank_that_fails_is_named(work, program, fault, state, text):
    recording = OPEN_MPI.record(work, RANKS, program, fault, 100, 0, status=None)
    first, *others = recording.report()["mpi"]["problems"]
    assert (first["state"], first["ranks"]) == (state, [planted.LATE]) and text in first["text"]
    assert {problem["state"] for problem in others} == {"killed"}
    assert any(", in MPI_Recv at mpi_planted.c:" in problem["text"] for problem in others)
    assert first["text"] in recording.read("report")


def test_ranks_without_mpi_are_named(work):
    recording = OPEN_MPI.record(work, 2, "true")
    assert "Ranks 0-1 never completed MPI_Init" in recording.read("report")
    assert recording.report()["mpi"]["load_balance"] is None
    assert "no_init" in recording.read("report", "--csv")


@pytest.fixture(scope="module")
def nodes(shop, chain):
    """Five hosts, each with a copy of the job's ranks."""
    folder = shop.path / "nodes"
    folder.mkdir()
    shop.run(BUILD / "bench" / "replicate", chain.path, RANKS, 5, folder)
    return Recording(shop, folder)


def test_a_missing_node_is_named_and_its_messages_counted(work, nodes):
    whole = nodes.report()["mpi"]
    assert (whole["ranks"], whole["nodes"], whole["problems"]) == (15, 5, [])
    assert whole["messages"]["partial_collectives"] == 0
    pid = nodes.value("SELECT pid FROM processes WHERE rank = 0")
    assert "several hosts" in work.warpline("report", nodes.path, "--pid", pid, status=1).stderr

    work.warpline("merge", *(nodes.path / f"{i}.wl" for i in (0, 1, 3, 4)), "-o", "some.wl")
    job = Recording(work, work.path / "some.wl").report()["mpi"]
    assert [row["text"] for row in job["problems"]] == ["Ranks 6-8 are missing from the recording"]
    assert job["messages"]["partial_collectives"] >= STEPS
    # In the copies, these messages go from each host to the next.
    lone = [job["messages"][f"unmatched_{ends}"] for ends in ("sends", "receives")]
    sql = "SELECT count(send_ns) AS a, count(receive_ns) AS b FROM messages WHERE NOT matched"
    assert (
        lone
        == [2 * STEPS] * 2
        == list(Recording(work, work.path / "some.wl").query(sql)[0].values())
    )


@pytest.mark.parametrize("mpi, ranks", [(OPEN_MPI, 3), (MPICH, 2)], ids=str)
def test_merging_on_mpi_gives_the_same_bytes(work, nodes, mpi, ranks):
    def merge(*words, **options):
        return work.run(
            mpi.launcher, "-n", ranks, WARPLINE, "merge", *words, env=ENVIRONMENT, **options
        )

    work.warpline("merge", nodes.path, "-o", "alone.wl")
    assert merge(nodes.path, "-o", "together.wl").stderr.count("merged 5 files") == 1
    expected = (work.path / "alone.wl").read_bytes()
    assert (work.path / "together.wl").read_bytes() == expected

    damaged = bytearray((nodes.path / "4.wl").read_bytes())
    damaged[60] ^= 1
    (work.path / "bad.wl").write_bytes(damaged)
    result = merge(nodes.path, "bad.wl", "-o", "together.wl", status=1)
    assert result.stderr.count("bad.wl, which is damaged") == 1
    assert (work.path / "together.wl").read_bytes() == expected


def test_scaling_names_what_does_not_scale(shop, program):
    runs = [OPEN_MPI.record(shop, ranks, program, "serial", 1, 60) for ranks in (4, 2)]
    paths = [run.path for run in runs]
    scaling = json.loads(shop.warpline("report", "--scaling", *paths, "--json").stdout)
    small, large = scaling["runs"]
    assert (small["ranks"], large["ranks"], small["speed_up"]) == (2, 4, 1)
    walls = [run.report()["wall_ns"] for run in runs]
    assert large["speed_up"] == pytest.approx(walls[1] / walls[0], rel=1e-4)
    functions = {row["name"]: row for row in scaling["functions"]}
    assert functions["MPI_Bcast"]["stops_at"] == 2 and functions["MPI_Bcast"]["lost_ns"] > 0
    assert "does not scale" in shop.warpline("report", "--scaling", *paths).stdout
    same = shop.warpline("report", "--scaling", paths[0], paths[0], status=1)
    assert "different sizes" in same.stderr


def test_the_viewer_in_chromium(chain):
    need("node", os.environ.get("CHROMIUM", "chromium"))
    if not (ROOT / "node_modules" / "playwright-core").exists():
        pytest.skip("playwright-core is not installed; run `npm ci`")
    script = ROOT / "tests" / "web" / "ranks.test.js"
    env = {"WARPLINE_BUILD": str(BUILD), "WARPLINE_JOB": str(chain.path)}
    result = chain.workspace.run("node", script, status=None, env=env, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
