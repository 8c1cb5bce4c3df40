"""Runs forms through the driver API, on a GPU or under `warpline emulate`.

    runner.py FIXTURE OUTPUT   runs the fixture's forms, and writes their results likewise
"""

import ctypes
import lzma
import re
import struct
import sys
from array import array
from pathlib import Path

from values import CASES, bits_of, column

OPERAND = re.compile(r"([=$])(\w+)")
BLOCK = 256
BATCH = 40
COLUMN_BYTES = 8 * CASES
HEAD = f""".version 8.5
.target sm_90
.address_size 64
.visible .entry run(.param .u64 p0, .param .u64 p1, .param .u64 p2) {{
.shared .align 128 .b8 tile[{BLOCK * 128}];
.reg .b64 IN, OUT, G, wide; .reg .b32 S, W, thread, word;
ld.param.u64 IN, [p0]; ld.param.u64 OUT, [p1]; ld.param.u64 G, [p2];
mov.u32 thread, %tid.x; shr.u32 W, thread, 5; mov.u32 word, tile; mad.lo.u32 W, W, 4096, word;
mov.u32 word, %laneid; mad.lo.u32 S, word, 16, W;
mov.u32 word, %ctaid.x; mad.lo.u32 thread, word, {BLOCK}, thread;
mad.wide.u32 IN, thread, 8, IN; mad.wide.u32 OUT, thread, 8, OUT; mad.wide.u32 G, thread, 16, G;
"""


def kinds(form, sign):
    return [kind for mark, kind in OPERAND.findall(form) if mark == sign]


def source_keys(form):
    sources = kinds(form, "$")
    return [(kind, position, len(sources)) for position, kind in enumerate(sources)]


def result_bytes(kind):
    return 1 if kind == "pred" or kind.endswith("8") else bits_of(kind) // 8


def kernel(forms, columns):
    """The PTX of a batch, with a line for each form. `columns` numbers the sources as they come."""
    lines, outputs = [], 0
    for form in forms:
        before, after, keys = [], [], iter(source_keys(form))

        def name(match):
            nonlocal outputs
            register, kind = f"r{len(before)}", match[2]
            row = "pred" if kind == "pred" else f"b{bits_of(kind)}"
            before.append(f".reg .{row} {register};")
            if match[1] == "$":
                at = f"[IN+{columns.setdefault(next(keys), len(columns)) * COLUMN_BYTES}]"
                if kind == "pred":
                    before.append(f"ld.global.b32 word, {at}; setp.ne.u32 {register}, word, 0;")
                else:
                    before.append(f"ld.global.{row} {register}, {at};")
                return register
            at = f"[OUT+{outputs * COLUMN_BYTES}]"
            outputs += 1
            if kind == "pred":
                after.append(f"selp.u32 word, 1, 0, {register}; st.global.b32 {at}, word;")
            else:
                after.append(f"st.global.{row} {at}, {register};")
            return register

        body = OPERAND.sub(name, form)
        lines.append(" ".join(["{", *before, body + ";", *after, "}"]))
    return HEAD + "\n".join(lines) + "\nret;\n}\n"


def batches(forms):
    return [forms[first : first + BATCH] for first in range(0, len(forms), BATCH)]


class Driver:
    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} gave {status}")

    def upload(self, data):
        address, size = ctypes.c_uint64(), ctypes.c_size_t(len(data))
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemcpyHtoD_v2", address, data, size)
        return address

    def run(self, image, inputs, output_bytes):
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), image)
        self.call("cuModuleGetFunction", ctypes.byref(function), module, b"run")
        buffers = inputs, self.upload(bytes(output_bytes)), self.upload(bytes(16 * CASES))
        pointers = (ctypes.c_void_p * 3)(*map(ctypes.addressof, buffers))
        shape = CASES // BLOCK, 1, 1, BLOCK, 1, 1
        self.call("cuLaunchKernel", function, *shape, 0, None, pointers, None)
        output = ctypes.create_string_buffer(output_bytes)
        self.call("cuMemcpyDtoH_v2", output, buffers[1], ctypes.c_size_t(output_bytes))
        for buffer in buffers[1:]:
            self.call("cuMemFree_v2", buffer)
        return output.raw


def run(forms, assemble=lambda texts: [text.encode() for text in texts]):
    """Maps each form to its results: for each in turn, each byte of all cases."""
    columns, results = {}, {}
    images = assemble([kernel(batch, columns) for batch in batches(forms)])
    driver = Driver()
    inputs = driver.upload(b"".join(array("Q", column(*key)).tobytes() for key in columns))
    for batch, image in zip(batches(forms), images):
        count = sum(len(kinds(form, "=")) for form in batch)
        output, start = driver.run(image, inputs, count * COLUMN_BYTES), 0
        for form in batch:
            results[form] = b""
            for kind in kinds(form, "="):
                for byte in range(result_bytes(kind)):
                    results[form] += output[start + byte : start + COLUMN_BYTES : 8]
                start += COLUMN_BYTES
    return results


def unpack(form, data):
    """Yields the kind and the values of each result."""
    for kind in kinds(form, "="):
        size = result_bytes(kind) * CASES
        yield kind, [int.from_bytes(data[case:size:CASES], "little") for case in range(CASES)]
        data = data[size:]


def save(path, results, preset=9):
    names = "\n".join(results).encode()
    content = struct.pack("<I", len(names)) + names + b"".join(results.values())
    Path(path).write_bytes(lzma.compress(content, preset=preset))


def load(path):
    content = lzma.decompress(Path(path).read_bytes())
    start = 4 + struct.unpack_from("<I", content)[0]
    results = {}
    for form in content[4:start].decode().split("\n"):
        end = start + CASES * sum(map(result_bytes, kinds(form, "=")))
        results[form], start = content[start:end], end
    return results


if __name__ == "__main__":
    save(sys.argv[2], run(list(load(sys.argv[1]))), preset=0)
