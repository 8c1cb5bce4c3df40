"""A training loop with one planted fault: `starved.py loader`, `item`, or `none`."""

import sys
import time

import torch

fault = sys.argv[1]


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 128

    def __getitem__(self, index):
        total = sum(range(4_000_000 if fault == "loader" else 1))  # planted: loader
        return torch.full((1024,), float(total % 7))


def bookkeeping():
    until = time.perf_counter() + 0.003
    while time.perf_counter() < until:
        pass


loader = torch.utils.data.DataLoader(Samples(), num_workers=2, pin_memory=True)
batches = iter(loader)
model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(2))).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
losses = []
for step, batch in enumerate(batches):
    if step == 8:
        torch.cuda.synchronize()
        torch.cuda.nvtx.range_push("steps")
    bookkeeping()
    optimizer.zero_grad()
    loss = model(batch.cuda(non_blocking=True).repeat(24576, 1)).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item() if fault == "item" else loss.detach())  # planted: item
    if step == len(loader) - 1:
        torch.cuda.synchronize()
        torch.cuda.nvtx.range_pop()
