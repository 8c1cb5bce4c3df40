#include "record/recorder.h"

#include <malloc.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/keys.h"
#include "record/cuda/survey.h"
#include "record/events/sampling.h"
#include "record/launch.h"
#include "record/mpi/node.h"
#include "record/perf/drain.h"
#include "record/provenance.h"
#include "record/trace/uprobes.h"
#include "record/waits/waits.h"

#define FLUSH_INTERVAL_NS (700 * NS_PER_MS)

/* How long after --duration the agents may take to hand over what came before its end. */
#define LINGER_NS (300 * NS_PER_MS)

enum { SYSTEM_NICENESS = -10 };
/* So many that share CPUs switch faster than one recorder can follow. */
enum { FLOODING_RANKS = 16 };

enum { POLL_SIGNALS, POLL_ENDED, POLL_NODE, POLL_RINGS };

struct recorder {
	const struct recorder_options *options;
	struct launch launch;
	struct run run;
	struct guests *guests;
	struct survey survey;
	struct pauses pauses;
	struct keeper *keeper; /* may be NULL */
	int64_t end_ns;
	int64_t busy_ns, said_idle_ns, flushed_sampled_ns;
	struct perf_events events;
	struct kernel_frames kernel;
	struct perf_stacks *stacks;
	struct event_sampling sampling;
	struct trace_plan trace;
	struct uprobes uprobes;
	struct perf_decoder *decoder; /* NULL if the agent samples */
	struct process *command;      /* held; the first process if there is no command */
	bool leaves_command;	      /* the recording ended, and the command runs on */
};

static struct err *open_perf(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct perf_request request = {
		.clock = options->sampler == USE_CYCLES	 ? PERF_CLOCK_CYCLES
			 : options->sampler == USE_CLOCK ? PERF_CLOCK_SOFTWARE
							 : PERF_CLOCK_BEST,
		.frequency_hz = options->frequency_hz,
		.scope = options->target.is_system   ? PERF_SCOPE_SYSTEM
			 : options->target.pid_count ? PERF_SCOPE_RUNNING
						     : PERF_SCOPE_NEW,
		.has_events = options->events.count > 0,
		.has_calls = recorder->trace.probes.count > 0,
		.has_many_switches = node_yielding_ranks(options->node) > 0,
		.wants_kernel_frames = kernel_frames_init(&recorder->kernel),
	};
	return perf_events_open(&request, &recorder->events);
}

static struct err *add_thread(void *events, int tid)
{
	return perf_events_add(events, tid);
}

static void take_sample(void *context, struct process *process, const struct perf_sample *sample)
{
	struct recorder *recorder = context;
	if (sample->source->role == PERF_RING_CALLS)
		uprobes_take(&recorder->uprobes, process, sample);
	else
		event_sampling_take(&recorder->sampling, process, sample);
}

static struct err *sample_with_perf(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct run *run = &recorder->run;
	struct perf_events *events = &recorder->events;
	writer_fact(run->writer, 0, FACT_SAMPLER,
		    events->uses_cycles ? SAMPLER_CYCLES : SAMPLER_CLOCK, options->frequency_hz);
	writer_fact(run->writer, 0, FACT_KERNEL_SAMPLED, NULL, events->sees_kernel);
	TRY(perf_stacks_new(run, &recorder->kernel, &recorder->stacks));
	TRY(event_sampling_init(&recorder->sampling, run, events, recorder->stacks,
				&options->events, options->frequency_hz));
	TRY(uprobes_open(&recorder->uprobes, run, events));
	struct perf_readers readers = { recorder->stacks, take_sample, recorder };
	TRY(perf_decoder_new(run, events, &readers, &recorder->decoder));
	if (events->scope == PERF_SCOPE_RUNNING)
		return attach_each_thread(&options->target, add_thread, events,
					  &events->may_repeat);
	if (options->node)
		return NULL;
	return perf_events_add(events, events->scope == PERF_SCOPE_SYSTEM ? -1 : 0);
}

static struct err *choose_sampler(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct writer *writer = recorder->run.writer;
	if (options->sampler == USE_BEST && node_yielding_ranks(options->node) >= FLOODING_RANKS &&
	    !options->events.count && !recorder->trace.probes.count) {
		writer_note(writer, NOTE_METHOD, 0, "The agent's sampler took the CPU samples",
			    "ranks outnumber CPUs, and switch too often for perf_event", "");
	} else if (options->sampler != USE_AGENT) {
		AUTO(err_release) struct err *refusal = open_perf(recorder);
		if (!refusal)
			return sample_with_perf(recorder);
		if (options->target.is_system || options->target.pid_count)
			return err_new(ERR_UNSUPPORTED, "%s; %s", err_message(refusal),
				       perf_events_remedy(refusal));
		if (options->sampler != USE_BEST)
			return err_wrap(TAKE(refusal), "the sampler that was asked for cannot run");
		writer_note(writer, NOTE_METHOD, 0, "The agent's sampler took the CPU samples",
			    err_message(refusal), perf_events_remedy(refusal));
		VEC_FOR(event, &options->events)
			event_sampling_forgo(&recorder->sampling, writer, event,
					     (struct obstacle){ "it needs perf_event",
								perf_events_remedy(refusal) });
	}
	if (recorder->trace.probes.count)
		return uprobes_refusal(&recorder->trace,
				       "uprobes need root and the perf_event sampler");
	writer_fact(writer, 0, FACT_SAMPLER, SAMPLER_AGENT, options->frequency_hz);
	guests_take_over_sampling(recorder->guests, options->frequency_hz);
	return NULL;
}

static struct err *write_provenance(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	AUTO(arena_deinit) struct arena arena = { 0 };
	char *const *arguments = options->arguments, *const *environment = environ;
	if (options->target.pid_count) {
		arguments = attach_texts(&arena, options->target.pids[0], "cmdline");
		environment = attach_texts(&arena, options->target.pids[0], "environ");
	}
	if (!arguments || !environment)
		return err_no_memory();
	provenance_write(recorder->run.writer, arguments, environment);
	provenance_write_load(recorder->run.writer, FACT_BUSY_BEFORE_NS);
	if (options->symbols.without_source)
		writer_fact(recorder->run.writer, 0, FACT_NO_SOURCE, NULL, 1);
	return NULL;
}

static struct err *start_command(struct recorder *recorder, struct recorder_result *result)
{
	const struct recorder_options *options = recorder->options;
	struct run *run = &recorder->run;
	guests_share_sampling(recorder->guests, options->frequency_hz);
	char **environment = NULL;
	TRY(guests_environment(recorder->guests, options->program, environ, &environment));

	result->stage = RECORDER_NOT_STARTED;
	run->start_ns = run_now_ns(run);
	TRY(launch_start(&recorder->launch, options->program, options->arguments, environment));
	recorder->command = process_hold(
		run_exec(run, recorder->launch.pid, io_base_name(options->program), run->start_ns));
	if (recorder->command)
		recorder->command->is_starting = true;
	return NULL;
}

/* The events are on before /proc is read, so that no mapping falls between the two. */
static void adopt_running(struct recorder *recorder)
{
	const struct attach_target *target = &recorder->options->target;
	struct run *run = &recorder->run;
	perf_events_enable(&recorder->events, true);
	run->start_ns = run_now_ns(run);
	if (target->is_system)
		writer_fact(run->writer, 0, FACT_ATTACHED, NULL, 0);
	for (size_t i = 0; i < target->pid_count; i++) {
		writer_fact(run->writer, 0, FACT_ATTACHED, NULL, target->pids[i]);
		struct process *process =
			perf_decoder_adopt(recorder->decoder, target->pids[i], run->start_ns);
		if (!recorder->command)
			recorder->command = process_hold(process);
	}
	writer_note(run->writer, NOTE_NOT_MEASURED, 0,
		    "GPU work, ranges, MPI calls and Python frames",
		    "they need the agent, which cannot enter a process that already runs",
		    "start the program under Warpline");
}

static struct err *start(struct recorder *recorder, struct recorder_result *result)
{
	const struct recorder_options *options = recorder->options;
	struct run *run = &recorder->run;
	TRY(write_provenance(recorder));
	recorder->survey = (struct survey){ .run = run,
					    .request = &options->guests.gpu,
					    .without_source = options->symbols.without_source };
	run->survey = &recorder->survey;
	VEC_FOR(pattern, &options->traced)
		TRY(trace_plan_add(&recorder->trace, *pattern, options->program, &options->target));
	run->trace = &recorder->trace;
	traced_calls_describe(run);
	TRY(guests_new(run, &options->guests, &recorder->guests));
	TRY(choose_sampler(recorder));
	event_sampling_explain(&recorder->sampling, run->writer);
	if (recorder->events.scope != PERF_SCOPE_NEW)
		adopt_running(recorder);
	if (options->node)
		recorder->command =
			process_hold(node_start(options->node, run, recorder->guests,
						recorder->decoder ? &recorder->events : NULL));
	else if (options->program)
		TRY(start_command(recorder, result));
	result->stage = RECORDER_RAN;
	/* A whole system is measured when it is busy, and the rings must be drained even then. */
	if (options->target.is_system)
		setpriority(PRIO_PROCESS, 0, MIN(getpriority(PRIO_PROCESS, 0), SYSTEM_NICENESS));

	writer_fact(run->writer, 0, FACT_START_NS, NULL, run->start_ns);
	pauses_start(&recorder->pauses, run, recorder->command, &options->pauses);
	recorder->pauses.is_job = options->node != NULL;
	writer_flush(run->writer);
	options->on_start(options->context);
	return NULL;
}

/* Time without samples is written in lumps, which must not reach across a pause's edge. */
static void drain_perf(struct recorder *recorder, int64_t horizon_ns)
{
	struct pauses *pauses = &recorder->pauses;
	guests_take_switches(recorder->guests, pauses);
	for (bool has_switch = true; has_switch;) {
		has_switch = pauses_advance(pauses, horizon_ns);
		if (recorder->decoder)
			run_check(&recorder->run,
				  perf_drain(&recorder->events, recorder->decoder,
					     MIN(pauses->known_ns, pauses->deadline_ns)));
		if (has_switch && recorder->decoder)
			perf_decoder_flush(recorder->decoder, pauses->known_ns - 1);
		if (has_switch)
			pauses_switch(pauses);
	}
}

/* perf_event's rings are small, and must not overflow while the agents' flood is worked off. */
static void drain_perf_meanwhile(void *context)
{
	struct recorder *recorder = context;
	drain_perf(recorder, run_now_ns(&recorder->run));
}

/* Returns the milliseconds until the next round. */
static int drain(struct recorder *recorder, int64_t horizon_ns)
{
	drain_perf(recorder, horizon_ns);
	int interval_ms = recorder->decoder ? perf_drain_interval_ms(&recorder->events) : 100;
	int guests_ms = guests_drain(recorder->guests, horizon_ns);
	symbolizer_submit(recorder->run.symbolizer);
	return MIN(interval_ms, guests_ms);
}

/* Returns false if a signal or the clock ends the recording, or all that was attached to is gone.
 */
static bool goes_on(struct recorder *recorder, bool has_signal, int64_t now_ns)
{
	const struct recorder_options *options = recorder->options;
	if (options->node) {
		/* Signals are for the ranks, whose end is the recorder's. */
		if (has_signal)
			launch_is_interrupted(&recorder->launch);
		return node_serve(options->node) &&
		       now_ns - LINGER_NS < recorder->pauses.deadline_ns;
	}
	if (!options->program)
		return now_ns < recorder->pauses.deadline_ns &&
		       !(has_signal && launch_is_interrupted(&recorder->launch)) &&
		       !attach_has_ended(&options->target);
	if (has_signal)
		launch_forward_signals(&recorder->launch);
	if (now_ns >= recorder->pauses.deadline_ns)
		perf_events_enable(&recorder->events, false);
	recorder->leaves_command = now_ns - LINGER_NS >= recorder->pauses.deadline_ns;
	return !recorder->leaves_command;
}

/* Else a recording of a program that hangs would seem to end when it last did something. */
static void note_idleness(struct recorder *recorder, int64_t now_ns)
{
	enum { BACK_OFF = 64 };
	struct run *run = &recorder->run;
	if (run->sampled_ns != recorder->flushed_sampled_ns || !recorder->busy_ns)
		recorder->busy_ns = now_ns;
	recorder->flushed_sampled_ns = run->sampled_ns;
	if (now_ns == recorder->busy_ns || now_ns >= recorder->pauses.deadline_ns ||
	    now_ns - recorder->said_idle_ns < (now_ns - recorder->busy_ns) / BACK_OFF)
		return;
	recorder->said_idle_ns = now_ns;
	writer_fact(run->writer, 0, FACT_IDLE_NS, NULL, now_ns);
}

static void follow(struct recorder *recorder)
{
	struct run *run = &recorder->run;
	struct pollfd own[POLL_RINGS] = { [POLL_SIGNALS] = { recorder->launch.signal_fd, POLLIN,
							     0 },
					  [POLL_ENDED] = { recorder->launch.ended_fd, POLLIN, 0 } };
	own[POLL_NODE] = (struct pollfd){ node_fd(recorder->options->node), POLLIN, 0 };
	AUTO(vec_deinit) VEC(struct pollfd) all = { 0 };
	bool has_all = run_check(run, vec_append(&all, own, POLL_RINGS));
	VEC_FOR(ring, &recorder->events.rings)
		has_all = has_all &&
			  run_check(run, vec_push(&all, (struct pollfd){ ring->fd, POLLIN, 0 }));
	struct pollfd *waits = has_all ? all.items : own;

	guests_set_break(recorder->guests, drain_perf_meanwhile, recorder);
	int64_t flushed_ns = run_now_ns(run);
	for (int interval_ms = 2; !waits[POLL_ENDED].revents;) {
		poll(waits, has_all ? all.count : POLL_RINGS, interval_ms);
		int64_t now_ns = run_now_ns(run);
		if (!goes_on(recorder, waits[POLL_SIGNALS].revents, now_ns))
			return;
		interval_ms = drain(recorder, now_ns);
		if (recorder->decoder && now_ns < recorder->pauses.deadline_ns)
			perf_decoder_end_round(recorder->decoder, now_ns);
		if (!keeper_tend(recorder->keeper, node_share(recorder->options->node), now_ns))
			recorder->pauses.deadline_ns = MIN(recorder->pauses.deadline_ns, now_ns);
		if (now_ns - flushed_ns < FLUSH_INTERVAL_NS)
			continue;
		if (recorder->decoder)
			perf_decoder_flush(recorder->decoder,
					   MIN(now_ns, recorder->pauses.deadline_ns));
		event_sampling_flush(&recorder->sampling);
		traced_calls_tidy(&recorder->uprobes.calls);
		note_idleness(recorder, now_ns);
		writer_flush(run->writer);
		kernel_frames_tend(&recorder->kernel, run, now_ns);
		run_tidy(run, now_ns);
		flushed_ns = now_ns;
	}
}

static void end_processes(struct recorder *recorder, int64_t end_ns)
{
	struct run *run = &recorder->run;
	bool expects_ends =
		recorder->events.scope == PERF_SCOPE_NEW && end_ns < recorder->pauses.deadline_ns;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&run->processes, &position));) {
		struct process *process = (struct process *)entry->value;
		if (expects_ends && !process->has_ended && process->pid != recorder->launch.pid &&
		    attach_is_alive(process->pid))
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

static void write_ending(struct recorder *recorder, int status, const struct rusage *usage,
			 int64_t end_ns)
{
	struct run *run = &recorder->run;
	/* What no sampler can see: the end of `exit`, and programs that gain privileges. */
	int64_t user_ns = clock_timeval_ns(usage->ru_utime),
		system_ns = clock_timeval_ns(usage->ru_stime);
	int64_t missing_ns = user_ns + system_ns - run->sampled_ns;
	if (recorder->command && !pauses_has_any(&recorder->pauses) && !run->has_dropped &&
	    end_ns < recorder->pauses.deadline_ns)
		run_marker_sample(run, recorder->command, recorder->launch.pid, end_ns,
				  MARKER_NOT_SAMPLED, missing_ns - missing_ns % NS_PER_US);

	writer_fact(run->writer, 0, FACT_USER_NS, NULL, user_ns);
	writer_fact(run->writer, 0, FACT_SYSTEM_NS, NULL, system_ns);
	if (WIFSIGNALED(status))
		writer_fact(run->writer, 0, FACT_SIGNAL, strsignal(WTERMSIG(status)),
			    WTERMSIG(status));
	else
		writer_fact(run->writer, 0, FACT_EXIT_CODE, NULL, WEXITSTATUS(status));
}

/* The recorder notices late that the processes it attached to have ended; their records know. */
static int64_t attached_end_ns(const struct recorder *recorder, int64_t now_ns)
{
	const struct run *run = &recorder->run;
	if (!run->ended.count || !attach_has_ended(&recorder->options->target))
		return now_ns;
	return MAX(run->ended.items[run->ended.count - 1].time_ns, run->start_ns);
}

static int finish(struct recorder *recorder, struct err **warning_out)
{
	struct run *run = &recorder->run;
	struct rusage usage = { 0 };
	guests_set_break(recorder->guests, NULL, NULL);
	struct node *node = recorder->options->node;
	bool has_status = recorder->options->program && !node && !recorder->leaves_command;
	int status = has_status ? launch_reap(&recorder->launch, &usage) : 0;
	int64_t now_ns = run_now_ns(run);
	provenance_write_load(run->writer, FACT_BUSY_AFTER_NS);
	if (!has_status || recorder->events.scope != PERF_SCOPE_NEW)
		perf_events_enable(&recorder->events, false);
	drain(recorder, now_ns);
	int64_t end_ns = has_status ? recorder->launch.ended_ns - run->namespace_offset_ns
			 : node	    ? node_end_ns(node, now_ns)
				    : attached_end_ns(recorder, now_ns);
	recorder->end_ns = end_ns = MIN(end_ns, recorder->pauses.deadline_ns);
	int64_t keep_ns = recorder->options->bounds.keep_ns;
	run->has_dropped |= keep_ns && end_ns - run->start_ns > keep_ns;
	recorder->pauses.known_ns = INT64_MAX;
	perf_decoder_finish(TAKE(recorder->decoder), MIN(now_ns, recorder->pauses.deadline_ns));
	event_sampling_flush(&recorder->sampling);
	bool is_whole = !pauses_has_any(&recorder->pauses) && !recorder->leaves_command &&
			!run->has_dropped && !recorder->events.may_repeat &&
			!recorder->options->target.is_system;
	event_sampling_reconcile(&recorder->sampling, is_whole ? recorder->command : NULL,
				 end_ns - 1);
	event_sampling_explain(&recorder->sampling, run->writer);
	recorder->pauses.is_past_end = recorder->leaves_command;
	guests_finish(recorder->guests);
	recorder->pauses.is_past_end = false;
	end_processes(recorder, end_ns);
	traced_calls_close(&recorder->uprobes.calls, end_ns);

	pauses_finish(&recorder->pauses, end_ns);
	writer_fact(run->writer, 0, FACT_END_NS, NULL, end_ns);
	if (node)
		node_finish(node);
	if (has_status)
		write_ending(recorder, status, &usage, end_ns);
	writer_flush(run->writer);

	kernel_frames_finish(&recorder->kernel, run);
	*warning_out = survey_finish(TAKE(run->survey));
	err_keep_first(warning_out, TAKE(recorder->sampling.warning));
	symbolizer_finish(TAKE(run->symbolizer));
	getrusage(RUSAGE_SELF, &usage);
	writer_fact(run->writer, 0, FACT_RECORDER_CPU_NS, NULL,
		    clock_timeval_ns(usage.ru_utime) + clock_timeval_ns(usage.ru_stime));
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
		err = keeper_start(&recorder.run, &options->bounds, path, &recorder.keeper);
	if (!err)
		err = start(&recorder, result);
	if (!err) {
		follow(&recorder);
		result->status = finish(&recorder, &result->warning);
	}

	perf_decoder_finish(recorder.decoder, 0);
	event_sampling_deinit(&recorder.sampling);
	perf_stacks_free(recorder.stacks);
	perf_events_close(&recorder.events);
	uprobes_close(&recorder.uprobes);
	if (recorder.guests)
		guests_free(recorder.guests);
	waits_finish(TAKE(recorder.run.waits)); /* while the pauses are known */
	pauses_deinit(&recorder.pauses);
	process_drop(recorder.command);
	err_keep_first(&result->warning, keeper_explain(recorder.keeper));
	run_deinit(&recorder.run);
	keeper_finish(recorder.keeper, recorder.end_ns);
	trace_plan_deinit(&recorder.trace);
	if (sink)
		err_keep_first(&err, sink_close(sink));
	if (recorder.leaves_command) {
		if (!err)
			options->on_early_end(options->context);
		result->status = launch_await(&recorder.launch, &(struct rusage){ 0 });
	}
	launch_deinit(&recorder.launch);
	return err;
}
