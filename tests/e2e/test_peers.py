"""Real programs, watched by Warpline and by perf at once."""

import sys

import pytest

from harness import ROOT, WARPLINE

sys.path.append(str(ROOT))

from bench.core import Context, Skip
from bench.cpu.agreement import Function, compare, compare_on
from bench.cpu.workloads import workload

pytestmark = pytest.mark.once


def top_functions(work, name):
    work.need_perf_event()
    context = Context(WARPLINE, work.path, quick=True)
    try:
        return compare_on(context, workload(context, name))
    except Skip as reason:
        pytest.skip(str(reason))


def test_sqlite_reads_as_in_perf(work):
    top = top_functions(work, "sqlite3")
    assert [function for function in top if not function.agrees] == []
    assert top[0].name == top[0].perf_name == "sqlite3VdbeExec"


def test_stripped_xz_reads_as_in_perf(work):
    top = top_functions(work, "xz")
    assert [function for function in top if not function.agrees] == []
    assert top[0].module.startswith("liblzma") and top[0].share > 0.25


@pytest.mark.parametrize("ours, agree", [((610, 390), True), ((400, 600), False), ((600,), False)])
def test_only_sampling_noise_counts_as_agreement(ours, agree):
    def profile(counts):
        return {("app", start): Function("f", count) for start, count in enumerate(counts)}

    assert all(f.agrees for f in compare(profile(ours), profile((600, 400)))) == agree
