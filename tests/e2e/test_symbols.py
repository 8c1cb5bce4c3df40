"""Names, inlined calls and lines, from every way of building and of keeping debug information."""

import contextlib
import http.server
import lzma
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

from harness import PROGRAMS, need

SOURCES = PROGRAMS / "symbols"


@pytest.fixture(autouse=True)
def no_outside_debug_files(monkeypatch):
    for name in list(os.environ):
        if name.startswith("DEBUGINFOD_") or name == "WARPLINE_DEBUG_PATH":
            monkeypatch.delenv(name)


def line_of(source, mark):
    lines = (SOURCES / source).read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if f"/* at: {mark} */" in text)


def hottest_stack(recording):
    """The frames of the stack with most samples, innermost first."""
    return recording.query(
        "SELECT * FROM frames WHERE stack_id = (SELECT stack_id FROM samples"
        " WHERE stack_id IN (SELECT stack_id FROM frames WHERE depth = 0 AND address)"
        " GROUP BY 1 ORDER BY count(*) DESC LIMIT 1) ORDER BY depth"
    )


def hottest_names(recording):
    return [frame["function"] for frame in hottest_stack(recording)]


def notes(recording):
    rows = recording.query("SELECT * FROM notes")
    return "\n".join(f"{row['subject']}: {row['reason']}; {row['remedy']}" for row in rows)


def assert_whole_chain(recording):
    frames = hottest_stack(recording)[:4]
    assert [frame["function"] for frame in frames] == ["mix", "step", "spin", "main"]
    assert [frame["inlined"] for frame in frames] == [1, 1, 0, 0]
    assert {frame["file"] for frame in frames if frame["line"]} == {str(SOURCES / "chain.c")}
    # The loop has two lines, and clang gives line 0 to code that it merged from both.
    rows = recording.query("SELECT DISTINCT line FROM frames WHERE function = 'mix' AND line")
    division = line_of("chain.c", "division")
    assert rows and {row["line"] for row in rows} <= {division - 1, division}
    calls = [line_of("chain.c", f"{name}'s call") for name in ("step", "spin", "main")]
    assert [frame["line"] for frame in frames[1:]] == calls


def assert_agrees_with_llvm(work, recording, program):
    need("llvm-symbolizer")
    chains = {}
    for frame in recording.query("SELECT * FROM frames ORDER BY stack_id, depth"):
        if Path(frame["module"] or "").name == program.name and frame["line"]:
            chain = chains.setdefault((frame["address"], frame["stack_id"]), [])
            chain.append(f"{Path(frame['file']).name}:{frame['line']}")
    assert len(chains) > 1
    addresses = "".join(f"{address:#x}\n" for address, _ in chains)
    answers = work.run("llvm-symbolizer", "-e", program, input=addresses).stdout
    for chain, answer in zip(chains.values(), answers.strip().split("\n\n"), strict=True):
        places = [Path(place).name.rsplit(":", 1)[0] for place in answer.splitlines()[1::2]]
        assert chain == [place for place in places if not place.endswith(":0")]


def build_id(work, program):
    return re.search(r"Build ID: (\w+)", work.run("readelf", "-n", program).stdout)[1]


def split_off_debug_file(work, program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    work.run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    work.run("strip", program)


@pytest.mark.parametrize(
    "build",
    [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5",
        "gcc -gdwarf-4 -gsplit-dwarf",
        "gcc -gdwarf-5 -gsplit-dwarf",
        "gcc -gdwarf64",
        "gcc -gz",
        "gcc -gz=zlib-gnu",
        "gcc -flto",
        "gcc -static",
        "clang -gdwarf-4",
        "clang -gdwarf-5",
        "clang -gdwarf-5 -gsplit-dwarf",
        "clang -fuse-ld=lld",
        "clang -fuse-ld=lld -flto=thin",
    ],
)
def test_inlined_calls_and_lines(work, build):
    compiler, *flags = build.split()
    if "lld" in build:
        need("ld.lld")
    work.build("symbols/chain.c", "-c", *flags, compiler=compiler, name="chain.o")
    program = work.path / "chain"
    work.run(compiler, "-O2", "-g", *flags, "chain.o", "-o", program)
    recording = work.record(program)
    assert_whole_chain(recording)
    assert "source" not in notes(recording)
    if "zlib-gnu" not in build:  # LLVM 15 dropped that format
        assert_agrees_with_llvm(work, recording, program)


def test_sections_compressed_with_zstd(work):
    program = work.build("symbols/chain.c")
    if work.run("objcopy", "--compress-debug-sections=zstd", program, status=None).returncode:
        pytest.skip("this objcopy cannot write zstd")
    assert_whole_chain(work.record(program))


def test_discarded_code_lends_no_lines(work):
    """The linker leaves its rows at address 0, and it is long enough to reach the real code."""
    body = "".join(f"v = v * {n} + 1;\n" for n in range(3, 3000))
    source = work.path / "both.c"
    source.write_text(f'#include "{SOURCES}/chain.c"\nvolatile int v; void unused(void) {{{body}}}')
    recording = work.record(work.build(source, "-ffunction-sections", "-Wl,--gc-sections"))
    assert_whole_chain(recording)
    assert recording.value("SELECT count(*) FROM frames WHERE file LIKE '%both.c'") == 0


def test_a_function_is_one_whether_inlined_or_not(work):
    recording = work.record(work.build("symbols/chain.c"), "both")
    kinds = recording.query("SELECT DISTINCT inlined FROM frames WHERE function = 'mix'")
    assert len(kinds) == 2
    (mix,) = [row for row in recording.report()["functions"] if row["name"] == "mix"]
    assert mix["file"] == str(SOURCES / "chain.c")


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_parts_and_copies_bear_their_function_s_name(work, debug):
    for source, name, symbol in ("cold.c", "rare", "rare.cold"), (
        "chain.c",
        "spin",
        "spin.constprop",
    ):
        program = work.build(f"symbols/{source}", debug, "-O3", "-freorder-blocks-and-partition")
        assert symbol in work.run("nm", program).stdout
        assert work.record(program).share("main", name) > 0.7


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_names(work, compiler):
    names = hottest_names(work.record(work.build("symbols/names.cpp", compiler=compiler)))
    assert names[0] == "geo::(anonymous namespace)::Cell::relax"
    assert re.fullmatch(r"geo::Grid<float, 4>::sweep::\{lambda.*\}::operator\(\)", names[1])
    assert names[2:4] == ["geo::Grid<float, 4>::sweep", "main"]


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_names(work, flags):
    need("rustc")
    work.run("rustc", "-O", "-g", *flags, SOURCES / "names.rs", "-o", "names")
    recording = work.record("./names")
    names = [re.sub("[<>]", "", name) for name in hottest_names(recording)]
    start = names.index("names::geo::relax")
    assert names[start + 1 : start + 3] == ["names::geo::Grid::sweep", "names::main"]
    assert not is_unoptimized(recording)


def test_a_rust_debug_build_is_unoptimized(work):
    need("rustc")
    # Older compilers split even this program into units too small to judge.
    work.run("rustc", "-g", "-Ccodegen-units=1", SOURCES / "names.rs", "-o", "names")
    assert is_unoptimized(work.record("./names"))


@pytest.mark.parametrize("debug, program", [("-g", "furnace"), ("-g0", "MAIN__")])
def test_fortran_names(work, debug, program):
    built = work.build("symbols/names.f90", debug, "-fno-inline", compiler="gfortran")
    assert hottest_names(work.record(built))[:3] == ["heat::relax", "sweep", program]


def is_unoptimized(recording):
    return any("debug" in finding["kind"] for finding in recording.report()["findings"])


@pytest.mark.parametrize(
    "build, expected",
    [
        ("gcc -O0", True),
        ("gcc -O2 -O0 -gsplit-dwarf", True),
        ("clang -O0", True),
        ("clang -O0 -gdwarf-4", True),
        ("gcc -O0 -O1", False),
        ("gcc -O2 -gno-record-gcc-switches", False),
        ("clang -O1", False),
        ("clang -O2 -gdwarf-4", False),
        ("clang -O2 -gline-tables-only", False),
    ],
)
def test_unoptimized_builds_are_told_apart(work, build, expected):
    compiler, *flags = build.split()
    recording = work.record(work.build("symbols/chain.c", *flags, compiler=compiler))
    assert is_unoptimized(recording) == expected
    compilers = recording.query("SELECT text FROM facts WHERE key = 'compiler'")
    assert any(("GNU C" if compiler == "gcc" else "clang") in row["text"] for row in compilers)


def test_linking_without_a_level_does_not_undo_lto(work):
    work.build("symbols/chain.c", "-c", "-flto", name="chain.o")
    work.run("gcc", "-g", "-flto", "chain.o", "-o", "chain")
    assert not is_unoptimized(work.record("./chain"))


@pytest.mark.parametrize("place", ["chain.debug", ".debug/chain.debug"])
def test_debug_link(work, place):
    program = work.build("symbols/chain.c", "-Wl,--build-id=none")
    debug_file = work.path / place
    split_off_debug_file(work, program, debug_file)
    work.run("objcopy", f"--add-gnu-debuglink={debug_file}", program)
    recording = work.record(program)
    assert_whole_chain(recording)
    assert {"text": str(debug_file)} in recording.query("SELECT text FROM facts")

    debug_file.write_bytes(debug_file.read_bytes() + b"no longer the same CRC")
    assert hottest_names(work.record(program))[0].startswith("chain+0x")


def test_build_id_folder(work):
    program = work.build("symbols/chain.c", "-Wl,--build-id")
    digits = build_id(work, program)
    debug_file = work.path / "déb ug" / ".build-id" / digits[:2] / f"{digits[2:]}.debug"
    split_off_debug_file(work, program, debug_file)
    env = {"WARPLINE_DEBUG_PATH": f"{work.path}/none::{work.path}/déb ug"}
    assert_whole_chain(work.record(program, env=env))

    shutil.copy(work.build("symbols/cold.c", "-Wl,--build-id"), debug_file)
    assert hottest_names(work.record(program, env=env))[0].startswith("chain+0x")


def test_dwz_file(work):
    need("dwz")
    program = work.build("symbols/chain.c")
    twin = work.build("symbols/chain.c", "-O1", name="twin")
    work.run("dwz", "-m", "common.debug", "-r", program, twin)
    assert_whole_chain(work.record(program))

    (work.path / "common.debug").unlink()
    recording = work.record(program)
    assert recording.share("main", "spin") > 0.7
    assert "dwz" in notes(recording)

    # Debian strips its programs so, and leaves the link in.
    work.run("objcopy", "--wildcard", "--remove-section=.debug_*", program)
    assert "no debug information" in notes(work.record(program))


def test_missing_dwo_leaves_functions_and_lines(work):
    program = work.build("symbols/chain.c", "-gsplit-dwarf")
    next(work.path.glob("*.dwo")).unlink()
    recording = work.record(program)
    frame = hottest_stack(recording)[0]
    assert (frame["function"], frame["file"]) == ("spin", str(SOURCES / "chain.c"))
    assert ".dwo" in notes(recording)


@contextlib.contextmanager
def debuginfod(work, files, stalls=False):
    """Serves `files`, by build id, on loopback. Gives the environment and the paths asked for."""
    asked, over = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if stalls:
                over.wait()
                return
            file = files.get(self.path.split("/")[2])
            content = file.read_bytes() if file else b""
            self.send_response(200 if file else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(work.path / "cache"),
            "DEBUGINFOD_TIMEOUT": "1000",
            "no_proxy": "127.0.0.1",
        }
        try:
            yield env, asked
        finally:
            over.set()
            server.shutdown()


def test_debuginfod(work):
    need("dwz")
    program = work.build("symbols/chain.c", "-Wl,--build-id")
    twin = work.build("symbols/chain.c", "-O1", name="twin")
    work.run("dwz", "-m", "common.debug", "-M", "/nowhere/common.debug", program, twin)
    split_off_debug_file(work, program, work.path / "served.debug")
    files = [work.path / "served.debug", work.path / "common.debug"]
    with debuginfod(work, {build_id(work, file): file for file in files}) as (env, asked):
        recording = work.record(program, env={**env, "DEBUGINFOD_URLS": ""})
        assert hottest_names(recording)[0].startswith("chain+0x") and not asked
        recording = work.record(program, env=env)
    assert_whole_chain(recording)
    assert "debuginfod" not in notes(recording)


def test_a_silent_debuginfod_server_does_not_hang_the_run(work):
    program = work.build("symbols/chain.c", "-g0", "-Wl,--build-id")
    with debuginfod(work, {}, stalls=True) as (env, asked):
        recording = work.record(program, env=env)
    assert f"/buildid/{build_id(work, program)}/debuginfo" in asked
    assert hottest_names(recording)[:2] == ["spin", "main"]
    assert "debuginfod failed: it took too long" in notes(recording)


def build_caller(work, *flags):
    library = work.build("symbols/library.c", "-shared", "-fPIC", *flags, name="libspin.so")
    return library, work.build("symbols/caller.c", library)


def test_a_stripped_library_is_grouped_by_function(work):
    library, program = build_caller(work)
    start = int(re.search(r"(\w+) t hidden_loop", work.run("nm", library).stdout)[1], 16)
    work.run("strip", library)
    recording = work.record(program)
    assert recording.share("main", "library_spin", f"libspin.so+{start:#x}") > 0.8
    assert "source lines in libspin.so: it has no debug information" in notes(recording)


def test_the_compressed_symbol_table_of_a_stripped_library(work):
    library, program = build_caller(work)
    work.run("objcopy", "--only-keep-debug", library, "mini")
    work.run("objcopy", "--strip-all", "--keep-symbol=hidden_loop", "mini")
    (work.path / "mini.xz").write_bytes(lzma.compress((work.path / "mini").read_bytes()))
    work.run("objcopy", "--strip-all", "--add-section=.gnu_debugdata=mini.xz", library)
    assert work.record(program).share("main", "library_spin", "hidden_loop") > 0.8


def test_public_names_in_libc(work):
    recording = work.record(build_caller(work)[1], "malloc")
    callees = {
        stack[stack.index("main") + 1] for stack in recording.stacks() if "main" in stack[:-1]
    }
    assert {"malloc", "free"} <= callees
    assert not any("__GI_" in name for stack in recording.stacks() for name in stack)


def test_vdso(work):
    recording = work.record(build_caller(work)[1], "vdso")
    rows = recording.query("SELECT DISTINCT function FROM frames WHERE module = '[vdso]'")
    assert any("clock_gettime" in row["function"] for row in rows)


def test_source_as_users_save_it(work):
    source = work.path / "chaîne copy.c"
    text = (SOURCES / "chain.c").read_text().replace("at: division", "é" * 400)
    source.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    recording = work.record(work.build(source))
    source.unlink()
    listing = recording.read("annotate", "--json", "spin")
    assert "sink = sink * 3 + sink / i; /* " in listing
    assert "\\r" not in listing and "é" * 400 not in listing
    assert "div" in listing


def test_source_that_is_newer_missing_or_not_a_file(work):
    source = Path(shutil.copy(SOURCES / "chain.c", work.path))
    program = work.build(source)
    os.utime(source, (0, program.stat().st_mtime + 60))
    assert "source text of chain.c: it is newer than the program" in notes(work.record(program))
    source.unlink()
    os.mkfifo(source)
    assert f"source text of chain.c: {source} cannot be read" in notes(work.record(program))


def test_no_source(work):
    recording = work.record(work.build("symbols/chain.c"), flags=["--no-source"])
    assert_whole_chain(recording)
    assert "sink * 3" not in recording.read("annotate", "spin")


def test_a_program_overwritten_in_place_between_its_runs(work):
    work.build("symbols/chain.c", name="app")
    work.build("symbols/cold.c")
    recording = work.record("sh", "-c", "./app && ./cold && cat cold > app && ./app")
    first = recording.value("SELECT min(pid) FROM processes WHERE name = 'app'")
    rows = recording.query(
        "SELECT DISTINCT pid, function FROM samples JOIN frames USING (stack_id)"
        " WHERE module LIKE '%/app' AND function IN ('spin', 'rare')"
    )
    assert {(row["pid"] == first, row["function"]) for row in rows} == {
        (True, "spin"),
        (False, "rare"),
    }


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line"])
def test_damaged_dwarf_leaves_the_symbol_table(work, section):
    program = work.build("symbols/chain.c")
    (work.path / "noise").write_bytes(bytes(n * 37 % 251 for n in range(700)))
    work.run("objcopy", f"--update-section={section}=noise", program)
    assert work.record(program).share("main", "spin") > 0.7
