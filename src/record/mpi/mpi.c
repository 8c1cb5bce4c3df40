#include "record/mpi/mpi.h"

#include <stdio.h>

#include "base/mem.h"
#include "format/mpi_keys.h"
#include "record/guest/guest.h"
#include "record/mpi/calls.h"

struct rank {
	struct run *run;
	struct process *process;
	struct mpi_calls *calls;
	int64_t unreadable;
};

static void *open_rank(struct run *run, struct guest *guest)
{
	AUTO(mem_release) struct rank *rank = mem_alloc(1, sizeof(*rank));
	if (!rank)
		return NULL;
	*rank = (struct rank){ run, guest_process(guest), .calls = mpi_calls_new(run, guest) };
	return rank->calls ? TAKE(rank) : NULL;
}

static void write_fact(struct rank *rank, const char *key, const char *text, int64_t number)
{
	writer_fact(rank->run->writer, run_process_id(rank->run, rank->process), key, text, number);
}

static bool has_cpu(const struct message_mpi_rank *message, size_t cpu)
{
	return cpu < 8 * sizeof(message->cpus) && (message->cpus[cpu / 64] >> cpu % 64 & 1);
}

static void write_cpus(struct rank *rank, const struct message_mpi_rank *message)
{
	AUTO(vec_deinit) struct bytes list = { 0 };
	int64_t count = 0;
	for (size_t cpu = 0; cpu < 8 * sizeof(message->cpus); cpu++) {
		if (!has_cpu(message, cpu))
			continue;
		bool continues = count++ && has_cpu(message, cpu - 1);
		if (continues && has_cpu(message, cpu + 1))
			continue;
		char text[16];
		int length = snprintf(text, sizeof(text), "%c%zu", continues ? '-' : ',', cpu);
		run_check(rank->run, vec_append(&list, text, length));
	}
	if (list.count && run_check(rank->run, vec_push(&list, 0)))
		write_fact(rank, FACT_MPI_CPUS, (const char *)list.items + 1, count);
}

static bool introduce(struct rank *rank, struct cursor payload)
{
	static const char *const levels[] = { "single", "funneled", "serialized", "multiple" };
	struct message_mpi_rank message;
	cursor_read(&payload, sizeof(message), &message);
	const char *library = cursor_text(&payload);
	if (payload.failed || message.rank < 0 || message.rank >= message.size ||
	    message.thread_level >= COUNT_OF(levels) || !guest_is_plausible(message.time_ns))
		return false;
	struct run *run = rank->run;
	writer_pack_aside(run->writer);
	if (!run->mpi_ranks++)
		writer_fact(run->writer, 0, FACT_MPI_MODE, run->is_summary ? "summary" : "trace",
			    0);
	write_fact(rank, FACT_MPI_RANK, NULL, message.rank);
	write_fact(rank, FACT_MPI_SIZE, NULL, message.size);
	write_fact(rank, FACT_MPI_LIBRARY, library, 0);
	write_fact(rank, FACT_MPI_THREAD_LEVEL, levels[message.thread_level], 0);
	write_fact(rank, FACT_MPI_INIT_NS, NULL, message.time_ns);
	write_cpus(rank, &message);
	return true;
}

static bool note_end(struct rank *rank, struct cursor payload)
{
	struct message_mpi_end message;
	if (!cursor_read(&payload, sizeof(message), &message) ||
	    !guest_is_plausible(message.time_ns))
		return false;
	if (message.is_abort)
		write_fact(rank, FACT_MPI_ABORT, NULL, message.code);
	else
		write_fact(rank, FACT_MPI_FINALIZE_NS, NULL, message.time_ns);
	write_fact(rank, FACT_MPI_PEAK_BYTES, NULL, message.peak_bytes);
	return true;
}

static void take_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	struct rank *rank = state;
	if (type == MESSAGE_MPI_CALL)
		rank->unreadable += !mpi_calls_add(rank->calls, tid, payload);
	else if (type == MESSAGE_MPI_ENTER)
		rank->unreadable += !mpi_calls_enter(rank->calls, tid, payload);
	else if (type == MESSAGE_MPI_RANK)
		rank->unreadable += !introduce(rank, payload);
	else
		rank->unreadable += type != MESSAGE_MPI_END || !note_end(rank, payload);
}

static void settle(void *state, int64_t now_ns)
{
	(void)now_ns;
	mpi_calls_renew(((struct rank *)state)->calls);
}

static void close_rank(void *state)
{
	struct rank *rank = state;
	mpi_calls_free(rank->calls);
	writer_loss(rank->run->writer, run_process_id(rank->run, rank->process), "MPI calls",
		    "their records were damaged", rank->unreadable);
	mem_free(rank);
}

const struct runtime mpi_runtime = {
	.message_base = MESSAGE_BASE_MPI,
	.open = open_rank,
	.message = take_message,
	.settle = settle,
	.close = close_rank,
};
