/* Writes finished MPI calls and operations: as they are, or as the totals of a summary. */
#pragma once

#include "format/mpi_messages.h"
#include "record/run.h"

struct mpi_call {
	struct message_mpi_call head;
	int tid;
	int64_t stack; /* the writer's id */
	int64_t id, bytes;
	bool is_unfinished;
};

/* Set `run` and `process`, and zero the rest, which caches the writer's ids. */
struct mpi_rows {
	struct run *run;
	struct process *process;

	int tid;
	int64_t track;
	int64_t names[MPI_FUNCTIONS], attributes[CLASSES];
	int64_t call_metrics[CLASSES][3], other_metrics[6];
	struct map numerals;
};

void mpi_rows_call(struct mpi_rows *rows, const struct mpi_call *call);

/* `ending` is NULL if no call ended it. */
void mpi_rows_operation(struct mpi_rows *rows, const struct message_mpi_part *part,
			const struct mpi_call *beginning, const struct mpi_call *ending);

void mpi_rows_deinit(struct mpi_rows *rows);
