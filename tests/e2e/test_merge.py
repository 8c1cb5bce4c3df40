"""A folder of recordings reads as one, and as the file that `merge` makes of it."""

import shutil

import pytest
from harness import ROOT, WARPLINE, Recording

EDGES = ROOT / "examples" / "recordings" / "edges-2.wl"
TOTALS = """SELECT (SELECT count(*) FROM samples) AS samples,
                   (SELECT count(DISTINCT id) FROM kernels) AS kernels,
                   (SELECT count(*) FROM links JOIN kernels ON to_id = id
                    WHERE kind = 'launch') AS launches"""


@pytest.fixture
def job(work):
    folder = work.path / "the jöb.wl"
    folder.mkdir()
    for name in "node2.wl", "node10.wl":
        shutil.copy(EDGES, folder / name)
    return Recording(work, folder)


def merged(job):
    job.workspace.warpline("merge", job.path, "-o", "whole.wl")
    return Recording(job.workspace, job.workspace.path / "whole.wl")


def test_span_ids_of_different_files_stay_apart(work, job):
    one = Recording(work, EDGES)
    twice = {key: 2 * value for key, value in one.query(TOTALS)[0].items()}
    assert all(twice.values())
    for recording in job, merged(job):
        assert recording.query(TOTALS) == [twice]
        page = recording.report()
        assert page["complete"] and page["command"] == one.report()["command"]
        assert page["wall_ns"] == one.report()["wall_ns"]


def test_bad_files_are_named_and_the_rest_is_read(job):
    (job.path / "node3.wl").write_bytes(b"")
    (job.path / "node4.wl").write_bytes(EDGES.read_bytes()[:300])
    (job.path / "node5.wl").write_text("not a recording at all")
    (job.path / ".lock").write_text("ignored")
    pages = [recording.report() for recording in (job, merged(job))]
    for page in pages:
        assert not page["complete"] and page["kernels"]
        assert "node3.wl is empty, node4.wl is cut short, node5.wl is not a Warpline recording" in [
            note["reason"] for note in page["notes"]
        ]
        del page["file"]
    assert pages[0] == pages[1]


def test_more_files_than_descriptors(work, job):
    for number in range(20, 60):
        (job.path / f"node{number}.wl").symlink_to(EDGES)
    script = 'ulimit -n 16; exec "$0" query "$1" "SELECT count(*) FROM kernels"'
    count = work.run("sh", "-c", script, WARPLINE, job.path).stdout
    assert int(count.split()[1]) == 42 * Recording(work, EDGES).value(
        "SELECT count(*) FROM kernels"
    )


def test_merge_loses_nothing_on_bad_input(work, job):
    inside = job.path / "node2.wl"
    assert "one of the files" in work.warpline("merge", job.path, "-o", inside, status=2).stderr
    assert "cannot open" in work.warpline("merge", "absent", status=1).stderr
    before = merged(job).path.read_bytes()
    damaged = bytearray(inside.read_bytes())
    damaged[100] ^= 1
    inside.write_bytes(damaged)
    for command in ["merge", job.path, "-o", "whole.wl"], ["report", job.path]:
        assert "node2.wl, which is damaged" in work.warpline(*command, status=1).stderr
    assert (work.path / "whole.wl").read_bytes() == before
