/*
 * Turns one process's MPI calls into spans and operations, or into totals. A call that begins an
 * operation is held back until that ends, since only then are a receive's peer and bytes known.
 */
#pragma once

#include "format/mpi_messages.h"
#include "record/runtime.h"

struct mpi_calls;

/* NULL if memory ran out. */
struct mpi_calls *mpi_calls_new(struct run *run, struct guest *guest);

/* These take a MESSAGE_MPI_ENTER and a MESSAGE_MPI_CALL. False if it makes no sense. */
bool mpi_calls_enter(struct mpi_calls *calls, int tid, struct cursor payload);
bool mpi_calls_add(struct mpi_calls *calls, int tid, struct cursor payload);

/* Call it between any two flushes of the writer. */
void mpi_calls_renew(struct mpi_calls *calls);

/* Writes what is held back, as never ended. */
void mpi_calls_free(struct mpi_calls *calls);
