"""`warpline check`, on planted bugs and their fixed twins."""

import os
import re

import pytest

from emulation import check, needs_emulator, nvcc
from harness import FIXTURES, PROGRAMS, Workspace

SOURCE = (PROGRAMS / "emulate" / "bugs.cu").read_text().splitlines()
RACES = "across_blocks bytes unfenced_flag narrow_fence narrow_atomic wrong_lock".split()
# Each bug of bugs.cu: its kind, and the memory that it is in.
BUGS = {
    "past_the_end": ("out_of_bounds", "global"),
    "into_neighbour": ("out_of_bounds", "global"),
    "loaded_pointer": ("out_of_bounds", "global"),
    "past_shared": ("out_of_bounds", "shared"),
    "past_local": ("out_of_bounds", "local"),
    "past_constant": ("out_of_bounds", "constant"),
    "misaligned": ("misaligned", "global"),
    "after_free": ("use_after_free", "global"),
    "unset_global": ("uninitialized", "global"),
    "unset_byte": ("uninitialized", "global"),
    "unset_shared": ("uninitialized", "shared"),
    **{name: ("race", "shared") for name in ("across_warps", "within_warp", "overwritten_tile")},
    **{name: ("race", "global") for name in RACES},
    "skipped_barrier": ("divergent_barrier", None),
    "wrong_mask": ("warp_mask", None),
    "wide_mask": ("warp_mask", None),
    "absent_lane": ("warp_mask", None),
    "deadlock": ("deadlock", None),
    "leak": ("leak", "global"),
    "host_access": ("host_access", "global"),
    "long_copy": ("out_of_bounds", "global"),
    "double_free": ("invalid_free", "global"),
}


def marked(comment):
    return {number for number, line in enumerate(SOURCE, 1) if f"/* {comment} */" in line}


@pytest.fixture(scope="module")
def bugs():
    with Workspace() as workspace:
        yield nvcc(workspace, "bugs.cu", "-g", "-lineinfo")


@needs_emulator
@pytest.mark.once
@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_on_its_lines_and_not_in_its_twin(work, bugs, name):
    [finding] = check(work, bugs, name, status=1)["findings"]
    assert (finding["kind"], finding["space"]) == BUGS[name]
    lines = marked("allocates: data" if name == "leak" else f"bug: {name}")
    assert lines and lines <= {thread["line"] for thread in finding["threads"]}
    assert finding["file"].endswith("bugs.cu")
    twin = check(work, bugs, name, "fixed")
    assert (twin["findings"], twin["complete"], twin["launches"]) == ([], True, 1)


@needs_emulator
def test_a_report_names_threads_and_the_allocation(work, bugs):
    [finding] = check(work, bugs, "after_free", status=1)["findings"]
    allocation = finding["allocation"]
    assert (finding["count"], allocation["bytes"], allocation["offset"]) == (64, 1024, 0)
    assert {allocation["allocated"]["line"]} == marked("allocates: other")
    assert {allocation["freed"]["line"]} == marked("frees: other")

    result = work.warpline("check", bugs, "past_the_end", status=1)
    assert result.stdout == "cudaSuccess\n"
    assert "thread (63,0,0) of block (0,0,0) writes 4 bytes at bugs.cu:" in result.stderr
    assert "offset 1,024, past the end of 1,024 bytes of device memory" in result.stderr
    assert check(work, "--no-leaks", bugs, "leak")["findings"] == []


@needs_emulator
@pytest.mark.once
def test_a_seed_changes_the_schedule_repeatably(work, bugs):
    def racers(seed):
        [finding] = check(work, "--seed", seed, bugs, "across_blocks", status=1)["findings"]
        return str(finding["threads"])

    first = [racers(seed) for seed in range(6)]
    assert first == [racers(seed) for seed in range(6)] and len(set(first)) > 2
    for seed, name in enumerate(RACES):
        assert check(work, "--seed", seed, bugs, name, status=1)["findings"][0]["kind"] == "race"
        assert check(work, "--seed", seed, bugs, name, "fixed")["findings"] == []


@needs_emulator
def test_a_command_without_cuda_does_not_pass(work):
    assert "nothing was checked" in work.warpline("check", "true", status=1).stderr


def with_sanitizer(work, script):
    """Stands in for compute-sanitizer: the tool is $2, the log $4."""
    program = work.path / "compute-sanitizer"
    program.write_text(f"#!/bin/sh\ncd '{FIXTURES}/emulate/sanitizer'\n{script}\n")
    program.chmod(0o755)
    return {"PATH": f"{work.path}:{os.environ['PATH']}"}


@pytest.mark.parametrize(
    "name, kind, count, lines",
    [
        ("after_free", "out_of_bounds", 64, [55]),
        ("misaligned", "misaligned", 64, [50]),
        ("leak", "leak", 1, [261]),
        ("long_copy", "failed_call", 1, [276]),
        ("across_warps", "race", 256, [77, 80]),
        ("unset_global", "uninitialized", 1, [60]),
        ("skipped_barrier", "divergent_barrier", 16, [181]),
    ],
)
def test_the_logs_of_an_h100_are_reported_in_the_same_form(work, name, kind, count, lines):
    env = with_sanitizer(work, f'cat $2-{name}.log >"$4" || cat synccheck-wrong_mask.log >"$4"')
    report = check(work, "--device", "true", status=1, env=env)
    [finding] = [f for f in report["findings"] if f["kind"] != "leak" or name == "leak"]
    assert (report["engine"], finding["kind"]) == ("compute-sanitizer", kind)
    assert (finding["count"], [thread["line"] for thread in finding["threads"]]) == (count, lines)
    page = work.warpline("check", "--device", "true", status=1, env=env).stderr
    assert re.search(rf"1\. {finding['title']}.*\n.* at bugs.cu:{lines[0]} in ", page)


def test_a_sanitizer_that_checked_nothing_does_not_pass(work):
    env = with_sanitizer(work, 'echo "========= Error: Device not supported" >"$4"')
    result = work.warpline("check", "--device", "--tool", "memcheck", "true", status=1, env=env)
    assert "did not check the program: Device not supported" in result.stderr
    result = work.warpline("check", "--device", "/bin/true", status=1, env={"PATH": "/absent"})
    assert "needs compute-sanitizer" in result.stderr
