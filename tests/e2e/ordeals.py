"""Faults and loads to put the recorder through. CI runs a few of each, and tests/field all."""

import concurrent.futures
import json
import os
import random
import signal
import struct
import subprocess
import time

import pytest

from harness import FIXTURES, ROOT, Recording

SAMPLERS = [], ["--sampler=agent"]
FLIGHT = ["--keep-last=500ms"]


def for_each(check, cases, workers=None):
    """Runs `check(*case)` on all cores, and fails with all that went wrong."""

    def attempt(case):
        try:
            check(*case)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return f"{[word for word in case if isinstance(word, (int, str, list))]}: {error}"[:400]

    with concurrent.futures.ThreadPoolExecutor(workers or len(os.sched_getaffinity(0))) as pool:
        faults = [fault for fault in pool.map(attempt, cases) if fault]
    assert not faults, f"{len(faults)} of {len(cases)} failed:\n" + "\n".join(faults[:60])


def kill_at_random(work, job, seed, slack_s=0.0):
    """Kills the recorder, the program or both. The file must open, and lack at most a second."""
    numbers = random.Random(seed)
    path, victim = work.path / f"killed-{seed}.wl", ("recorder", "both", "program")[seed % 3]
    flags = numbers.choice(SAMPLERS) + numbers.choice([[], FLIGHT])
    process = work.start("record", "-o", path, *flags, job, "ticks", 20000)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as file:
        children = [int(pid) for pid in file.read().split()]
    (program,) = [pid for pid in children if os.readlink(f"/proc/{pid}/exe") == str(job)]
    time.sleep(numbers.uniform(0, 3))
    killed_ns = time.monotonic_ns()
    if victim == "both":
        os.killpg(process.pid, signal.SIGKILL)
    else:
        os.kill(process.pid if victim == "recorder" else program, signal.SIGKILL)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == -signal.SIGKILL
    assert output == ("done\n" if victim == "recorder" else "")

    recording = Recording(work, path)
    report = recording.report()
    assert (report["complete"], report["running"]) == (victim == "program", False)
    start_ns = recording.value("SELECT number FROM facts WHERE key = 'run.start_ns'")
    last_ns = recording.value("SELECT coalesce(max(time_ns), 0) FROM samples")
    lacks_s = (killed_ns - start_ns - last_ns) / 1e9
    assert lacks_s < 1 + slack_s, f"it lacks {lacks_s:.2f} s"
    if report["cpu"]["samples"] > 10:
        assert "major" in [function["name"] for function in report["functions"]]
    return lacks_s


def scribble(work, job, seed):
    path = work.path / f"scribbled-{seed}.wl"
    words = "record", "-o", path, *SAMPLERS[seed // 8 % 2], job, "scribbles", seed
    assert work.warpline(*words, timeout=60).stdout == "done\n"
    assert Recording(work, path).report()["complete"]


def run_failing(work, shim, kind, n, times, *words):
    """Gives the result, and how many such calls there were."""
    total = work.path / f"total-{os.urandom(8).hex()}"
    env = {"LD_PRELOAD": str(shim), "FAIL": f"{kind} {n} {times}", "FAIL_TOTAL": str(total)}
    result = work.warpline(*words, env=env, status=None, timeout=60, errors="replace")
    (count,) = struct.unpack("q", total.read_bytes())
    total.unlink()
    return result, count


def record_failing(work, shim, command, kind, n, times):
    """Either the program never starts, or it runs as ever; and what was written opens."""
    path = work.path / f"failing-{os.urandom(8).hex()}.wl"
    result, count = run_failing(work, shim, kind, n, times, "record", "-o", path, *command)
    outcome = result.returncode, result.stdout
    assert outcome in [(0, "done\n"), (1, ""), (126, "")], f"{outcome} {result.stderr}"
    assert result.stderr == "" or "warpline: " in result.stderr, result.stderr
    if result.returncode:
        assert result.stderr and not path.exists()
        return count
    complete = Recording(work, path).report()["complete"]
    assert complete or "incomplete" in result.stderr, result.stderr
    assert not path.with_name(path.name + ".trimming").exists()
    path.unlink()
    return count


CPU, GPU = (FIXTURES / "format" / f"version-1-{name}.wl" for name in ("cpu", "gpu"))
READINGS = [
    ["report", CPU],
    ["report", GPU],
    ["report", CPU, "--json"],
    ["report", CPU, "--html", "/dev/stdout"],
    ["annotate", CPU, "main"],
    ["kernel", FIXTURES / "gpu" / "edges.wl", "sobel"],
    ["whatif", GPU, "--speedup", "main=2"],
    ["diff", CPU, GPU],
    ["query", CPU, "SELECT tid, count(*) FROM samples GROUP BY 1"],
    ["export", CPU, "--format=folded"],
]


def read_failing(work, shim, words, expected, n, times):
    """The answer is the usual one, or there is an error that names the cause."""
    result, count = run_failing(work, shim, "malloc", n, times, *words)
    if result.returncode:
        assert result.returncode == 1, f"status {result.returncode}: {result.stderr}"
        assert "memory" in result.stderr, result.stderr
    else:
        # glibc does not say that it failed to load UTF-8; what is not ASCII is then escaped.
        assert result.stdout == expected or "\\xc" in result.stdout, "the answer differs"
    return count


def account(work, job, mode, count, flags=()):
    """Each thread or process writes 7 bytes. All are there, or the recording counts a loss."""
    recording = work.record(job, mode, count, flags=flags, timeout=600)
    assert recording.result.stdout == "done\n"
    report = recording.report()
    seen = report["process_count" if mode == "processes" else "thread_count"] - 1
    writes = recording.value(
        "SELECT coalesce(sum(value), 0) FROM totals"
        " WHERE metric = 'write_bytes' AND subject = '/dev/null'"
    )
    lost = sum(loss["count"] for loss in report["losses"] if loss["what"] != "CPU samples")
    assert seen <= count <= seen + lost, f"{seen} seen; {json.dumps(report['losses'])}"
    assert writes % 7 == 0 and writes // 7 <= count <= writes // 7 + lost, (writes / 7, lost)
    return recording


def peak_bytes(recording):
    return recording.value("SELECT max(number) FROM facts WHERE key = 'recorder.peak_bytes'")


def under_tsan(work, test, patterns, *arguments):
    """Builds a unit test with these files of src/, and runs it."""
    flags = "-O1", "-g", "-fsanitize=thread", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/tests"
    files = [path for pattern in patterns for path in (ROOT / "src").glob(pattern)]
    files += [ROOT / "tests" / test, ROOT / "tests" / "support" / "test.c"]
    work.run("gcc", *flags, "-o", "test", *files, "-lcmocka", "-lzstd", "-lxxhash", timeout=600)
    result = work.run("./test", *arguments, status=None, timeout=600)
    if "unexpected memory mapping" in result.stderr:
        pytest.skip("TSan does not know this kernel's layout of memory")
    assert result.returncode == 0 and "OK ]" in result.stdout, result.stderr
