"""Times commands at a prompt, from the moment that they are typed to the end of their answer."""

import re
import signal
import subprocess
import time
from typing import Iterator

from ..core import ROOT, Command, Context, Failure, Row, need
from ..mpi.overhead import MPIRUN
from ..stats import difference, interleave, mean

PROGRAMS = ROOT / "tests" / "programs" / "debug"
ADDED_MS = 20
RANKS = 64
STACKS_S = 2
LOOP = "int main(void)\n{\n\tfor (long i = 0, sum = 0;; i++)\n\t\tsum += i;\n}\n"


class Prompt:
    """A debugger behind two pipes. An `echo` marks the end of each answer."""

    def __init__(self, context: Context, command: Command) -> None:
        self.process = subprocess.Popen(
            command,
            cwd=context.folder,
            env=context.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def __enter__(self) -> "Prompt":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.communicate()

    def type(self, line: str) -> None:
        assert self.process.stdin
        print(line, "echo <answered>\\n", sep="\n", file=self.process.stdin, flush=True)

    def read(self) -> str:
        assert self.process.stdout
        text = ""
        for line in self.process.stdout:
            if "<answered>" in line:
                return text
            text += line
        raise Failure(f"the debugger ended: {text}")

    def seconds(self, line: str, expected: str) -> float:
        start_s = time.monotonic()
        self.type(line)
        text = self.read()
        end_s = time.monotonic()
        if not re.search(expected, text):
            raise Failure(f"`{line}` gave {text}")
        return end_s - start_s


def commands(context: Context) -> Iterator[Row]:
    need("gdb", "gcc")
    (context.folder / "loop.c").write_text(LOOP)
    context.run("gcc", "-g", "loop.c", "-o", "loop")
    with Prompt(context, [context.warpline, "debug", "--nx", "./loop"]) as ours, Prompt(
        context, ["gdb", "-q", "--nx", "./loop"]
    ) as gdb:
        for prompt in ours, gdb:
            prompt.seconds("break 4\nrun", "Breakpoint 1, main")
        for line, expected in (
            ("print sum", r"= \d"),
            ("backtrace", "#0 +main"),
            ("continue", "Breakpoint 1, main"),
            ("next", r"[34]\t"),
        ):
            times = interleave(
                {
                    "ours": lambda: 1e3 * ours.seconds(line, expected),
                    "gdb": lambda: 1e3 * gdb.seconds(line, expected),
                },
                context.rounds(200),
            )
            added = difference(times["ours"], times["gdb"])
            yield Row(
                f"`{line}` on one process",
                f"adds {added.show(' ms')}",
                f"gdb takes {mean(times['gdb']).show(' ms')}",
                f"adds at most {ADDED_MS} ms",
                added.at_most(ADDED_MS),
                times,
            )


def stacks(context: Context) -> Iterator[Row]:
    """Each round lets the deadlocked job spin and interrupts it, so that gdb has to unwind anew."""
    need("gdb", "mpirun.openmpi", "mpicc.openmpi")
    ranks = 8 if context.quick else RANKS
    context.run("mpicc.openmpi", "-g", PROGRAMS / "ranks.c", "-o", "ranks")
    crowded = "--oversubscribe", "--mca", "mpi_yield_when_idle", "1"
    job = *MPIRUN, *crowded, "-n", str(ranks), "./ranks", "deadlock"
    tree = rf"(?s)\[0,2-{ranks - 2}\] MPI_Barrier.*\[1,{ranks - 1}\] MPI_Recv"
    stops, trees = [], []
    with Prompt(context, [context.warpline, "debug", "--nx", "--", *job]) as prompt:
        prompt.seconds("break is\nrun\ndelete", "Breakpoint 1, is")
        # On few cores, the ranks take long to start MPI.
        prompt.seconds("break deadlock\ncontinue\ndelete", "Breakpoint 2, deadlock")
        for _ in range(context.rounds(5)):
            prompt.type("continue")
            time.sleep(ranks / 16)
            start_s = time.monotonic()
            prompt.process.send_signal(signal.SIGINT)
            prompt.read()
            stops.append(time.monotonic() - start_s)
            trees.append(prompt.seconds("stacks", tree))
    yield Row(
        f"Merged stacks of {ranks} deadlocked ranks",
        f"{mean(trees).show(' s')}; the first time {trees[0]:.2f} s",
        "",
        f"{STACKS_S} s",
        max(trees) <= STACKS_S,
        {"seconds": trees},
    )
    yield Row(
        "Stopping them before that, with Ctrl-C", mean(stops).show(" s"), "", raw={"seconds": stops}
    )
