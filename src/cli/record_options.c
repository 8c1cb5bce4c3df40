#include "cli/record_options.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "cli/reading.h"
#include "cli/target_options.h"

/* A sample costs the agent twice what it costs perf_event. */
enum { DEFAULT_HZ = 1000, DEFAULT_PULSE_HZ = 500, MAX_HZ = 50000 };

static struct err *take_output(struct record_request *request, const char *text)
{
	request->output_path = text;
	return NULL;
}

static struct err *take_frequency(struct record_request *request, const char *text)
{
	int64_t frequency_hz = 0;
	TRY(cli_parse_number("-F", text, 1, MAX_HZ, &frequency_hz));
	request->recorder.frequency_hz = request->recorder.guests.pulse_hz = frequency_hz;
	return NULL;
}

static struct err *take_gpu(struct record_request *request, const char *text)
{
	return gpu_options_mode(&request->gpu, text);
}

static struct err *take_kernel(struct record_request *request, const char *text)
{
	return gpu_options_kernel(&request->gpu, text);
}

static struct err *take_launches(struct record_request *request, const char *text)
{
	return gpu_options_launches(&request->gpu, text);
}

static struct err *take_metric(struct record_request *request, const char *text)
{
	return gpu_options_metric(&request->gpu, text);
}

static struct err *take_sampler(struct record_request *request, const char *text)
{
	static const char *const samplers[] = { [USE_BEST] = "auto",
						[USE_CYCLES] = "cycles",
						[USE_CLOCK] = "clock",
						[USE_AGENT] = "agent",
						NULL };
	int sampler = USE_BEST;
	TRY(cli_parse_word("--sampler", text, samplers, &sampler));
	request->recorder.sampler = sampler;
	return NULL;
}

static struct err *take_mpi(struct record_request *request, const char *text)
{
	static const char *const modes[] = {
		[MPI_TRACE] = "trace", [MPI_SUMMARY] = "summary", [MPI_OFF] = "off", NULL
	};
	int mode = MPI_TRACE;
	TRY(cli_parse_word("--mpi", text, modes, &mode));
	request->recorder.guests.mpi = mode;
	return NULL;
}

static struct err *take_python(struct record_request *request, const char *text)
{
	static const char *const modes[] = {
		[PYTHON_ON] = "on", [PYTHON_FULL] = "full", [PYTHON_OFF] = "off", NULL
	};
	int mode = PYTHON_ON;
	TRY(cli_parse_word("--python", text, modes, &mode));
	request->recorder.guests.python = mode;
	return NULL;
}

static struct err *take_job(struct record_request *request, const char *text)
{
	request->job_name = text;
	return NULL;
}

static struct err *take_no_source(struct record_request *request, const char *text)
{
	(void)text;
	request->recorder.symbols.without_source = true;
	return NULL;
}

static struct err *take_event(struct record_request *request, const char *text)
{
	return event_list_add(&request->recorder.events, text);
}

static struct err *take_trace(struct record_request *request, const char *text)
{
	return vec_push(&request->recorder.traced, text);
}

static struct err *take_pid(struct record_request *request, const char *text)
{
	return target_options_pids(&request->recorder.target, text);
}

static struct err *take_all_cpus(struct record_request *request, const char *text)
{
	(void)text;
	request->recorder.target.is_system = true;
	return NULL;
}

static struct err *take_delay(struct record_request *request, const char *text)
{
	return target_options_time("--delay", text, &request->recorder.pauses.delay_ns);
}

static struct err *take_duration(struct record_request *request, const char *text)
{
	return target_options_time("--duration", text, &request->recorder.pauses.duration_ns);
}

static struct err *take_keep_last(struct record_request *request, const char *text)
{
	return target_options_time("--keep-last", text, &request->recorder.bounds.keep_ns);
}

static struct err *take_max_size(struct record_request *request, const char *text)
{
	char *unit = NULL;
	double size_bytes = strtod(text, &unit);
	const char *prefixes = "KMGT", *prefix = *unit ? strchr(prefixes, toupper(*unit)) : NULL;
	bool is_binary = prefix && unit[1] == 'i';
	if (prefix) {
		size_bytes *= pow(is_binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
		unit += 1 + is_binary;
	}
	if (unit[toupper(*unit) == 'B'] || !(size_bytes >= KEEPER_LEAST_BYTES && size_bytes < 1e18))
		return err_new(
			ERR_USAGE,
			"--max-size takes a size from 64K on, such as 500M or 2GiB, not \"%s\"",
			text);
	request->recorder.bounds.max_bytes = (int64_t)size_bytes;
	return NULL;
}

static struct err *take_start_paused(struct record_request *request, const char *text)
{
	(void)text;
	request->recorder.pauses.starts_paused = true;
	return NULL;
}

static struct err *take_ignore_pauses(struct record_request *request, const char *text)
{
	(void)text;
	request->recorder.pauses.ignores_program = true;
	return NULL;
}

static struct err *take_no_waits(struct record_request *request, const char *text)
{
	(void)text;
	request->recorder.guests.waits.is_off = true;
	return NULL;
}

static struct err *take_heap(struct record_request *request, const char *text)
{
	(void)text;
	request->recorder.guests.waits.samples_heap = true;
	return NULL;
}

static struct err *take_repeat(struct record_request *request, const char *text)
{
	return repeat_take_option(&request->repeat, text);
}

static struct err *take_host(struct record_request *request, const char *text)
{
	return host_take_option(&request->host, text);
}

/* Each option once: its letter or 0, its name, whether it has a value, its function, its help. */
/* clang-format off */
#define RECORD_OPTIONS(X) \
	X('o', "output", true, take_output, \
	  "  -o, --output FILE     where to save; by default PROGRAM.N.wl, never overwriting one\n") \
	X('F', "frequency", true, take_frequency, \
	  "  -F, --frequency HZ    CPU samples a second, for each thread (default 1000; in Python,\n" \
	  "                        or with --sampler=agent, 500)\n") \
	X(0, "repeat", true, take_repeat, \
	  "  --repeat N            run the command N times into one file, to measure its noise\n") \
	X(0, "append", false, take_repeat, \
	  "  --append              add the runs to those that the file of -o holds\n") \
	X('e', "event", true, take_event, \
	  "  -e, --event LIST      also sample these events (`warpline stat --list`); \"hardware\"\n" \
	  "                        gives IPC, cache misses and branch misses\n") \
	X(0, "trace", true, take_trace, \
	  "  --trace FUNCTION      time each call; it may hold * and end in @FILE. Needs root, or\n" \
	  "                        a build with -finstrument-functions\n") \
	X('p', "pid", true, take_pid, TARGET_HELP_PID) \
	X('a', "all", false, take_all_cpus, TARGET_HELP_ALL) \
	X(0, "delay", true, take_delay, TARGET_HELP_DELAY) \
	X(0, "duration", true, take_duration, TARGET_HELP_DURATION) \
	X(0, "keep-last", true, take_keep_last, \
	  "  --keep-last TIME      keep only the end of the run, such as 30s, 10min or 1h\n") \
	X(0, "max-size", true, take_max_size, \
	  "  --max-size SIZE       end the recording before it is larger, such as 500M; with\n" \
	  "                        --keep-last, drop more of its start instead\n") \
	X(0, "start-paused", false, take_start_paused, \
	  "  --start-paused        wait for cudaProfilerStart() or __itt_resume()\n") \
	X(0, "ignore-pauses", false, take_ignore_pauses, \
	  "  --ignore-pauses       go on through cudaProfilerStop() and __itt_pause()\n") \
	X(0, "gpu", true, take_gpu, \
	  "  --gpu=MODE            off, trace (the default), or the trace with one of these:\n" \
	  "                          sample    where kernels wait and why, by line\n" \
	  "                          metrics   the GPU's throughput over time\n" \
	  "                          counters  exact counts, by running launches again\n") \
	X(0, "kernel", true, take_kernel, \
	  "  --kernel PATTERN      counters only for kernels with this in their name\n") \
	X(0, "launches", true, take_launches, \
	  "  --launches N          counters for the first N launches of each (default 1)\n") \
	X(0, "metric", true, take_metric, \
	  "  --metric NAME         one more counter; `warpline doctor --metrics` lists them\n") \
	X(0, "mpi", true, take_mpi, \
	  "  --mpi=MODE            trace (the default), off, or summary, which keeps only totals\n") \
	X(0, "host", true, take_host, HOST_HELP) \
	X(0, "job", true, take_job, \
	  "  --job NAME            be one rank of the job NAME, whose files stay in a folder\n") \
	X(0, "sampler", true, take_sampler, \
	  "  --sampler=NAME        auto (the default), cycles, clock, or agent, which has no limit\n" \
	  "                        on stack depth and needs no perf_event\n") \
	X(0, "python", true, take_python, \
	  "  --python=MODE         Python frames: on (the default), off, or full, which also keeps\n" \
	  "                        the interpreter's own functions between them\n") \
	X(0, "heap", false, take_heap, \
	  "  --heap                sample allocations, with their stacks\n") \
	X(0, "no-waits", false, take_no_waits, \
	  "  --no-waits            leave waits and I/O unmeasured\n") \
	X(0, "no-source", false, take_no_source, \
	  "  --no-source           leave source text out of the recording\n")
/* clang-format on */

#define AS_HELP(letter, name, has_value, take, help) help
#define AS_ROW(letter, name, has_value, take, help) { letter, has_value, name, take },

const char record_help[] = "Usage: warpline record [OPTION]... [--] COMMAND...\n"
			   "       warpline record [OPTION]... -p PID | -a\n\n" RECORD_OPTIONS(
				   AS_HELP) "\nExample: warpline record -o build.wl -- make -j8\n";

const char record_short_form_help[] =
	"Usage: warpline [OPTION]... [--] COMMAND...   record, then report on standard "
	"error\n\n" RECORD_OPTIONS(AS_HELP) "\nExample: warpline ./app input.dat\n";

static const struct {
	char letter;
	bool has_value;
	const char *name;
	struct err *(*take)(struct record_request *request, const char *text);
} rows[] = { RECORD_OPTIONS(AS_ROW) };

static struct err *take_all(const struct command *self, int argc, char **argv,
			    struct record_request *request)
{
	struct option options[COUNT_OF(rows) + 2] = { [COUNT_OF(rows)] = { "help", .val = 'h' } };
	char letters[2 * COUNT_OF(rows) + 2] = "+", *end = letters + 1;
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		int value = rows[i].letter ? rows[i].letter : OPTION_OWN + (int)i;
		options[i] = (struct option){ rows[i].name, rows[i].has_value, NULL, value };
		if (rows[i].letter)
			*end++ = rows[i].letter;
		if (rows[i].letter && rows[i].has_value)
			*end++ = ':';
	}
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, letters, options, &err)) >= 0;)
		for (size_t i = 0; i < COUNT_OF(rows); i++)
			if (options[i].val == option)
				err = rows[i].take(request, optarg);
	return err;
}

static struct err *check_target(const struct record_request *request, bool has_command)
{
	const struct recorder_options *recorder = &request->recorder;
	TRY(target_options_check(&recorder->target, has_command));
	const struct pause_options *pauses = &recorder->pauses;
	if (pauses->starts_paused && pauses->ignores_program)
		return err_new(ERR_USAGE, "--start-paused does not go with --ignore-pauses");
	if (request->repeat.uses.count && (recorder->bounds.keep_ns || recorder->bounds.max_bytes))
		return err_new(ERR_USAGE, "--repeat and --append compare whole runs, and so do not "
					  "go with --keep-last or --max-size");
	if (recorder->target.is_system && recorder->sampler > USE_BEST &&
	    recorder->sampler != USE_CLOCK)
		return err_new(ERR_USAGE, "-a samples only with the clock");
	if (recorder->events.count && recorder->sampler == USE_AGENT)
		return err_new(ERR_USAGE,
			       "-e needs perf_event, and so does not go with --sampler=agent");
	if (recorder->traced.count && recorder->target.is_system && !has_command)
		return err_new(ERR_USAGE, "--trace needs a command or -p");
	const char *needs_agent = pauses->starts_paused			? "--start-paused"
				  : recorder->guests.waits.samples_heap ? "--heap"
				  : recorder->sampler == USE_AGENT	? "--sampler=agent"
				  : request->gpu.has_mode && request->gpu.request.mode != GPU_OFF
					  ? "--gpu"
					  : NULL;
	if (has_command || !needs_agent)
		return NULL;
	return err_new(ERR_USAGE, "%s needs a command: the agent cannot enter a running process",
		       needs_agent);
}

struct err *record_options_parse(const struct command *self, int argc, char **argv,
				 struct record_request *request)
{
	struct recorder_options *recorder = &request->recorder;
	recorder->frequency_hz = DEFAULT_HZ;
	recorder->guests.pulse_hz = DEFAULT_PULSE_HZ;
	TRY(take_all(self, argc, argv, request));
	recorder->arguments = argv + optind;
	if (recorder->guests.waits.is_off && recorder->guests.waits.samples_heap)
		return err_new(ERR_USAGE, "--heap does not go with --no-waits");
	TRY(gpu_options_finish(&request->gpu));
	recorder->guests.gpu = request->gpu.request;
	return check_target(request, optind < argc);
}

void record_request_deinit(struct record_request *request)
{
	event_list_deinit(&request->recorder.events);
	vec_deinit(&request->recorder.traced);
	vec_deinit(&request->repeat.uses);
}
