/* What `emulate` and `check` share. */
#pragma once

#include "cli/cli.h"
#include "record/emulated/emulated.h"

MUST_USE struct err *emulate_parse_seed(const char *text, struct emulated_options *options);

#define EMULATE_SEED_HELP                                                                          \
	"  --seed N              run blocks and warps in an order that N gives, on one core\n"
#define EMULATE_NO_CUDA                                                                            \
	"no process of the command used CUDA; one that is linked with -static cannot be emulated"
