"""Says where the emulator's results differ from a GPU's.

    compare.py FIXTURE OUTPUT
"""

import math
import sys

import runner
from values import FLOATS, column, decode

# The errors that the PTX manual allows: in units of the last place, or absolute, whichever is more.
APPROXIMATE = {
    "rcp.approx.ftz.f64": (2**33, 0),
    "rsqrt.approx.ftz.f64": (2**33, 0),
    "rsqrt.approx.f64": (2, 0),
    "rcp.approx": (1, 0),
    "sqrt.approx": (2, 0),
    "rsqrt.approx": (2, 0),
    "div.approx": (2, 0),
    "div.full": (2, 0),
    "ex2.approx": (2, 0),
    "lg2.approx": (4, 2**-22),
    "sin.approx": (0, 2**-14.7),
    "cos.approx": (0, 2**-14.7),
    "tanh.approx.f32": (2**13, 0),
    "tanh.approx": (2, 0),
}


def is_close(form, kind, got, wanted, sources):
    if kind.endswith("x2"):
        halves = [(got >> shift & 0xFFFF, wanted >> shift & 0xFFFF) for shift in (0, 16)]
        return all(a == b or is_close(form, kind[:-2], a, b, sources) for a, b in halves)
    if kind not in FLOATS:
        return False
    a, b = decode(kind, got), decode(kind, wanted)
    # The manual leaves open which NaN a double is.
    if math.isnan(a) and math.isnan(b):
        return kind == "f64" or ".approx" in form
    bounds = next((bounds for name, bounds in APPROXIMATE.items() if form.startswith(name)), None)
    if bounds and form[:3] in ("sin", "cos") and abs(decode(kind, sources[0])) > 100 * math.pi:
        return True  # no error is promised
    return bool(bounds) and (abs(got - wanted) <= bounds[0] or abs(a - b) <= bounds[1])


def differences(wanted, got):
    """Yields a line for each form that differs."""
    for form in wanted:
        if got[form] == wanted[form]:
            continue
        columns, wrong = [column(*key) for key in runner.source_keys(form)], []
        pairs = zip(runner.unpack(form, got[form]), runner.unpack(form, wanted[form]))
        for (kind, ours), (_, theirs) in pairs:
            for case, (a, b) in enumerate(zip(ours, theirs)):
                sources = [values[case] for values in columns[:4]]
                if a != b and not is_close(form, kind, a, b, sources):
                    wrong.append(f"{' '.join(f'{s:x}' for s in sources)} gives {a:x}, not {b:x}")
        if wrong:
            yield f"{form[:160]}: {len(wrong)} cases, as {wrong[0]}; {wrong[-1]}"


if __name__ == "__main__":
    for line in differences(runner.load(sys.argv[1]), runner.load(sys.argv[2])):
        print(line)
