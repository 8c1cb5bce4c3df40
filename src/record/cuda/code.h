/*
 * The device code of one process and what was measured in it, kept until the run has ended. The
 * cubins wait in a temporary file.
 */
#pragma once

#include "record/cuda/names.h"

struct code_cubin {
	uint64_t checksum, spool_offset, size_bytes, received_bytes;
};

/* One function of one cubin. */
struct code_body {
	struct map costs; /* by offset and the metric's key */
	uint64_t weight;  /* their sum */
};

/* A zeroed struct is empty. */
struct code {
	struct process *process; /* these two are set when the process has ended */
	struct names names;

	int spool_fd; /* 0 until there is one */
	uint64_t spool_bytes;
	VEC(struct code_cubin) cubins;
	struct map cubin_numbers; /* by checksum: 1 + the index */
	struct pool body_keys;	  /* a checksum, then a symbol; numbers `bodies` */
	VEC(struct code_body) bodies;
	struct map kernel_ns; /* by the key of a kernel's name: at least 1 if it ran */
};

#define CODE_MAX_SPOOL_BYTES (UINT64_C(2) << 30)

/* These take a message's payload. ERR_MALFORMED means that it made no sense. */
MUST_USE struct err *code_add_piece(struct code *code, struct cursor payload);
MUST_USE struct err *code_add_costs(struct code *code, struct cursor payload);

/* NULL if nothing was measured in it. */
struct code_body *code_find_body(const struct code *code, uint64_t checksum, const char *symbol);

static inline const char *code_body_symbol(const struct code *code, const struct code_body *body)
{
	const char *key = pool_get(&code->body_keys, body - code->bodies.items + 1);
	return key + sizeof(uint64_t);
}

void code_deinit(struct code *code);
