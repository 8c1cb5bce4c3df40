/*
 * hostile_recording OUT: a small job with every kind of event, in which every name is hostile. Its
 * two ranks are on two hosts and have the same pid. Ranges cross, and a function calls itself.
 */
#include <fcntl.h>

#include "base/io.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "format/wait_keys.h"
#include "format/writer.h"

enum { US = 1000, MS = 1000 * US, START_NS = 1000 * MS, STEP_NS = 20 * MS, STEPS = 8, PID = 700 };

static const char *const names[] = {
	"=cmd|' /C calc'!A0",
	"+1+1",
	"-2+3",
	"@SUM(A1)",
	"a \"quoted\", \\name",
	"two\nlines\r",
	"[u8; 4] (1)",
	"bad\xff\xc3",
	"\033[2J\033]0;x\a",
	"\302\23331m\177",
	"caf\xc3\xa9 </script>%s%n",
	"\t=1",
};

struct rank {
	struct writer *writer;
	int64_t number, process, last_id, stacks[COUNT_OF(names) + 2], kernel;
};

static int64_t name(const struct rank *rank, size_t index)
{
	return writer_text(rank->writer, names[index % COUNT_OF(names)]);
}

/* Every name at once. */
static int64_t worst(const struct rank *rank, const char *kind)
{
	char text[400] = "";
	for (size_t i = 0, used = 0; i <= COUNT_OF(names); i++)
		used += snprintf(text + used, sizeof(text) - used, "%s",
				 i < COUNT_OF(names) ? names[i] : kind);
	return writer_text(rank->writer, text);
}

static int64_t track(const struct rank *rank, struct track_row row)
{
	row.process = rank->process;
	return writer_intern(rank->writer, TABLE_TRACKS, &row);
}

static void fact(const struct rank *rank, int64_t process, int64_t tid, const char *key,
		 int64_t text)
{
	writer_add(rank->writer, TABLE_FACTS,
		   &(struct fact_row){ process, tid, .key = writer_text(rank->writer, key),
				       .text = text });
}

static int64_t span(struct rank *rank, struct track_row where, struct span_row row)
{
	row.track = track(rank, where);
	row.id = ++rank->last_id;
	writer_add(rank->writer, TABLE_SPANS, &row);
	return row.id;
}

static void total(const struct rank *rank, int64_t time_ns, const char *metric, int64_t subject,
		  int64_t value)
{
	writer_add(rank->writer, TABLE_TOTALS,
		   &(struct total_row){ time_ns,
					track(rank, (struct track_row){ TRACK_WAITS, .tid = PID }),
					rank->stacks[2], writer_text(rank->writer, metric), subject,
					value * (1 + rank->number) });
}

static void add_code(struct rank *rank)
{
	struct writer *writer = rank->writer;
	struct module_row module = { MODULE_ELF, .path = worst(rank, "module") };
	for (size_t i = 0; i <= COUNT_OF(names); i++) {
		struct function_row function = { name(rank, i), .file = worst(rank, ".c"),
						 .module = writer_intern(writer, TABLE_MODULES,
									 &module),
						 .line = 10 * (int64_t)(i % COUNT_OF(names) + 1) };
		struct frame_row frame = { .function = writer_intern(writer, TABLE_FUNCTIONS,
								     &function),
					   .line = function.line + 1 };
		rank->stacks[i] = writer_stack(writer, i ? rank->stacks[(i - 1) / 2] : 0,
					       writer_intern(writer, TABLE_FRAMES, &frame));
		writer_add(writer, TABLE_SOURCE_LINES,
			   &(struct source_line_row){ function.module, function.file, frame.line,
						      worst(rank, "source") });
	}
	module.path = writer_text(writer, "/opt/lib/warpline/libwarpline-agent.so");
	struct function_row own = { writer_text(writer, "note_call"),
				    .module = writer_intern(writer, TABLE_MODULES, &module) };
	struct frame_row frame = { .function = writer_intern(writer, TABLE_FUNCTIONS, &own) };
	rank->stacks[COUNT_OF(names) + 1] =
		writer_stack(writer, rank->stacks[0], writer_intern(writer, TABLE_FRAMES, &frame));
	rank->kernel = writer_intern(
		writer, TABLE_FUNCTIONS,
		&(struct function_row){ worst(rank, "kernel"), .flags = FUNCTION_GPU });
}

static void add_mpi(struct rank *rank, int64_t now_ns, int64_t step)
{
	struct writer *writer = rank->writer;
	struct track_row calls = { TRACK_CALLS, .tid = PID,
				   .name = writer_text(writer, MPI_TRACK) };
	for (int is_collective = 0; is_collective < 2; is_collective++) {
		struct span_row call = { now_ns + is_collective * MS - rank->number * 100 * US,
					 .duration_ns = 400 * US + 7,
					 .kind = SPAN_MPI,
					 .stack = rank->stacks[1],
					 .bytes = 64,
					 .peer = is_collective ? 0 : 2 - rank->number };
		call.name = writer_text(writer, is_collective  ? "MPI_Allreduce"
						: rank->number ? "MPI_Recv"
							       : "MPI_Send");
		struct operation_row operation = { call.time_ns,
						   track(rank, calls),
						   call.duration_ns,
						   call.stack,
						   span(rank, calls, call),
						   .name = call.name,
						   .kind = is_collective
								   ? OPERATION_ALL_TO_ALL
								   : OPERATION_SEND + rank->number,
						   .communicator = MPI_COMMUNICATOR_WORLD,
						   .peer = call.peer - 1,
						   .tag = 2,
						   .order = step + 1,
						   .bytes = call.bytes };
		writer_add(writer, TABLE_OPERATIONS, &operation);
	}
}

static void add_step(struct rank *rank, int64_t step)
{
	struct writer *writer = rank->writer;
	int64_t now_ns = START_NS + MS + step * STEP_NS + 123;
	for (int64_t i = 0; i < 10; i++)
		writer_add(
			writer, TABLE_SAMPLES,
			&(struct sample_row){
				now_ns + (i + 1) * MS,
				track(rank, (struct track_row){ TRACK_THREAD, .tid = PID + i % 2 }),
				rank->stacks[(step * 3 + i) % COUNT_OF(rank->stacks)],
				MS - 17 * i });
	for (int64_t i = 0; i < 3; i++)
		span(rank, (struct track_row){ TRACK_RANGES, .tid = PID },
		     (struct span_row){
			     now_ns + i * MS, .duration_ns = (i == 1 ? 5 : 9) * MS + 1, .depth = i,
			     .kind = SPAN_RANGE, .name = name(rank, step + 2 * i),
			     .attributes = writer_attribute_text(writer, 0, names[5], names[8]) });
	int64_t launch = span(
		rank,
		(struct track_row){ TRACK_CALLS, .tid = PID, .name = writer_text(writer, "CUDA") },
		(struct span_row){ now_ns + 3 * MS, .duration_ns = 9 * US, .kind = SPAN_LAUNCH,
				   .name = worst(rank, "launch"), .stack = rank->stacks[4] });
	int64_t work = span(rank, (struct track_row){ TRACK_STREAM, .device = 1, .stream = 7 },
			    (struct span_row){ now_ns + 4 * MS, .duration_ns = 2 * MS + step,
					       .kind = SPAN_KERNEL, .name = worst(rank, "kernel"),
					       .stack = rank->stacks[4], .function = rank->kernel,
					       .cause_ns = now_ns + 3 * MS });
	writer_add(writer, TABLE_LINKS, &(struct link_row){ launch, work, LINK_LAUNCH, false });
	span(rank, (struct track_row){ TRACK_WAITS, .tid = PID },
	     (struct span_row){
		     now_ns + 12 * MS, .duration_ns = (3 + rank->number) * MS, .kind = SPAN_WAIT,
		     .name = writer_text(writer, CAUSE_FILE), .stack = rank->stacks[6],
		     .attributes = writer_attribute_text(writer, 0, ATTRIBUTE_OBJECT, names[8]) });
	add_mpi(rank, now_ns + 17 * MS, step);
	struct track_row counter = { TRACK_COUNTER, .name = worst(rank, "counter"),
				     .unit = name(rank, 8) };
	writer_add(writer, TABLE_COUNTERS,
		   &(struct counter_row){ now_ns, track(rank, counter), 5 * step - 5 });
	total(rank, now_ns, names[8], 0, 1000);
	total(rank, now_ns, TOTAL_READ_BYTES, worst(rank, "file"), 4096);
	total(rank, now_ns, TOTAL_READ_CALLS, worst(rank, "file"), 1);
	total(rank, now_ns, TOTAL_READ_NS, worst(rank, "file"), MS);
	total(rank, now_ns, TOTAL_HEAP_BYTES, 0, 1 << 20);
	total(rank, now_ns, TOTAL_HEAP_CALLS, 0, 2);
}

static void add_rank(struct writer *writer, int64_t number, int64_t *first_clock)
{
	struct rank rank = { writer, number, .last_id = number * 1000 };
	struct clock_row clock = { name(&rank, 8 + number), writer_text(writer, "monotonic") };
	struct process_row process = { writer_intern(writer, TABLE_CLOCKS, &clock), PID,
				       .start_ns = START_NS };
	rank.process = writer_intern(writer, TABLE_PROCESSES, &process);
	if (number) {
		writer_add(writer, TABLE_CLOCK_SYNCS,
			   &(struct clock_sync_row){ process.clock, START_NS, *first_clock,
						     START_NS, 0 });
	} else {
		*first_clock = process.clock;
		fact(&rank, 0, 0, FACT_ARGUMENT, worst(&rank, "command"));
		fact(&rank, 0, 0, FACT_CPU_MODEL, worst(&rank, "cpu"));
		fact(&rank, 0, 0, FACT_GPU "0.name", worst(&rank, "gpu"));
	}
	fact(&rank, rank.process, 0, FACT_NAME, worst(&rank, "process"));
	fact(&rank, rank.process, 0, FACT_COMMAND, worst(&rank, "command"));
	fact(&rank, rank.process, PID + 1, FACT_NAME, worst(&rank, "thread"));
	writer_fact(writer, rank.process, FACT_MPI_RANK, NULL, number);
	writer_fact(writer, rank.process, FACT_MPI_SIZE, NULL, 2);
	writer_fact(writer, rank.process, FACT_MPI_LIBRARY, names[8], 0);
	writer_fact(writer, rank.process, FACT_MPI_INIT_NS, NULL, START_NS);
	writer_fact(writer, rank.process, FACT_MPI_FINALIZE_NS, NULL,
		    START_NS + (STEPS + 1) * STEP_NS);
	add_code(&rank);
	for (int64_t step = 0; step < STEPS; step++)
		add_step(&rank, step);
}

static struct err *write_job(const char *path)
{
	struct sink *sink = NULL;
	struct writer *writer = NULL;
	TRY(sink_open(io_open(path, O_WRONLY | O_CREAT | O_TRUNC), path, &sink));
	TRY(writer_new(sink, &writer));
	char event[64];
	snprintf(event, sizeof(event), FACT_EVENT "%s", names[8]);
	int64_t first_clock = 0;
	writer_fact(writer, 0, FACT_START_NS, NULL, START_NS);
	writer_fact(writer, 0, FACT_MPI_MODE, "trace", 0);
	writer_fact(writer, 0, FACT_WAITS, NULL, 1);
	writer_fact(writer, 0, FACT_IO, NULL, 1);
	writer_fact(writer, 0, FACT_HEAP, NULL, 1 << 19);
	writer_fact(writer, 0, event, NULL, EVENT_SAMPLED);
	writer_note(writer, NOTE_NOT_MEASURED, 0, names[8], names[5], names[9]);
	writer_loss(writer, 0, names[8], names[9], 1);
	add_rank(writer, 0, &first_clock);
	add_rank(writer, 1, &first_clock);
	writer_fact(writer, 0, FACT_END_NS, NULL, START_NS + (STEPS + 1) * STEP_NS);
	writer_free(writer);
	return sink_close(sink);
}

int main(int argc, char **argv)
{
	AUTO(err_release)
	struct err *err = argc == 2 ? write_job(argv[1]) : err_new(ERR_USAGE, "OUT is missing");
	if (err)
		fprintf(stderr, "hostile_recording: %s\n", err_message(err));
	return err != NULL;
}
