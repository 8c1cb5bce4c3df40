/* The target of `--emulate`: gdb debugs the host's side, and the emulator stands in for the GPU. */
#pragma once

#include "debug/engine.h"

/* Like gdb_target_launch(). It borrows the options' source maps. */
MUST_USE struct err *emulated_target_launch(const struct debug_options *options,
					    struct target **target_out);
