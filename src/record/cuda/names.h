/* The names of one process's calls and kernels, and where each kernel's source is. */
#pragma once

#include "base/cursor.h"
#include "record/run.h"

/* A zeroed struct is empty. Past NAMES_MAX_BYTES, new names are unknown. */
struct names {
	struct pool texts;
	VEC(struct name) names; /* by the number of the text, less 1 */
	struct map by_key;	/* to that number */
	struct map cubins;	/* by thread: the `struct bytes *` that is arriving */
};

enum { NAMES_MAX_BYTES = 64 << 20 };

void names_deinit(struct names *names);

MUST_USE struct err *names_add(struct names *names, uint64_t key, const char *text);

/* Takes the payload of a CUDA_MESSAGE_CUBIN. ERR_MALFORMED means only that lines will be missing.
 */
MUST_USE struct err *names_add_cubin(struct names *names, int tid, struct cursor payload);

/* NULL if the key is unknown. */
const char *names_text(const struct names *names, uint64_t key);

/* The row that the spans of a kernel with this symbol name. */
MUST_USE struct err *names_function(struct names *names, struct writer *writer, const char *symbol,
				    int64_t *function_out);

/* Ids in the writer's current segment. */
int64_t names_call(struct names *names, struct writer *writer, uint64_t key);
int64_t names_kernel(struct names *names, struct writer *writer, uint64_t key,
		     int64_t *function_out);
