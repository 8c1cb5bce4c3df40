#include "record/perf/decoder.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/ring_pulse.h"
#include "record/attach.h"
#include "record/pauses.h"
#include "record/perf/ledger.h"
#include "record/perf/muting.h"
#include "record/perf/repeats.h"
#include "record/waits/waits.h"

struct thread {
	int tid;
	struct process *process; /* held */
	char name[16];
	struct ledger ledger;
	int64_t blind_ns;     /* time on a CPU whose samples were being lost */
	int64_t preempted_ns; /* when it lost its CPU though it could have run on; else 0 */
	bool samples_itself;  /* its agent does, and accounts for its CPU time */
};

struct cpu {
	struct thread *running;
	int64_t since_ns; /* the running thread's time is accounted for up to here */
	/* While a ring may be losing records, a missing tick or switch means nothing. */
	bool is_losing[PERF_ROLES];
	int64_t lost[PERF_ROLES];
};

struct perf_decoder {
	struct run *run;
	const struct perf_events *events;
	struct map threads; /* by tid */
	struct cpu *cpus;
	size_t cpu_count;
	int64_t unwritten_losses[PERF_ROLES];
	int64_t queued_ns; /* all the time that preempted threads waited for a CPU */
	bool was_throttled;
	int64_t foreign_ns; /* sampled outside this PID namespace */
	struct perf_readers readers;
	struct map repeats;
	struct muting muting;
	int own_pid;
};

struct err *perf_decoder_new(struct run *run, const struct perf_events *events,
			     const struct perf_readers *readers, struct perf_decoder **decoder_out)
{
	AUTO(mem_release) struct perf_decoder *decoder = mem_alloc(1, sizeof(*decoder));
	AUTO(mem_release) struct cpu *cpus = mem_alloc(events->cpu_count, sizeof(*cpus));
	if (!decoder || !cpus)
		return err_no_memory();
	decoder->run = run;
	decoder->events = events;
	decoder->readers = *readers;
	decoder->own_pid = getpid();
	decoder->cpu_count = events->cpu_count;
	decoder->cpus = TAKE(cpus);
	*decoder_out = TAKE(decoder);
	return NULL;
}

/* Over the whole system the clock is the CPU's, not the thread's, and no switches are seen. */
static bool is_system_wide(const struct perf_decoder *decoder)
{
	return decoder->events->scope == PERF_SCOPE_SYSTEM;
}

static void write_marker(struct perf_decoder *decoder, const struct thread *thread, int64_t time_ns,
			 const char *marker, int64_t weight_ns)
{
	run_marker_sample(decoder->run, thread->process, thread->tid, time_ns, marker,
			  weight_ns - weight_ns % NS_PER_US);
}

/* Where kernel code is sampled, a tick goes missing only if interrupts or the CPU were held up. */
static void write_dropped(struct perf_decoder *decoder, struct thread *thread, int64_t time_ns,
			  int64_t dropped_ns)
{
	const char *marker = decoder->events->sees_kernel ? MARKER_NOT_SAMPLED : MARKER_KERNEL;
	write_marker(decoder, thread, time_ns, marker, dropped_ns);
}

static void write_overdue(struct perf_decoder *decoder, struct thread *thread, unsigned cpu,
			  int64_t time_ns)
{
	int64_t tick_ns = decoder->events->tick_ns;
	if (tick_ns)
		write_dropped(decoder, thread, time_ns,
			      ledger_overdue(&thread->ledger, cpu, tick_ns));
	if (thread->blind_ns >= decoder->events->period_ns) {
		write_marker(decoder, thread, time_ns, MARKER_NOT_SAMPLED, thread->blind_ns);
		thread->blind_ns = 0;
	}
}

/* Credits the CPU's time up to now to its thread, if that is `thread`, which runs from now on. */
static void advance(struct perf_decoder *decoder, unsigned number, struct thread *thread,
		    int64_t time_ns)
{
	struct cpu *cpu = &decoder->cpus[number];
	int64_t duration_ns = time_ns - cpu->since_ns;
	if (thread && cpu->running == thread && duration_ns > 0 && !thread->samples_itself &&
	    !is_system_wide(decoder) && !cpu->is_losing[PERF_RING_TRACKING]) {
		decoder->muting.others_ns += duration_ns;
		if (cpu->is_losing[PERF_RING_SAMPLES] || cpu->since_ns < decoder->muting.until_ns)
			thread->blind_ns += duration_ns;
		else
			run_check(decoder->run, ledger_run(&thread->ledger, number, duration_ns));
	}
	cpu->running = thread;
	cpu->since_ns = MAX(cpu->since_ns, time_ns);
}

static void close_thread(struct perf_decoder *decoder, struct thread *thread, int64_t time_ns)
{
	VEC_FOR(clock, &thread->ledger.clocks)
		write_overdue(decoder, thread, clock->cpu, time_ns);
	for (size_t i = 0; i < decoder->cpu_count; i++)
		if (decoder->cpus[i].running == thread)
			decoder->cpus[i].running = NULL;
	write_marker(decoder, thread, time_ns, MARKER_NOT_SAMPLED,
		     thread->blind_ns + ledger_claim(&thread->ledger, INT64_MAX));
	ledger_deinit(&thread->ledger);
	process_drop(thread->process);
	mem_free(thread);
}

static void end_thread(struct perf_decoder *decoder, struct thread *thread, int64_t time_ns)
{
	if (--thread->process->thread_count == 0)
		run_exit(decoder->run, thread->process, time_ns);
	else
		run_time_thread(decoder->run, thread->process, thread->tid, FACT_EXIT_NS, time_ns);
	waits_end_thread(decoder->run->waits, thread->process, thread->tid, time_ns);
	map_remove(&decoder->threads, thread->tid);
	close_thread(decoder, thread, time_ns);
}

static struct thread *begin_thread(struct perf_decoder *decoder, struct process *process, int tid,
				   const char *name)
{
	struct thread *thread = process ? mem_alloc(1, sizeof(*thread)) : NULL;
	struct err *err =
		thread ? map_put_pointer(&decoder->threads, tid, thread) : err_no_memory();
	if (!run_check(decoder->run, err) || !thread) {
		mem_free(thread);
		return NULL;
	}
	*thread = (struct thread){ .tid = tid, .process = process_hold(process) };
	memcpy(thread->name, name, strnlen(name, sizeof(thread->name) - 1));
	process->thread_count++;
	if (tid != process->pid)
		run_name_thread(decoder->run, process, tid, thread->name);
	return thread;
}

struct process *perf_decoder_adopt(struct perf_decoder *decoder, int pid, int64_t time_ns)
{
	struct process *process = attach_describe(decoder->run, pid, time_ns);
	AUTO(vec_deinit) struct task_ids tids = { 0 };
	if (!process || !run_check(decoder->run, attach_list_threads(pid, &tids)))
		return NULL;
	VEC_FOR(tid, &tids) {
		if (map_get(&decoder->threads, *tid))
			continue;
		if (*tid != pid)
			run_time_thread(decoder->run, process, *tid, FACT_BIRTH_NS, time_ns);
		begin_thread(decoder, process, *tid, attach_thread_name(pid, *tid).text);
	}
	return process;
}

/* A thread is unknown if it is the command's first, or if the record of its birth was lost. */
static struct thread *find_thread(struct perf_decoder *decoder, const struct perf_origin *origin)
{
	struct thread *thread = map_get_pointer(&decoder->threads, origin->tid);
	if (thread || (int)origin->tid <= 0)
		return thread;
	struct process *process = run_find_process(decoder->run, (int)origin->pid, INT64_MAX);
	if (!process && is_system_wide(decoder)) {
		process = perf_decoder_adopt(decoder, (int)origin->pid,
					     MIN(origin->time_ns, decoder->run->start_ns));
		if ((thread = map_get_pointer(&decoder->threads, origin->tid)))
			return thread;
	}
	if (!process || process->has_ended)
		process = run_fork(decoder->run, (int)origin->pid, 0, origin->time_ns);
	return begin_thread(decoder, process, (int)origin->tid, process ? process->name : "");
}

static void take_tick(struct perf_decoder *decoder, unsigned cpu, struct thread *thread,
		      int64_t time_ns)
{
	int64_t tick_ns = decoder->events->tick_ns;
	write_dropped(decoder, thread, time_ns - tick_ns,
		      ledger_tick(&thread->ledger, cpu, tick_ns));
}

static void take_sample(struct perf_decoder *decoder, unsigned cpu, struct thread *thread,
			const struct perf_sample *sample)
{
	decoder->muting.wasted_samples += thread->samples_itself;
	if (thread->samples_itself)
		return;
	const struct perf_events *events = decoder->events;
	int64_t weight_ns = events->period_ns, time_ns = sample->origin.time_ns;
	if (events->uses_cycles) {
		/* A long gap is kernel time if that is not sampled, and the clock will claim it. */
		int64_t limit_ns = events->sees_kernel ? 16 * weight_ns : weight_ns * 3 / 2;
		int64_t whole_ns = thread->ledger.unclaimed_ns / NS_PER_US * NS_PER_US;
		weight_ns = ledger_claim(&thread->ledger, MIN(whole_ns, limit_ns));
	} else if (!is_system_wide(decoder)) {
		take_tick(decoder, cpu, thread, time_ns);
		if (thread->blind_ns >= weight_ns)
			thread->blind_ns -= weight_ns;
		else
			thread->ledger.unclaimed_ns -= weight_ns;
	}
	if (weight_ns <= 0)
		return;
	int64_t stack = 0;
	if (!pauses_cover(decoder->run->pauses, time_ns - weight_ns, time_ns))
		stack = perf_stacks_take(decoder->readers.stacks, thread->process, sample, true);
	run_sample(decoder->run, thread->process, thread->tid, time_ns, stack, weight_ns);
}

static void take_mapping(struct perf_decoder *decoder, struct thread *thread, unsigned misc,
			 struct cursor *record)
{
	struct process *process = thread->process;
	cursor_take(record, 8); /* pid and tid */
	uint64_t start = cursor_u64(record), size = cursor_u64(record), offset = cursor_u64(record);
	struct image_identity identity = { 0 };
	struct cursor file = cursor_slice(record, 24);
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		size_t id_bytes = cursor_u32(&file) & 0xff;
		identity.build_id_bytes = MIN(id_bytes, cursor_left(&file));
		cursor_read(&file, identity.build_id_bytes, identity.build_id);
	} else {
		cursor_take(&file, 8); /* the device, which overlayfs and btrfs disguise */
		identity.inode = cursor_u64(&file);
	}
	cursor_take(record, 8); /* protection and flags */
	identity.path = cursor_text(record);
	if (size == RING_TAKEOVER_BYTES && strcmp(identity.path, "//anon") == 0) {
		thread->samples_itself = true;
		return;
	}
	/* A 32-bit process has a vDSO unlike ours. */
	if (start <= UINT32_MAX && strcmp(identity.path, "[vdso]") == 0)
		identity.path = "";
	run_map(decoder->run, process, &process->space, start, start + size, offset, &identity);
}

/* `exec` ends all other threads, and gives the one that called it the tid of the first. */
static void take_exec(struct perf_decoder *decoder, unsigned cpu, const struct perf_origin *origin,
		      struct cursor *record)
{
	cursor_take(record, 8);
	const char *name = cursor_text(record);
	struct thread *caller = decoder->cpus[cpu].running;
	if (caller && caller->process->pid != (int)origin->pid)
		caller = NULL;
	advance(decoder, cpu, caller, origin->time_ns);

	struct process *process = run_exec(decoder->run, (int)origin->pid, name, origin->time_ns);
	if (caller && caller->tid != (int)origin->tid)
		end_thread(decoder, caller, origin->time_ns);
	struct thread *thread = find_thread(decoder, origin);
	if (!thread || !process)
		return;
	process_hold(process);
	process_drop(thread->process);
	thread->process = process;
	thread->samples_itself = false;
	process->thread_count = 1;
	memcpy(thread->name, process->name, sizeof(thread->name));
	advance(decoder, cpu, thread, origin->time_ns);
}

static void take_name(struct perf_decoder *decoder, struct cursor *record)
{
	cursor_u32(record);
	struct thread *thread = map_get_pointer(&decoder->threads, cursor_u32(record));
	if (!thread)
		return;
	snprintf(thread->name, sizeof(thread->name), "%.15s", cursor_text(record));
	run_name_thread(decoder->run, thread->process, thread->tid, thread->name);
}

static void take_fork(struct perf_decoder *decoder, struct thread *parent, int64_t time_ns,
		      struct cursor *record)
{
	int pid = (int)cursor_u32(record);
	cursor_u32(record);
	int tid = (int)cursor_u32(record);
	struct thread *stale = map_get_pointer(&decoder->threads, tid);
	if (stale == parent)
		return;
	repeats_forget(&decoder->repeats, decoder->events, tid);
	if (stale)
		end_thread(decoder, stale, time_ns);
	struct process *process = parent->process;
	if (pid != process->pid)
		process = run_fork(decoder->run, pid, process->pid, time_ns);
	else
		run_time_thread(decoder->run, process, tid, FACT_BIRTH_NS, time_ns);
	begin_thread(decoder, process, tid, parent->name);
}

static void take_preemption(struct perf_decoder *decoder, struct thread *thread,
			    const struct perf_event_header *header, int64_t time_ns)
{
	bool is_switch = header->type == PERF_RECORD_SWITCH;
	if (is_switch)
		waits_switch(decoder->run->waits, thread->process, thread->tid,
			     !(header->misc & PERF_RECORD_MISC_SWITCH_OUT)	  ? SWITCH_IN
			     : header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? SWITCH_PREEMPTED
										  : SWITCH_BLOCKED,
			     time_ns);
	if (is_switch && !(header->misc & PERF_RECORD_MISC_SWITCH_OUT) && thread->preempted_ns &&
	    !pauses_cover(decoder->run->pauses, time_ns, time_ns))
		decoder->queued_ns += time_ns - thread->preempted_ns;
	thread->preempted_ns =
		is_switch && header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? time_ns : 0;
}

/* Without this, a program that never blocks seems to on a busy machine. */
static void note_queueing(const struct perf_decoder *decoder)
{
	if (decoder->run->has_dropped ||
	    decoder->queued_ns < MAX(decoder->run->sampled_ns / 10, 50 * NS_PER_MS))
		return;
	char reason[128];
	snprintf(reason, sizeof(reason),
		 "for at least %.2f s, summed over threads; that counts as waiting",
		 (double)decoder->queued_ns / NS_PER_S);
	writer_note(decoder->run->writer, NOTE_METHOD, 0,
		    "Threads that could run found no free CPU", reason,
		    "use fewer threads, or a quieter machine");
}

static void take_loss(struct perf_decoder *decoder, const struct perf_ring *ring, int64_t count)
{
	decoder->cpus[ring->cpu_position].lost[ring->role] += count;
	decoder->unwritten_losses[ring->role] += count;
}

void perf_decoder_overflow(struct perf_decoder *decoder, const struct perf_ring *ring)
{
	decoder->cpus[ring->cpu_position].is_losing[ring->role] = true;
}

/* A CPU's clock also meets threads that have already reported their end, or that have no pid. */
static bool take_stray(struct perf_decoder *decoder, const struct perf_sample *sample)
{
	const struct perf_origin *origin = &sample->origin;
	if (map_get(&decoder->threads, origin->tid))
		return false;
	struct process *process = run_find_process(decoder->run, (int)origin->pid, INT64_MAX);
	bool is_ending = process && sample->is_in_kernel;
	if (sample->source->role == PERF_RING_SAMPLES && is_ending)
		run_marker_sample(decoder->run, process, (int)origin->tid, origin->time_ns,
				  MARKER_KERNEL, decoder->events->period_ns);
	else if (sample->source->role == PERF_RING_SAMPLES && !origin->tid)
		decoder->foreign_ns += decoder->events->period_ns;
	return is_ending;
}

void perf_decoder_take(struct perf_decoder *decoder, const struct perf_ring *ring,
		       struct cursor record)
{
	const struct perf_events *events = decoder->events;
	unsigned cpu = ring->cpu_position, role = ring->role;
	struct perf_event_header header;
	struct perf_origin origin;
	struct perf_sample sample;
	if (!cursor_read(&record, sizeof(header), &header) || cursor_left(&record) < sizeof(origin))
		return;
	if (header.type != PERF_RECORD_SAMPLE)
		memcpy(&origin, record.end - sizeof(origin), sizeof(origin));
	else if (perf_sample_read(events, header.misc, record, &sample) &&
		 !(is_system_wide(decoder) && take_stray(decoder, &sample)))
		origin = sample.origin;
	else
		return;

	if (header.type == PERF_RECORD_LOST || header.type == PERF_RECORD_THROTTLE) {
		decoder->was_throttled |= header.type == PERF_RECORD_THROTTLE;
		cursor_u64(&record);
		if (header.type == PERF_RECORD_LOST)
			take_loss(decoder, ring, (int64_t)cursor_u64(&record));
		perf_decoder_overflow(decoder, ring);
		return;
	}
	if (decoder->muting.reversals && (int)origin.pid == decoder->own_pid)
		return;
	if (events->may_repeat && repeats_has(&decoder->repeats, events, &origin))
		return;
	if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC)) {
		take_exec(decoder, cpu, &origin, &record);
		return;
	}
	/* A thread's last switch may follow its exit, and must not bring it back. */
	bool is_leaving =
		header.type == PERF_RECORD_SWITCH && (header.misc & PERF_RECORD_MISC_SWITCH_OUT);
	struct thread *thread = is_leaving ? map_get_pointer(&decoder->threads, origin.tid)
					   : find_thread(decoder, &origin);
	if (header.type == PERF_RECORD_SWITCH && !is_leaving)
		decoder->cpus[cpu].running = NULL;
	advance(decoder, cpu, thread, origin.time_ns);
	decoder->cpus[cpu].is_losing[role] = false;
	if (!thread)
		return;
	take_preemption(decoder, thread, &header, origin.time_ns);

	if (header.type == PERF_RECORD_SAMPLE && role == PERF_RING_SAMPLES) {
		take_sample(decoder, cpu, thread, &sample);
	} else if (header.type == PERF_RECORD_SAMPLE && role != PERF_RING_TRACKING) {
		decoder->readers.take(decoder->readers.context, thread->process, &sample);
	} else if (header.type == PERF_RECORD_SAMPLE) {
		take_tick(decoder, cpu, thread, origin.time_ns);
	} else if (is_leaving) {
		write_overdue(decoder, thread, cpu, origin.time_ns);
		decoder->cpus[cpu].running = NULL;
	} else if (header.type == PERF_RECORD_MMAP2) {
		take_mapping(decoder, thread, header.misc, &record);
	} else if (header.type == PERF_RECORD_COMM) {
		take_name(decoder, &record);
	} else if (header.type == PERF_RECORD_FORK) {
		take_fork(decoder, thread, origin.time_ns, &record);
	} else if (header.type == PERF_RECORD_EXIT) {
		end_thread(decoder, thread, origin.time_ns);
	}
}

void perf_decoder_end_round(struct perf_decoder *decoder, int64_t horizon_ns)
{
	struct muting *muting = &decoder->muting;
	if (decoder->events->scope != PERF_SCOPE_NEW)
		return;
	for (unsigned cpu = 0; muting->until_ns == INT64_MAX && cpu < decoder->cpu_count; cpu++)
		advance(decoder, cpu, decoder->cpus[cpu].running, horizon_ns);
	enum muting_change change = muting_decide(muting, horizon_ns);
	muting_apply(decoder->events, change);
	if (change == MUTING_ON && muting->until_ns == INT64_MAX)
		muting->until_ns = run_now_ns(decoder->run);
}

void perf_decoder_flush(struct perf_decoder *decoder, int64_t horizon_ns)
{
	for (unsigned cpu = 0; cpu < decoder->cpu_count; cpu++) {
		struct thread *thread = decoder->cpus[cpu].running;
		advance(decoder, cpu, thread, horizon_ns);
		if (thread)
			write_overdue(decoder, thread, cpu, horizon_ns);
	}
	static const char *const what[PERF_ROLES] = {
		[PERF_RING_SAMPLES] = "CPU samples",
		[PERF_RING_TRACKING] = "records of processes, libraries and context switches",
		[PERF_RING_EVENTS] = "samples of events",
		[PERF_RING_CALLS] = "entries and exits of traced functions",
	};
	for (unsigned role = 0; role < PERF_ROLES; role++) {
		writer_loss(decoder->run->writer, 0, what[role],
			    role == PERF_RING_CALLS
				    ? "the recorder fell behind; trace a rarer function"
				    : "the recorder fell behind; lower -F or raise `ulimit -l`",
			    decoder->unwritten_losses[role]);
		decoder->unwritten_losses[role] = 0;
	}
}

/* The kernel reports a loss with the ring's next record, and the last loss has none. */
static void take_last_loss(struct perf_decoder *decoder, const struct perf_ring *ring)
{
	const struct perf_events *events = decoder->events;
	const struct cpu *cpu = &decoder->cpus[ring->cpu_position];
	if (!cpu->is_losing[ring->role])
		return;
	int64_t lost = 0;
	VEC_FOR(member, &events->members)
		if (&events->rings.items[member->ring] == ring)
			lost += (int64_t)perf_read(member->fd).lost;
	if (events->counts_losses)
		take_loss(decoder, ring, MAX(lost - cpu->lost[ring->role], 0));
	else
		writer_note(decoder->run->writer, NOTE_NOT_MEASURED, 0,
			    "the number of records lost at the very end",
			    "this kernel does not count them", "Linux 6.0 and later do");
}

void perf_decoder_finish(struct perf_decoder *decoder, int64_t horizon_ns)
{
	if (!decoder)
		return;
	VEC_FOR(ring, &decoder->events->rings)
		take_last_loss(decoder, ring);
	perf_decoder_flush(decoder, horizon_ns);
	note_queueing(decoder);
	if (decoder->was_throttled)
		writer_note(decoder->run->writer, NOTE_NOT_MEASURED, 0, "some CPU time",
			    "the kernel throttled sampling", "lower -F");
	if (decoder->foreign_ns > decoder->run->sampled_ns / 100)
		writer_note(decoder->run->writer, NOTE_NOT_MEASURED, 0,
			    "processes outside this container", "they have no pid in it",
			    "record on the host");

	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&decoder->threads, &position));)
		close_thread(decoder, (struct thread *)entry->value, horizon_ns);
	map_deinit(&decoder->threads);
	mem_free(decoder->cpus);
	map_deinit(&decoder->repeats);
	mem_free(decoder);
}
