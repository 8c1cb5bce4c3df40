/*
 * synthesize EVENTS OUT: makes up a training job of exactly that many spans, samples and counter
 * values. Each of 8 ranks has a GPU with 4 streams, 2 threads that launch kernels from nested
 * ranges, and 4 that load data. OUT is a recording; if it ends in .json, a Chrome trace in the
 * manner of torch.profiler, with samples as instants. The same arguments give the same events.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/keys.h"
#include "format/writer.h"

enum { RANKS = 8, THREADS = 6, LAUNCHING_THREADS = 2, STREAMS = 4, COUNTERS = 2 };
enum {
	LAYERS = 24,
	OPERATORS = 60,
	KERNELS = 200,
	FUNCTIONS = 400,
	STACKS = 2000,
	SAMPLE_HZ = 4000
};

#define START_NS NS_PER_S

struct name {
	char text[48];
	int64_t id;
};

struct track {
	struct track_row row;
	int64_t id, pid;
	int64_t now_ns; /* how far it has come */
};

struct thread {
	struct track samples, calls, ranges;
};

struct rank {
	struct thread threads[THREADS];
	struct track streams[STREAMS], counters[COUNTERS];
	int64_t memory_bytes, last_work;
};

struct job {
	struct writer *writer; /* one of these two */
	FILE *json;
	int64_t events_left, last_id, end_ns;
	uint64_t random;
	struct rank ranks[RANKS];
	struct name layers[LAYERS], operators[OPERATORS], kernels[KERNELS], launch, copy_call, copy,
		sync, passes[LAUNCHING_THREADS], batch, decode, counters[COUNTERS];
	int64_t stacks[STACKS], functions[KERNELS], shapes[KERNELS], copy_attributes;
};

static int64_t below(struct job *job, int64_t limit)
{
	return (int64_t)(hash_u64(++job->random) % (uint64_t)limit);
}

/* Small numbers are the likelier, as hot code is. */
static int64_t skewed(struct job *job, int64_t limit)
{
	return below(job, 1 + below(job, 1 + below(job, limit)));
}

static bool spend(struct job *job, int64_t end_ns)
{
	if (job->events_left <= 0)
		return false;
	job->events_left--;
	job->end_ns = MAX(job->end_ns, end_ns);
	return true;
}

static void start_json(const struct job *job, const char *phase, const struct track *track,
		       const char *name, int64_t time_ns)
{
	bool is_stream = track->row.kind == TRACK_STREAM;
	fprintf(job->json,
		"{\"ph\":\"%s\",\"name\":\"%s\",\"pid\":%" PRId64 ",\"tid\":%" PRId64
		",\"ts\":%" PRId64 ".%03" PRId64,
		phase, name, is_stream ? track->row.device - 1 : track->pid,
		is_stream ? track->row.stream : track->row.tid, time_ns / 1000, time_ns % 1000);
}

static void end_json(const struct job *job)
{
	fputs(job->events_left ? "},\n" : "}\n", job->json);
}

/* `call` is the id of the call that queued it, or that it is. */
static void put_span(struct job *job, const struct track *track, const struct name *name,
		     struct span_row span, int64_t call)
{
	if (!spend(job, span.time_ns + span.duration_ns))
		return;
	if (job->writer) {
		span.track = track->id;
		span.name = name->id;
		writer_add(job->writer, TABLE_SPANS, &span);
		if (span_is_on_device(span.kind))
			writer_add(job->writer, TABLE_LINKS,
				   &(struct link_row){ call, span.id, LINK_LAUNCH, false });
		return;
	}
	start_json(job, "X", track, name->text, span.time_ns);
	fprintf(job->json, ",\"dur\":%" PRId64 ".%03" PRId64 ",\"cat\":\"%s\"",
		span.duration_ns / 1000, span.duration_ns % 1000,
		span.kind == SPAN_RANGE	   ? "cpu_op"
		: span.kind == SPAN_KERNEL ? "kernel"
		: span.kind == SPAN_COPY   ? "gpu_memcpy"
					   : "cuda_runtime");
	if (call)
		fprintf(job->json, ",\"args\":{\"correlation\":%" PRId64 "%s}", call,
			span.kind == SPAN_KERNEL ? ",\"grid\":[1024,1,1],\"block\":[256,1,1]" : "");
	end_json(job);
}

static void put_counter(struct job *job, struct rank *rank, int which, int64_t time_ns,
			int64_t value)
{
	struct track *track = &rank->counters[which];
	if (time_ns <= track->now_ns || !spend(job, time_ns))
		return;
	track->now_ns = time_ns;
	if (job->writer) {
		writer_add(job->writer, TABLE_COUNTERS,
			   &(struct counter_row){ time_ns, track->id, value });
		return;
	}
	start_json(job, "C", track, job->counters[which].text, time_ns);
	fprintf(job->json, ",\"args\":{\"value\":%" PRId64 "}", value);
	end_json(job);
}

/* The thread runs for that long, and is sampled. */
static void compute(struct job *job, struct thread *thread, int64_t duration_ns)
{
	const int64_t period_ns = NS_PER_S / SAMPLE_HZ;
	struct track *track = &thread->samples;
	thread->ranges.now_ns += duration_ns;
	while (track->now_ns + period_ns <= thread->ranges.now_ns &&
	       spend(job, track->now_ns += period_ns)) {
		int64_t stack = job->stacks[skewed(job, STACKS)];
		if (job->writer) {
			writer_add(
				job->writer, TABLE_SAMPLES,
				&(struct sample_row){ track->now_ns, track->id, stack, period_ns });
		} else {
			start_json(job, "i", track, "sample", track->now_ns);
			end_json(job);
		}
	}
}

static void wait_until(struct thread *thread, int64_t time_ns)
{
	int64_t wait_ns = MAX(time_ns - thread->ranges.now_ns, 0);
	thread->ranges.now_ns += wait_ns;
	thread->samples.now_ns += wait_ns;
}

static void end_range(struct job *job, struct thread *thread, const struct name *name,
		      int64_t start_ns, int depth)
{
	compute(job, thread, 200 + below(job, 1500));
	put_span(job, &thread->ranges, name,
		 (struct span_row){ start_ns, .duration_ns = thread->ranges.now_ns - start_ns,
				    .depth = depth, .kind = SPAN_RANGE },
		 0);
	compute(job, thread, 100 + below(job, 3000));
}

static void launch(struct job *job, struct rank *rank, struct thread *thread, int64_t kernel)
{
	bool is_copy = below(job, 40) == 0;
	struct span_row call = { thread->ranges.now_ns, .duration_ns = 3000 + skewed(job, 12000),
				 .kind = is_copy ? SPAN_TRANSFER : SPAN_LAUNCH,
				 .stack = job->stacks[kernel], .id = ++job->last_id };
	put_span(job, &thread->calls, is_copy ? &job->copy_call : &job->launch, call, call.id);
	compute(job, thread, call.duration_ns);

	struct track *stream = &rank->streams[is_copy ? STREAMS - 1 : skewed(job, STREAMS)];
	int64_t usual_ns =
		1500 + (int64_t)(hash_u64(kernel + 1) % 130) * (kernel % 17 ? 200 : 1500);
	struct span_row work = {
		.time_ns = MAX(stream->now_ns + 800, thread->ranges.now_ns + below(job, 4000)),
		.duration_ns = usual_ns + below(job, usual_ns / 8),
		.kind = is_copy ? SPAN_COPY : SPAN_KERNEL,
		.stack = call.stack,
		.id = rank->last_work = ++job->last_id,
		.bytes = is_copy ? usual_ns * 16 : 0,
		.attributes = is_copy ? job->copy_attributes : job->shapes[kernel],
		.function = is_copy ? 0 : job->functions[kernel],
		.cause_ns = call.time_ns,
	};
	put_span(job, stream, is_copy ? &job->copy : &job->kernels[kernel], work, call.id);
	stream->now_ns = work.time_ns + work.duration_ns;
	if (below(job, 8) == 0) {
		rank->memory_bytes =
			MAX(rank->memory_bytes + (below(job, 64) - 32) * (1 << 20), 1 << 30);
		put_counter(job, rank, 0, call.time_ns, rank->memory_bytes);
	}
}

static void run_layer(struct job *job, struct rank *rank, struct thread *thread, int layer)
{
	enum { MAX_NESTING = 4 };
	int64_t start_ns = thread->ranges.now_ns, starts_ns[MAX_NESTING];
	for (int64_t left = 4 + below(job, 8); left > 0; left--) {
		int64_t operation = skewed(job, OPERATORS - MAX_NESTING);
		int nesting = 1 + (int)(operation % MAX_NESTING);
		for (int i = 0; i < nesting; i++) {
			compute(job, thread, 300 + below(job, 2500));
			starts_ns[i] = thread->ranges.now_ns;
		}
		compute(job, thread, 500 + below(job, 4000));
		for (int64_t i = 0; i <= operation % 3; i++)
			launch(job, rank, thread, (operation * 3 + i + layer % 3) % KERNELS);
		for (int i = nesting; i-- > 0;)
			end_range(job, thread, &job->operators[operation + i], starts_ns[i], 2 + i);
	}
	end_range(job, thread, &job->layers[layer], start_ns, 1);
}

static void run_pass(struct job *job, struct rank *rank, int number)
{
	struct thread *thread = &rank->threads[number];
	int64_t start_ns = thread->ranges.now_ns;
	for (int layer = 0; layer < LAYERS; layer++) {
		compute(job, thread, 1000);
		run_layer(job, rank, thread, layer);
	}
	struct span_row sync = { thread->ranges.now_ns, .kind = SPAN_SYNC, .stack = job->stacks[0],
				 .id = ++job->last_id };
	for (int i = 0; i < STREAMS; i++)
		wait_until(thread, rank->streams[i].now_ns);
	compute(job, thread, 2000);
	sync.duration_ns = thread->ranges.now_ns - sync.time_ns;
	if (job->writer && job->events_left)
		writer_add(job->writer, TABLE_LINKS,
			   &(struct link_row){ rank->last_work, sync.id, LINK_SYNC, false });
	put_span(job, &thread->calls, &job->sync, sync, sync.id);
	end_range(job, thread, &job->passes[number], start_ns, 0);
}

static void load_batch(struct job *job, struct rank *rank, struct thread *thread)
{
	int64_t start_ns = thread->ranges.now_ns;
	for (int i = 0; i < 32; i++) {
		compute(job, thread, 5000);
		int64_t item_ns = thread->ranges.now_ns;
		compute(job, thread, 100000 + skewed(job, 900000));
		end_range(job, thread, &job->decode, item_ns, 1);
	}
	end_range(job, thread, &job->batch, start_ns, 0);
	put_counter(job, rank, 1, thread->ranges.now_ns, below(job, 8));
	wait_until(thread, thread->ranges.now_ns + below(job, 20 * NS_PER_MS));
}

/* The two passes take turns, and all ranks meet after each step. Some steps stall. */
static void run_job(struct job *job)
{
	for (int64_t now_ns = START_NS; job->events_left > 0;) {
		int64_t step_ns = now_ns + (below(job, 50) ? 0 : below(job, 200 * NS_PER_MS));
		for (struct rank *rank = job->ranks; rank < job->ranks + RANKS; rank++) {
			int64_t turn_ns = step_ns;
			for (int i = 0; i < LAUNCHING_THREADS; i++) {
				wait_until(&rank->threads[i], turn_ns);
				run_pass(job, rank, i);
				turn_ns = rank->threads[i].ranges.now_ns;
			}
			for (int i = LAUNCHING_THREADS; i < THREADS; i++)
				while (rank->threads[i].ranges.now_ns < turn_ns)
					load_batch(job, rank, &rank->threads[i]);
			now_ns = MAX(now_ns, turn_ns);
		}
	}
}

/* A `number` that is not negative follows the stem. */
static void set_name(struct job *job, struct name *name, const char *stem, int number)
{
	snprintf(name->text, sizeof(name->text), number < 0 ? "%s" : "%s_%d", stem, number);
	name->id = job->writer ? writer_text(job->writer, name->text) : 0;
}

static void make_names(struct job *job)
{
	static const char *const verbs[] = { "gemm", "softmax", "layer_norm", "gelu",
					     "add",  "dropout", "reduce" };
	for (int i = 0; i < LAYERS; i++)
		set_name(job, &job->layers[i], "layer", i);
	for (int i = 0; i < OPERATORS; i++)
		set_name(job, &job->operators[i], verbs[i % COUNT_OF(verbs)], i);
	for (int i = 0; i < KERNELS; i++) {
		char stem[32];
		snprintf(stem, sizeof(stem), "%s_kernel", verbs[i / 3 % COUNT_OF(verbs)]);
		set_name(job, &job->kernels[i], stem, i);
	}
	set_name(job, &job->launch, "cudaLaunchKernel", -1);
	set_name(job, &job->copy_call, "cudaMemcpyAsync", -1);
	set_name(job, &job->copy, "Copy HtoD", -1);
	set_name(job, &job->sync, "cudaDeviceSynchronize", -1);
	set_name(job, &job->passes[0], "forward", -1);
	set_name(job, &job->passes[1], "backward", -1);
	set_name(job, &job->batch, "load batch", -1);
	set_name(job, &job->decode, "decode", -1);
	set_name(job, &job->counters[0], "GPU memory", -1);
	set_name(job, &job->counters[1], "Batches ready", -1);
}

/* Stacks are made in both forms of output, so that both draw the same random numbers. */
static void make_code(struct job *job)
{
	struct writer *writer = job->writer;
	for (int i = 0; i < STACKS; i++) {
		int64_t parent = i ? job->stacks[i / 2 + below(job, i - i / 2)] : 0;
		struct name name;
		set_name(job, &name, i ? "function" : "main", i ? (int)below(job, FUNCTIONS) : -1);
		if (!writer)
			continue;
		struct function_row function = { .name = name.id };
		struct frame_row frame = { .function = writer_intern(writer, TABLE_FUNCTIONS,
								     &function) };
		job->stacks[i] =
			writer_stack(writer, parent, writer_intern(writer, TABLE_FRAMES, &frame));
	}
	for (int i = 0; writer && i < KERNELS; i++) {
		struct module_row module = { .kind = MODULE_GPU,
					     .path = writer_text(writer, "[GPU]") };
		struct function_row function = { .name = job->kernels[i].id,
						 .module = writer_intern(writer, TABLE_MODULES,
									 &module),
						 .flags = FUNCTION_GPU };
		job->functions[i] = writer_intern(writer, TABLE_FUNCTIONS, &function);
		static const char *const keys[] = { ATTRIBUTE_BLOCK_Z, ATTRIBUTE_BLOCK_Y,
						    ATTRIBUTE_GRID_Z,  ATTRIBUTE_GRID_Y,
						    ATTRIBUTE_BLOCK_X, ATTRIBUTE_GRID_X };
		const int64_t numbers[] = { 1, 1, 1, 1, 256, 64 << i % 6 };
		for (size_t j = 0; j < COUNT_OF(keys); j++)
			job->shapes[i] = writer_attribute_number(writer, job->shapes[i], keys[j],
								 numbers[j]);
	}
	if (writer)
		job->copy_attributes =
			writer_attribute_text(writer, 0, ATTRIBUTE_DIRECTION, "HtoD");
}

static struct track make_track(struct job *job, int64_t pid, struct track_row row)
{
	struct track track = { row, .pid = pid, .now_ns = START_NS };
	if (job->writer)
		track.id = writer_intern(job->writer, TABLE_TRACKS, &row);
	return track;
}

static void name_task(struct job *job, int64_t process, int64_t tid, const char *stem, int number)
{
	struct name name;
	set_name(job, &name, stem, number);
	if (job->writer)
		writer_add(job->writer, TABLE_FACTS,
			   &(struct fact_row){ process, tid,
					       .key = writer_text(job->writer, FACT_NAME),
					       .text = name.id });
}

static void make_rank(struct job *job, int number)
{
	struct rank *rank = &job->ranks[number];
	struct writer *writer = job->writer;
	int64_t pid = 1000 + 100 * (int64_t)number, process = 0, cuda = 0, bytes = 0;
	if (writer) {
		struct clock_row clock = { .name = writer_text(writer, "monotonic") };
		struct process_row row = { writer_intern(writer, TABLE_CLOCKS, &clock), pid,
					   .start_ns = START_NS };
		process = writer_intern(writer, TABLE_PROCESSES, &row);
		cuda = writer_text(writer, "CUDA");
		bytes = writer_text(writer, "bytes");
	}
	name_task(job, process, 0, "rank", number);
	for (int i = 0; i < THREADS; i++) {
		struct thread *thread = &rank->threads[i];
		name_task(job, process, pid + i, i < LAUNCHING_THREADS ? "trainer" : "loader", i);
		thread->samples = make_track(
			job, pid, (struct track_row){ TRACK_THREAD, process, .tid = pid + i });
		thread->ranges = make_track(
			job, pid, (struct track_row){ TRACK_RANGES, process, .tid = pid + i });
		thread->calls = make_track(
			job, pid,
			(struct track_row){ TRACK_CALLS, process, .tid = pid + i, .name = cuda });
	}
	for (int i = 0; i < STREAMS; i++)
		rank->streams[i] =
			make_track(job, pid,
				   (struct track_row){ TRACK_STREAM, process, .device = 1 + number,
						       .stream = 7 + i });
	for (int i = 0; i < COUNTERS; i++)
		rank->counters[i] = make_track(job, pid,
					       (struct track_row){ TRACK_COUNTER, process,
								   .name = job->counters[i].id,
								   .unit = i ? 0 : bytes });
}

static void make_job(struct job *job)
{
	make_names(job);
	make_code(job);
	for (int i = 0; i < RANKS; i++)
		make_rank(job, i);
	run_job(job);
}

static struct err *write_json(struct job *job, const char *path)
{
	if (!(job->json = fopen(path, "we")))
		return err_os(errno, "cannot create %s", path);
	fputs("{\"traceName\":\"synthetic\",\"traceEvents\":[\n", job->json);
	make_job(job);
	fputs("]}\n", job->json);
	bool has_failed = ferror(job->json);
	return fclose(job->json) != 0 || has_failed ? err_os(errno, "cannot write %s", path) : NULL;
}

static struct err *write_recording(struct job *job, const char *path)
{
	int fd = io_open(path, O_WRONLY | O_CREAT | O_TRUNC);
	if (fd < 0)
		return err_os(errno, "cannot create %s", path);
	struct sink *sink = NULL;
	TRY(sink_open(fd, path, &sink));
	sink_fail(sink, writer_new(sink, &job->writer));
	if (job->writer) {
		writer_fact(job->writer, 0, FACT_ARGUMENT, "synthetic", 0);
		writer_fact(job->writer, 0, FACT_START_NS, NULL, START_NS);
		writer_note(job->writer, NOTE_METHOD, 0, "this recording is synthetic",
			    "a benchmark made up every event", NULL);
		make_job(job);
		writer_fact(job->writer, 0, FACT_END_NS, NULL, job->end_ns);
	}
	writer_free(job->writer);
	return sink_close(sink);
}

int main(int argc, char **argv)
{
	static struct job job;
	job.events_left = argc == 3 ? strtoll(argv[1], NULL, 10) : 0;
	if (job.events_left <= 0) {
		fputs("Usage: synthesize EVENTS OUT.wl|OUT.json\n", stderr);
		return 2;
	}
	const char *ending = strrchr(argv[2], '.');
	AUTO(err_release)
	struct err *err = ending && strcmp(ending, ".json") == 0 ? write_json(&job, argv[2])
								 : write_recording(&job, argv[2]);
	if (err)
		fprintf(stderr, "synthesize: %s\n", err_message(err));
	return err != NULL;
}
