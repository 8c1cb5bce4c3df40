/* Rounds of draining, and the table of guests. */
#include "record/guests.h"

#include <sys/prctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "format/ring_pulse.h"
#include "format/ring_reader.h"
#include "record/guest/guest.h"
#include "record/guest/pid_namespace.h"
#include "record/guest/preload.h"
#include "record/openmp/splicer.h"
#include "record/trace/plan.h"

enum { IDLE_MS = 20, BUSY_MS = 2, BUSY_BYTES = 1 << 20, WATCH_MS = 15, MAX_PULSE_HZ = 10000 };

struct guests {
	struct run *run;
	struct ring_reader *reader;
	int folder_fd;
	char **environment;
	uint64_t pid_namespace;
	unsigned pulse_hz;
	bool sample, command_is_absent, has_explained_kernel;

	struct map by_number, by_pid; /* the second has only the newest image of each process */
	struct map postponed;	      /* numbers whose hello is ahead of this round's horizon */
	VEC(uint32_t) numbers;	      /* of all in `by_number`, oldest first */

	unsigned switch_count;
	void (*take_break)(void *context);
	void *break_context;
	int64_t watched_ns;
	int64_t segment_probe; /* an id from the segment that the agents' stacks are in */
	uint64_t reported[RING_LOSS_KINDS];
	uint64_t unreadable_messages, unplaced_processes;
};

struct err *guests_new(struct run *run, const struct guests_options *options,
		       struct guests **guests_out)
{
	struct guests *guests = mem_alloc(1, sizeof(*guests));
	if (!guests)
		return err_no_memory();
	*guests = (struct guests){ .run = run,
				   .folder_fd = -1,
				   .pulse_hz = options->pulse_hz,
				   .pid_namespace = pid_namespace_own() };
	struct err *err = ring_reader_open(&guests->reader);
	if (!err)
		err = preload_find_libraries(options, &guests->reader->area->control.names,
					     &guests->folder_fd);
	if (!err && !run->waits)
		err = waits_new(run, &options->waits, &run->waits);
	if (err) {
		guests_free(guests);
		return err;
	}
	guests->reader->area->control.gpu = options->gpu;
	guests->reader->area->control.tracks_waits = !options->waits.is_off;
	guests->reader->area->control.names.samples_heap = options->waits.samples_heap;
	if (run->trace)
		trace_plan_share(run->trace, &guests->reader->area->control.trace);
	guests->reader->area->control.skips_mpi = options->mpi == MPI_OFF;
	if (options->mpi == MPI_OFF)
		writer_note(run->writer, NOTE_NOT_MEASURED, 0, NOTE_MPI_CALLS, "--mpi=off", "");
	if ((run->is_summary = options->mpi == MPI_SUMMARY))
		writer_fold(run->writer);
	guests->reader->area->control.python = options->python;
	if (options->python == PYTHON_OFF)
		writer_fact(run->writer, 0, FACT_PYTHON_OFF, NULL, 1);
	*guests_out = guests;
	return NULL;
}

static struct guest *find(const struct guests *guests, uint32_t number)
{
	return map_get_pointer(&guests->by_number, number);
}

static void remove_guests(struct guests *guests, bool also_living, int64_t now_ns)
{
	size_t kept = 0;
	VEC_FOR(number, &guests->numbers) {
		struct guest *guest = find(guests, *number);
		if (!guest->is_dead && !also_living) {
			guests->numbers.items[kept++] = *number;
			continue;
		}
		if (map_get_pointer(&guests->by_pid, guest->process->pid) == guest)
			map_remove(&guests->by_pid, guest->process->pid);
		map_remove(&guests->by_number, *number);
		guest_free(guest, now_ns);
	}
	guests->numbers.count = kept;
}

void guests_free(struct guests *guests)
{
	if (!guests)
		return;
	remove_guests(guests, true, run_now_ns(guests->run));
	ring_reader_close(guests->reader);
	fd_release(&guests->folder_fd);
	mem_free(guests->environment);
	map_deinit(&guests->by_number);
	map_deinit(&guests->by_pid);
	map_deinit(&guests->postponed);
	vec_deinit(&guests->numbers);
	mem_free(guests);
}

struct err *guests_environment(struct guests *guests, const char *program, char *const *environment,
			       char ***environment_out)
{
	enum program_fit fit;
	char **edited;
	TRY(preload_environment(guests->run->writer, &guests->reader->area->control, program,
				environment, &fit, &edited));
	guests->command_is_absent = fit >= PROGRAM_STATIC;
	mem_free(guests->environment);
	*environment_out = guests->environment = edited;
	return NULL;
}

void guests_take_over_sampling(struct guests *guests, unsigned frequency_hz)
{
	guests->sample = true;
	guests->reader->area->control.sample_period_ns = MAX(NS_PER_S / MAX(frequency_hz, 1), 1);
}

void guests_share_sampling(struct guests *guests, unsigned frequency_hz)
{
	struct ring_control *control = &guests->reader->area->control;
	control->python_period_ns = MAX(NS_PER_S / MAX(frequency_hz, 1), 1);
	/* A filter may kill for the mere attempt, which can be why the agents were chosen. */
	if (guests->sample && prctl(PR_GET_SECCOMP) != 0)
		return;
	unsigned pulse_hz = MIN(MAX(guests->pulse_hz, 1), MAX_PULSE_HZ);
	/* A little slow, so that it drifts through work that comes in rounds of a millisecond. */
	int64_t period_ns = NS_PER_S / 1000 * 1007 / pulse_hz;
	AUTO(fd_release) int fd = ring_pulse_open(period_ns);
	if (fd < 0)
		return;
	control->pulse_period_ns = period_ns;
	writer_fact(guests->run->writer, 0, FACT_AGENT_PULSES, NULL, pulse_hz);
}

/* Without perf_event, hellos are all that tells of forks and execs. */
static struct process *begin_process(struct guests *guests, const struct message_hello *hello)
{
	struct run *run = guests->run;
	struct process *known = run_find_process(run, hello->pid, hello->time_ns);
	if (known && known->is_starting && guests->command_is_absent)
		known->is_starting = false;
	if (!known || known->has_ended) {
		struct process *child =
			run_fork(run, hello->pid, hello->parent_pid, hello->time_ns);
		if (hello->kind == HELLO_FORK)
			return child;
	}
	return run_exec(run, hello->pid, hello->name, hello->time_ns);
}

static void hand_over(struct guest *old, struct guest *guest, int64_t time_ns)
{
	if (guest->cpu_ns)
		old->cpu_ns = MIN(old->cpu_ns, guest->cpu_ns);
	guest_reconcile(old, time_ns);
	guest->accounted_ns = old->accounted_ns;
	old->is_dead = old->was_replaced = true;
}

static bool enter(struct guests *guests, uint32_t number, struct guest *guest)
{
	struct err *err = vec_reserve(&guests->numbers, guests->numbers.count + 1);
	if (!err)
		err = map_put_pointer(&guests->by_number, number, guest);
	if (!run_check(guests->run, err))
		return false;
	guests->numbers.items[guests->numbers.count++] = number;
	run_check(guests->run, map_put_pointer(&guests->by_pid, guest->process->pid, guest));
	return true;
}

static void welcome(struct guests *guests, uint32_t number, struct message_hello hello)
{
	if (hello.pid_namespace && guests->pid_namespace &&
	    hello.pid_namespace != guests->pid_namespace &&
	    !pid_namespace_find(hello.pid_namespace, hello.pid, &hello.pid, &hello.parent_pid)) {
		guests->unplaced_processes += guests->sample;
		return;
	}
	struct guest *old = map_get_pointer(&guests->by_pid, hello.pid);
	if (old && hello.kind == HELLO_ABSENT_CHILD) /* it has moved on, and spoken for itself */
		return;
	struct process *process =
		guests->sample ? NULL : run_find_process(guests->run, hello.pid, hello.time_ns);
	bool is_watched = !process || (old && old->is_watched);
	if (is_watched)
		process = begin_process(guests, &hello);
	struct guest *guest = process ? guest_new(guests->run, process) : NULL;
	if (!guest)
		return;
	if (!enter(guests, number, guest)) {
		guest_free(guest, hello.time_ns);
		return;
	}

	guest->is_watched = is_watched;
	guest->reads_cpu_time = guests->sample;
	guest->is_absent = hello.kind >= HELLO_ABSENT;
	guest->cpu_ns = hello.cpu_ns;
	if (old)
		hand_over(old, guest, hello.time_ns);
	guest_reconcile(guest, hello.time_ns);
	const struct guest *parent = map_get_pointer(&guests->by_pid, hello.parent_pid);
	if (hello.kind == HELLO_FORK && parent && parent != guest && parent->command)
		guest_set_command(guest, parent->command);
}

static bool read_hello(const struct guests *guests, struct cursor payload,
		       struct message_hello *hello_out)
{
	cursor_read(&payload, sizeof(*hello_out), hello_out);
	hello_out->name[sizeof(hello_out->name) - 1] = 0;
	return !payload.failed && hello_out->pid > 0 && guest_is_plausible(hello_out->cpu_ns) &&
	       hello_out->time_ns > 0 && hello_out->time_ns <= run_now_ns(guests->run) + NS_PER_S;
}

/* Returns how many bytes it read. */
static size_t drain_block(struct guests *guests, struct ring_claim *claim, int64_t horizon_ns)
{
	struct ring_source source = claim->source;
	struct guest *guest = find(guests, source.guest);
	if (!guest && map_get(&guests->postponed, source.guest))
		return 0;
	struct cursor messages = ring_reader_peek(guests->reader, claim), payload;
	size_t size_bytes = cursor_left(&messages);
	for (uint32_t type; ring_next_message(&messages, &type, &payload);) {
		struct message_hello hello;
		if (guest) {
			guests->unreadable_messages += !guest_deliver(guest, source, type, payload);
		} else if (type == MESSAGE_HELLO && read_hello(guests, payload, &hello)) {
			if (!guests->sample && hello.time_ns > horizon_ns) {
				run_check(guests->run,
					  map_put(&guests->postponed, source.guest, 1));
				return 0;
			}
			welcome(guests, source.guest, hello);
			guest = find(guests, source.guest);
		} else if (type == MESSAGE_NOTE) {
			guests->unreadable_messages +=
				!guest_write_note(guests->run, NULL, payload);
		} else {
			guests->unreadable_messages += type != MESSAGE_COMMAND;
		}
	}
	guests->unreadable_messages += messages.failed;
	ring_reader_consume(claim);
	return size_bytes;
}

/* A guest that is found dead before a round has written all that it ever will. */
static void find_dead(struct guests *guests, int64_t now_ns)
{
	bool is_due = now_ns - guests->watched_ns >= WATCH_MS * NS_PER_MS;
	if (is_due)
		guests->watched_ns = now_ns;
	VEC_FOR(number, &guests->numbers) {
		struct guest *guest = find(guests, *number);
		const struct process *process = guest->process;
		const struct process *newest =
			run_find_process(guests->run, process->pid, INT64_MAX);
		/* After lost records, perf_event may seem to end a process that still writes. */
		if (newest && newest != process)
			guest->is_dead = true;
		else if ((guest->is_watched || process->has_ended) && is_due)
			guest_watch(guest, now_ns);
	}
}

/* The writer's ids last for two segments, so the agents forget their stacks at each new one. */
static void follow_segments(struct guests *guests)
{
	if (writer_is_current(guests->run->writer, guests->segment_probe))
		return;
	guests->segment_probe = run_clock(guests->run);
	atomic_fetch_add_explicit(&guests->reader->area->control.stack_epoch, 1,
				  memory_order_relaxed);
}

static void write_loss(struct guests *guests, const char *what, const char *reason, uint64_t *count)
{
	if (*count)
		writer_loss(guests->run->writer, 0, what, reason, (int64_t)*count);
	*count = 0;
}

static void write_losses(struct guests *guests)
{
	static const char *const names[RING_LOSS_KINDS] = {
		[RING_LOST_EVENTS] = "runtime events",
		[RING_LOST_STACKS] = "stacks of runtime calls",
		[RING_LOST_SAMPLES] = "CPU samples",
		[RING_LOST_PROCESSES] = "processes",
	};
	for (size_t kind = 0; kind < RING_LOSS_KINDS; kind++) {
		uint64_t total = atomic_load(&guests->reader->area->pool.lost[kind]);
		uint64_t count = total - guests->reported[kind];
		guests->reported[kind] = total;
		if (count > UINT32_MAX) /* more than any machine can lose in one round */
			guests->unreadable_messages++;
		else
			write_loss(guests, names[kind], "the agent's buffers were full", &count);
	}
	const char *damage = "damaged, or sent by an unknown process";
	write_loss(guests, "messages from the agent", damage, &guests->unreadable_messages);
	write_loss(guests, "buffers of the agent", damage, &guests->reader->damaged_blocks);
	write_loss(guests, "processes", "they ended too soon to be found in their PID namespace",
		   &guests->unplaced_processes);
}

static void settle(struct guests *guests, int64_t now_ns)
{
	VEC_FOR(number, &guests->numbers) {
		struct guest *guest = find(guests, *number);
		guest_settle(guest, now_ns);
		if (!guest->has_kernel_samples || guests->has_explained_kernel)
			continue;
		guests->has_explained_kernel = true;
		writer_note(guests->run->writer, NOTE_METHOD, 0,
			    "Time in the kernel is an estimate",
			    "it goes by where each sample's scheduler tick fell", NULL);
	}
}

void guests_set_break(struct guests *guests, void (*take_break)(void *context), void *context)
{
	guests->take_break = take_break;
	guests->break_context = context;
}

int guests_drain(struct guests *guests, int64_t horizon_ns)
{
	struct ring_reader *reader = guests->reader;
	int64_t now_ns = run_now_ns(guests->run);
	follow_segments(guests);
	find_dead(guests, now_ns);
	run_check(guests->run, ring_reader_collect(reader));

	size_t size_bytes = 0;
	size_t next_break_bytes = BUSY_BYTES;
	VEC_FOR(claim, &reader->claims) {
		size_bytes += drain_block(guests, claim, horizon_ns);
		if (size_bytes >= next_break_bytes && guests->take_break) {
			guests->take_break(guests->break_context);
			next_break_bytes = size_bytes + BUSY_BYTES;
		}
	}
	VEC_FOR(claim, &reader->claims) {
		const struct guest *guest = find(guests, claim->source.guest);
		claim->is_abandoned |= guest && guest->is_dead;
	}
	ring_reader_sweep(reader);
	map_deinit(&guests->postponed);

	settle(guests, now_ns);
	splicer_settle(guests->run->splicer, now_ns);
	remove_guests(guests, false, now_ns);
	waits_settle(guests->run->waits, now_ns);
	write_losses(guests);
	return size_bytes >= BUSY_BYTES ? BUSY_MS : IDLE_MS;
}

void guests_take_switches(struct guests *guests, struct pauses *pauses)
{
	struct ring_pool *pool = &guests->reader->area->pool;
	/* Pairs with the addition in session_send_switch(). */
	unsigned count = atomic_load(&pool->switch_count);
	if (count == guests->switch_count)
		return;
	guests->switch_count = count;
	enum { SPARE_BITS = 64 - RING_SWITCH_TIME_BITS };
	int64_t now_ns = run_now_ns(guests->run);
	for (size_t i = 0; i < RING_SWITCHES; i++) {
		if (!atomic_load(&pool->switches[i]))
			continue;
		uint64_t word = atomic_exchange(&pool->switches[i], 0);
		uint64_t time = word >> SPARE_BITS << SPARE_BITS;
		int64_t since_ns = (int64_t)(time - ((uint64_t)now_ns << SPARE_BITS)) >> SPARE_BITS;
		pauses_request(pauses, now_ns + since_ns,
			       (int)((word ^ time) >> RING_SWITCH_KIND_BITS),
			       word % (1 << RING_SWITCH_KIND_BITS));
	}
}

void guests_finish(struct guests *guests)
{
	atomic_store(&guests->reader->area->control.is_open, false);
	waits_stop(guests->run->waits);
	/* The second round finds the end of those that the first one met. */
	for (int round = 0; round < 2; round++) {
		guests->watched_ns = 0;
		guests_drain(guests, INT64_MAX);
	}
	remove_guests(guests, true, run_now_ns(guests->run));
}
