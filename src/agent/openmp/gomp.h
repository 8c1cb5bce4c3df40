/*
 * GCC's libgomp has no interface for tools, so the agent stands between it and compiled code.
 * LLVM's libomp offers the same functions; calls that go there are passed on, and ompt.c hears of
 * them.
 */
#pragma once

#include "agent/core/binding.h"
#include "agent/core/system.h"
#include "agent/openmp/teams.h"

/* The last four are only called, or looked for. */
/* clang-format off */
#define GOMP_FUNCTIONS(X) \
	X(GOMP_barrier) X(GOMP_barrier_cancel) X(GOMP_loop_end) X(GOMP_loop_end_cancel) \
	X(GOMP_sections_end) X(GOMP_sections_end_cancel) X(GOMP_single_copy_start) \
	X(GOMP_parallel) X(GOMP_parallel_reductions) X(GOMP_parallel_sections) \
	X(GOMP_parallel_loop_static) X(GOMP_parallel_loop_dynamic) \
	X(GOMP_parallel_loop_guided) X(GOMP_parallel_loop_nonmonotonic_dynamic) \
	X(GOMP_parallel_loop_nonmonotonic_guided) X(GOMP_parallel_loop_runtime) \
	X(GOMP_parallel_loop_nonmonotonic_runtime) \
	X(GOMP_parallel_loop_maybe_nonmonotonic_runtime) X(GOMP_critical_start) \
	X(GOMP_critical_name_start) X(GOMP_atomic_start) X(GOMP_ordered_start) X(omp_set_lock) \
	X(omp_set_lock_) X(omp_set_nest_lock) X(omp_set_nest_lock_) X(GOMP_task) \
	X(GOMP_taskloop) X(GOMP_taskloop_ull) X(GOMP_taskwait) X(GOMP_taskwait_depend) \
	X(GOMP_taskgroup_end) X(GOMP_target_ext) X(GOMP_target_data_ext) \
	X(GOMP_target_end_data) X(GOMP_target_update_ext) X(GOMP_target_enter_exit_data) \
	X(omp_get_thread_num) X(omp_get_num_threads) X(omp_get_max_threads) \
	X(__kmpc_fork_call)
/* clang-format on */

#define GOMP_INDEX(name) INDEX_##name,
enum { GOMP_FUNCTIONS(GOMP_INDEX) GOMP_FUNCTION_COUNT };

/* The runtime's own version of a function that this folder defines. */
#define GOMP_NEXT(runtime, name) ((__typeof__(&(name)))(runtime)->functions[INDEX_##name])

extern const struct binding_family gomp_family;

/* The body of the region or task that this thread is about to make in libomp; ompt.c takes it. */
extern _Thread_local const void *gomp_pending_body;

static inline bool gomp_is_llvm(const struct binding *runtime)
{
	return runtime->functions[INDEX___kmpc_fork_call] != NULL;
}

/* Where a call came from. After a tail call, all that is known is the region. */
struct gomp_call {
	const struct binding *runtime;
	uint64_t code;
};

static inline struct gomp_call gomp_call_from(const void *caller)
{
	const struct team_call *team = team_current();
	const struct binding *runtime = team ? team->runtime : NULL;
	if (runtime && (binding_is_agent(caller) ||
			((uintptr_t)caller >= runtime->start && (uintptr_t)caller < runtime->end)))
		return (struct gomp_call){ runtime, (uintptr_t)team->body };
	return (struct gomp_call){ binding_find(&gomp_family, caller), (uintptr_t)caller - 1 };
}
