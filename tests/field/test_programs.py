"""Real programs pass their own tests while they are recorded, under both samplers."""

import signal
import sys
import textwrap
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Workspace, need

CPYTHON_MODULES = [
    "test_thread",
    "test_threading",
    "test_threadsignals",
    "test_signal",
    "test_subprocess",
    "test_faulthandler",
    "test_fork1",
    "test_queue",
]


@pytest.fixture
def work():
    # A shell starts a background job with SIGINT ignored, which the programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with Workspace() as workspace:
        yield workspace


@pytest.fixture(params=["perf", "agent"])
def sampler(request):
    if request.param == "perf":
        Workspace.need_perf_event()
    return request.param


def write(work, name, text):
    (work.path / name).write_text(textwrap.dedent(text))


def assert_whole(recording):
    report = recording.report()
    assert report["complete"] and report["losses"] == []


@pytest.mark.parametrize("module", CPYTHON_MODULES)
def test_cpython_passes_its_own_tests(work, sampler, module):
    if work.run(sys.executable, "-c", f"import test.{module}", status=None).returncode:
        pytest.skip("CPython's test suite is not installed")
    # These count the environment's variables, to which the agent adds its own.
    ignored = ["--ignore=test_empty_env", "--ignore=test_one_environment_variable"]
    command = [sys.executable, "-m", "test", "-W", *ignored, module]
    recording = work.record(*command, sampler=sampler, status=None, timeout=600)
    assert recording.result.returncode == 0, recording.result.stdout + recording.result.stderr
    assert_whole(recording)
    assert recording.share("<module>") > 0


def test_a_parallel_make_builds_a_program_that_works(work, sampler):
    need("make", "gcc")
    numbers = range(24)
    for n in numbers:
        write(work, f"part{n}.c", f"#include <stdio.h>\nint part{n}(void) {{ return {n}; }}\n")
    declarations = "".join(f"int part{n}(void);\n" for n in numbers)
    total = " + ".join(f"part{n}()" for n in numbers)
    write(work, "main.c", f"{declarations}int main(void) {{ return {total} != {sum(numbers)}; }}\n")
    objects = " ".join(f"part{n}.o" for n in numbers)
    rules = f"check:\n\t$(MAKE) main\n\t./main && echo passed\nmain: main.o {objects}\n"
    (work.path / "Makefile").write_text(rules)
    recording = work.record("make", "-s", "-j8", "CFLAGS=-O2", sampler=sampler)
    assert (recording.result.stdout, recording.result.stderr) == ("passed\n", "")
    assert_whole(recording)
    assert recording.report()["process_count"] > 2 * len(numbers)


def test_go_passes_tests_of_its_standard_library(work, sampler):
    need("go")
    # Without cgo the programs are static, and the agent could not enter them.
    for package in "os/signal", "sync":
        work.run("go", "test", "-c", "-ldflags=-linkmode=external", "-o", "go.test", package)
        recording = work.record("./go.test", "-test.short", sampler=sampler, timeout=300)
        assert recording.result.stdout.endswith("PASS\n")
        assert_whole(recording)


def test_rust_tests_with_threads_panics_and_children_pass(work, sampler):
    need("rustc")
    write(
        work,
        "checks.rs",
        """
        use std::sync::{mpsc, Arc, Condvar, Mutex};
        use std::{os::unix::process::ExitStatusExt, process::Command, thread, time::Duration};

        #[inline(never)]
        fn grind(count: u64) -> u64 {
            (0..count).fold(1, |sum: u64, n| std::hint::black_box(sum.wrapping_mul(31) ^ n))
        }

        #[test]
        fn threads_share() {
            let (total, (send, receive)) = (Arc::new(Mutex::new(0)), mpsc::sync_channel(1));
            for _ in 0..8 {
                let (total, send) = (total.clone(), send.clone());
                thread::spawn(move || for _ in 0..2000 {
                    *total.lock().unwrap() += 1;
                    send.send(grind(5000)).unwrap();
                });
            }
            drop(send);
            assert_eq!((receive.iter().count(), *total.lock().unwrap()), (16000, 16000));
        }

        #[test]
        fn waits_time_out() {
            let (lock, never) = (Mutex::new(()), Condvar::new());
            let result = never.wait_timeout(lock.lock().unwrap(), Duration::from_millis(50));
            assert!(result.unwrap().1.timed_out());
        }

        #[test]
        fn panics_unwind() {
            for _ in 0..200 {
                assert!(thread::spawn(|| panic!("{}", grind(100000))).join().is_err());
            }
        }

        #[test]
        #[ignore]
        fn overflow() {
            fn descend(depth: u64) -> u64 {
                if grind(depth % 99) == 0 && depth == 1 { 0 } else { 1 ^ grind(descend(depth + 1)) }
            }
            descend(2);
        }

        #[test]
        fn a_full_stack_is_reported() {
            let child = Command::new(std::env::current_exe().unwrap()).arg("--ignored").output();
            let child = child.unwrap();
            assert_eq!(child.status.signal(), Some(6));
            assert!(String::from_utf8_lossy(&child.stderr).contains("overflowed its stack"));
        }
        """,
    )
    work.run("rustc", "--test", "-O", "-g", "checks.rs")
    recording = work.record("./checks", sampler=sampler)
    assert "4 passed; 0 failed" in recording.result.stdout
    assert_whole(recording)
    assert recording.share("checks::grind") > 0.05


def test_node_tests_with_workers_signals_and_children_pass(work, sampler):
    need("node")
    write(
        work,
        "checks.mjs",
        """
        import assert from "node:assert";
        import { execFileSync } from "node:child_process";
        import { pbkdf2 } from "node:crypto";
        import { once } from "node:events";
        import { readFile, writeFile } from "node:fs/promises";
        import { Session } from "node:inspector";
        import test from "node:test";
        import { promisify } from "node:util";
        import { Worker } from "node:worker_threads";

        const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
        test("workers", async () => {
            const answer = `require("worker_threads").parentPort.postMessage(fib(30))`;
            const code = `const fib = ${fib}; ${answer}`;
            const answers = [1, 2, 3].map(() => once(new Worker(code, { eval: true }), "message"));
            assert.deepEqual((await Promise.all(answers)).flat(), [832040, 832040, 832040]);
        });
        test("the thread pool", async () => {
            const key = await promisify(pbkdf2)("a", "b", 100000, 64, "sha512");
            await writeFile("key", key);
            assert.deepEqual(await readFile("key"), key);
        });
        test("signals", async () => {
            const [arrived, timer] = [once(process, "SIGUSR2"), setTimeout(() => {}, 9000)];
            process.kill(process.pid, "SIGUSR2");
            assert.equal((await arrived)[0], "SIGUSR2");
            clearTimeout(timer);
        });
        test("children", () => assert.equal(execFileSync("cat", { input: "x" }), "x"));
        test("V8's own profiler, which uses SIGPROF", async () => {
            const session = new Session();
            const post = promisify(session.post.bind(session));
            session.connect();
            await post("Profiler.enable");
            await post("Profiler.start");
            fib(33);
            const { profile } = await post("Profiler.stop");
            assert(profile.nodes.some((node) => node.callFrame.functionName === "fib"));
        });
        """,
    )
    recording = work.record("node", "checks.mjs", sampler=sampler)
    assert "pass 5" in recording.result.stdout
    assert_whole(recording)
