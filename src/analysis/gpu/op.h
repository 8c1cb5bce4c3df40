/* What a GPU instruction does. The analyses see only this, whatever the instruction set. */
#pragma once

#include "base/macros.h"

enum gpu_kind {
	GPU_KIND_OTHER,
	GPU_KIND_PADDING,
	GPU_KIND_INTEGER,
	GPU_KIND_HALF,
	GPU_KIND_FLOAT,
	GPU_KIND_DOUBLE,
	GPU_KIND_TENSOR,
	GPU_KIND_SPECIAL, /* roots, logarithms, sines */
	GPU_KIND_CONVERSION,
	GPU_KIND_MOVE,
	GPU_KIND_CONTROL,
	GPU_KIND_COOPERATION, /* barriers, votes and shuffles */
	/* Accesses, by address space. */
	GPU_KIND_GLOBAL,
	GPU_KIND_SHARED,
	GPU_KIND_LOCAL,
	GPU_KIND_GENERIC, /* the address decides */
	GPU_KIND_CONSTANT,
	GPU_KIND_TEXTURE,
	GPU_KIND_COUNT
};

enum gpu_access {
	GPU_ACCESS_NONE,
	GPU_ACCESS_LOAD,
	GPU_ACCESS_STORE,
	GPU_ACCESS_ATOMIC,
	GPU_ACCESS_COPY, /* between spaces, past the registers */
};

enum gpu_conversion {
	GPU_CONVERTS_OTHER,
	GPU_CONVERTS_FLOAT_TO_DOUBLE,
	GPU_CONVERTS_DOUBLE_TO_FLOAT
};

/* Registers from `first` on; `count` may be 0. Uniform registers follow the ordinary ones. */
struct gpu_registers {
	uint16_t first, count;
};

enum { GPU_FIRST_UNIFORM = 256, GPU_REGISTER_COUNT = 512, GPU_MAX_SOURCES = 6 };

struct gpu_op {
	enum gpu_kind kind;
	enum gpu_access access;
	enum gpu_conversion conversion;
	unsigned bits;	     /* that one thread's access moves; 0 if it has no plain width */
	bool is_conditional; /* a predicate may turn it off */
	bool is_ordered;     /* a volatile or acquiring access, which cannot be merged */
	bool is_barrier;
	bool calls_out;	  /* to a function that is not part of the kernel's code */
	bool has_latency; /* its result comes after a time that varies */
	struct gpu_registers result, sources[GPU_MAX_SOURCES];
	/* Of an access: its address is `base`, plus `uniform_base`, plus `offset`. */
	struct gpu_registers base, uniform_base;
	int64_t offset;
};

static inline bool gpu_registers_overlap(struct gpu_registers a, struct gpu_registers b)
{
	return a.count && b.count && a.first < b.first + b.count && b.first < a.first + a.count;
}
