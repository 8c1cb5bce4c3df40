/*
 * How OpenMP, OpenACC, OpenCL and NCCL are recorded. Keys are only ever added.
 *
 * On a thread's TRACK_CALLS, which has the runtime's name:
 *
 *   SPAN_REGION  A construct, on the thread that met it. `name` is the directive. If the runtime
 *                names the function that holds its code, that is the stack's last frame.
 *   SPAN_SHARE   One thread's part in a parallel region, up to the end of its last work, with the
 *                region's name and stack. LINK_FORK leads to it from the region.
 *   SPAN_TASK    A task while it runs; the stack is its place alone. If `cause_ns` says when it was
 *                made, LINK_FORK leads to it from the share or task that made it.
 *
 * Waits are on the TRACK_WAITS named "OpenMP", as format/wait_keys.h says. Each thread of a team
 * has a CAUSE_BARRIER wait from the end of its share to the end of the region, and a worker a
 * CAUSE_IDLE wait between regions. LINK_WAKE leads to a barrier's waits from the last thread to
 * arrive, and to a lock's from the holder before. A wait never covers a task that ran inside it.
 *
 * Constructs shorter than a millisecond have spans only while they are few. The totals below count
 * them all.
 */
#pragma once

#include <string.h>

#include "base/macros.h"
#include "format/wait_keys.h"

#define RUNTIME_OPENMP "OpenMP"
#define RUNTIME_OPENACC "OpenACC"
#define RUNTIME_OPENCL "OpenCL"
#define RUNTIME_NCCL "NCCL"

static inline bool runtime_has_regions(const char *name)
{
	return strcmp(name, RUNTIME_OPENMP) == 0 || strcmp(name, RUNTIME_OPENACC) == 0;
}

/* The directives that readers tell apart. */
#define DIRECTIVE_PARALLEL "omp parallel"
#define DIRECTIVE_BARRIER "omp barrier"
#define DIRECTIVE_CRITICAL "omp critical"
#define DIRECTIVE_ORDERED "omp ordered"
#define DIRECTIVE_ACC_INIT "acc init"

/* Whether it may queue work on a device. */
static inline bool directive_offloads(const char *name)
{
	return strstr(name, " target") ||
	       (strncmp(name, "acc ", 4) == 0 && strcmp(name, DIRECTIVE_ACC_INIT) != 0);
}

/* Stands for the runtime's frames between the code that opened a parallel region and its body. */
#define MARKER_OPENMP_REGION "[OpenMP parallel]"
/* A leaf: CPU time in which the runtime only waited. */
#define MARKER_OPENMP_WAIT "[waiting in OpenMP]"

/*
 * Totals, on TRACK_CALLS. The subject is the directive, and the stack its place. Barriers, locks
 * and tasks have them too: their time is a mean over the team's threads, and a lock counts only
 * if it was waited for.
 */
#define TOTAL_REGION_COUNT "region_count"
#define TOTAL_REGION_NS "region_ns"
#define TOTAL_REGION_THREAD_NS "region_thread_ns" /* each one's time by its number of threads */
#define TOTAL_REGION_OUTER_NS "region_outer_ns"	  /* of teams of several threads, in no other */
#define TOTAL_REGION_BYTES "region_bytes"	  /* that the runtime says it moved */
/* The mean over the team's threads of the time in which they … */
#define TOTAL_REGION_IMBALANCE_NS "region_imbalance_ns" /* waited for others to end their work */
#define TOTAL_REGION_CLOSING_NS "region_closing_ns"	/* did so at the region's end */
#define TOTAL_REGION_LOCK_NS "region_lock_ns"		/* waited for a lock */
#define TOTAL_REGION_OVERHEAD_NS "region_overhead_ns"	/* were being started or released */

#define ATTRIBUTE_THREADS "threads" /* of a parallel region */

/* Of an OpenCL kernel, which has a grid and blocks only if the program chose its work-groups. */
#define ATTRIBUTE_WORK_ITEMS "work_items"

/* An OpenCL device's number is this by 1 + its platform's position, plus its own in that. */
enum { OPENCL_DEVICES_A_PLATFORM = 100 };
#define FACT_GPU_TYPE "type" /* after FACT_GPU and a number: "gpu", "cpu" or "accelerator" */

/* Of a call to NCCL. */
#define ATTRIBUTE_NCCL_RANK "nccl_rank"
#define ATTRIBUTE_NCCL_RANKS "nccl_ranks"
#define ATTRIBUTE_NCCL_PEER "nccl_peer" /* the other rank, or the root */
#define ATTRIBUTE_NCCL_TYPE "nccl_type"
