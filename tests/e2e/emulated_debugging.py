"""A CUDA program with debug information that needs no nvcc.

Run this file to make its PTX again from tests/programs/debug/kernels.cu.
"""

import gzip
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import FIXTURES, PROGRAMS

KERNELS = PROGRAMS / "debug" / "kernels.cu"
LAUNCHER = PROGRAMS / "debug" / "launch_ptx.c"
PTX = FIXTURES / "debug" / "kernels.ptx.gz"


def ptx_text():
    text = gzip.decompress(PTX.read_bytes()).decode()
    return text.replace('"/kernels.cu"', f'"{KERNELS}"')


def build_launcher(work):
    """A command that lacks only a kernel's name, and perhaps its blocks and threads."""
    (work.path / "kernels.ptx").write_text(ptx_text())
    work.run("cc", "-g", LAUNCHER, "-o", "launch_ptx", "-ldl")
    return [work.path / "launch_ptx", work.path / "kernels.ptx"]


if __name__ == "__main__":
    # The checkout's path would be in the DWARF, where it cannot be replaced.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(KERNELS, folder)
        subprocess.check_call("nvcc -w -G -arch=sm_90 -ptx kernels.cu".split(), cwd=folder)
        made = Path(folder, "kernels.ptx").read_text()
    made = re.sub(r'(\.file\s+\d+ ")[^"]*/(include/[^"]*|kernels.cu)"', r'\1/\2"', made)
    PTX.parent.mkdir(exist_ok=True)
    PTX.write_bytes(gzip.compress(made.encode(), mtime=0))
