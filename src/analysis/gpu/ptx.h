/* Understands PTX, which is what emulated kernels are listed in. */
#pragma once

#include "analysis/gpu/op.h"

/* As sass_decode(). It names only the first result and an address, and their numbers may collide.
 */
struct gpu_op ptx_decode(const char *mnemonic, const char *operands);
