#include "record/guest/guest.h"

#include "base/clock.h"
#include "base/mem.h"
#include "format/keys.h"
#include "record/cuda/cuda.h"
#include "record/guest/stream.h"
#include "record/mpi/mpi.h"
#include "record/nccl/nccl.h"
#include "record/opencl/opencl.h"
#include "record/openmp/openmp.h"
#include "record/trace/calls.h"
#include "record/waits/waits.h"

static const struct runtime *const runtimes[GUEST_MAX_RUNTIMES] = {
	&cuda_runtime,	 &mpi_runtime,	  &waits_runtime, &heap_runtime,
	&openmp_runtime, &opencl_runtime, &nccl_runtime,  &trace_runtime,
};

struct guest *guest_new(struct run *run, struct process *process)
{
	struct guest *guest = mem_alloc(1, sizeof(*guest));
	if (!guest) {
		run_check(run, err_no_memory());
		return NULL;
	}
	guest->run = run;
	guest->process = process_hold(process);
	return guest;
}

void guest_free(struct guest *guest, int64_t now_ns)
{
	for (size_t i = 0; i < GUEST_MAX_RUNTIMES && runtimes[i]; i++)
		if (guest->runtime_states[i])
			runtimes[i]->close(guest->runtime_states[i]);

	/* An ending that was followed by samples was an `exec` that failed, or a slow exit. */
	int64_t end_ns =
		guest->ending_ns >= MAX(guest->sampled_at_ns, 1) ? guest->ending_ns : now_ns;
	if (!guest->was_replaced) {
		int64_t age_ns = end_ns - guest->process->start_ns;
		if (!guest->run->has_dropped || age_ns < NS_PER_S)
			guest_reconcile(guest, end_ns);
		/* The command itself has no parent here; whoever waits for it knows its end. */
		if (guest->is_dead && guest->is_watched && guest->process->parent_pid)
			run_exit(guest->run, guest->process, end_ns);
	}

	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&guest->streams, &position));)
		stream_free((struct stream *)entry->value);
	map_deinit(&guest->streams);
	vec_deinit(&guest->space);
	process_drop(guest->process);
	mem_free(guest->command);
	mem_free(guest);
}

struct process *guest_process(const struct guest *guest)
{
	return guest->process;
}

int64_t guest_end_ns(const struct guest *guest)
{
	bool has_ending = guest->ending_ns >= MAX(guest->sampled_at_ns, 1);
	return has_ending ? guest->ending_ns : run_now_ns(guest->run);
}

int64_t guest_stack(struct guest *guest, uint32_t number)
{
	const struct stream *stream = map_get_pointer(&guest->streams, number >> MESSAGE_SLOT_BITS);
	return stream ? stream_stack(stream, number) : 0;
}

int64_t guest_frame(struct guest *guest, uint64_t address)
{
	const struct address_space *space =
		address_space_find(&guest->space, address) ? &guest->space : &guest->process->space;
	if (!address_space_find(space, address))
		return 0;
	int64_t stack =
		run_stack(guest->run, space, &(struct raw_stack){ .pcs = &address, .count = 1 });
	return writer_stack_row(guest->run->writer, stack).frame;
}

void guest_set_command(struct guest *guest, const char *command)
{
	mem_free(guest->command);
	guest->command = mem_strdup(command);
	writer_fact(guest->run->writer, run_process_id(guest->run, guest->process), FACT_COMMAND,
		    command, 0);
}

void guest_reconcile(struct guest *guest, int64_t time_ns)
{
	int64_t missing_ns = guest->cpu_ns - guest->accounted_ns;
	missing_ns -= missing_ns % NS_PER_US;
	if (missing_ns <= 0)
		return;
	run_marker_sample(guest->run, guest->process, guest->process->pid, time_ns,
			  MARKER_NOT_SAMPLED, missing_ns);
	guest->accounted_ns += missing_ns;
}

void guest_watch(struct guest *guest, int64_t now_ns)
{
	clockid_t clock;
	struct timespec used;
	if (clock_getcpuclockid(guest->process->pid, &clock) != 0 ||
	    clock_gettime(clock, &used) != 0) {
		guest->is_dead = true;
		return;
	}
	/* After an ending, the clock may already be that of the next image. */
	if (!guest->reads_cpu_time || guest->ending_ns >= MAX(guest->sampled_at_ns, 1))
		return;
	guest->cpu_ns = used.tv_sec * NS_PER_S + used.tv_nsec;
	if (guest->is_absent)
		guest_reconcile(guest, now_ns);
}

void guest_settle(struct guest *guest, int64_t now_ns)
{
	for (size_t i = 0; i < GUEST_MAX_RUNTIMES && runtimes[i]; i++)
		if (guest->runtime_states[i])
			runtimes[i]->settle(guest->runtime_states[i], now_ns);
}

bool guest_write_note(struct run *run, struct process *process, struct cursor payload)
{
	uint32_t kind = cursor_u32(&payload);
	const char *subject = cursor_text(&payload);
	const char *reason = cursor_text(&payload);
	const char *remedy = cursor_text(&payload);
	if (payload.failed || (kind != NOTE_NOT_MEASURED && kind != NOTE_METHOD))
		return false;
	writer_note(run->writer, kind, run_process_id(run, process), subject, reason, remedy);
	return true;
}

static bool deliver_to_runtime(struct guest *guest, int tid, uint32_t type, struct cursor payload)
{
	for (size_t i = 0; i < GUEST_MAX_RUNTIMES && runtimes[i]; i++) {
		if (type - runtimes[i]->message_base >= MESSAGE_RANGE)
			continue;
		void **state = &guest->runtime_states[i];
		if (!*state)
			*state = runtimes[i]->open(guest->run, guest);
		if (run_check(guest->run, *state ? NULL : err_no_memory()))
			runtimes[i]->message(*state, tid, type, payload);
		return true;
	}
	return false;
}

static bool deliver_to_stream(struct guest *guest, struct ring_source source, uint32_t type,
			      struct cursor payload)
{
	uint32_t key = source.ring << MESSAGE_SLOT_BITS >> MESSAGE_SLOT_BITS;
	struct stream *stream = map_get_pointer(&guest->streams, key);
	if (type == MESSAGE_RING_END) {
		map_remove(&guest->streams, key);
		stream_free(stream);
		return true;
	}
	if (!stream) {
		stream = stream_new();
		struct err *err =
			stream ? map_put_pointer(&guest->streams, key, stream) : err_no_memory();
		if (!run_check(guest->run, err)) {
			stream_free(stream);
			return true;
		}
	}
	return stream_deliver(stream, guest, source.tid, type, payload);
}

static bool note_ending(struct guest *guest, struct cursor payload)
{
	struct message_ending ending;
	if (!cursor_read(&payload, sizeof(ending), &ending) ||
	    !guest_is_plausible(ending.time_ns) || !guest_is_plausible(ending.cpu_ns))
		return false;
	guest->ending_ns = ending.time_ns;
	guest->cpu_ns = ending.cpu_ns;
	return true;
}

bool guest_deliver(struct guest *guest, struct ring_source source, uint32_t type,
		   struct cursor payload)
{
	switch (type) {
	case MESSAGE_COMMAND:
		guest_set_command(guest, cursor_text(&payload));
		return !payload.failed;
	case MESSAGE_ENDING:
		return note_ending(guest, payload);
	case MESSAGE_NOTE:
		return guest_write_note(guest->run, guest->process, payload);
	case MESSAGE_MAPPING ... MESSAGE_PYTHON_FRAME:
		return deliver_to_stream(guest, source, type, payload);
	default:
		return deliver_to_runtime(guest, source.tid, type, payload);
	}
}
