"""Trains a small transformer encoder, whose steps are bound by launches. Prints JSON."""

import argparse
import collections
import json
import os
import statistics
import time

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=5)
parser.add_argument("--warm-up", type=int, default=3)
parser.add_argument("--width", type=int, default=256)
parser.add_argument("--layers", type=int, default=6)
parser.add_argument("--batch", type=int, default=16)
parser.add_argument("--profile", action="store_true", help="run the steps under torch.profiler")
parser.add_argument("--profile-stacks", action="store_true", help="the same, with Python stacks")
options = parser.parse_args()

torch.manual_seed(1)
layer = torch.nn.TransformerEncoderLayer(options.width, 8, 4 * options.width, batch_first=True)
model = torch.nn.TransformerEncoder(layer, options.layers).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(options.batch, 128, options.width, device="cuda")


def step():
    start_ns = time.perf_counter_ns()
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    torch.cuda.synchronize()
    return time.perf_counter_ns() - start_ns


def measure():
    with torch.cuda.nvtx.range("steps"):
        return {"step_ns": statistics.median(step() for _ in range(options.steps))}


for _ in range(options.warm_up):
    step()
if options.profile:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        result = measure()
    result["kernels"] = kernels = collections.defaultdict(list)
    for event in profiler.profiler.kineto_results.events():
        on_gpu = event.device_type() == torch.autograd.DeviceType.CUDA
        if on_gpu and not event.name().startswith(("Memcpy", "Memset")):
            kernels[event.name()].append(event.duration_ns())
    step()
elif options.profile_stacks:
    with torch.profiler.profile(with_stack=True):
        print(json.dumps(measure()), flush=True)
        os._exit(0)  # spares the minutes in which it would process its events
else:
    result = measure()
print(json.dumps(result))
