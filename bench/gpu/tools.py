"""Runs a command under Warpline or Nsight Systems."""

import glob
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from ..core import ROOT, Command, Context, Failure, Skip, need

NSYS_TIMEOUT_S = 30
NSYS_GRACE_S = 3


def need_gpu() -> None:
    need("nvidia-smi")
    if "GPU 0" not in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout:
        raise Skip("this machine has no NVIDIA GPU")


def training_command(*options: str) -> list[str]:
    if not importlib.util.find_spec("torch"):
        raise Skip("PyTorch is not installed")
    return [sys.executable, str(ROOT / "tests/gpu/train.py"), *options]


def step_ms(answer: str) -> float:
    """The time of a step, from what the training command printed."""
    return float(json.loads(answer)["step_ns"]) / 1e6


def find_nsys() -> str:
    """Nsight Compute holds one too, which can capture but not report."""
    need_gpu()
    found = shutil.which("nsys") or max(
        glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-*/nsys"), default=None
    )
    if not found:
        raise Skip("nsys is not installed")
    return found


def under_nsys(context: Context, command: Command, *options: str, waits: bool = True) -> str:
    """Returns the program's first line. Unless `waits`, nsys is ended soon after that appears."""
    for old in context.folder.glob("peer.*"):
        old.unlink()
    nsys = [find_nsys(), "profile", "-t", "cuda", "-f", "true", "-o", "peer", *options]
    log = context.folder / "nsys.log"
    with log.open("w") as out:
        process = subprocess.Popen(
            [*nsys, *command],
            cwd=context.folder,
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    answer, deadline = None, time.monotonic() + NSYS_TIMEOUT_S
    while time.monotonic() < deadline:
        has_ended = process.poll() is not None
        if not answer and (
            answer := re.search(r"^[\d{].*$", log.read_text(errors="replace"), re.M)
        ):
            deadline = deadline if waits else time.monotonic() + NSYS_GRACE_S
        if has_ended:
            break
        time.sleep(0.1)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        answer = None if waits else answer
    if not answer:
        raise Failure(f"nsys did not finish: {log.read_text(errors='replace')}")
    return answer[0]


def under_warpline(context: Context, command: Command, *options: str) -> tuple[str, Path]:
    recording = context.folder / "gpu.wl"
    recording.unlink(missing_ok=True)
    answer = context.run(context.warpline, "record", *options, "-o", recording, "--", *command)
    if losses := context.query(recording, "select * from losses"):
        raise Failure(f"the recording lost events: {losses}")
    return answer, recording
