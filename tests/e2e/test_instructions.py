"""What the stored instructions tell: their mix, findings about loops, and the pipeline."""

import json
import platform

import pytest

from harness import FIXTURES, PROGRAMS, WARPLINE, Workspace, need

SOURCE = PROGRAMS / "simulate" / "loops.c"
KINDS = {"hot_division", "scalar_loop", "debug_build"}
SCALAR = ["-fno-tree-vectorize", "-fno-tree-slp-vectorize"]
CPU = "--pipeline=" + ("skylake" if platform.machine() == "x86_64" else "neoverse-n1")


def line_of(comment):
    lines = SOURCE.read_text().splitlines()
    return next(i for i, text in enumerate(lines, 1) if f"/* {comment} */" in text)


def findings(recording):
    rows = [row for row in recording.report()["findings"] if row["kind"] in KINDS]
    return {row["function"]: row for row in rows}


def mix_of(recording, name):
    rows = recording.report()["instruction_mix"]["functions"]
    return next(row["shares"] for row in rows if row["name"] == name)


def record(work, flags, *loops, compiler="gcc", ms=200):
    program = work.build(SOURCE, *flags, compiler=compiler)
    return work.record(program, ms, *loops)


@pytest.fixture(scope="module", params=["gcc", "clang"])
def faulty(request):
    with Workspace() as work:
        flags = [*SCALAR, "-fno-unroll-loops"]
        yield record(work, flags, "modulo", "saxpy", "dot", compiler=request.param)


def test_planted_faults_get_a_line_and_a_gain(faulty):
    found = findings(faulty)
    assert {name: (row["kind"], row["line"]) for name, row in found.items()} == {
        "modulo": ("hot_division", line_of("the division")),
        "saxpy": ("scalar_loop", line_of("the scalar loop")),
        "dot": ("scalar_loop", line_of("the scalar sum")),
    }
    assert all(row["file"] == str(SOURCE) and 80e6 < row["gain_ns"] for row in found.values())
    assert "reduction" in found["dot"]["advice"] and "restrict" in found["saxpy"]["advice"]


def test_their_fixed_twins_get_none(work):
    recording = record(work, ["-O3", "-ffast-math"], "mask", "saxpy", "dot")
    assert findings(recording) == {}
    shares = mix_of(recording, "dot")
    assert shares["vector_128"] > 0.3 and shares["scalar_float"] < 0.1


def test_loops_that_vectors_cannot_help_get_none(work):
    recording = record(work, SCALAR, "hash", "smooth", "search", "chase", ms=150)
    assert findings(recording) == {}
    # The samples land after the load that waits.
    assert mix_of(recording, "chase")["memory"] > 0.7


def test_an_unoptimised_build_gets_only_that_finding(work):
    (finding,) = findings(record(work, ["-O0"], "modulo", ms=150)).values()
    assert (finding["kind"], finding["line"]) == ("debug_build", line_of("the division"))
    assert finding["gain_ns"] > 80e6


@pytest.mark.once
def test_warpline_itself_gets_none(work):
    """Unlike a distribution's programs, it has the debug information that these findings need."""
    reading = f"{WARPLINE} report {FIXTURES}/gpu/training.wl --html page.html"
    recording = work.record("sh", "-c", f"for i in 1 2 3 4 5; do {reading}; done")
    assert findings(recording) == {}


@pytest.mark.once
@pytest.mark.parametrize(
    "command",
    [
        "seq 200000 | xz -3 >/dev/null",
        "sqlite3 :memory: 'with n(i) as (select 1 union all select i + 1 from n limit 400000)"
        " select count(distinct i * 7919 % 10007) from n'",
        "python3 -c 'sum(i * i % 7 for i in range(3000000))'",
    ],
    ids=["xz", "sqlite3", "python3"],
)
def test_ordinary_programs_get_none(work, command):
    need("xz", "sqlite3", "python3")
    assert findings(work.record("sh", "-c", command)) == {}


def test_the_mix_is_on_the_page_and_adds_up(faulty):
    assert mix_of(faulty, "dot")["scalar_float"] > 0.5
    assert mix_of(faulty, "modulo")["scalar_integer"] > 0.8
    whole = faulty.report()["instruction_mix"]["shares"]
    parts = ("scalar", "vector", "memory", "branch", "other", "unknown")
    assert sum(whole[part] for part in parts) == pytest.approx(1) and whole["vector"] < 0.02
    assert "Instruction mix" in faulty.read("report")
    assert "mix: scalar float" in faulty.read("annotate", "dot")


def test_annotate_has_a_column_for_each_sampled_event(work):
    work.need_perf_event()
    recording = work.record(work.build(SOURCE), 200, "hash", flags=["-e", "task-clock"])
    listing = json.loads(recording.read("annotate", "--json", "hash"))
    whole = listing["events"]["task-clock"]
    assert sum(row["events"]["task-clock"] for row in listing["instructions"]) == whole
    assert whole == pytest.approx(listing["self_ns"], rel=0.3)
    assert "task-clock  share" in recording.read("annotate", "hash")


def test_the_pipeline_names_the_chain_that_limits_a_sum(faulty):
    need("llvm-mca")
    listing = json.loads(faulty.read("annotate", "--json", CPU, "dot"))
    verdict = listing["pipeline"]
    (link,) = (i for i in listing["instructions"] if i["address"] in verdict["limiting_addresses"])
    assert verdict["limit"] == "dependency_chain" and "add" in link["mnemonic"]
    if CPU.endswith("skylake"):
        assert verdict["cycles"] == pytest.approx(4, abs=0.1), "the latency of addss"
    assert "Limited by a dependency chain" in faulty.read("annotate", CPU, "dot")
    assert (
        json.loads(faulty.read("annotate", "--json", CPU, "saxpy"))["pipeline"]["limit"]
        != "dependency_chain"
    )


def test_the_pipeline_says_what_it_lacks(faulty):
    work = faulty.workspace
    arguments = ["annotate", faulty.path, "dot"]
    missing = work.warpline(*arguments, CPU, status=1, env={"PATH": str(work.path)})
    assert missing.stderr.count("\n") == 1 and "apt install llvm" in missing.stderr
    need("llvm-mca")
    assert "no model of z80" in work.warpline(*arguments, "--pipeline=z80", status=1).stderr
