"""What a right recording of each program holds, whether it is live, replayed or kept."""

MIB = 1 << 20
WORK = " union all ".join(
    f"select id, name, start_ns, end_ns, launch_ns, pid, stream, stack_id from {table}"
    for table in ("kernels", "copies", "memsets")
)


def rows(recording, sql):
    return [tuple(row.values()) for row in recording.query(sql)]


def kernel_counts(recording):
    return dict(rows(recording, "select name, count(*) from kernels group by name"))


def losses(recording):
    return rows(recording, "select what, reason, sum(count) from losses group by 1, 2")


def notes(recording):
    return str(rows(recording, "select subject, reason, remedy from notes"))


def links(recording, kind):
    """Pairs of names."""
    names = dict(rows(recording, f"select id, name from ({WORK}) union select id, name from calls"))
    pairs = rows(recording, f"select from_id, to_id from links where kind = '{kind}'")
    return sorted((names[source], names[target]) for source, target in pairs)


def check_launches(recording):
    """All work follows its launch, and has a whole stack that ends outside NVIDIA's tools."""
    unexplained = "coalesce(launch_ns, 0) = 0 or start_ns < launch_ns or coalesce(stack_id, 0) = 0"
    assert recording.query(f"select * from ({WORK}) where {unexplained} limit 5") == []
    frames = f"select * from frames where stack_id in (select stack_id from ({WORK}))"
    internal = " or ".join(
        f"module like '%/{name}%'" for name in ("libcupti", "libcuda.so", "libwarpline")
    )
    wrong = f"(depth = 0 and ({internal})) or function like '[stack cut short%'"
    assert recording.query(f"{frames} and ({wrong}) limit 5") == []


def check_whole(recording):
    check_launches(recording)
    assert losses(recording) == []


def check_streams(recording):
    check_whole(recording)
    shape = "grid_x, grid_y, grid_z, block_x, static_shared_bytes, dynamic_shared_bytes"
    assert rows(recording, f"select name, {shape} from kernels order by start_ns") == [
        ("produce", 2, 3, 4, 64, 1024, 512),
        ("stage::consume<int>", 1, 1, 1, 64, 0, 0),
    ]
    produce, consume = recording.query("select * from kernels order by start_ns")
    assert 1_000_000 <= produce["end_ns"] - produce["start_ns"] <= 1_030_000
    assert produce["end_ns"] <= consume["start_ns"] and produce["stream"] != consume["stream"]
    assert 8 <= produce["registers"] <= 32
    assert produce["file"].endswith("scenes.cu") and produce["line"] < consume["line"]
    assert produce["symbol"] == "_Z7producePi"

    copies = "select name, bytes, source, destination from copies order by start_ns"
    assert rows(recording, copies) == [
        ("Copy HtoD", MIB, "pageable", "device"),
        ("Copy HtoH", 64, "pageable", "pinned"),
        ("Copy DtoH", 2 * MIB, "device", "pinned"),
        ("Copy DtoD", MIB // 2, "device", "device"),
    ]
    assert rows(recording, "select bytes from memsets") == [(3 * MIB,)]
    allocations = "select name, bytes from calls where kind = 'allocation' order by start_ns"
    assert rows(recording, allocations) == [
        ("cudaMalloc", 4 * MIB),
        ("cudaHostAlloc", 2 * MIB),
        ("cudaMallocAsync", MIB // 2),
        ("cudaFreeAsync", -MIB // 2),
        ("cudaFree", -4 * MIB),
        ("cudaFreeHost", -2 * MIB),
    ]
    assert links(recording, "launch") == [
        ("cudaLaunchKernel", "produce"),
        ("cudaLaunchKernel", "stage::consume<int>"),
        ("cudaMemcpy", "Copy HtoD"),
        ("cudaMemcpy", "Copy HtoH"),
        ("cudaMemcpyAsync", "Copy DtoD"),
        ("cudaMemcpyAsync", "Copy DtoH"),
        ("cudaMemsetAsync", "Memset"),
    ]
    assert links(recording, "event") == [("produce", "cudaEventRecord")]
    assert links(recording, "stream_wait") == [("produce", "stage::consume<int>")]
    assert set(links(recording, "sync")) >= {
        ("produce", "cudaEventSynchronize"),
        ("Copy DtoH", "cudaStreamSynchronize"),
        ("Copy DtoD", "cudaDeviceSynchronize"),
    }


def check_graph(recording):
    check_whole(recording)
    counts = {"spin": 10, "produce": 10, "stage::consume<int>": 10, "tick": 1}
    assert kernel_counts(recording) == counts
    nodes = "select count(distinct graph), count(distinct graph_node) from kernels where graph"
    assert rows(recording, nodes) == [(1, 3)]
    launches = [name for name, _ in links(recording, "launch")]
    assert launches == ["cudaGraphLaunch"] * 50 + ["cudaLaunchKernel"]
    assert links(recording, "event") == links(recording, "stream_wait") == []
    assert links(recording, "sync") == [
        ("Copy DtoH", "cudaStreamSynchronize"),
        ("tick", "cudaStreamSynchronize"),
    ]


def check_conditional(recording):
    check_whole(recording)
    assert kernel_counts(recording) == {"tick": 1, "count_down": 5}
    assert recording.value("select count(distinct launch_ns) from kernels") == 1


def check_managed(recording):
    check_whole(recording)
    assert kernel_counts(recording) == {"stage::consume<int>": 32}
    moved = "select direction, sum(bytes) from migrations group by 1 order by 1"
    assert rows(recording, moved) == [("DtoH", 2 * MIB), ("HtoD", 2 * MIB)]


def check_edges(recording):
    check_whole(recording)
    assert kernel_counts(recording) == {"sobel": 12}
    assert recording.value("select count(*) from copies") == 24
    [(file, line)] = rows(recording, "select distinct file, line from kernels")
    assert file.endswith("edges.cu") and line == 38
    assert recording.share("main", "sobel", metric="gpu") > 0
    assert recording.share("main", "normalize") > 0.3


def check_page(recording):
    """The page agrees with the rows."""
    report = recording.report()
    assert report["complete"] and report["lost_events"] == 0
    totals = "select name, count(*), sum(end_ns - start_ns) from kernels group by 1"
    shown = {(kernel["name"], kernel["count"], kernel["total_ns"]) for kernel in report["kernels"]}
    assert shown and shown <= set(rows(recording, totals))
    findings = str(report["findings"])
    is_debug = recording.value("select count(*) from functions where compiler like '% -G'")
    assert ("-G" in findings) == bool(is_debug)
    if "sobel" in kernel_counts(recording):
        assert "idle" in findings and "normalize" in findings


def check_workers(recording):
    check_whole(recording)
    counts = rows(recording, "select count(*) from kernels group by pid order by 1")
    assert counts == [(100,), (200,), (300,), (400,)]
    assert recording.share("workers", "spin", metric="gpu") == 1


def step_durations(recording):
    """Of the kernels that train.py's measured steps launched, by symbol."""
    [(start, end)] = rows(recording, "select start_ns, end_ns from ranges where name = 'steps'")
    chosen = f"from kernels where launch_ns between {start} and {end}"
    return rows(recording, f"select name, count(*), sum(end_ns - start_ns) {chosen} group by 1")


def check_training(recording, steps):
    check_whole(recording)
    kernels = step_durations(recording)
    assert len(kernels) > 10 and all(count % steps == 0 for _, count, _ in kernels)
    threads = "select count(distinct tid) from calls where kind = 'launch'"
    assert recording.value(threads) == 2, "the forward pass and autograd's thread"
