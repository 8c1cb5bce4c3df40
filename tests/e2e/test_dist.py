"""The tarball, unpacked far from the build."""

import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, DENY_PERF, ROOT, Recording, Workspace, need

pytestmark = pytest.mark.once

GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv))\.so")


@pytest.fixture(scope="module")
def tree():
    need("patchelf", "strip")
    if "WARPLINE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized build is not packed")
    with Workspace() as work:
        tarball = Path(work.run(ROOT / "scripts" / "pack.sh", BUILD, work.path).stdout.strip())
        assert tarball.stat().st_size < 32e6
        work.run("tar", "-xf", tarball)
        unpacked = work.path / tarball.name.removesuffix(".tar.gz")
        yield unpacked.rename(work.path / "moved here é")


def loaded_by(work, file):
    """The libraries, but for glibc's, that the loader picks for `file`."""
    listing = work.run("ldd", file).stdout
    assert "not found" not in listing
    paths = (Path(path).resolve() for path in re.findall(r"=> (.*) \(0x", listing))
    return {path for path in paths if not GLIBC.match(path.name)}


def test_the_program_loads_its_own_libraries_and_the_machine_s_glibc(tree, work):
    shipped = set((tree / "lib").glob("*.so*"))
    server = tree / "lib" / "warpline" / "view" / "libwarpline-http.so"
    files = tree / "bin" / "warpline", server, *tree.glob("lib/warpline/emulate/*.so")
    assert set().union(*(loaded_by(work, file) for file in files)) == shipped
    assert any(path.name.startswith("libzstd") for path in shipped)
    assert not [path for path in shipped if re.match(r"lib(cuda|cupti|nv)", path.name)]


def test_the_viewer_s_server_loads_its_own_libraries(tree, work):
    libraries = loaded_by(work, tree / "lib" / "warpline" / "view" / "libwarpline-http.so")
    assert {library.parent for library in libraries} == {tree / "lib"}


def test_the_agent_needs_only_libc_and_itself(tree, work):
    agent = {path for path in (tree / "lib" / "warpline").iterdir() if path.is_file()}
    assert agent
    for library in agent:
        assert loaded_by(work, library) <= agent


def test_licences_travel_with_the_libraries(tree):
    need("dpkg-query")
    packages = [path.parent.name for path in tree.glob("share/licenses/*/copyright")]
    for library in ("libzstd", "libdw", "libsqlite3", "libiberty"):
        assert any(package.startswith(library) for package in packages)
    assert (tree / "LICENSE").is_file() and (tree / "share/licenses/common-licenses").is_dir()


def test_it_profiles_through_a_link(tree, work, sampler):
    link, path = work.path / "warpline", work.path / "sieve.wl"
    link.symlink_to(tree / "bin" / "warpline")
    prefix = [DENY_PERF] if sampler == "agent" else []
    work.run(*prefix, link, "record", "-o", path, "--", BUILD / "examples" / "sieve", "200")
    assert Recording(work, path).share("main", "cross_out") > 0.8
    assert "div" in work.run(link, "annotate", path, "cross_out").stdout


def test_only_the_agent_reaches_the_measured_program(tree, work):
    program = "import os; print(os.environ['LD_LIBRARY_PATH'], open('/proc/self/maps').read())"
    command = [DENY_PERF, tree / "bin" / "warpline", "record", "--", sys.executable, "-c", program]
    output = work.run(*command, env={"LD_LIBRARY_PATH": "/mine"}).stdout
    assert output.startswith("/mine ")
    ours = {Path(path).parent for path in re.findall(f"{re.escape(str(tree))}.*", output)}
    assert ours == {tree / "lib" / "warpline"}
