"""Tables of the report, on a made-up job whose every number is known."""

from harness import FIXTURES

MS = 1_000_000


def test_tables_of_waits_files_and_heap_have_the_spread_over_ranks(hostile):
    for by, key, unit, least, most in [
        ("wait", "waits", "ns", 24 * MS, 32 * MS),
        ("file", "files", "ns", 8 * MS, 16 * MS),
        ("heap", "heap", "bytes", 8 << 20, 16 << 20),
    ]:
        (row,) = hostile.report(f"--by={by}")[key]
        spread = [row[f"rank_{word}_{unit}"] for word in ("min", "mean", "max")]
        assert spread == [least, (least + most) // 2, most] and row["max_rank"] == 1
        assert "rank min" in hostile.read("report", f"--by={by}")


def test_the_agent_is_a_note_and_not_hot_code(hostile):
    page = hostile.read("report", "--limit=0")
    assert "note_call" not in page and "Warpline's own code took 6%" in page
    assert "note_call (Warpline)" in hostile.read("report", "--by=function")


def test_gaps_without_a_gpu_say_so(work):
    path = FIXTURES / "format" / "version-1-cpu.wl"
    assert "no work on a GPU" in work.warpline("report", path, "--by=gap").stdout
