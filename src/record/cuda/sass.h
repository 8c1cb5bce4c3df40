/* A cubin's instructions as text, through NVIDIA's nvdisasm. */
#pragma once

#include "format/schema.h"
#include "record/cuda/cubin_lines.h"
#include "record/cuda/tool.h"

#define SASS_REMEDY "put nvdisasm, of the CUDA toolkit or conda's cuda-nvdisasm, on the PATH"

enum { SASS_INSTRUCTION_BYTES = 16 };

/* As format/gpu_metrics.h describes it. */
struct sass_instruction {
	uint32_t offset;
	enum flow flow;
	int64_t distance;
	char mnemonic[96], operands[256];
};

struct sass_listing {
	struct sass_instruction *items; /* a vector */
	size_t count, capacity;
};

/* Looks on the PATH, in toolkits, and in Triton's package. The caller frees it; NULL if absent. */
MUST_USE char *sass_find_program(void);

/* Starts listing some functions of a cubin. `indexes` are those of their symbols: "4,17". */
MUST_USE struct err *sass_start(struct tool *tool, const char *program, struct cursor cubin,
				const char *indexes);

/* Replaces `listing` with a function's part of the output, less its padding; empty if absent. */
MUST_USE struct err *sass_parse(const char *output, const char *symbol,
				struct sass_listing *listing);
