/*
 * How waits, I/O, memory and energy are recorded. Keys are only ever added.
 *
 * Each thread has one TRACK_WAITS without a name, whose spans never overlap at one depth:
 *
 *   SPAN_WAIT, depth 0      From the call that blocked to its return, so it includes the time from
 *                           the wake-up to getting a core. `name` is a CAUSE_, and `stack` the
 *                           caller. What only a context switch showed is CAUSE_OTHER, without a
 *                           stack.
 *   SPAN_RUNNABLE, depth 0  Preempted outside any wait; or, as a thread's or process's first span,
 *                           from its creation to its first run.
 *   SPAN_WAKE, depth 1      An instant. `name` is the CAUSE_ that it ended, or WAKE_START. For a
 *                           mutex, `stack` is where the thread had taken it. Written only if a link
 *                           names it.
 *
 * LINK_WAKE leads from a SPAN_WAKE to each SPAN_WAIT that it ended, across processes too. It is
 * inferred: the last release of the same object during the wait. LINK_START leads from a SPAN_WAKE
 * to the first SPAN_RUNNABLE of the thread or process that it made. A join, or a wait for a child,
 * has its link even if the other had ended before.
 *
 * A runtime that knows its own waits, such as OpenMP, writes SPAN_WAIT on a TRACK_WAITS that has
 * the runtime's name. The unnamed track may then show the same time again, as it may inside a CUDA
 * or MPI call. Read waits through model/waits.h, which counts each instant once.
 */
#pragma once

#include "format/keys.h"

#define CAUSE_MPI "mpi"	  /* blocked inside an MPI call */
#define CAUSE_POLL "poll" /* for several descriptors, of which none became ready */
#define RUNNABLE_NAME "runnable"
#define WAKE_START "start"
#define OBJECT_GIL_NAME "the GIL"
#define HEAP_NOTE "allocations" /* starts the subject of a note on what --heap misses */

/* Of a wait, besides ATTRIBUTE_OBJECT: a file's name, an address such as "0x7f…", or "pid 12". */
#define ATTRIBUTE_CALL "call"		/* text: the function that blocked */
#define ATTRIBUTE_HOLDER "holder_tid"	/* who had the lock when the wait began */
#define ATTRIBUTE_WAKER_PID "waker_pid" /* the thread at the start of its LINK_WAKE */
#define ATTRIBUTE_WAKER_TID "waker_tid"
#define ATTRIBUTE_TIMED_OUT "timed_out"	  /* 1 */
#define ATTRIBUTE_UNFINISHED "unfinished" /* 1 if the call never returned */

/* Totals, on the thread's TRACK_WAITS. A row covers about this long, up to its time. */
#define TOTAL_PERIOD_NS INT64_C(100000000)

/* + a CAUSE_: short waits that were too many for a span each. The subject is their object. */
#define TOTAL_FOLDED_NS "folded_ns."
#define TOTAL_FOLDED_COUNT "folded_count."
/* How long others waited for the subject, a lock, while the thread held it from this stack. */
#define TOTAL_HELD_NS "held_ns"
/* Two measures of all the time without a core, spans included. The greater one counts. */
#define TOTAL_PREEMPTED_NS "preempted_ns" /* from context switches */
#define TOTAL_QUEUED_NS "queued_ns"	  /* the scheduler's own, with the delay after wake-ups */

/* The subject is the file. Sums are exact; their division among stacks is sampled. */
#define TOTAL_READ_BYTES "read_bytes"
#define TOTAL_READ_CALLS "read_calls"
#define TOTAL_READ_NS "read_ns" /* inside the calls, blocked or not */
#define TOTAL_WRITE_BYTES "write_bytes"
#define TOTAL_WRITE_CALLS "write_calls"
#define TOTAL_WRITE_NS "write_ns"

/* With --heap: estimates from sampled allocations. A free counts for the stack that allocated. */
#define TOTAL_HEAP_BYTES "heap_bytes"
#define TOTAL_HEAP_CALLS "heap_calls"
#define TOTAL_HEAP_FREED_BYTES "heap_freed_bytes"

/* Of a whole process, on its first thread's track. */
#define TOTAL_MINOR_FAULTS "minor_faults"
#define TOTAL_MAJOR_FAULTS "major_faults"
/* Of the whole host, on the command's track. The subject is a domain; they do not overlap. */
#define TOTAL_ENERGY_UJ "energy_uj"

/* Names of counter tracks. */
#define COUNTER_RESIDENT "Resident memory" /* of a process, in bytes */
#define COUNTER_HEAP "Live heap"	   /* of a process, in bytes; an estimate */
#define COUNTER_CPU_POWER "CPU power"	   /* of the host, on the command; in mW */

#define FACT_WAITS "waits.tracked"	      /* of the run: present if waits were recorded */
#define FACT_IO "waits.io"		      /* of the run: present if an agent saw calls */
#define FACT_RUNNABLE "waits.runnable"	      /* of the run: present if time without a core was */
#define FACT_HEAP "heap.interval_bytes"	      /* of the run: the mean distance between samples */
#define FACT_PEAK_BYTES "peak_resident_bytes" /* of a process */
