/* What the agent's MPI part sends. Times are on the host clock, and ranks are the world's. */
#pragma once

#include "base/macros.h"
#include "format/message.h"
#include "format/mpi_calls.h"

enum {
	MESSAGE_MPI_CALL = MESSAGE_BASE_MPI + 1,
	MESSAGE_MPI_RANK,
	MESSAGE_MPI_END,
	/* A call's head, before one that may block: it counts if the thread sends no call after it.
	 */
	MESSAGE_MPI_ENTER,
};

/* Parts follow. A call with many comes as several messages, of which the last has the true head. */
struct message_mpi_call {
	int64_t start_ns, end_ns;
	uint32_t stack;
	uint32_t repeats;
	int32_t peer;	   /* -1 for none */
	uint16_t function; /* enum mpi_function */
	uint8_t class;	   /* enum mpi_class */
	uint8_t has_more;
};

enum mpi_phase {
	PHASE_WHOLE,
	PHASE_BEGIN,
	/* These three close the PHASE_BEGIN with the same ticket, which may come after them. */
	PHASE_END, /* its peer, tag and bytes are the true ones */
	PHASE_ABANDONED,
	PHASE_CANCELLED,
	/* A matched probe has the operation, and the receive that follows it has the bytes. */
	PHASE_MATCH,
	PHASE_BYTES,
	PHASES
};

/* What a call did to one operation. The fields are those of `struct operation_row`. */
struct message_mpi_part {
	int64_t communicator, order, bytes;
	int32_t peer, tag;
	uint32_t ticket;
	uint16_t kind;
	uint16_t phase; /* enum mpi_phase */
};

/* MPI is ready. The library's name follows. */
struct message_mpi_rank {
	int64_t time_ns;
	int32_t rank, size;
	uint64_t thread_level;
	uint64_t cpus[128];
};

/* MPI_Finalize or MPI_Abort was called. */
struct message_mpi_end {
	int64_t time_ns;
	int64_t peak_bytes;
	int32_t is_abort, code;
};
