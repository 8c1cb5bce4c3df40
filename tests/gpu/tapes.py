"""Reads the captured tapes, and writes tapes of what one H100 cannot do. See tape.h."""

import gzip
import struct

from harness import FIXTURES

VERSION, CALL, TEXT, RECORD, BUFFER, MODULE, CONTEXT, NODE, ACTION, SET_CLOCK, STEAL = range(1, 12)
ENTRY = struct.Struct("<IIQQ")
US, MS = 1000, 1000_000


class Tape:
    """Entries are (kind, time, value, payload). `now` is the time of those that are added."""

    def __init__(self, version=130001):
        self.now = 1_800_000_000 * 10**9
        self.entries, self.ids, self.correlation = [], {}, 100
        self.add(VERSION, value=version)

    @classmethod
    def load(cls, name):
        """A captured tape, without the second that the driver took to start."""
        data, tape = gzip.decompress((FIXTURES / "gpu" / f"{name}.tape.gz").read_bytes()), cls()
        entries, at = [], 0
        while at < len(data):
            kind, size, time, value = ENTRY.unpack_from(data, at)
            at += ENTRY.size + size
            entries.append((kind, time, value, data[at - size : at]))
        start = next(time for kind, time, *_ in entries if kind == CONTEXT)
        tape.entries = [(kind, max(time, start), *rest) for kind, time, *rest in entries]
        return tape

    def payloads(self, wanted):
        return [payload for kind, _, _, payload in self.entries if kind == wanted]

    def save(self, path):
        path.write_bytes(
            b"".join(ENTRY.pack(k, len(data), t, v) + data for k, t, v, data in self.entries)
        )
        return path

    def add(self, kind, payload=b"", value=0):
        self.entries.append((kind, self.now, value, payload))

    def act(self, word):
        self.add(ACTION, word.encode())

    def site(self, name, site, *parameters, result=0):
        domain = 2 if name.startswith("cuda") else 1
        number = self.ids.setdefault(name, len(self.ids) + 1)
        head = struct.pack("<IIIIQQ", domain, number, site, self.correlation, 0x1000, result)
        self.add(CALL, head + struct.pack("<96s48x64s", words(*parameters), name.encode()))

    def call(self, name, *parameters, duration=5 * US, result=0):
        """A call into the driver; each parameter takes 8 bytes."""
        self.correlation += 1
        self.site(name, 0, *parameters)
        self.now += duration
        self.site(name, 1, *parameters, result=result)
        return self.correlation

    def launch(self, stream=0, **options):
        return self.call("cuLaunchKernel", 0, 0, 0, 0, 0, stream, **options)

    def sync(self, duration=5 * US):
        self.call("cuCtxSynchronize", duration=duration)

    def text(self, text):
        address = self.ids.setdefault(("text", text), len(self.ids) + 1)
        self.add(TEXT, text.encode() + b"\0", address)
        return address

    def kernel(self, correlation, start, duration, name="tick", device=0, stream=7, graph=0):
        """Its record, in CUDA 13.2's layout. A start of 0 says that it has not finished."""
        record = bytearray(224)
        struct.pack_into("<I", record, 0, 10)
        struct.pack_into("<QQ8xI4xI", record, 16, start, start and start + duration, device, stream)
        struct.pack_into("<I8xQ", record, 92, correlation, self.text(name))
        struct.pack_into("<I", record, 156, graph)
        self.add(RECORD, bytes(record))

    def ticks(self, count, skew=0, **options):
        """Kernels of 2 us, one every 10 us, whose records are off by `skew`."""
        for _ in range(count):
            self.kernel(self.launch(), self.now + skew, 2 * US, **options)
            self.now += 5 * US

    def device(self, ordinal, name):
        record = bytearray(self.load("streams").payloads(RECORD)[0])
        struct.pack_into("<I", record, 112, ordinal)
        struct.pack_into("<16sQ", record, 120, bytes([ordinal] * 16), self.text(name))
        self.add(RECORD, bytes(record))

    def peer_copy(self, source, destination, size):
        correlation = self.call("cuMemcpyPeerAsync", 0, 0, 0, 0, size, 0)
        head = struct.pack("<I4B3Q", 22, 10, 3, 3, 1, size, self.now, self.now + US)
        places = struct.pack("<8I", source, 1, 7, source, 1, destination, 2, correlation)
        self.add(RECORD, (head + places).ljust(96, b"\0"))


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)
