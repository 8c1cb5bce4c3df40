"""The viewer's server and saved report. The page itself is tested by tests/web."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import time
from urllib.parse import urlencode, urlsplit

import pytest

from harness import BUILD, FIXTURES, ROOT, WARPLINE, Recording, need

pytestmark = pytest.mark.once

TRAINING = FIXTURES / "gpu" / "training.wl"


class Server:
    def __init__(self, url):
        self.url, self.address = url, urlsplit(url)

    def send(self, path, method="GET", **headers):
        with contextlib.closing(http.client.HTTPConnection(self.address.netloc, timeout=60)) as c:
            c.request(method, path, headers=headers)
            response = c.getresponse()
            response.text = response.read().decode()
            return response

    def get(self, route, **options):
        return self.send(self.address.path + route, **options)

    def ask(self, route, **query):
        response = self.get(f"api/{route}?{urlencode(query)}")
        assert response.status == 200, response.text
        return json.loads(response.text)


@contextlib.contextmanager
def serving(path, options=("--no-open",), env=None):
    command = [WARPLINE, "view", path, *options]
    env = {**os.environ, **(env or {})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=60) == 0


@pytest.fixture(scope="module")
def server():
    with serving(TRAINING) as running:
        yield running


def test_it_listens_on_loopback_with_a_new_token(server):
    assert server.address.hostname == "127.0.0.1"
    with open("/proc/net/tcp") as table:
        listening = {row[1] for row in map(str.split, table) if row[3] == "0A"}
    assert f"0100007F:{server.address.port:04X}" in listening
    with serving(TRAINING) as other:
        assert len(other.address.path) == 34 and other.address.path != server.address.path
        assert other.send(server.address.path).status == 403


def test_the_token_and_a_local_host_are_needed(server):
    for path in ["/", "/api/tracks", "/main.js", server.address.path[:-2] + "/", "//"]:
        assert server.send(path).status == 403
    for host in ["example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""]:
        assert server.get("", Host=host).status == 403
    # An ssh forward changes the port.
    for host in ["localhost:9999", "127.0.0.1:1", "[::1]:8080", "localhost"]:
        assert server.get("", Host=host).status == 200
    assert "default-src 'none'" in server.get("").headers["Content-Security-Policy"]


def test_a_bad_request_gets_a_4xx_and_the_server_lives_on(server):
    bad = {
        400: [
            *["timeline?" + q for q in ["width=0", "width=9000", "from=5&to=5", "from=1e3"]],
            *["timeline?" + q for q in ["lanes=999", "lanes=-1", "lanes=1;2", "activity=99"]],
            "timeline?to=99999999999999999999&exact=1",
            "timeline?lanes=" + "0," * 300,
            *["event", "event?lane=999&time=0", "links?lane=0", "find", "flame?metric=x"],
            *["listing", "listing?name=main&id=99999999", "kernel?name="],
        ],
        404: [
            *["nothing", "../../../../etc/passwd", "%2e%2e/README.md", "kernel?name=%ff%3c"],
            *["listing?name=/etc/passwd", "summary?from=-9&to=-1"],
        ],
    }
    for status, routes in bad.items():
        assert [route for route in routes if server.get(f"api/{route}").status != status] == []
    assert server.get("api/tracks", method="POST").status == 405
    assert server.get("x" * 40000).status // 100 == 4
    for text in ["\0\xff\r\n\r\n", f"GET {server.address.path}api/summary HTTP/1.1\r\n"] * 4:
        with socket.create_connection(("127.0.0.1", server.address.port)) as client:
            client.sendall(f"{text}Host: localhost\r\n\r\n".encode())
    assert server.ask("summary")["complete"]


def test_the_timeline_adds_up_to_the_rows(server, work):
    training = Recording(work, TRAINING)
    lanes = server.ask("tracks")["lanes"]
    device_work = " union all ".join(
        f"select start_ns, end_ns from {table}" for table in ["kernels", "copies", "memsets"]
    )
    streams = [lane for lane in lanes if lane["kind"] == "stream"]
    count, start, end = training.query(
        f"select count(*), min(start_ns), max(end_ns) from ({device_work})"
    )[0].values()
    assert sum(lane["events"] for lane in streams) == count

    for first, last in [(start, end), (end - 40_000_000, end - 10_000_000)]:
        busy_ns = training.value(
            f"select sum(max(min(end_ns, {last}) - max(start_ns, {first}), 0)) from ({device_work})"
        )
        ids = ",".join(str(lane["id"]) for lane in streams)
        window = {"from": first, "to": last, "width": 900, "lanes": ids, "activity": 0}
        picture = server.ask("timeline", **window)
        assert picture["exact"] and picture == server.ask("timeline", **window, exact=1)
        drawn_ns = 0
        for row in picture["lanes"].values():
            steps = sum(ord(letter) - ord("0") for letter in row["busy"] if letter != " ")
            drawn_ns += steps / 40 * (last - first) / 900
            drawn_ns += sum(min(at + n, last) - max(at, first) for at, n, *_ in row["slices"])
        assert drawn_ns == pytest.approx(busy_ns, rel=0.01)
        chart = picture["activity"]["0"]
        assert sum(chart["gpu"]) / 100 / chart["count"] * (last - first) == pytest.approx(
            busy_ns, rel=0.01
        )


def test_arrows_lead_from_a_launch_to_its_kernel(server, work):
    launch, start = (
        Recording(work, TRAINING)
        .query("select launch_ns, start_ns from kernels order by start_ns - launch_ns limit 1")[0]
        .values()
    )
    picture = server.ask("timeline", **{"from": launch - 1000, "to": start + 1000})
    (call_lane, lane), *_ = [
        (arrow[0], arrow[2]) for arrow in picture["arrows"] if arrow[1::2] == [launch, start]
    ]
    links = server.ask("links", lane=lane, time=start + 1)["links"]
    launches = [link for link in links if link["link"] == "launch"]
    assert [(link["lane"], link["start_ns"]) for link in launches] == [(call_lane, launch)]


@pytest.mark.parametrize("metric", ["cpu", "wall", "gpu"])
def test_a_pruned_call_tree_keeps_each_function_s_own_time(server, work, metric):
    expected = {}
    for stack, weight in Recording(work, TRAINING).stacks(metric).items():
        expected[stack[-1]] = expected.get(stack[-1], 0) + weight
    tree, own = server.ask("flame", metric=metric, nodes=50), {}
    for position, weight in zip(tree["function"], tree["self_ns"]):
        name = tree["functions"][position]["name"].replace(";", ":")
        own[name] = own.get(name, 0) + weight
    assert tree["omitted_ns"] > 0
    assert {name: weight for name, weight in own.items() if weight} == expected


def test_it_starts_the_browser_and_says_when_a_port_is_taken(work):
    browser, note = work.path / "browser", work.path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" >{note}.new && mv {note}.new {note}\n')
    browser.chmod(0o755)
    with serving(TRAINING, [], {"BROWSER": str(browser)}) as first:
        port = first.address.port
        second = work.warpline("view", TRAINING, "--no-open", "--port", port, status=1)
        assert f"cannot listen on port {port}" in second.stderr
        deadline = time.monotonic() + 30
        while not note.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert note.read_text().strip() == first.url


def test_other_commands_do_not_load_the_server(work):
    assert "microhttpd" not in work.run("ldd", WARPLINE).stdout


def test_a_saved_report_is_small_and_spares_the_recording(work):
    copy = work.path / "copy.wl"
    copy.write_bytes(TRAINING.read_bytes())
    work.warpline("report", copy, "--html", "a b.html")
    assert (work.path / "a b.html").stat().st_size < 4_000_000
    assert (
        "overwrite the recording" in work.warpline("report", copy, "--html", copy, status=2).stderr
    )
    assert copy.read_bytes() == TRAINING.read_bytes()
    assert "No space" in work.warpline("report", copy, "--html", "/dev/full", status=1).stderr


def test_the_page_in_chromium(work):
    need("node", os.environ.get("CHROMIUM", "chromium"))
    if not (ROOT / "node_modules" / "playwright-core").exists():
        pytest.skip("playwright-core is not installed; run `npm ci`")
    script = ROOT / "tests" / "web" / "viewer.test.js"
    result = work.run("node", script, status=None, env={"WARPLINE_BUILD": str(BUILD)}, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
