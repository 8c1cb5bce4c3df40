"""`kernel`, and `annotate` of a kernel, on recordings from an H100. No GPU is needed."""

import functools
import json
import re
import shlex
import shutil
import subprocess

import pytest

from harness import FIXTURES, ROOT, WARPLINE, need

KERNELS = FIXTURES / "gpu" / "kernels"
COUNTERS = FIXTURES / "gpu" / "ncu"
COUNTED, SAMPLED = COUNTERS / "faults.wl", KERNELS / "faults-sample.wl"
EXAMPLES = ROOT / "examples"
EDGES = EXAMPLES / "recordings" / "edges.wl"

# Each kernel of tests/gpu/programs/faults.cu that has a twin, and its planted fault.
PLANTED = {
    "uncoalesced": "uncoalesced",
    "byte_loads": "narrow_loads",
    "split_loads": "narrow_loads",
    "bank_conflicts": "bank_conflicts",
    "divergence": "divergence",
    "spills": "spills",
    "partial_wave": "partial_wave",
    "double_precision": "double_precision",
    "atomic_contention": "atomic_contention",
}


@functools.cache
def read(*arguments, folder=None):
    command = [WARPLINE, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def kernel(path, name, *options):
    return json.loads(read("kernel", "--json", path, name, *options))


def listing(path, name):
    return json.loads(read("annotate", "--json", path, name))


def source_of(finding):
    lines = (ROOT / "tests" / "gpu" / "programs" / "faults.cu").read_text().splitlines()
    assert finding["file"].endswith("faults.cu")
    return lines[finding["line"] - 1]


def accesses(profile):
    return {key: n for key, n in profile["counts"].items() if key.endswith("bit") and n}


def missing(profile):
    return " ".join(str(text) for gap in profile["missing"] for text in gap.values())


@pytest.mark.parametrize("path", [COUNTED, SAMPLED], ids=["counters", "samples"])
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_found_on_its_line_and_not_in_its_twin(path, name):
    faulty, fixed = kernel(path, name), kernel(path, name + "_fixed")
    assert fixed["findings"] == []
    if path == SAMPLED and name == "divergence":
        assert faulty["findings"] == [] and "--gpu=counters" in missing(faulty)
        return
    (finding,) = faulty["findings"]
    assert finding["kind"] == PLANTED[name]
    assert f"/* fault: {PLANTED[name]} */" in source_of(finding)

    true_gain = 1 - fixed["mean_ns"] / faulty["mean_ns"]
    assert finding["gain_share"] == pytest.approx(true_gain, abs=0.25 if path == COUNTED else 0.45)
    assert finding["gain_ns"] == pytest.approx(finding["gain_share"] * faulty["total_ns"], rel=1e-4)


@pytest.mark.parametrize("mode", ["counters", "sample"])
def test_a_debug_build_is_the_only_finding(mode):
    (finding,) = kernel(KERNELS / f"debug-{mode}.wl", "store_uint4")["findings"]
    assert finding["kind"] == "gpu_debug_build"
    assert "void store_uint4" in source_of(finding)


def test_stores_are_counted_by_width():
    vectors = 8192 * 4096 // 4
    both = {"gld_inst_128bit": vectors, "gst_inst_128bit": vectors}
    assert accesses(kernel(COUNTED, "copy_uint4")) == both
    assert accesses(kernel(COUNTED, "store_uint4")) == {"gst_inst_128bit": vectors}
    debug = kernel(KERNELS / "debug-counters.wl", "store_uint4")
    assert accesses(debug) == {"gst_inst_32bit": 4 * vectors}
    assert "device functions that it calls" in missing(debug)
    assert accesses(kernel(COUNTED, "byte_loads")) == {
        "gld_inst_8bit": 16 * vectors,
        "gst_inst_8bit": 16 * vectors,
    }


@pytest.mark.parametrize(
    "name, limit",
    [("copy_uint4", "memory"), ("bank_conflicts", "memory"), ("spills_fixed", "compute")],
)
def test_samples_and_counters_name_the_same_limit(name, limit):
    for path, basis in (COUNTED, "counters"), (SAMPLED, "samples"):
        found = kernel(path, name)["limit"]
        assert (found["kind"], found["basis"]) == (limit, basis)


@pytest.mark.parametrize(
    "recording, name, precision, flops, roof",
    [
        ("faults", "uncoalesced_fixed", "FP32", 8192 * 4096, "peak_bytes_per_s"),
        ("faults", "double_precision", "FP64", 2 * 256 << 22, "peak_flops_per_s"),
        ("gemm", "nvjet", "tensor BF16", 2 * 4096**3, "peak_flops_per_s"),
    ],
)
def test_the_roofline_has_the_known_flops(recording, name, precision, flops, roof):
    point = kernel(COUNTERS / f"{recording}.wl", name)["roofline"]
    assert (point["precision"], point["flops"]) == (precision, flops)
    slope = point["flops_per_byte"] if roof == "peak_bytes_per_s" else 1
    assert point["roof_flops_per_s"] == pytest.approx(slope * point[roof], rel=1e-4)
    assert 0 < point["flops_per_s"] < point["roof_flops_per_s"]


def test_moves_through_the_tensor_pipe_do_not_hide_the_roofline():
    assert kernel(COUNTED, "divergence")["roofline"]["precision"] == "FP32"


@pytest.mark.parametrize("name", ["nvjet", "xmma"])
def test_cublas_is_limited_by_compute_and_has_no_fault(name):
    profile = kernel(COUNTERS / "gemm.wl", name)
    assert (profile["limit"]["kind"], profile["findings"]) == ("compute", [])


def test_idle_units_mean_latency():
    assert kernel(COUNTED, "byte_loads")["limit"]["kind"] == "latency"


def test_a_trace_gives_occupancy_and_says_how_to_get_the_rest():
    profile = kernel(FIXTURES / "gpu" / "edges.wl", "sobel")
    assert profile["occupancy"]["theoretical"] == 1
    assert profile["occupancy"]["waves"] == pytest.approx(128 * 512 / (8 * 132))
    assert profile["counts"] is profile["roofline"] is profile["limit"]["kind"] is None
    assert "--gpu=sample" in missing(profile) and "--gpu=counters" in missing(profile)

    debug = kernel(FIXTURES / "gpu" / "edges-debug.wl", "sobel")
    assert debug["occupancy"]["bound_by"] == "registers"
    assert [(f["kind"], f["gain_ns"]) for f in debug["findings"]] == [("gpu_debug_build", None)]


def test_one_block_is_limited_by_its_launch():
    path = FIXTURES / "gpu" / "graph.wl"
    name = json.loads(read("query", "--json", path, "select name from kernels"))[0]["name"]
    assert kernel(path, name)["limit"]["kind"] == "launch_size"


def test_replayed_launches_stay_out_of_times():
    profile = kernel(COUNTED, "spills")
    launches = [profile[f"{kind}launches"] for kind in ("", "timed_", "replayed_", "counted_")]
    assert launches == [5, 4, 1, 1]
    rows = json.loads(read("report", "--json", COUNTED))["kernels"]
    (row,) = (row for row in rows if row["name"] == "spills")
    assert (row["count"], row["total_ns"]) == (4, profile["total_ns"])


def test_the_best_findings_reach_the_report():
    findings = json.loads(read("report", "--json", COUNTED))["findings"]
    ours = [finding for finding in findings if finding["kind"] in PLANTED.values()]
    assert [finding["kind"] for finding in ours[:2]] == ["atomic_contention", "spills"]
    assert "fault: atomic_contention" in source_of(ours[0])


def test_annotate_points_from_a_wait_to_its_load():
    code = listing(SAMPLED, "uncoalesced")
    assert sum(row["samples"] for row in code["instructions"]) == code["samples"]
    assert sum(row["caused_samples"] for row in code["lines"]) == code["samples"]
    hottest = max(code["instructions"], key=lambda row: row["samples"])
    assert hottest["stalls"][0]["text"] == "waiting for global memory"
    (load,) = (row for row in code["instructions"] if row["address"] == hottest["waits_for"])
    assert load["mnemonic"] == "LDG.E" and "fault: uncoalesced" in load["source"]
    assert hottest["line"] != load["line"] == code["lines"][0]["line"]
    pointer = f"waiting for global memory: LDG.E at {load['address']:04x}, faults.cu:{load['line']}"
    assert pointer in read("annotate", SAMPLED, "uncoalesced")


def test_annotate_follows_inlined_functions():
    code = listing(COUNTED, "bank_conflicts")
    loads = [row for row in code["instructions"] if row["mnemonic"] == "LDS"]
    assert len(loads) == 32
    for load in loads:
        assert [place["function"] for place in load["inlining"]] == [
            "bank_conflicts",
            "sum_row<32>",
        ]
        assert load["counts"]["warp_instructions"] == (1 << 22) // 32
        assert load["counts"]["shared_wavefronts"] == 1 << 22
    page = read("annotate", COUNTED, "sum_row<32>")
    assert "(in sum_row<32>, inlined at faults.cu:" in page and "32.0× the ideal wavefronts" in page


def test_annotate_shows_a_device_function_of_a_debug_build():
    assert "A device function" in read("annotate", KERNELS / "debug-counters.wl", "make_uint4")


def test_without_line_information_sass_and_the_flag_are_shown():
    page = read("annotate", KERNELS / "plain-sample.wl", "uncoalesced")
    assert "waiting for global memory: LDG.E at" in page and "-lineinfo" in page
    assert "at offset" in read("kernel", KERNELS / "plain-sample.wl", "uncoalesced")


def test_narrowing_applies_to_launches_and_says_so():
    (third,) = json.loads(read("query", "--json", EDGES, "select * from kernels limit 1 offset 2"))
    window = f"0..{third['end_ns']}ns"
    assert kernel(EDGES, "sobel", "--time", window)["launches"] == 3
    assert "cannot be narrowed" in read("kernel", EDGES, "sobel", "--time", window)


@pytest.mark.parametrize("typed", ["_Z12spills_fixedPKfPfi", "lls_fix", "spills_…ed"])
def test_names_may_be_symbols_or_parts(typed):
    assert kernel(COUNTED, typed)["name"] == listing(COUNTED, typed)["function"] == "spills_fixed"


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ([COUNTED, "spils"], 1, "nearest: spills"),
        ([COUNTED, "uint4"], 1, "several kernels"),
        ([COUNTED, ""], 1, "no kernel is named"),
        ([COUNTED, "spills", "--time", "0..1ms"], 1, "no GPU kernel ran in the chosen part"),
        ([], 2, "name is missing"),
    ],
)
def test_bad_names_are_explained(work, arguments, status, message):
    assert message in work.warpline("kernel", *arguments, status=status).stderr


def test_the_tutorial_shows_real_output():
    text = (ROOT / "docs" / "tutorial.md").read_text()
    shown = re.findall(r"^\$ warpline ((?:kernel|annotate) .*)\n((?:(?!```|\$ ).*\n)+)", text, re.M)
    assert len(shown) >= 4
    for command, excerpt in shown:
        page = iter(read(*shlex.split(command), folder=EDGES.parent).splitlines())
        for line in excerpt.splitlines():
            assert line == "…" or line in page, command


def test_the_tutorials_steps_apply_to_the_recorded_source(work):
    need("git")
    shutil.copy(EXAMPLES / "edges.cu", work.path)
    patches = sorted((EXAMPLES / "edges-steps").glob("*.patch"))
    assert len(patches) == 3
    for step, patch in enumerate([None, *patches], 1):
        if patch:
            work.run("git", "apply", patch)
        source = (work.path / "edges.cu").read_text().splitlines()
        for row in listing(EDGES.with_stem(f"edges-{step}") if patch else EDGES, "sobel")["lines"]:
            assert row["source"] == source[row["line"] - 1]
