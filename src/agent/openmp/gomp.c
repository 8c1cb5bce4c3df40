/* libgomp's regions, barriers and locks. */
#include "agent/openmp/gomp.h"

#define GOMP_NAME(name) #name,
static const char *const names[] = { GOMP_FUNCTIONS(GOMP_NAME) };
static struct binding_cache cache;

_Static_assert((int)GOMP_FUNCTION_COUNT <= (int)BINDING_MAX_NAMES, "room for all");

const struct binding_family gomp_family = { names, COUNT_OF(names), { "omp_", "GOMP_" }, &cache };

_Thread_local const void *gomp_pending_body;

#define LIST(...) __VA_ARGS__

static unsigned ask(const struct binding *runtime, int index)
{
	return ((int (*)(void))runtime->functions[index])();
}

static void run_share(void *context)
{
	const struct team_call *call = context;
	team_enter(call->team, ask(call->runtime, INDEX_omp_get_thread_num),
		   ask(call->runtime, INDEX_omp_get_num_threads));
	call->body(call->data);
	team_arrive();
}

/* The body, unlike the return address, survives a tail call. */
static const struct binding *runtime_of(void (*body)(void *))
{
	binding_refresh(&gomp_family);
	return binding_find(&gomp_family, body);
}

/* NULL if the call is to be passed on as it is. */
static struct team_call *open_region(const struct binding *runtime, void (*body)(void *),
				     void *data, unsigned threads)
{
	if (gomp_is_llvm(runtime)) {
		gomp_pending_body = body;
		return NULL;
	}
	threads = threads ? threads : ask(runtime, INDEX_omp_get_max_threads);
	struct team *team = team_begin(CONSTRUCT_PARALLEL, body, threads);
	if (!team)
		return NULL;
	struct team_call *call = team_call(team);
	*call = (struct team_call){ NULL, body, data, runtime, team };
	return call;
}

#define PARALLEL(name, parameters, arguments)                                                      \
	EXPORT void name(void (*body)(void *), void *data, unsigned threads, LIST parameters)      \
	{                                                                                          \
		const struct binding *runtime = runtime_of(body);                                  \
		if (!GOMP_NEXT(runtime, name))                                                     \
			return body(data);                                                         \
		struct team_call *call = open_region(runtime, body, data, threads);                \
		if (!call)                                                                         \
			return GOMP_NEXT(runtime, name)(body, data, threads, LIST arguments);      \
		struct team *team = call->team;                                                    \
		GOMP_NEXT(runtime, name)(run_share, call, threads, LIST arguments);                \
		team_end(team);                                                                    \
	}
#define PARALLEL_LOOP(name)                                                                        \
	PARALLEL(name, (long start, long end, long step, long chunk, unsigned flags),              \
		 (start, end, step, chunk, flags))
#define PARALLEL_RUNTIME_LOOP(name)                                                                \
	PARALLEL(name, (long start, long end, long step, unsigned flags), (start, end, step, flags))

PARALLEL(GOMP_parallel, (unsigned flags), (flags))
PARALLEL(GOMP_parallel_sections, (unsigned count, unsigned flags), (count, flags))
PARALLEL_LOOP(GOMP_parallel_loop_static)
PARALLEL_LOOP(GOMP_parallel_loop_dynamic)
PARALLEL_LOOP(GOMP_parallel_loop_guided)
PARALLEL_LOOP(GOMP_parallel_loop_nonmonotonic_dynamic)
PARALLEL_LOOP(GOMP_parallel_loop_nonmonotonic_guided)
PARALLEL_RUNTIME_LOOP(GOMP_parallel_loop_runtime)
PARALLEL_RUNTIME_LOOP(GOMP_parallel_loop_nonmonotonic_runtime)
PARALLEL_RUNTIME_LOOP(GOMP_parallel_loop_maybe_nonmonotonic_runtime)

EXPORT unsigned GOMP_parallel_reductions(void (*body)(void *), void *data, unsigned threads,
					 unsigned flags)
{
	const struct binding *runtime = runtime_of(body);
	struct team_call *call = open_region(runtime, body, data, threads);
	if (!call)
		return GOMP_NEXT(runtime, GOMP_parallel_reductions)(body, data, threads, flags);
	struct team *team = call->team;
	call->first_word = *(void **)data;
	threads = GOMP_NEXT(runtime, GOMP_parallel_reductions)(run_share, call, threads, flags);
	team_end(team);
	return threads;
}

/* A program that only asked whether the function exists may call it with no runtime loaded. */
#define WAIT(name, construct, parameters, arguments)                                               \
	EXPORT void name parameters                                                                \
	{                                                                                          \
		struct gomp_call call = gomp_call_from(CALLER());                                  \
		if (!GOMP_NEXT(call.runtime, name))                                                \
			return;                                                                    \
		if (gomp_is_llvm(call.runtime))                                                    \
			return GOMP_NEXT(call.runtime, name)(LIST arguments);                      \
		team_wait_begin(construct, call.code);                                             \
		GOMP_NEXT(call.runtime, name)(LIST arguments);                                     \
		team_wait_end();                                                                   \
	}
#define WAIT_FOR_RESULT(type, name, construct)                                                     \
	EXPORT type name(void)                                                                     \
	{                                                                                          \
		struct gomp_call call = gomp_call_from(CALLER());                                  \
		if (gomp_is_llvm(call.runtime))                                                    \
			return GOMP_NEXT(call.runtime, name)();                                    \
		team_wait_begin(construct, call.code);                                             \
		type result = GOMP_NEXT(call.runtime, name)();                                     \
		team_wait_end();                                                                   \
		return result;                                                                     \
	}

WAIT(GOMP_barrier, CONSTRUCT_BARRIER, (void), ())
WAIT(GOMP_loop_end, CONSTRUCT_BARRIER, (void), ())
WAIT(GOMP_sections_end, CONSTRUCT_BARRIER, (void), ())
WAIT(GOMP_taskwait, CONSTRUCT_TASKWAIT, (void), ())
WAIT(GOMP_taskwait_depend, CONSTRUCT_TASKWAIT, (void **depend), (depend))
WAIT(GOMP_taskgroup_end, CONSTRUCT_TASKWAIT, (void), ())
WAIT_FOR_RESULT(bool, GOMP_barrier_cancel, CONSTRUCT_BARRIER)
WAIT_FOR_RESULT(bool, GOMP_loop_end_cancel, CONSTRUCT_BARRIER)
WAIT_FOR_RESULT(bool, GOMP_sections_end_cancel, CONSTRUCT_BARRIER)
WAIT_FOR_RESULT(void *, GOMP_single_copy_start, CONSTRUCT_COPYPRIVATE)

#define LOCK(name, construct, object, parameters, arguments)                                       \
	EXPORT void name parameters                                                                \
	{                                                                                          \
		struct gomp_call call = gomp_call_from(CALLER());                                  \
		if (!GOMP_NEXT(call.runtime, name))                                                \
			return;                                                                    \
		if (gomp_is_llvm(call.runtime))                                                    \
			return GOMP_NEXT(call.runtime, name)(LIST arguments);                      \
		int64_t start_ns = team_lock_begin();                                              \
		GOMP_NEXT(call.runtime, name)(LIST arguments);                                     \
		team_lock_end(construct, call.code, (uintptr_t)(object), start_ns);                \
	}

/* The runtime's own locks go by the address of the function that takes them. */
#define OWN_LOCK(name, construct) LOCK(name, construct, GOMP_NEXT(call.runtime, name), (void), ())

OWN_LOCK(GOMP_critical_start, CONSTRUCT_CRITICAL)
OWN_LOCK(GOMP_atomic_start, CONSTRUCT_ATOMIC)
LOCK(GOMP_ordered_start, CONSTRUCT_ORDERED, team_current(), (void), ())
LOCK(GOMP_critical_name_start, CONSTRUCT_CRITICAL, name, (void **name), (name))
LOCK(omp_set_lock, CONSTRUCT_LOCK, lock, (void *lock), (lock))
LOCK(omp_set_lock_, CONSTRUCT_LOCK, lock, (void *lock), (lock))
LOCK(omp_set_nest_lock, CONSTRUCT_LOCK, lock, (void *lock), (lock))
LOCK(omp_set_nest_lock_, CONSTRUCT_LOCK, lock, (void *lock), (lock))

#define OFFLOAD(name, construct, body, parameters, arguments)                                      \
	EXPORT void name parameters                                                                \
	{                                                                                          \
		const struct binding *runtime =                                                    \
			gomp_call_from((body) ? (const void *)(body) : CALLER()).runtime;          \
		struct team *team = team_begin(construct, body, 0);                                \
		GOMP_NEXT(runtime, name)(LIST arguments);                                          \
		if (team)                                                                          \
			team_end(team);                                                            \
	}
#define MAPS size_t count, void **addresses, size_t *sizes, unsigned short *kinds

enum { TARGET_FLAG_EXIT_DATA = 1 << 1 };

OFFLOAD(GOMP_target_ext, CONSTRUCT_TARGET, body,
	(int device, void (*body)(void *), MAPS, unsigned flags, void **depend, void **more),
	(device, body, count, addresses, sizes, kinds, flags, depend, more))
OFFLOAD(GOMP_target_data_ext, CONSTRUCT_TARGET_DATA, NULL, (int device, MAPS),
	(device, count, addresses, sizes, kinds))
OFFLOAD(GOMP_target_end_data, CONSTRUCT_TARGET_END_DATA, NULL, (void), ())
OFFLOAD(GOMP_target_update_ext, CONSTRUCT_TARGET_UPDATE, NULL,
	(int device, MAPS, unsigned flags, void **depend),
	(device, count, addresses, sizes, kinds, flags, depend))
OFFLOAD(GOMP_target_enter_exit_data,
	flags &TARGET_FLAG_EXIT_DATA ? CONSTRUCT_TARGET_EXIT_DATA : CONSTRUCT_TARGET_ENTER_DATA,
	NULL, (int device, MAPS, unsigned flags, void **depend),
	(device, count, addresses, sizes, kinds, flags, depend))
