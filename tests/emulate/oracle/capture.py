"""Makes the fixture that the emulator must match. Needs a GPU of compute capability 9.0, and ptxas.

    capture.py tests/fixtures/emulate/h100-forms.xz
"""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import runner
from forms import candidates


def ptxas(text):
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "forms.ptx"), Path(folder, "forms.cubin")
        source.write_text(text)
        command = "ptxas", "-arch=sm_90", source, "-o", cubin
        result = subprocess.run(command, capture_output=True, text=True)
        return None if result.returncode else cubin.read_bytes(), result.stderr


def legal(batch):
    first_line = runner.HEAD.count("\n") + 1
    while batch:
        cubin, errors = ptxas(runner.kernel(batch, {}))
        if cubin:
            break
        bad = {
            int(line) - first_line for line in re.findall(r"line (\d+); (?:error|fatal)", errors)
        }
        if not bad & set(range(len(batch))):
            half = len(batch) // 2
            return legal(batch[:half]) + legal(batch[half:]) if half else []
        batch = [form for index, form in enumerate(batch) if index not in bad]
    return batch


def legal_forms(pool):
    return [form for batch in pool.map(legal, runner.batches(candidates())) for form in batch]


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        forms = legal_forms(pool)
        results = runner.run(forms, lambda texts: [cubin for cubin, _ in pool.map(ptxas, texts)])
    runner.save(sys.argv[1], results)
    print(len(forms), "forms")
