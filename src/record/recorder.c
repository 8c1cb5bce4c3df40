#include "record/recorder.h"

#include <malloc.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/keys.h"
#include "record/cuda/survey.h"
#include "record/launch.h"
#include "record/perf/drain.h"
#include "record/provenance.h"

#define FLUSH_INTERVAL_NS (700 * NS_PER_MS)

enum { POLL_SIGNALS, POLL_ENDED, POLL_RINGS };

struct recorder {
	const struct recorder_options *options;
	struct launch launch;
	struct run run;
	struct guests *guests;
	struct survey survey;
	struct perf_events events;
	struct perf_decoder *decoder; /* NULL if the agent samples */
	struct process *command;      /* held */
};

static int64_t timeval_ns(struct timeval time)
{
	return time.tv_sec * NS_PER_S + time.tv_usec * NS_PER_US;
}

static struct err *choose_sampler(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct writer *writer = recorder->run.writer;
	if (options->sampler != USE_AGENT) {
		enum perf_clock clock = options->sampler == USE_CYCLES	? PERF_CLOCK_CYCLES
					: options->sampler == USE_CLOCK ? PERF_CLOCK_SOFTWARE
									: PERF_CLOCK_BEST;
		AUTO(err_release)
		struct err *refusal =
			perf_events_open(clock, options->frequency_hz, &recorder->events);
		if (!refusal) {
			writer_fact(writer, 0, FACT_SAMPLER,
				    recorder->events.uses_cycles ? SAMPLER_CYCLES : SAMPLER_CLOCK,
				    options->frequency_hz);
			writer_fact(writer, 0, FACT_KERNEL_SAMPLED, NULL,
				    recorder->events.sees_kernel);
			return perf_decoder_new(&recorder->run, &recorder->events,
						&recorder->decoder);
		}
		if (options->sampler != USE_BEST)
			return err_wrap(TAKE(refusal), "the sampler that was asked for cannot run");
		writer_note(writer, NOTE_METHOD, 0, "The agent's sampler took the CPU samples",
			    err_message(refusal), perf_events_remedy(refusal));
	}
	writer_fact(writer, 0, FACT_SAMPLER, SAMPLER_AGENT, options->frequency_hz);
	guests_take_over_sampling(recorder->guests, options->frequency_hz);
	return NULL;
}

static struct err *start(struct recorder *recorder, struct recorder_result *result)
{
	const struct recorder_options *options = recorder->options;
	struct run *run = &recorder->run;
	provenance_write(run->writer, options->arguments, environ);
	if (options->symbols.without_source)
		writer_fact(run->writer, 0, FACT_NO_SOURCE, NULL, 1);
	recorder->survey = (struct survey){ .run = run,
					    .request = &options->guests.gpu,
					    .without_source = options->symbols.without_source };
	run->survey = &recorder->survey;
	TRY(guests_new(run, &options->guests, &recorder->guests));
	TRY(choose_sampler(recorder));
	guests_share_sampling(recorder->guests, options->frequency_hz);
	char **environment = NULL;
	TRY(guests_environment(recorder->guests, options->program, environ, &environment));

	result->stage = RECORDER_NOT_STARTED;
	int64_t start_ns = run_now_ns(run);
	TRY(launch_start(&recorder->launch, options->program, options->arguments, environment));
	result->stage = RECORDER_RAN;
	options->on_start(options->context);

	writer_fact(run->writer, 0, FACT_START_NS, NULL, start_ns);
	recorder->command = process_hold(
		run_exec(run, recorder->launch.pid, io_base_name(options->program), start_ns));
	if (recorder->command)
		recorder->command->is_starting = true;
	writer_flush(run->writer);
	return NULL;
}

/* Returns the milliseconds until the next round. */
static int drain(struct recorder *recorder, int64_t horizon_ns)
{
	int interval_ms = 100;
	if (recorder->decoder) {
		run_check(&recorder->run,
			  perf_drain(&recorder->events, recorder->decoder, horizon_ns));
		interval_ms = perf_drain_interval_ms(&recorder->events);
	}
	int guests_ms = guests_drain(recorder->guests, horizon_ns);
	symbolizer_submit(recorder->run.symbolizer);
	return MIN(interval_ms, guests_ms);
}

static void follow(struct recorder *recorder)
{
	struct run *run = &recorder->run;
	struct pollfd own[POLL_RINGS] = { [POLL_SIGNALS] = { recorder->launch.signal_fd, POLLIN,
							     0 },
					  [POLL_ENDED] = { recorder->launch.ended_fd, POLLIN, 0 } };
	AUTO(vec_deinit) VEC(struct pollfd) all = { 0 };
	bool has_all = run_check(run, vec_append(&all, own, POLL_RINGS));
	VEC_FOR(ring, &recorder->events.rings)
		has_all = has_all &&
			  run_check(run, vec_push(&all, (struct pollfd){ ring->fd, POLLIN, 0 }));
	struct pollfd *waits = has_all ? all.items : own;

	int64_t flushed_ns = run_now_ns(run);
	for (int interval_ms = 2; !waits[POLL_ENDED].revents;) {
		poll(waits, has_all ? all.count : POLL_RINGS, interval_ms);
		if (waits[POLL_SIGNALS].revents)
			launch_forward_signals(&recorder->launch);
		int64_t now_ns = run_now_ns(run);
		interval_ms = drain(recorder, now_ns);
		if (now_ns - flushed_ns < FLUSH_INTERVAL_NS)
			continue;
		if (recorder->decoder)
			perf_decoder_flush(recorder->decoder, now_ns);
		writer_flush(run->writer);
		run_tidy(run, now_ns);
		flushed_ns = now_ns;
	}
}

static void end_processes(struct recorder *recorder, int64_t end_ns)
{
	struct run *run = &recorder->run;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&run->processes, &position));) {
		struct process *process = (struct process *)entry->value;
		if (!process->has_ended && process->pid != recorder->launch.pid &&
		    launch_is_alive(process->pid))
			writer_fact(run->writer, run_process_id(run, process), FACT_OUTLIVED, NULL,
				    1);
		else
			run_exit(run, process, end_ns);
	}
}

/* getrusage would include the memory of the process that started this one, from before `exec`. */
static int64_t peak_memory_bytes(void)
{
	AUTO(vec_deinit) struct bytes status = { 0 };
	AUTO(err_release) struct err *err = io_load("/proc/self/status", 1 << 20, &status);
	const char *line = err ? NULL : strstr((const char *)status.items, "VmHWM:");
	return line ? strtoll(line + strlen("VmHWM:"), NULL, 10) * 1024 : 0;
}

static int finish(struct recorder *recorder, struct err **warning_out)
{
	struct run *run = &recorder->run;
	struct rusage usage = { 0 };
	int status = launch_reap(&recorder->launch, &usage);
	int64_t end_ns = recorder->launch.ended_ns - run->namespace_offset_ns;
	int64_t now_ns = run_now_ns(run);
	drain(recorder, now_ns);
	perf_decoder_finish(TAKE(recorder->decoder), now_ns);
	guests_finish(recorder->guests);
	end_processes(recorder, end_ns);

	/* What no sampler can see: the end of `exit`, and programs that gain privileges. */
	int64_t user_ns = timeval_ns(usage.ru_utime), system_ns = timeval_ns(usage.ru_stime);
	int64_t missing_ns = user_ns + system_ns - run->sampled_ns;
	if (recorder->command)
		run_marker_sample(run, recorder->command, recorder->launch.pid, end_ns,
				  MARKER_NOT_SAMPLED, missing_ns - missing_ns % NS_PER_US);

	writer_fact(run->writer, 0, FACT_END_NS, NULL, end_ns);
	writer_fact(run->writer, 0, FACT_USER_NS, NULL, user_ns);
	writer_fact(run->writer, 0, FACT_SYSTEM_NS, NULL, system_ns);
	if (WIFSIGNALED(status))
		writer_fact(run->writer, 0, FACT_SIGNAL, strsignal(WTERMSIG(status)),
			    WTERMSIG(status));
	else
		writer_fact(run->writer, 0, FACT_EXIT_CODE, NULL, WEXITSTATUS(status));
	writer_flush(run->writer);

	*warning_out = survey_finish(TAKE(run->survey));
	symbolizer_finish(TAKE(run->symbolizer));
	getrusage(RUSAGE_SELF, &usage);
	writer_fact(run->writer, 0, FACT_RECORDER_CPU_NS, NULL,
		    timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime));
	writer_fact(run->writer, 0, FACT_RECORDER_PEAK_BYTES, NULL, peak_memory_bytes());
	return status;
}

struct err *recorder_run(const struct recorder_options *options, int fd, const char *path,
			 struct recorder_result *result)
{
	*result = (struct recorder_result){ .stage = RECORDER_NOT_READY };
	/* Left to itself, malloc raises this bound, and then keeps large tables after they are
	 * freed. */
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	struct recorder recorder = { .options = options };
	struct sink *sink = NULL;
	struct err *err = launch_prepare(&recorder.launch);
	err_keep_first(&err, sink_open(fd, path, &sink));
	if (!err)
		err = run_init(&recorder.run, sink, &options->symbols);
	if (!err)
		err = start(&recorder, result);
	if (!err) {
		follow(&recorder);
		result->status = finish(&recorder, &result->warning);
	}

	perf_decoder_finish(recorder.decoder, 0);
	perf_events_close(&recorder.events);
	if (recorder.guests)
		guests_free(recorder.guests);
	process_drop(recorder.command);
	run_deinit(&recorder.run);
	launch_deinit(&recorder.launch);
	if (sink)
		err_keep_first(&err, sink_close(sink));
	return err;
}
