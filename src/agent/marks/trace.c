/* The hooks that -finstrument-functions calls. They report the functions that --trace names. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/core/api.h"
#include "agent/core/loader.h"
#include "agent/core/session.h"
#include "agent/core/system.h"

enum { KNOWN_SLOTS = 2048, BODY_BITS = 12, TRIAL_CALLS = 2048 };

/* An address, then 1 + the position of its body, or 0 if it is not traced. */
static _Atomic uint64_t known[KNOWN_SLOTS];
static void *_Atomic next_enter, *_Atomic next_exit;
static _Thread_local bool is_busy;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compilers' names */
EXPORT void __cyg_profile_func_enter(void *function, void *caller);
EXPORT void __cyg_profile_func_exit(void *function, void *caller);

static unsigned find_body(const struct ring_trace *trace, uint64_t address)
{
	KEEP_ERRNO;
	struct loaded_code code;
	struct stat status;
	if (loader_find(address, &code) != LOADER_CODE)
		return 0;
	const char *path = (const char *)code.name_address;
	if (syscall(SYS_newfstatat, AT_FDCWD, path && *path ? path : "/proc/self/exe", &status, 0) <
	    0)
		return 0;
	for (unsigned i = 0; i < MIN(trace->count, TRACE_MAX_BODIES); i++)
		if (trace->bodies[i].vaddr == address - code.bias &&
		    trace->bodies[i].inode == status.st_ino)
			return i + 1;
	return 0;
}

static inline bool may_be_traced(uint64_t address)
{
	unsigned bit = address % TRACE_FILTER_BITS;
	return session.area && session.area->control.trace.filter[bit / 64] >> bit % 64 & 1;
}

/* Waits for room rather than lose a call. The wait lies outside the call's own time. */
static void send(const struct agent_api *agent, uint32_t type, struct trace_message message)
{
	if (type == TRACE_MESSAGE_LEAVE)
		message.time_ns = agent->now_ns();
	struct trace_message *room = agent->reserve_waiting(type, sizeof(message));
	if (!room)
		return;
	if (type == TRACE_MESSAGE_ENTER)
		message.time_ns = agent->now_ns();
	*room = message;
	agent->commit();
}

/* Enough calls to fill several pages of the ring, whose first use is part of the cost. */
static void send_cost(const struct agent_api *agent)
{
	KEEP_ERRNO;
	int64_t start_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < 2 * TRIAL_CALLS && warpline_agent(); i++)
		send(agent, TRACE_MESSAGE_ENTER + i % 2,
		     (struct trace_message){ .function = TRACE_NO_FUNCTION });
	int64_t each_ns = (system_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / TRIAL_CALLS;
	int64_t *room = agent->reserve_waiting(TRACE_MESSAGE_COST, sizeof(each_ns));
	if (room)
		*room = each_ns;
	agent->commit();
}

__attribute__((noinline)) static void report(uint32_t type, uint64_t address, void *frame,
					     void *site)
{
	static atomic_bool has_sent_cost;
	const struct ring_trace *trace = &session.area->control.trace;
	_Atomic uint64_t *slot = &known[hash_u64(address) % KNOWN_SLOTS];
	uint64_t entry = atomic_load_explicit(slot, memory_order_relaxed);
	if (entry >> BODY_BITS != address) {
		entry = address << BODY_BITS | find_body(trace, address);
		atomic_store_explicit(slot, entry, memory_order_relaxed);
	}
	unsigned body = entry % (1 << BODY_BITS);
	const struct agent_api *agent = body ? warpline_agent() : NULL;
	if (!agent)
		return;
	/* A signal's handler may call a traced function while a message is half written. */
	if (is_busy) {
		ring_count_loss(session.area, RING_LOST_EVENTS);
		return;
	}
	is_busy = true;
	atomic_signal_fence(memory_order_seq_cst);
	if (!has_sent_cost && !atomic_exchange(&has_sent_cost, true))
		send_cost(agent);
	send(agent, type,
	     (struct trace_message){ .stack_pointer = (uintptr_t)frame,
				     .function = trace->bodies[body - 1].function,
				     .site = (uint32_t)(uintptr_t)site });
	atomic_signal_fence(memory_order_seq_cst);
	is_busy = false;
}

/* The program may bring hooks of its own in a library; they are still called. */
void __cyg_profile_func_enter(void *function, void *caller)
{
	if (may_be_traced((uintptr_t)function))
		report(TRACE_MESSAGE_ENTER, (uintptr_t)function, __builtin_dwarf_cfa(),
		       __builtin_return_address(0));
	NEXT(__cyg_profile_func_enter, next_enter)(function, caller);
}

void __cyg_profile_func_exit(void *function, void *caller)
{
	if (may_be_traced((uintptr_t)function))
		report(TRACE_MESSAGE_LEAVE, (uintptr_t)function, NULL, NULL);
	NEXT(__cyg_profile_func_exit, next_exit)(function, caller);
}

/* The first call may come in a signal handler, where dlsym() can hang. */
__attribute__((constructor)) static void find_next_hooks(void)
{
	KEEP_ERRNO;
	(void)NEXT(__cyg_profile_func_enter, next_enter);
	(void)NEXT(__cyg_profile_func_exit, next_exit);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
