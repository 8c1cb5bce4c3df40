/* The tool interface of OpenMP 5, which LLVM's libomp has. The numbers are the standard's. */
#include <stdlib.h>

#include "agent/core/api.h"
#include "agent/openmp/gomp.h"
#include "format/schema.h"

enum {
	ON_PARALLEL_BEGIN = 3,
	ON_PARALLEL_END = 4,
	ON_TASK_CREATE = 5,
	ON_TASK_SCHEDULE = 6,
	ON_IMPLICIT_TASK = 7,
	ON_TARGET = 8,
	ON_TARGET_DATA = 9,
	ON_WAIT = 16,
	ON_MUTEX_ACQUIRE = 26,
	ON_MUTEX_ACQUIRED = 27
};
enum { SCOPE_BEGIN = 1, SCOPE_END = 2 };
enum { SYNC_TASKWAIT = 5, SYNC_TASKGROUP = 6, SYNC_END_OF_PARALLEL = 9 };
enum {
	MUTEX_LOCK = 1,
	MUTEX_NEST_LOCK = 3,
	MUTEX_CRITICAL = 5,
	MUTEX_ATOMIC = 6,
	MUTEX_ORDERED = 7
};
enum { TASK_INITIAL = 1, TASK_EXPLICIT = 4, PARALLEL_LEAGUE = 0x40000000 };
enum { TASK_COMPLETE = 1, TASK_YIELD = 2, TASK_CANCEL = 3, TASK_DETACH = 4, TASK_SWITCH = 7 };
enum { TARGET_ENTER_DATA = 2, TARGET_EXIT_DATA = 3, TARGET_UPDATE = 4, TARGET_NOWAIT = 8 };
enum { DATA_TO_DEVICE = 2, DATA_FROM_DEVICE = 3, DATA_ASYNCHRONOUS = 16 };

/* A word of the tool's in each region and task. */
union tool_data {
	uint64_t word;
	struct team *team;
};

typedef void (*any_function)(void);

struct tool {
	int (*initialize)(any_function (*look_up)(const char *), int device, union tool_data *);
	void (*finalize)(union tool_data *);
	union tool_data data;
};

static _Thread_local int64_t acquiring_ns;
static _Thread_local struct team *target;

static uint64_t code_of(const void *return_address)
{
	return return_address ? (uintptr_t)return_address - 1 : 1;
}

static void on_parallel_begin(union tool_data *task, const void *frame, union tool_data *region,
			      unsigned threads, int flags, const void *caller)
{
	(void)task, (void)frame;
	const void *body = TAKE(gomp_pending_body);
	region->team = flags & PARALLEL_LEAGUE
			       ? NULL
			       : team_begin(CONSTRUCT_PARALLEL, body, MAX(threads, 1));
	if (region->team)
		team_call(region->team)->data = (void *)caller;
}

static void on_parallel_end(union tool_data *region, union tool_data *task, int flags,
			    const void *caller)
{
	(void)task, (void)caller;
	if (region->team && !(flags & PARALLEL_LEAGUE))
		team_end(TAKE(region->team));
}

static void on_implicit_task(int scope, union tool_data *region, union tool_data *task,
			     unsigned threads, unsigned index, int flags)
{
	if (scope != SCOPE_BEGIN)
		return;
	task->word = 0;
	if (!(flags & TASK_INITIAL) && region && region->team)
		team_enter(region->team, index, threads);
}

/* A worker hears that a region's last barrier is over only when it is woken for the next one. */
static void on_wait(int kind, int scope, union tool_data *region, union tool_data *task,
		    const void *caller)
{
	(void)task;
	bool is_for_tasks = kind == SYNC_TASKWAIT || kind == SYNC_TASKGROUP;
	const struct team_call *team = team_current();
	bool is_closing = kind == SYNC_END_OF_PARALLEL || !caller || (team && team->data == caller);
	if (scope == SCOPE_BEGIN && is_closing && !is_for_tasks)
		team_arrive();
	else if (scope == SCOPE_BEGIN)
		team_wait_begin(is_for_tasks ? CONSTRUCT_TASKWAIT : CONSTRUCT_BARRIER,
				code_of(caller));
	else if (!region || kind == SYNC_END_OF_PARALLEL)
		team_leave();
	else
		team_wait_end();
}

static void on_mutex_acquire(int kind, unsigned hint, unsigned method, uint64_t object,
			     const void *caller)
{
	(void)kind, (void)hint, (void)method, (void)object, (void)caller;
	acquiring_ns = team_lock_begin();
}

static void on_mutex_acquired(int kind, uint64_t object, const void *caller)
{
	enum construct construct = kind == MUTEX_CRITICAL  ? CONSTRUCT_CRITICAL
				   : kind == MUTEX_ATOMIC  ? CONSTRUCT_ATOMIC
				   : kind == MUTEX_ORDERED ? CONSTRUCT_ORDERED
							   : CONSTRUCT_LOCK;
	team_lock_end(construct, code_of(caller), object, acquiring_ns);
}

static void on_task_create(union tool_data *maker, const void *frame, union tool_data *task,
			   int flags, int has_dependences, const void *caller)
{
	(void)maker, (void)frame, (void)has_dependences;
	task->word = 0;
	if (!(flags & TASK_EXPLICIT))
		return;
	const void *body = TAKE(gomp_pending_body);
	task->word = team_task_create(body ? (uintptr_t)body : code_of(caller), true);
}

/* An untied task runs in parts, and switches back to the task before it after each. */
static void on_task_schedule(union tool_data *prior, int status, union tool_data *next)
{
	if (status == TASK_COMPLETE || status == TASK_CANCEL || status == TASK_DETACH) {
		team_task_end(prior, true);
	} else if ((status != TASK_SWITCH && status != TASK_YIELD) || !next) {
		return;
	} else if (!next->word || team_task_is_open(next)) {
		team_task_end(prior, false);
	} else {
		team_task_begin(next->word, next);
		next->word = team_task_resumed(next->word);
	}
}

static void on_target(int kind, int scope, int device, union tool_data *task, uint64_t id,
		      const void *caller)
{
	(void)device, (void)task, (void)id, (void)caller;
	kind &= ~TARGET_NOWAIT;
	if (target)
		team_end(TAKE(target));
	if (scope == SCOPE_BEGIN)
		target = team_begin(kind == TARGET_ENTER_DATA  ? CONSTRUCT_TARGET_ENTER_DATA
				    : kind == TARGET_EXIT_DATA ? CONSTRUCT_TARGET_EXIT_DATA
				    : kind == TARGET_UPDATE    ? CONSTRUCT_TARGET_UPDATE
							       : CONSTRUCT_TARGET,
				    NULL, 0);
}

static void on_target_data(uint64_t id, uint64_t operation_id, int operation, void *source,
			   int source_device, void *destination, int destination_device,
			   size_t bytes, const void *caller)
{
	(void)id, (void)operation_id, (void)source, (void)source_device, (void)destination;
	(void)destination_device, (void)caller;
	operation &= ~DATA_ASYNCHRONOUS;
	if (target && (operation == DATA_TO_DEVICE || operation == DATA_FROM_DEVICE))
		team_add_bytes(target, bytes);
}

static int initialize(any_function (*look_up)(const char *), int device, union tool_data *data)
{
	(void)device, (void)data;
	int (*set)(int, any_function) = (int (*)(int, any_function))look_up("ompt_set_callback");
	if (!set)
		return false;
	set(ON_PARALLEL_BEGIN, (any_function)on_parallel_begin);
	set(ON_PARALLEL_END, (any_function)on_parallel_end);
	set(ON_IMPLICIT_TASK, (any_function)on_implicit_task);
	set(ON_WAIT, (any_function)on_wait);
	set(ON_MUTEX_ACQUIRE, (any_function)on_mutex_acquire);
	set(ON_MUTEX_ACQUIRED, (any_function)on_mutex_acquired);
	set(ON_TASK_CREATE, (any_function)on_task_create);
	set(ON_TASK_SCHEDULE, (any_function)on_task_schedule);
	set(ON_TARGET, (any_function)on_target);
	set(ON_TARGET_DATA, (any_function)on_target_data);
	return true;
}

static void finalize(union tool_data *data)
{
	(void)data;
}

static void *find_symbol(void *handle, const char *name)
{
	void *symbol = dlsym(handle, name);
	if (!symbol)
		dlerror(); /* the program must not find this failure there */
	return symbol;
}

/* A runtime takes one tool, so the program's own goes first. TSan relies on one that libomp loads.
 */
EXPORT struct tool *ompt_start_tool(unsigned version, const char *runtime)
{
	static struct tool tool = { initialize, finalize, { 0 } };
	KEEP_ERRNO;
	__typeof__(&ompt_start_tool) next = find_symbol(RTLD_NEXT, "ompt_start_tool");
	struct tool *other = next ? next(version, runtime) : NULL;
	const struct agent_api *agent = warpline_agent();
	if (!agent)
		return other;
	const char *libraries = getenv("OMP_TOOL_LIBRARIES");
	if (!other && !(libraries && *libraries) && !find_symbol(RTLD_DEFAULT, "__tsan_init"))
		return &tool;
	agent->note(NOTE_NOT_MEASURED, SUBJECT_OPENMP, "the program uses another OpenMP tool",
		    "run it without OMP_TOOL_LIBRARIES, ThreadSanitizer or a linked tool");
	return other;
}
