"""The commands that the manual shows: all are checked against the program, and many are run."""

import re
import shutil

import pytest

from harness import FIXTURES, ROOT, Workspace, commands, perf_event_works
from manual import PAGES, shown_in, snippets, split_page

pytestmark = pytest.mark.once

EXAMPLES = ROOT / "examples" / "recordings"
FOREIGN = FIXTURES / "import"
LAUNCHERS = {"python3", "mpirun", "srun", "make", "sh"}


def test_every_command_and_option_exists(work):
    helps = {name: work.warpline(*name.split(), "--help").stdout for name in ["", *commands()]}
    everything = {shown.text: (page.name, shown) for page in PAGES for shown in shown_in(page)}
    assert len(everything) > 150
    wrong = []
    for page, shown in everything.values():
        if shown.words[:1] in (["help"], ["--version"], []):
            continue
        rest = shown.words[len(shown.command) :]
        # The program says where its own arguments end.
        kind, *at = work.warpline("help", "--complete", *shown.words, "").stdout.split()[:2]
        if kind == "program" and not shown.is_template:
            rest = shown.words[len(shown.command) : int(at[0])]
            program = shown.words[int(at[0]) :][:1]
            if not shown.command and re.fullmatch("[a-z]+", "".join(program)):
                wrong += [(page, shown.text, "no such command")] * (program[0] not in LAUNCHERS)
        rest = rest[: rest.index("--")] if "--" in rest else rest
        # The last word may be an option without its value, and --host would call that host.
        if shown.is_template or re.search(r" --host| -\S+$", shown.text):
            known = re.findall(r"--[-a-z0-9]+", helps["".join(shown.command)]) + ["--help"]
            options = re.findall(r"(?<![\w-])--[a-z][-a-z0-9]*", " ".join(rest))
            wrong += [(page, shown.text, option) for option in options if option not in known]
        elif (result := work.warpline(*shown.command, *rest, "--help", status=None)).returncode:
            wrong.append((page, shown.text, result.stderr))
    assert not wrong, "\n".join(map(str, wrong))


def test_every_dev_command_exists(work):
    usage = work.run(ROOT / "dev", "help").stdout
    lines = [text for page in PAGES for text in snippets(page) if text.startswith("./dev ")]
    assert len(lines) > 10
    for line in lines:
        name = next((word for word in line.split()[1:] if word[0] != "-"), "help")
        assert f"\n  {name} " in usage, line


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", "".join(split_page(page)[::2]))
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    broken, reached = [], set()
    for page in PAGES:
        prose = re.sub(r"`[^`]+`", "", "".join(split_page(page)[::2]))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / path).resolve() if path else page
            reached.add(target if target != page else None)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)
    assert set(PAGES[1:]) <= reached, "no page leads to these"


@pytest.fixture(scope="module")
def app():
    """The program, and a recording of it."""
    with Workspace() as work:
        program = work.build("manual_app.c", "-fopenmp", "-finstrument-functions", "-fno-ipa-cp")
        yield program, work.record(program, flags=["--heap"]).path


# The pages whose commands are run, in their order, each with the files that they expect. The last
# recording is the newest. Any page has ./app, and a recording of it if none is named here.
GPU_RUN = {"run.wl": EXAMPLES / "edges-counters.wl"}
FILES = {
    "attaching.md": {},
    "counters.md": {},
    "diff.md": {},
    "export.md": {"run.wl": FIXTURES / "format" / "first-writer.wl"},
    "gpu-modes.md": GPU_RUN,
    "gpu.md": {},
    "import.md": {
        "perf.data": FOREIGN / "chain.data",
        "before.folded": FOREIGN / "stacks.folded",
        "after.folded": FOREIGN / "stacks.folded",
        "trace.json.gz": FOREIGN / "torch.json",
    },
    "kernels.md": GPU_RUN,
    "long-jobs.md": {"run.wl": None},
    "openmp.md": {},
    "parallel.md": {"job.wl": FIXTURES / "format" / "0.1-mpi.wl"},
    "python.md": {},
    "simulate.md": {"callgrind.out.123": FOREIGN / "calls.callgrind", "app.wl": None},
    "sql.md": {},
    "switching.md": {
        "a.wl": EXAMPLES / "edges.wl",
        "b.wl": EXAMPLES / "edges-2.wl",
        "app.wl": None,
    },
    "tutorial.md": {path.name: path for path in EXAMPLES.glob("*.wl")},
    "waits.md": {},
    "whatif.md": {},
}
CANNOT_RUN = {
    "it waits for a person": r"warpline (view|debug|dap)\b",
    "it needs another host or a cluster": r"--host|mpirun|srun|--scaling|--by (rank|mpi-\w+)$",
    "it needs root, or a process to attach to": r"sudo | -a\b| -p \d",
    "it needs a GPU, or a CUDA program": r"--gpu=|--kernel |--metric lts|--metrics|emulate|check ",
    "it needs hardware counters": r"--topdown|hardware|cache-misses",
    "it only names a command": r"^warpline ((?!report|doctor)\w+|record (-e|--start-paused))$",
}
TRAIN = """import time
def forward():
    while time.process_time() < 0.15: sum(range(1000))
forward()
"""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name in FILES], ids=lambda p: p.name
)
def test_the_commands_of_a_page_run(work, app, page):
    if not perf_event_works() and page.name in ("attaching.md", "counters.md", "switching.md"):
        pytest.skip("perf_event is denied on this machine")
    if page.name == "simulate.md" and not (shutil.which("valgrind") and shutil.which("llvm-mca")):
        pytest.skip("valgrind or llvm-mca is not installed")
    for name in "app", "train", "edges", "old/app", "new/app":
        (work.path / name).parent.mkdir(exist_ok=True)
        shutil.copy(app[0], work.path / name)
    (work.path / "train.py").write_text(TRAIN)
    for name, path in (FILES[page.name] or {"app.wl": None}).items():
        shutil.copy(path or app[1], work.path / name)

    ran = 0
    # An import would be the newest recording for the commands after it.
    for shown in sorted(shown_in(page), key=lambda shown: shown.command == ["import"]):
        if shown.is_template or any(re.search(rule, shown.text) for rule in CANNOT_RUN.values()):
            continue
        words = shown.words
        if page.name == "switching.md" and words[0] not in ("record", "stat", "simulate", "diff"):
            # Its rows stand alone.
            recording = GPU_RUN["run.wl"] if "sobel" in words else app[1]
            words = [*shown.command, recording, *words[1:]] if shown.command else words
        if "--append" in words and "old/app" in words:  # a second example, with the same names
            for name in "a.wl", "b.wl":
                (work.path / name).unlink()
        env = {"FEW_PASSES": "1"} if "simulate" in words or "--repeat" in words else {}
        result = work.warpline(*words, env=env, status=None)
        gated = "--fail-above" in words and result.returncode == 3
        assert result.returncode == 0 or gated, f"{shown.text}\n{result.stderr}"
        ran += 1
    assert ran
