/* Understands SASS as nvdisasm prints it, for compute capability 7.0 and later. */
#pragma once

#include "analysis/gpu/op.h"

/* Takes the texts of an instruction row. What it does not know is GPU_KIND_OTHER. */
struct gpu_op sass_decode(const char *mnemonic, const char *operands);

/* The mnemonic without its predicate. */
const char *sass_opcode(const char *mnemonic);

/* Reads "R4" or "UR4", with ".64" for a pair. Anything else, RZ too, gives no register. */
struct gpu_registers sass_register(const char *text);
