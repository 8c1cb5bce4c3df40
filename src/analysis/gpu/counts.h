/* Totals over a kernel's instructions: accesses by space and width, and the mix of kinds. */
#pragma once

#include "analysis/gpu/code.h"

enum { COUNTS_WIDTHS = 6 /* 8 to 256 bits */ };

/*
 * Accesses of one sort, counted for each thread that ran them. As in nvprof, a count's name is the
 * prefix and the width: gld_inst_32bit. The prefixes are gld, gst, global_atom, async_copy,
 * shared_ld, shared_st, shared_atom, local_ld, local_st, and generic_ld and generic_st for an
 * instruction that used several spaces.
 */
struct access_counts {
	const char *prefix, *words;
	int64_t threads[COUNTS_WIDTHS];
};

enum { COUNTS_SORTS = 11 };

struct mix_entry {
	const char *words;
	int64_t instructions; /* in the code */
	int64_t executed;     /* by warps */
};

struct gpu_counts {
	struct access_counts accesses[COUNTS_SORTS];
	struct mix_entry mix[GPU_KIND_COUNT]; /* most used first; unused kinds are 0 */
};

struct gpu_counts gpu_counts_of(const struct gpu_code *code);

static inline unsigned counts_bits(size_t width)
{
	return 8u << width;
}
