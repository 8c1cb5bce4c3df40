"""Runs one kernel that Triton compiles, and one that NVRTC compiles from the file in argv[1]."""

import sys
from pathlib import Path

import cupy
import torch
import triton
import triton.language as tl

COUNT = 1 << 26
SOURCE = """extern "C" __global__ void nvrtc_double(float *values)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] *= 2;
}
"""


@triton.jit
def triton_increment(values, BLOCK: tl.constexpr):
    places = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) + 1)


values = torch.zeros(COUNT, device="cuda")
for _ in range(10):
    triton_increment[(COUNT // 1024,)](values, 1024)

Path(sys.argv[1]).write_text(SOURCE)
code = f'#line 1 "{Path(sys.argv[1]).resolve()}"\n{SOURCE}'
kernel = cupy.RawKernel(code, "nvrtc_double", options=("-lineinfo",))
for _ in range(10):
    kernel((COUNT // 256,), (256,), (values.data_ptr(),))
print(values[-1].item())
