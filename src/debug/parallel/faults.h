/* Stops that the preloaded libraries cause or can explain, and the state of the guarded heap. */
#pragma once

#include "debug/parallel/peek.h"

/* The `name` of such stops. */
#define FAULT_OVERRUN "heap overrun"
#define FAULT_UNDERRUN "heap underrun"
#define FAULT_FREED "use after free"
#define FAULT_FREED_TWICE "double free"
#define FAULT_LEAK "memory leak"
#define FAULT_ABORT "MPI_Abort"
#define FAULT_MPI_ERROR "MPI error"
#define FAULT_EARLY_EXIT "exit without MPI_Finalize"

/*
 * If they know the reason for a stop by a signal, makes it a STOP_FAULT in the program's own frame,
 * which it selects.
 */
MUST_USE struct err *faults_explain(struct target *target, struct arena *arena,
				    struct debug_stop *stop);

/* The blocks that live, by the stack that allocated them. */
MUST_USE struct err *faults_put_heap(FILE *out, struct target *target);
