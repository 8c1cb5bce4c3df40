/* A bug in a CUDA program, as `warpline check` reports it. An unknown text is NULL, a number 0. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

struct defect_place {
	const char *function, *file;
	uint32_t line;
};

/* A thread of the GPU or of the host, and what it did. */
struct defect_actor {
	const char *verb; /* "reads", "waits"; NULL if there is no such actor */
	struct defect_place place;
	uint32_t ptx_line;
	bool is_on_host, has_ids;
	uint32_t block[3], thread[3];
};

struct defect {
	const char *kind; /* a word that scripts match */
	const char *detail, *kernel;
	uint64_t count; /* of threads or calls that did the same */
	struct defect_actor actors[2];

	const char *space; /* NULL unless it is about memory */
	uint64_t address;
	uint32_t access_bytes;
	/* The allocation or variable that was meant. */
	const char *region, *region_name;
	uint64_t region_start, region_bytes;
	struct defect_place allocated, freed;
};

/* A zeroed struct is empty. */
struct defects {
	VEC(struct defect) found;
	struct arena arena;
};

static inline void defects_deinit(struct defects *defects)
{
	vec_deinit(&defects->found);
	arena_deinit(&defects->arena);
}
