"""Reads Nsight Compute's numbers, to compare a recording of --gpu=counters with.

ncu --clock-control none --kernel-id :::1 --section SourceCounters --metrics METRICS -o peer PROGRAM
ncu -i peer.ncu-rep --csv --page raw --print-units base > raw.csv
ncu -i peer.ncu-rep --csv --page source --print-source sass > source.csv
python3 ncu.py METRICS raw.csv source.csv | gzip -n > PROGRAM.json.gz
"""

import csv
import json
import sys

COSTS = {
    "warp_instructions": "Instructions Executed",
    "thread_instructions": "Thread Instructions Executed",
    "thread_instructions_pred_on": "Predicated-On Thread Instructions Executed",
    "global_sectors": "L2 Theoretical Sectors Global",
    "global_sectors_ideal": "L2 Theoretical Sectors Global Ideal",
    "local_sectors": "L2 Theoretical Sectors Local",
    "shared_wavefronts": "L1 Wavefronts Shared",
    "shared_wavefronts_ideal": "L1 Wavefronts Shared Ideal",
    "divergent_branches": "Divergent Branches",
}


def plain(name):
    return name.removeprefix("void ").split("(")[0]


def read(metrics, raw, source):
    """For each kernel: its counters, and each cost of each instruction in turn."""
    kernels = {}
    for row in list(csv.DictReader(raw))[1:]:
        counters = {metric: float(row[metric].replace(",", "")) for metric in metrics}
        kernels[plain(row["Kernel Name"])] = {"counters": counters}
    for row in csv.reader(source):
        if row[0] == "Kernel Name":
            costs = kernels[plain(row[1])]["costs"] = {cost: [] for cost in COSTS}
        elif row[0] == "Address":
            columns = row
        else:
            for cost, column in COSTS.items():
                costs[cost].append(int(dict(zip(columns, row)).get(column) or 0))
    return kernels


if __name__ == "__main__":
    with open(sys.argv[2]) as raw, open(sys.argv[3]) as source:
        json.dump(read(sys.argv[1].split(","), raw, source), sys.stdout)
