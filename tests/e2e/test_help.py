"""Help texts, and the manual pages, completions and suggestions that come from them."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from harness import ROOT, WARPLINE, commands, need

SCRIPTS = ROOT / "src" / "cli" / "completion"
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


def complete(work, *words):
    kind, *rows = work.warpline("help", "--complete", *words).stdout.splitlines()
    return kind, dict(row.split("\t") for row in rows)


def test_every_help_has_an_example_and_only_real_options(work):
    assert {"record", "report", "doctor"} <= set(commands())
    for command in [], *([name] for name in commands()):
        text = work.warpline(*command, "--help").stdout
        assert work.warpline("help", *command).stdout == text
        assert re.search(r"^Examples?:\s+(\S+ )*warpline ", text, re.MULTILINE), command
        assert max(map(len, text.splitlines())) <= 100, command
        terms = re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE)
        named = set(re.findall(r"--[a-z][-a-z0-9]*", " ".join(terms)))
        assert named <= set(complete(work, *command, "--")[1]), command


@pytest.mark.once
def test_completing_a_value_starts_nothing(work):
    for command in commands():
        for option in complete(work, command, "--")[1]:
            result = work.warpline("help", "--complete", command, option, "")
            assert re.match(r"(files|words|program \d)\n", result.stdout) and not result.stderr
    assert not list(work.path.iterdir())


def test_manual_pages_are_sound_and_hold_every_word_of_the_help(work):
    need("mandoc")
    for command in [], *([name] for name in commands()):
        page = work.warpline("help", "--man", *command).stdout
        complaints = work.run("mandoc", "-Tlint", "-Wwarning", input=page, status=None).stdout
        assert [line for line in complaints.splitlines() if "missing date" not in line] == []
        shown = work.run("mandoc", "-Tutf8", "-Owidth=1000", input=page).stdout
        shown = re.sub(".\b", "", shown)
        text = work.warpline(*command, "--help").stdout.split("\nCommands,")[0]
        words = re.sub(r"`|^(Usage|Examples?):", "", text, flags=re.MULTILINE).split()
        assert set(words) <= set(shown.split()), command


@pytest.mark.parametrize(
    "arguments, status, suggestion",
    [
        (["reprot"], 127, "did you mean `warpline report`?"),
        (["help", "anotate"], 2, "the nearest is `annotate`"),
        (["help", "true"], 2, "there is no command `true`"),
        (["--verison"], 2, "the nearest is --version"),
        (["report", "--limt", "3"], 2, "the nearest is --limit"),
        (["report", "--by", "fucntion"], 2, "the nearest is function"),
        (["record", "--no-", "true"], 2, "could be --no-"),
        (["report", "--js=1"], 2, "--json takes no value"),
    ],
)
def test_a_slip_gets_a_suggestion(work, arguments, status, suggestion):
    assert suggestion in work.warpline(*arguments, status=status).stderr
    assert not list(work.path.iterdir())


# What is typed before Tab, and the line after it.
TYPED = {
    "warpline anno": "warpline annotate",
    "warpline help what": "warpline help whatif",
    "warpline report --sca": "warpline report --scaling",
    "warpline report --by cal": "warpline report --by caller",
    "warpline record --gpu=sa": "warpline record --gpu=sample",
    "warpline --mpi su": "warpline --mpi summary",
    "warpline report --json my": r"warpline report --json my\ run.wl",
    "warpline report --html=my": r"warpline report --html=my\ run.wl",
    "warpline diff x.wl --metric=a --mark": "warpline diff x.wl --metric=a --markdown",
    "warpline stat -e cycles:u --topd": "warpline stat -e cycles:u --topdown",
    "warpline record -o out.wl sha256s": "warpline record -o out.wl sha256sum",
    "warpline sha256s": "warpline sha256sum",
    "warpline record -- ./app my": r"warpline record -- ./app my\ run.wl",
    "warpline ./ap": "warpline ./app",
}
BASH_KEY = """bind -x '"\\C-t": printf "<<%s>>\\n" "$READLINE_LINE"; READLINE_LINE='"""
ZSH_KEY = "show() { print -r -- \"<<$BUFFER>>\"; BUFFER= }; zle -N show; bindkey '^T' show"
SHELLS = {
    "bash": ("bash --norc -i", f"source {SCRIPTS}/warpline.bash; {BASH_KEY}"),
    "bash-completion": (
        "bash --norc -i",
        f"source {BASH_COMPLETION}; source {SCRIPTS}/warpline.bash; {BASH_KEY}",
    ),
    "zsh": ("zsh -f -i", f"fpath+=$PWD; autoload compinit; compinit -u -D; {ZSH_KEY}"),
}


@pytest.mark.once
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(work, shell):
    command, setup = SHELLS[shell]
    need(command.split()[0])
    if shell == "bash-completion" and not os.path.exists(BASH_COMPLETION):
        pytest.skip("bash-completion is not installed")
    shutil.copy(SCRIPTS / "warpline.zsh", work.path / "_warpline")
    (work.path / "setup").write_text(setup + "\nPS1='[prompt]'\n")
    (work.path / "my run.wl").touch()
    (work.path / "app").touch(0o755)
    env = {"PATH": f"{WARPLINE.parent}:/usr/bin:/bin", "TERM": "xterm", "HOME": str(work.path)}
    ours, theirs = pty.openpty()
    streams = dict(stdin=theirs, stdout=theirs, stderr=theirs)
    process = subprocess.Popen(
        ["setsid", "-c", *command.split()], cwd=work.path, env=env, **streams
    )

    def send(keys, pattern):
        os.write(ours, keys.encode())
        screen = ""
        while not (found := re.search(pattern, screen, re.DOTALL)):
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096).decode(errors="replace")
        return found[1]

    try:
        send("source ./setup\n", r"(\[prompt\])")
        lines = {typed: send(f"{typed}\t\x14", r"<<(.*?)>>").strip() for typed in TYPED}
        assert lines == TYPED
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
