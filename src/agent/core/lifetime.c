#include "agent/core/lifetime.h"

#include <stdlib.h>

#include "agent/core/exec.h"
#include "agent/core/loader.h"
#include "agent/core/mpi_watch.h"
#include "agent/core/system.h"
#include "agent/core/thread.h"
#include "agent/python/interpreter.h"
#include "agent/waits/waits.h"
#include "format/schema.h"

enum { MAX_FLUSHES = 16 };

static struct {
	void (*_Atomic function)(void); /* its store publishes `pid` */
	int pid;
} flushes[MAX_FLUSHES];
static atomic_uint flush_count;
static void *_Atomic next_exit;

static void run_flushes(void)
{
	static _Thread_local bool is_flushing; /* a flush may itself end the process */
	if (!atomic_load(&flush_count) || !session_is_open() || !session_owns_memory() ||
	    is_flushing)
		return;
	is_flushing = true;
	for (size_t i = 0; i < MAX_FLUSHES; i++) {
		void (*function)(void) = atomic_load(&flushes[i].function);
		if (function && flushes[i].pid == session.image->pid)
			function();
	}
	is_flushing = false;
}

/* Exit handlers run last first: this one comes before those that the runtime has set so far. */
void lifetime_add_flush(void (*flush)(void))
{
	KEEP_ERRNO;
	if (!session_is_open() || !session_guest())
		return;
	unsigned index = atomic_fetch_add(&flush_count, 1);
	if (index >= MAX_FLUSHES)
		return;
	flushes[index].pid = system_pid();
	atomic_store(&flushes[index].function, flush);
	atexit(run_flushes);
	at_quick_exit(run_flushes);
}

void lifetime_prepare_end(void)
{
	KEEP_ERRNO;
	run_flushes();
	waits_process_ending();
	if (session_samples() && session_owns_memory())
		session_send_ending();
}

EXPORT void _exit(int status)
{
	session_leave_pause();
	lifetime_prepare_end();
	NEXT(_exit, next_exit)(status);
	__builtin_unreachable();
}

EXPORT void _Exit(int status)
{
	_exit(status);
}

static void on_fork_child(void)
{
	session_forget_image();
	if (session_own_period_ns())
		thread_get();
}

/* glibc gives constructors the arguments of main(). */
__attribute__((constructor)) static void on_load(int count, char **arguments)
{
	KEEP_ERRNO;
	(void)count;
	/* Later callers may be in a signal handler or the child of a fork, where dlsym() can hang.
	 */
	(void)NEXT(_exit, next_exit);
	exec_init();
	signal_stack_prepare();
	waits_prepare();
	if (!session_start())
		return;
	session_send_command(arguments);
	mpi_watch_start();
	pthread_atfork(NULL, NULL, on_fork_child);
	if (session_samples())
		thread_get();
	interpreter_search();
}

__attribute__((destructor)) static void on_unload(void)
{
	KEEP_ERRNO;
	session_leave_pause();
	waits_process_ending();
	if (!session_own_period_ns() || !session_owns_memory())
		return;
	if (sampler_install())
		session_send_note(
			NOTE_NOT_MEASURED, "Some CPU stacks",
			"glibc took the sampler's signal when it started a thread of its own",
			session_samples() ? "allow perf_event" : "use --python=off");
	if (!session_samples())
		return;
	/* In a fork, the loader's lock may be held by a thread that is no longer there. */
	if (session.image->pid == session.first_pid) {
		struct ring_writer writer = { .area = session.area,
					      .source.guest = session_guest() };
		loader_describe_all(&writer);
		ring_close(&writer);
	}
	session_send_ending();
}
