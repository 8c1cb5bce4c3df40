/*
 * What a recording holds about an MPI job. Keys are only ever added. Every rank named here is one
 * of MPI_COMM_WORLD.
 *
 * Calls. Each is a SPAN_MPI of depth 0 on its thread's TRACK_CALLS named MPI_TRACK, under its C
 * name in every binding. Its stack ends in the caller. Its `bytes` are those of the operations that
 * it began, so a wait has none and an MPI_Irecv has what arrived in the end. Polls that find
 * nothing are folded: one span stands for 1 + `repeats` of them at one place within about 10 ms,
 * lasts as long as they did together, and is followed at once by whatever ended the run.
 *
 * Operations. Each end of a message, each rank's part in a collective, and each one-sided or file
 * access is a row of TABLE_OPERATIONS, which names the calls that began and ended it. Operations
 * with MPI_PROC_NULL, and those that failed or were cancelled, have no row; one that was truncated
 * has.
 *  - Among the rows with one communicator, sender, receiver and tag, the nth OPERATION_SEND by
 *    `order` is the message of the nth OPERATION_RECEIVE by `order`. Wildcards are resolved.
 *  - The rows with one communicator and `order` are one collective. MPI_Init and MPI_Finalize have
 *    no row.
 *
 * Files. While a job runs its recording is a folder, with a file HOST.RANK.wl for each node and
 * hidden files that a reader ignores. Each has its own run.* facts, on its host's clock, and clock
 * syncs that lead to the clock of one host.
 */
#pragma once

#define MPI_TRACK "MPI"

/* Of a call: one of the words below. A wait or test has that of the first operation that it ends.
 */
#define ATTRIBUTE_MPI_CLASS "class"
#define MPI_CLASS_POINT "point-to-point"
#define MPI_CLASS_COLLECTIVE "collective" /* also making communicators */
#define MPI_CLASS_ONE_SIDED "one-sided"
#define MPI_CLASS_FILE "file"
#define MPI_CLASS_SETUP "setup" /* MPI_Init, MPI_Init_thread, MPI_Finalize and MPI_Abort */

/* A call in which its process ended has ATTRIBUTE_UNFINISHED, and neither bytes nor operations. */

/* The `communicator` of an operation. Others, windows and files have numbers that ranks agree on.
 */
enum { MPI_COMMUNICATOR_WORLD = 1 };

/* The subject of a note that says why none were recorded. */
#define NOTE_MPI_CALLS "MPI calls"

/* Facts about the run. */
#define FACT_MPI_MODE "mpi.mode" /* "trace" or "summary"; absent if no process used MPI */

/* Facts about a process that a launcher started, whether or not it gets as far as MPI_Init. */
#define FACT_JOB_RANK "job.rank"
#define FACT_JOB_SIZE "job.size"
#define FACT_JOB_LAUNCHER "job.launcher" /* "Open MPI", "Hydra" or "Slurm" */
#define FACT_JOB_EXIT_CODE "job.exit_code"
#define FACT_JOB_SIGNAL "job.signal" /* neither of the two: killed together with its watcher */

/* Facts about a process whose MPI_Init returned. It may be a descendant of the one above. */
#define FACT_MPI_RANK "mpi.rank"
#define FACT_MPI_SIZE "mpi.size"
#define FACT_MPI_LIBRARY "mpi.library" /* its name and version */
#define FACT_MPI_THREAD_LEVEL                                                                      \
	"mpi.thread_level" /* "single", "funneled", "serialized", "multiple" */
#define FACT_MPI_CPUS                                                                              \
	"mpi.cpus" /* those it may run on then, as "0-3,8"; the number counts them                 \
		    */
#define FACT_MPI_INIT_NS "mpi.init_ns"	       /* when MPI_Init returned, on its host's clock */
#define FACT_MPI_FINALIZE_NS "mpi.finalize_ns" /* when MPI_Finalize was called; absent if never */
#define FACT_MPI_ABORT "mpi.abort"	       /* it called MPI_Abort with this code */
#define FACT_MPI_PEAK_BYTES "mpi.peak_bytes"   /* its greatest resident memory, at MPI_Finalize */

/*
 * A summary has no calls or operations but these totals, on the same tracks. Its totals and samples
 * are added up over ever longer periods, each row at its period's end.
 */
/* + a class. The subject is the call's name, and the stack is the call's. */
#define TOTAL_MPI_CALLS "mpi.calls."
#define TOTAL_MPI_TIME_NS "mpi.time_ns."
#define TOTAL_MPI_BYTES "mpi.bytes."
/* Of point-to-point sends. The subject is the receiver's rank, in decimal. */
#define TOTAL_MPI_SENT_MESSAGES "mpi.sent_messages"
#define TOTAL_MPI_SENT_BYTES "mpi.sent_bytes"
/* The same, by size. The subject is 0, or the greatest power of two that the size reaches. */
#define TOTAL_MPI_SIZE_MESSAGES "mpi.size_messages"
#define TOTAL_MPI_SIZE_BYTES "mpi.size_bytes"
/* Of MPI-IO, with no subject. */
#define TOTAL_MPI_READ_BYTES "mpi.read_bytes"
#define TOTAL_MPI_WRITTEN_BYTES "mpi.written_bytes"
