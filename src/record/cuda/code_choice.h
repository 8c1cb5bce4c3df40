/*
 * Chooses the functions of a process's device code that the recording describes: those that ran.
 * Spans name a kernel but not its cubin, so of several versions with one symbol only one is kept.
 */
#pragma once

#include "record/cuda/code.h"
#include "record/cuda/cubin_lines.h"

struct chosen {
	const char *symbol;
	const struct code_cubin *cubin; /* NULL if it never arrived */
	struct cubin_symbol place;
	struct code_body *body; /* NULL if nothing was measured in it */
	uint64_t gpu_ns;	/* 0 unless it is a kernel */
	bool has_rivals;	/* other code has the same symbol */
	bool is_listed;		/* its instructions fit the budget */
};

/* A zeroed struct is empty. */
struct code_choice {
	uint8_t *spool;
	size_t spool_bytes;
	struct pool symbols;
	VEC(struct chosen) functions; /* those of one cubin are together, the listed ones first */
};

/* The kernels that took longest are listed, up to these limits. */
enum { CHOICE_MAX_INSTRUCTIONS = 500000, CHOICE_MAX_CUBINS = 128 };

/* Moves the costs of identical copies of a function to one of them. */
MUST_USE struct err *code_choice_make(struct code_choice *choice, struct code *code);

void code_choice_deinit(struct code_choice *choice);
