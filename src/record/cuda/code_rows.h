/* Writes a process's device code and its costs, as format/gpu_metrics.h describes them. */
#pragma once

#include "record/cuda/code.h"

/* Runs nvdisasm, on several cubins at once, and so may take seconds. */
MUST_USE struct err *code_rows_write(struct run *run, struct code *code, bool without_source);
