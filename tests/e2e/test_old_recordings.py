"""Recordings of earlier versions still open, and hold all that they held.

Beside each file of tests/fixtures/format lies what it read as:
  first-writer   made with the first writer of the format, with rows in every table and two
                 segments; what it must read as follows from those rows
  first-program  made, and read, by the first `warpline record` and `query`
  version-1-*    made and read by the first `report`
  0.1-*          made and read by release 0.1. Its GPU file is a replay of an H100's records
"""

import hashlib
import json

import pytest

from harness import FIXTURES, Recording


def is_within(old, new):
    """Whether `new` has all that `old` has: later versions may add keys."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def digest(rows):
    """The number of rows and a hash of them, whatever their order."""
    return [len(rows), hashlib.sha256(repr(sorted(rows)).encode()).hexdigest()[:16]]


@pytest.mark.parametrize(
    "path", sorted((FIXTURES / "format").glob("*.wl")), ids=lambda path: path.name
)
def test_recordings_of_every_version_read_the_same(work, path):
    recording = Recording(work, path)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert is_within(expected["report"], recording.report("--limit", 5))
    if "annotate" in expected:
        listing = recording.read("annotate", "--json", expected["annotate"]["function"])
        assert is_within(expected["annotate"], json.loads(listing))
    for sql, rows in expected.get("queries", {}).items():
        assert recording.query(sql) == rows
    for sql, wanted in expected.get("digests", {}).items():
        assert digest(recording.csv(sql)[1:]) == wanted, sql
