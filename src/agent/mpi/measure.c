#include "agent/mpi/measure.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#include "agent/mpi/collective.h"
#include "agent/mpi/point.h"
#include "base/mem.h"
#include "format/schema.h"

enum { THREAD_MULTIPLE = 3, STATUS_WORDS = MAX_STATUS_BYTES / sizeof(word) };

enum stage { STAGE_BEFORE_INIT, STAGE_STARTING, STAGE_MEASURING, STAGE_OVER };

static _Atomic enum stage stage;
_Thread_local struct caller *current_caller;
int measure_eager_count = 64;
static pthread_key_t caller_key;

/* Every MPI argument is an integer or a pointer, and a function ignores those it does not take. */
static inline int forward(const struct function *function, const word *a)
{
	if (function->argument_count <= REGISTER_ARGUMENTS) {
		int (*original)(word, word, word, word, word, word) = function->original;
		return original(a[0], a[1], a[2], a[3], a[4], a[5]);
	}
	int (*original)(word, word, word, word, word, word, word, word, word, word, word, word,
			word) = function->original;
	return original(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11],
			a[12]);
}

static void flush_own_polls(void)
{
	if (current_caller)
		polls_flush(&current_caller->polls, agent->now_ns());
}

static void free_caller(void *caller)
{
	flush_own_polls();
	mem_free(((struct caller *)caller)->scratch);
	mem_free(caller);
	current_caller = NULL;
}

void measure_prepare(void)
{
	pthread_key_create(&caller_key, free_caller);
	agent->before_end(flush_own_polls);
}

static bool make_room(struct caller *caller, size_t requests)
{
	word *scratch = mem_resize(caller->scratch, requests, (1 + STATUS_WORDS) * sizeof(word));
	if (scratch) {
		caller->scratch = scratch;
		caller->capacity = requests;
	}
	return scratch;
}

static struct caller *new_caller(void)
{
	struct caller *caller = mem_alloc(1, sizeof(*caller));
	if (caller && make_room(caller, FEW_REQUESTS) && !pthread_setspecific(caller_key, caller))
		return current_caller = caller;
	mem_free(caller ? caller->scratch : NULL);
	mem_free(caller);
	return NULL;
}

/* Also for a program that initialised MPI before the wrappers were in place. */
static void start(void)
{
	int is_initialized = 0, thread_level = 0;
	enum stage expected = STAGE_BEFORE_INIT;
	library.initialized(&is_initialized);
	if (!is_initialized || !atomic_compare_exchange_strong(&stage, &expected, STAGE_STARTING))
		return;
	library_find_bindings();
	word parent = 0;
	library.parent(&parent);
	library.query_thread(&thread_level);
	struct team *world = NULL;
	if (parent == library.null_communicator)
		world = handles_start(thread_level == THREAD_MULTIPLE);
	else
		agent->note(NOTE_NOT_MEASURED, "The MPI calls of spawned processes",
			    "their ranks are not the job's", "");
	if (world)
		library_introduce(world->rank, world->size, thread_level);
	atomic_store(&stage, world ? STAGE_MEASURING : STAGE_OVER);
}

/* NULL if this call is not to be measured. */
static inline struct caller *enter(const struct function *function, const word *frame)
{
	struct caller *caller = current_caller ? current_caller : new_caller();
	if (!caller || frame < caller->frame)
		return NULL;
	if (atomic_load(&stage) == STAGE_BEFORE_INIT)
		start();
	if (atomic_load(&stage) !=
	    (function->shape == SHAPE_INIT ? STAGE_BEFORE_INIT : STAGE_MEASURING))
		return NULL;
	return caller;
}

/* Keeps the handles that the call may clear, and gives it statuses if the program wants none. */
static inline bool prepare(struct caller *caller, const struct function *function, word *arguments)
{
	unsigned counted = function_place(function, 'k'), statuses = function_place(function, 'S');
	unsigned requests = function_place(function, 'R');
	int count = counted ? (int)arguments[counted - 1] : 1;
	if (count < 0 || ((size_t)count > caller->capacity && !make_room(caller, count)))
		return false;
	if (requests && count) {
		const void *handles = (const void *)arguments[requests - 1];
		if (!handles)
			return false;
		if (count == 1)
			caller->scratch[0] = library_handle_at(handles, 0);
		else
			memcpy(caller->scratch, handles, count * library.handle_bytes);
	}
	if (statuses && arguments[statuses - 1] == library.ignored_status)
		arguments[statuses - 1] = (word)(caller->scratch + caller->capacity);
	return true;
}

static struct call *open_call(struct caller *caller, const struct function *function,
			      word *arguments)
{
	struct call *call = &caller->call;
	call->function = function;
	call->arguments = arguments;
	call->inputs = caller->scratch;
	call->freed = NULL;
	call->head = (struct message_mpi_call){ .peer = -1,
						.function = function->number,
						.class = function->class };
	return call;
}

static void take_stack(struct call *call)
{
	call->head.stack = agent->stack(library.bindings, library.binding_count);
}

static void describe(struct call *call, int result)
{
	enum shape shape = call->function->shape;
	if (result) {
		if (shape == SHAPE_COMPLETE || shape == SHAPE_TEST || shape == SHAPE_MESSAGE)
			point_fail(call, result);
	} else if (shape >= SHAPE_BARRIER) {
		collective_describe(call);
	} else if (shape >= SHAPE_MESSAGE) {
		point_describe(call);
	} else if (call_has(call, 'p')) {
		const struct team *team = call_team(call);
		call->head.peer = team ? team_peer(team, call_int(call, 'p')) : -1;
	}
}

static void announce_end(struct call *call)
{
	struct rusage usage = { 0 };
	getrusage(RUSAGE_SELF, &usage);
	bool is_abort = call->function->shape == SHAPE_ABORT;
	struct message_mpi_end *message = agent->reserve_waiting(MESSAGE_MPI_END, sizeof(*message));
	if (message) {
		*message = (struct message_mpi_end){ call->head.start_ns, usage.ru_maxrss * 1024,
						     is_abort, is_abort ? call_int(call, 'e') : 0 };
		agent->commit();
	}
	if (!is_abort) {
		atomic_store(&stage, STAGE_OVER);
		handles_stop();
	}
}

/* Another thread may be given the same handle as soon as the library has freed it. */
static void prepare_rare(struct caller *caller, struct call *call)
{
	enum shape shape = call->function->shape;
	if (shape == SHAPE_MATCHED && call_pointer(call, 'm'))
		caller->scratch[0] = library_handle_at(call_pointer(call, 'm'), 0);
	else if (shape == SHAPE_FREE && call_pointer(call, 'D'))
		call->freed = team_take(call_object_kind(call),
					call_object_at(call, call_pointer(call, 'D')));
	else if (shape == SHAPE_FINALIZE || shape == SHAPE_ABORT)
		announce_end(call);
}

/* The others get their stacks afterwards, when no other rank waits for that. */
static bool may_block(const struct call *call)
{
	const struct function *function = call->function;
	if (call_has(call, 'r') || call_has(call, 'P') || function->shape == SHAPE_START)
		return false;
	return function->number != CALL_Send || call_int(call, 'n') > measure_eager_count;
}

static void announce_entry(const struct call *call)
{
	struct message_mpi_call *message =
		agent->reserve_waiting(MESSAGE_MPI_ENTER, sizeof(*message));
	if (message) {
		*message = call->head;
		agent->commit();
	}
}

int measure_call(const struct function *function, word *arguments)
{
	struct caller *caller = enter(function, arguments);
	if (!caller || !prepare(caller, function, arguments))
		return forward(function, arguments);
	caller->frame = arguments;
	struct call *call = open_call(caller, function, arguments);
	if (caller->polls.site_count)
		flush_own_polls();

	bool blocks = may_block(call);
	if (blocks)
		take_stack(call);
	call->head.start_ns = agent->now_ns();
	if (blocks)
		announce_entry(call);
	prepare_rare(caller, call);
	int result = forward(function, arguments);
	call->head.end_ns = agent->now_ns();

	int saved_errno = errno;
	if (function->shape == SHAPE_INIT)
		start();
	if (!blocks)
		take_stack(call);
	describe(call, result);
	call_send(call);
	team_drop(call->freed);
	caller->frame = NULL;
	errno = saved_errno;
	return result;
}

static bool has_found(const struct function *function, const word *arguments)
{
	unsigned flag = function_place(function, 'x');
	return *(const int *)arguments[(flag ? flag : function_place(function, 'o')) - 1] != 0;
}

/* A poll that was not timed gets the time since the one before, as far as its bytes explain that.
 */
static void guess_start(const struct polls *polls, struct call *call)
{
	int64_t allowed_ns = 200 * polls->period_ns, end_ns = call->head.end_ns;
	for (unsigned i = 0; i < call->part_count; i++)
		allowed_ns += call->parts[i].bytes;
	call->head.start_ns = MAX(polls_end_ns(polls, end_ns), end_ns - allowed_ns);
}

/* `start_ns` is 0 if the poll was not timed. */
static void end_poll(struct polls *polls, struct call *call, const struct poll_site *place,
		     int64_t start_ns, int result)
{
	call->head.end_ns = agent->now_ns();
	call->head.start_ns = start_ns ? start_ns : call->head.end_ns;
	describe(call, result);
	/* A test of null requests succeeds, and is as fruitless as one that fails. */
	if (!result && call->function->shape == SHAPE_TEST && !call->part_count) {
		polls_add(polls, place, call->head.start_ns, call->head.end_ns);
		return;
	}
	if (!start_ns)
		guess_start(polls, call);
	polls_flush(polls, call->head.start_ns);
	take_stack(call);
	call_send(call);
}

void measure_end_untimed_poll(const struct function *function, word *arguments,
			      const struct poll_site *site, int result)
{
	struct caller *caller = current_caller;
	struct poll_site place = { site->caller, site->frame, .function = function };
	end_poll(&caller->polls, open_call(caller, function, arguments), &place, 0, result);
}

int measure_timed_poll(const struct function *function, word *arguments, const void *return_address)
{
	struct caller *caller = enter(function, arguments);
	if (!caller || !prepare(caller, function, arguments))
		return forward(function, arguments);
	struct poll_site place = { return_address, arguments, .function = function };
	int64_t start_ns = agent->now_ns();
	caller->frame = arguments;
	int result = forward(function, arguments);
	if (!result && !has_found(function, arguments))
		polls_add(&caller->polls, &place, start_ns, agent->now_ns());
	else
		end_poll(&caller->polls, open_call(caller, function, arguments), &place, start_ns,
			 result);
	caller->frame = NULL;
	return result;
}
