/* What each stack says as a whole. */
#pragma once

#include "model/model.h"

struct stack_traits {
	/*
	 * The innermost place in the user's own source, rather than in a library, a system header
	 * or a launch stub; NULL if there is none.
	 */
	const struct place *own;
	const struct place
		*outside_driver; /* the innermost with a plain name, before any GPU driver */
	/* This stack up to its innermost Python frame, one of the user's own if it has any; or 0.
	 * But see analysis/autograd.h. */
	uint32_t python_stack;
	/* In an MPI job: this stack up to its way into the MPI library, or 0 if it is outside. */
	uint32_t mpi_entry;
	/* This stack up to its last frame outside libc and its like, if that is near; or 0. */
	uint32_t outside_plumbing;
	uint8_t plumbing_depth;
	bool has_own_python;
	bool is_importing; /* a Python module, below the user's own code */
	bool has_code;	   /* more than markers */
	bool is_cut;
	bool is_too_deep; /* the cause of the cut */
	bool is_in_kernel;
	bool is_not_sampled;
	bool is_in_gpu_driver; /* or in the tracing of it */
	bool is_in_region;     /* of OpenMP */
	bool is_spinning;      /* it uses a core only to wait */
};

/* An array by stack id, to free with mem_free(). */
MUST_USE struct err *stack_traits_new(const struct model *model, struct stack_traits **traits_out);

/* Whether its last frame is the user's own code, or a library's that was inlined in it. */
static inline bool stack_ends_in_own_code(const struct model *model,
					  const struct stack_traits *traits, int64_t stack)
{
	struct places places = model_places(model, model_stack(model, stack)->frame);
	const struct place *own = traits[stack].own;
	return own && own >= places.items && own < places.items + places.count;
}

/* The stack that a sample counts for in tables: all of the MPI library is the call into it. */
static inline uint32_t stack_shown(const struct stack_traits *traits, int64_t stack)
{
	return traits[stack].mpi_entry ? traits[stack].mpi_entry : stack;
}

/* Whether Warpline loaded it into the program; but its MPI wrappers stand for that library. */
bool stack_module_is_agent(const struct model *model, int64_t module);

/* Whether a module is part of an MPI library, or of the tracing of it. */
bool stack_module_is_mpi(const struct model *model, int64_t module);

/* The innermost place of a stack's last frame. */
static inline const struct place *stack_leaf(const struct model *model, int64_t stack)
{
	struct places places = model_places(model, model_stack(model, stack)->frame);
	return &places.items[places.count - 1];
}
