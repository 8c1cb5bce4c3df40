"""scenes.py NAME: Python programs whose profile is known. Prints the CPU time of each part."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time

spent_ns = {}


def burn(label, milliseconds):
    start_ns = time.thread_time_ns()
    while time.thread_time_ns() - start_ns < milliseconds * 1e6:
        sum([number * number for number in range(2000)])
    spent_ns[label] = spent_ns.get(label, 0) + time.thread_time_ns() - start_ns


def split():
    for _ in range(2):
        burn("heavy", 140)  # heavy
        burn("light", 60)  # light


def rhythm():
    """Keeps step with the wall clock: the first 3/8 of each millisecond go to one function."""

    def early():
        while time.monotonic_ns() % 1_000_000 < 375_000:
            pass

    def late():
        while time.monotonic_ns() % 1_000_000 >= 375_000:
            pass

    while time.thread_time() < 0.5:
        early()
        late()


def reader(descriptor):
    buffer = bytearray(1 << 20)
    for _ in range(30):
        os.readv(descriptor, [buffer])


def system():
    zeroes = os.open("/dev/zero", os.O_RDONLY)
    burns = []
    for _ in range(150):
        start_ns = time.thread_time_ns()
        reader(zeroes)
        spent_ns["reader"] = spent_ns.get("reader", 0) + time.thread_time_ns() - start_ns
        start_ns = time.monotonic_ns()
        burn("burn", 2)
        burns.append((start_ns, time.monotonic_ns()))
    print(json.dumps(burns), file=sys.stderr)


def numbers():
    for _ in range(4):
        burn("numbers", 10)
        yield 1


def relay():
    yield from numbers()


async def inner():
    for _ in range(4):
        burn("inner", 10)
        await asyncio.sleep(0)


async def outer():
    await inner()


class Größe:
    def __init__(self):
        burn("init", 40)

    def 計算(self):
        (lambda: burn("name", 40))()

    def 𠀀(self):
        burn("wide", 40)


def by_key(item):
    burn("key", 20)
    return item


def descend(depth):
    return descend(depth - 1) if depth else burn("deep", 100)


def in_thread():
    burn("thread", 60)


def in_child():
    burn("child", 60)


def variety():
    if not (child := os.fork()):
        in_child()
        os._exit(0)
    os.waitpid(child, 0)
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    list(relay())
    asyncio.run(outer())
    thing = Größe()
    thing.計算()
    thing.𠀀()
    sorted([1, 2], key=by_key)
    sys.setrecursionlimit(6000)
    descend(5000)
    # Each code object is freed before the next is made, and takes its place.
    for number in range(10, 20):
        scope = {"burn": burn}
        source = "\n" * number + f"def made_{number}():\n burn('made', 20)"
        exec(compile(source, "<made>", "exec"), scope)
        scope[f"made_{number}"]()
        scope.clear()


def mixed():
    """Runs alone for long enough that perf_event's samples are switched off, and then a program."""
    burn("python", 400)
    print(json.dumps(spent_ns), flush=True)
    if sys.argv[2] == "exec":
        os.execv(sys.argv[3], sys.argv[3:])
    sys.exit(subprocess.run(sys.argv[3:]).returncode)


def naps():
    """Both lines wait with the same native stack, and without the GIL."""
    for _ in range(20):
        time.sleep(0.001)  # first nap
        time.sleep(0.001)  # second nap


def arrays():
    import numpy

    def weigh(value):
        burn("weigh", 20)

    numpy.frompyfunc(weigh, 1, 1)(numpy.arange(5))
    values = numpy.random.default_rng(1).random(100_000)
    start = time.thread_time()
    while time.thread_time() < start + 0.15:
        values.copy().sort()  # sorts


def hostile():
    """Calls, threads and frees as fast as it can, and ends while a thread is in a library."""
    import zlib

    def churn():
        while True:
            zlib.compress(bytes(100_000))
            time.sleep(0.001)

    def nest(depth):
        return sum(map(nest, [depth - 1])) if depth else sum(number for number in range(3))

    threading.Thread(target=churn, daemon=True).start()
    while time.process_time() < 0.4:
        nest(100)
        descend_quickly = eval("lambda again, n: again(again, n - 1) if n else 0")
        descend_quickly(descend_quickly, 900)
        threading.Thread(target=nest, args=[5]).start()


globals()[sys.argv[1]]()
print(json.dumps(spent_ns))
