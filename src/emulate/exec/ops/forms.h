/* Handlers that work lane by lane. form_list.h is their table. */
#pragma once

#include "emulate/exec/program.h"

enum form {
#define FORM(name, D, A, B, C, E, value) FORM_##name,
#define TEST(name, A, B, holds) FORM_##name,
#include "emulate/exec/ops/form_list.h"
	/* Logic on predicates. Like a test, each gives its result XOR the op's variant. */
	FORM_and_pred,
	FORM_or_pred,
	FORM_xor_pred,
	FORM_mov_pred,
	FORM_COUNT
};

struct form_row {
	const char *name;
	op_handler *run;
	enum ptx_type types[OP_NEAR_OPERANDS]; /* the result's, then those of the sources */
};

extern const struct form_row forms[FORM_COUNT];
