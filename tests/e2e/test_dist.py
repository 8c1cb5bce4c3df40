"""The tarball, unpacked far from the build; `cmake --install`; the Debian package."""

import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, DENY_PERF, ROOT, Recording, Workspace, commands, need

pytestmark = pytest.mark.once

QUICK = {"env": {"WARPLINE_PACK_LEVEL": "1"}, "timeout": 600}
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv))\.so")


@pytest.fixture(scope="module")
def tree():
    need("patchelf", "strip")
    if "WARPLINE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized build is not packed")
    with Workspace() as work:
        packed = work.run(ROOT / "scripts" / "pack.sh", BUILD, work.path, **QUICK)
        tarball = Path(packed.stdout.strip())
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
    files = tree / "bin" / "warpline", *tree.glob("lib/warpline/*/*.so")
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


def files_below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_cmake_installs_every_part_with_its_pages(work):
    prefix = work.path / "my prefix"
    work.run("cmake", "--install", BUILD, "--prefix", prefix)
    assert files_below(prefix / "lib") == files_below(BUILD / "lib")
    pages = {"warpline.1", *(f"warpline-{command}.1" for command in commands())}
    assert files_below(prefix / "share/man/man1") == pages
    manifest = (BUILD / "install_manifest.txt").read_text().splitlines()
    assert {str(prefix / name) for name in files_below(prefix)} == set(manifest)
    for library in prefix.glob("lib/**/*.so"):
        assert not any(BUILD in path.parents for path in loaded_by(work, library))


def test_the_debian_package_names_its_libraries_and_profiles(work):
    need("dpkg-deb", "dpkg-shlibdeps")
    package = work.run(ROOT / "scripts/pack_deb.sh", BUILD, work.path, **QUICK).stdout.strip()
    depends = work.run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ("libc6 (>=", "libdw1", "libmicrohttpd12"))
    work.run("dpkg-deb", "--extract", package, "root")
    usr, path = work.path / "root/usr", work.path / "sieve.wl"
    assert (usr / "share/man/man1/warpline-report.1.gz").is_file()
    work.run(DENY_PERF, usr / "bin/warpline", "-o", path, BUILD / "examples" / "sieve", "200")
    assert Recording(work, path).share("main", "cross_out") > 0.8
