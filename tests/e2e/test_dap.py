"""`warpline dap`: sittings with a client that is not ours, then bad input."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from dap_sittings import sit
from emulated_debugging import KERNELS, build_launcher
from emulation import needs_emulator
from harness import FIXTURES, PROGRAMS, ROOT, WARPLINE, Recording, need
from mpi_harness import ENVIRONMENT, OPEN_MPI
from sshd import await_true, descendants, is_alive


def frame(command, **arguments):
    body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments})
    return f"Content-Length: {len(body)}\r\n\r\n{body}"


def test_a_cpu_program(work):
    source = shutil.copy(PROGRAMS / "dap" / "shapes.c", work.path / "my shapés.c")
    thrower = work.build("dap/throws.cc", compiler="g++")
    sit(work, "cpu", program=work.build(source, "-O0"), source=source, thrower=thrower)


@needs_emulator
def test_an_emulated_kernel(work):
    program, ptx = build_launcher(work)
    sit(work, "gpu", program=program, ptx=ptx, source=KERNELS)


@pytest.mark.once
def test_an_mpi_job(work):
    source, launcher = PROGRAMS / "dap" / "ranks.c", [OPEN_MPI.launcher, "-n", "3"]
    program = OPEN_MPI.build(work, source, "-O0")
    sit(work, "mpi", ENVIRONMENT, program=program, source=source, launcher=launcher)


def test_bad_input_is_named(work):
    need("gdb")
    cases = [
        (frame("stackTrace", threadId=1), "no program is being debugged"),
        (frame("teleport"), 'no request "teleport"'),
        ("content-length:3\r\nOther: header\r\n\r\n{{{", "not a JSON object"),
        ("Content-Length: 6000\r\n\r\n" + "[" * 6000, "depth"),
        (frame("launch"), 'needs "program"'),
        (frame("launch", program="true", args="a b"), '"args" must be an array of strings'),
        (frame("launch", program="true", cwd="nowhere"), "cannot enter nowhere"),
        (frame("launch", program="./absent"), "absent"),
        (frame("launch", program="true", gdb="/no/gdb"), "/no/gdb"),
        (frame("attach", pid="7x"), '"pid" must be'),
    ]
    output = work.warpline("dap", input="".join(text for text, _ in cases)).stdout
    answers = [json.loads(text) for text in re.split(r"Content-Length: \d+\s+", output)[1:]]
    assert len(answers) == len(cases)
    for answer, (_, cause) in zip(answers, cases):
        assert cause in (answer.get("message") or answer["body"]["output"])
        assert not answer.get("success")
    for text, cause in [
        ("Content-Length: 16777217\r\n\r\n", "16 MB"),
        ("Content-Length: -1\r\n\r\n", "no Content-Length"),
        ("x" * 5000, "4096 bytes"),
    ]:
        assert cause in work.warpline("dap", input=text, status=1).stderr


@pytest.mark.parametrize("victim", ["adapter", "gdb"])
def test_no_process_is_left_behind(work, victim):
    need("gdb")
    program = str(work.build("dap/shapes.c", "-O0"))
    adapter = subprocess.Popen([WARPLINE, "dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def await_text(text, seen=b""):
        while text not in seen:
            seen += (piece := adapter.stdout.read1())
            assert piece, seen

    requests = frame("launch", program=program, stopOnEntry=True) + frame("configurationDone")
    adapter.stdin.write(requests.encode())
    adapter.stdin.flush()
    await_text(b'"stopped"')
    started = descendants(adapter.pid)
    assert "shapes" in started.values()
    if victim == "gdb":
        os.kill(next(pid for pid, name in started.items() if name == "gdb"), signal.SIGKILL)
        await_text(b'"terminated"')
    if victim == "adapter":
        adapter.terminate()
    else:
        adapter.stdin.close()
    assert adapter.wait(60) == 0
    await_true(lambda: not any(map(is_alive, started)))


@pytest.mark.once
def test_the_extension_puts_kernel_time_on_lines(work):
    need("node")
    script = """
        const [, module, ...rest] = process.argv, { readCosts, costsOfFile } = require(module);
        readCosts(...rest).then((costs) =>
            console.log(JSON.stringify(costsOfFile(costs, "/elsewhere/faults.cu", "faults.cu"))));
    """
    recording = Recording(work, FIXTURES / "gpu" / "kernels" / "faults-sample.wl")
    module = ROOT / "editors" / "vscode" / "costs.js"
    lines = json.loads(work.run("node", "-e", script, module, WARPLINE, recording.path).stdout)
    shares = {
        row["line"]: row["share"]
        for row in json.loads(recording.read("annotate", "--json", "atomic_contention"))["lines"]
    }
    kernel = recording.value(
        "SELECT 1.0 * sum((end_ns - start_ns) * (name = 'atomic_contention'))"
        " / sum(end_ns - start_ns) FROM kernels"
    )
    assert lines["209"]["gpu"] == pytest.approx(shares[209] * kernel)
    assert "waiting for global memory" in lines["209"]["details"][-1]
