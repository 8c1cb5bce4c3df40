/* One call into MPI, while it is being measured: its arguments, and the message that it becomes. */
#pragma once

#include "agent/mpi/handles.h"
#include "base/vec.h"

enum { MAX_ARGUMENTS = 13, REGISTER_ARGUMENTS = 6, PARTS_A_MESSAGE = 64 };

enum shape {
	SHAPE_PLAIN,
	SHAPE_INIT,
	SHAPE_FINALIZE,
	SHAPE_ABORT,
	/* See point.h. */
	SHAPE_MESSAGE,
	SHAPE_PROBE,
	SHAPE_MATCHED,
	SHAPE_START,
	SHAPE_COMPLETE,
	SHAPE_TEST,
	SHAPE_CANCEL,
	SHAPE_ABANDON,
	/* See collective.h. */
	SHAPE_BARRIER,
	SHAPE_BROADCAST,
	SHAPE_REDUCE,
	SHAPE_SCAN,
	SHAPE_GATHER,
	SHAPE_SCATTER,
	SHAPE_EXCHANGE,
	SHAPE_REDUCE_SCATTER,
	SHAPE_NEIGHBORS,
	SHAPE_COPY, /* makes an object with the communicator's ranks */
	SHAPE_MAKE,
	SHAPE_FREE,
	SHAPE_PUT,
	SHAPE_GET,
	SHAPE_READ,
	SHAPE_READ_ALL,
	SHAPE_WRITE,
	SHAPE_WRITE_ALL,
};

/* A row of format/mpi_calls.h, tied to the library's function. */
struct function {
	void *original;
	uint16_t number; /* enum mpi_function */
	uint8_t class, shape, argument_count;
	bool has_large_counts;
	uint8_t places['z' - 'A' + 1]; /* by letter: 1 + the argument's position, or 0 */
};

struct call {
	const struct function *function;
	word *arguments;
	const void *inputs; /* the requests, message or object, as they were before the call */
	struct team *freed; /* held */
	struct message_mpi_call head;
	unsigned part_count;
	struct message_mpi_part parts[PARTS_A_MESSAGE];
};

static inline unsigned function_place(const struct function *function, char letter)
{
	return function->places[letter - 'A'];
}

static inline bool call_has(const struct call *call, char letter)
{
	return function_place(call->function, letter);
}

static inline word call_word(const struct call *call, char letter)
{
	return call->arguments[function_place(call->function, letter) - 1];
}

static inline int call_int(const struct call *call, char letter)
{
	return (int)call_word(call, letter);
}

static inline void *call_pointer(const struct call *call, char letter)
{
	return (void *)call_word(call, letter);
}

/* Of the arguments with these letters: a count, which is 1 if the call has none, and a type. */
static inline int64_t call_bytes(const struct call *call, char count, char type)
{
	int64_t number = !call_has(call, count)		    ? 1
			 : call->function->has_large_counts ? (int64_t)call_word(call, count)
							    : call_int(call, count);
	return library_bytes(number, call_word(call, type));
}

/* What the function's class calls 'u', 'O' and 'D'. */
static inline enum handle_kind call_object_kind(const struct call *call)
{
	return call->function->class == CLASS_FILE	  ? HANDLE_FILE
	       : call->function->class == CLASS_ONE_SIDED ? HANDLE_WINDOW
							  : HANDLE_COMMUNICATOR;
}

/* The handle of such an object, which is stored at `address`. */
word call_object_at(const struct call *call, const void *address);

/* The team of its communicator, window or file; NULL if it has none. */
struct team *call_team(const struct call *call);

void call_add(struct call *call, const struct message_mpi_part *part);

/*
 * Records an operation that the call carried out, began or prepared, according to the request that
 * it returns. `team` is that of a receive whose status will tell more. A kind of 0 is nothing.
 */
void call_begin(struct call *call, struct message_mpi_part part, struct team *team);

/* Sends the call with the parts that have not been sent. */
void call_send(struct call *call);
