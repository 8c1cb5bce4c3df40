/* Commands to an engine and its answers. What it says unasked waits in a queue. */
#pragma once

#include "base/vec.h"
#include "debug/engine.h"
#include "debug/mi.h"

enum { CHANNEL_MAX_LINE_BYTES = 256 << 20 };

struct channel {
	struct engine_link link;
	struct bytes input;
	size_t parsed_bytes, searched_bytes;
	VEC(struct mi_record) queue;
	size_t taken;
	uint64_t token;
	struct arena scratch;		   /* lasts until a command is sent */
	const struct side_work *side_work; /* or NULL */
	bool lacks_memory, is_in_side_work;
	bool is_running; /* the process, as far as the engine has spoken */
	bool is_lost;
	char last_words[200]; /* the last line that was not MI */
};

/* The text quoted for the next command, or "" with that command failing for lack of memory. */
const char *channel_quote(struct channel *channel, const char *text);

/* `*result_out`, if wanted, is the caller's. A signal meanwhile interrupts the engine. */
MUST_USE PRINTF_LIKE(3) struct err *channel_ask(struct channel *channel, json_t **result_out,
						const char *format, ...);

/* One of gdb's own commands. Lines after the first are its body, as `define` has. `out` may be
 * NULL. */
MUST_USE PRINTF_LIKE(3) struct err *channel_console(struct channel *channel, FILE *out,
						    const char *format, ...);

/* The same, with its output in the arena. */
MUST_USE struct err *channel_capture(struct channel *channel, const char *line, struct arena *arena,
				     char **text_out);

/* Queues a line as if the engine had said it. */
MUST_USE PRINTF_LIKE(2) struct err *channel_pretend(struct channel *channel, const char *format,
						    ...);

/* Never blocks. `data` is NULL if nothing is waiting. */
MUST_USE struct err *channel_next(struct channel *channel, struct mi_record *record_out);

/* Asks the engine to end, and kills a child that does not. */
void channel_close(struct channel *channel);
