/* The start and end of the emulator in a process. */
#include "emulate/cuda/emulator.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "emulate/check/checker.h"
#include "emulate/cuda/defects.h"
#include "emulate/cuda/journal.h"
#include "emulate/cuda/kernels.h"
#include "emulate/cuda/queues.h"
#include "emulate/debug/probe.h"

/* Short launches are over before other threads would wake. Under `check`, more are repeatable. */
static const int64_t ALONE_NS = 50 * NS_PER_US, CHECKED_ALONE_NS = 20 * NS_PER_MS;

struct emulator emulator = { .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP };
__thread cudaError_t last_error;

static void finish(void)
{
	emulator_print();
	kernels_write_counts();
	defects_write_repeats();
	journal_end();
}

static void on_process_exit(int status IGNORED, void *argument IGNORED)
{
	/* Another thread may be in a kernel that never ends. */
	struct timespec limit = { .tv_sec = clock_read_ns(CLOCK_REALTIME) / NS_PER_S + 2 };
	if (!emulator.is_started || !journal_is_own() ||
	    pthread_mutex_timedlock(&emulator.lock, &limit) != 0)
		return;
	if (emulator.checker && !emulator.sticky_error)
		defects_find_leaks(false);
	finish();
	pthread_mutex_unlock(&emulator.lock);
}

/* Registered before the program starts, the handler runs after all of its destructors. */
__attribute__((constructor)) static void on_load(void)
{
	on_exit(on_process_exit, NULL);
	takeover_scan();
}

static struct err *start(void)
{
	struct machine *machine = &emulator.machine;
	const char *seed = getenv(JOURNAL_SEED_VARIABLE);
	bool checks = getenv(JOURNAL_CHECK_VARIABLE);
	cpu_set_t cpus;
	machine->worker_count =
		sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_WORKERS : CPU_COUNT(&cpus);
	machine->seed = seed ? strtoull(seed, NULL, 10) + 1 : 0;
	machine->alone_ns = checks ? CHECKED_ALONE_NS : ALONE_NS;
	machine->memory.is_strict = checks;
	TRY(machine_init(machine));
	if (checks) {
		TRY(checker_new(machine, defects_on_fault, &emulator.checker));
		TRY(queues_start());
		checker_follow(emulator.checker, queued_jobs);
	}
	defects_watch_host();
	probe_start(machine);
	return NULL;
}

struct emulator *emulator_lock(void)
{
	pthread_mutex_lock(&emulator.lock);
	if (!emulator.is_started) {
		emulator.is_started = true;
		journal_begin();
		struct err *err = start();
		if (err)
			emulator_stop("%s", err_message(err));
	}
	return &emulator;
}

void emulator_unlock(struct emulator **locked)
{
	pthread_mutex_unlock(&(*locked)->lock);
}

cudaError_t status_of(struct err *err)
{
	err_free(err);
	return err ? cudaErrorMemoryAllocation : cudaSuccess;
}

void emulator_stop(const char *format, ...)
{
	emulator_lock();
	char reason[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (*reason)
		defects_add_on_host("unsupported", "stops", 0, 0, reason);
	finish();
	fflush(NULL);
	_exit(EXIT_FAILURE);
}

void emulator_print(void)
{
	struct bytes *output = &emulator.machine.output;
	if (output->count) {
		fwrite(output->items, 1, output->count, stdout);
		fflush(stdout);
	}
	output->count = 0;
}

void *handle_new(enum handle_kind kind, size_t size_bytes)
{
	AUTO(mem_release) void *handle = mem_alloc(1, size_bytes);
	return handle && !status_of(map_put(&emulator.handles, (uintptr_t)handle, kind))
		       ? TAKE(handle)
		       : NULL;
}

void handle_free(void *handle)
{
	map_remove(&emulator.handles, (uintptr_t)handle);
	mem_free(handle);
}
