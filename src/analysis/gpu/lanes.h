/*
 * Predicts how a warp's accesses spread, for kernels without exact counts. It works out the SASS
 * for one warp, straight down the listing, and takes each of the kernel's arguments to be large.
 * An address that depends on loaded data, or on an instruction that warp.h lacks, gets none.
 */
#pragma once

#include "analysis/gpu/code.h"
#include "analysis/gpu/occupancy.h"

/* Sets each access's `predicted`. */
MUST_USE struct err *lanes_predict(struct gpu_code *code, const struct gpu_shape *shape);
