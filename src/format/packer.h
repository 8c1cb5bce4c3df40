/* Turns rows into chunks of a sink: at once, or on a thread of its own. A zeroed packer is ready.
 */
#pragma once

#include <pthread.h>

#include "format/block.h"
#include "format/schema.h"
#include "format/sink.h"

struct chunk_place {
	struct sink *sink;
	enum table table;
	uint32_t segment;
};

struct packer {
	struct block_codec codec;
	struct cells zoom;
	struct bytes packed;

	/* The thread's work, while `is_busy`. */
	struct chunk_place place;
	struct cells rows;
	pthread_t thread;
	bool is_busy;
};

MUST_USE struct err *packer_write_dictionary(struct packer *packer, struct chunk_place place,
					     const struct block *data);

/* Takes the rows of a log out of `rows`. */
MUST_USE struct err *packer_write_log(struct packer *packer, struct chunk_place place,
				      struct cells *rows);

/* The same, but returns before they are written. A failure goes to the sink. */
void packer_start_log(struct packer *packer, struct chunk_place place, struct cells *rows);

/* Until what was started is written. */
void packer_wait(struct packer *packer);

void packer_deinit(struct packer *packer);
