/* `warpline stat`: exact counts of events over a whole run, with no sampling and no file. */
#include "cli/stat.h"

#include <errno.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "cli/reading.h"
#include "cli/record.h"
#include "cli/target_options.h"
#include "present/json.h"
#include "record/launch.h"

#define SOFTWARE_EVENTS "task-clock,context-switches,cpu-migrations,page-faults"
#define HARDWARE_EVENTS "cycles,instructions,branches,branch-misses,cache-references,cache-misses"

enum { OPTION_DELAY = OPTION_OWN, OPTION_DURATION, OPTION_TOPDOWN, OPTION_LIST };
enum { WATCH_MS = 10 };

struct stat_run {
	struct event_list events;
	struct attach_target target;
	const char *output_path;
	int64_t delay_ns, duration_ns;
	bool as_json, lists;
	struct counting counting;
	struct stat_result result;
};

static void stat_run_deinit(struct stat_run *run)
{
	counting_deinit(&run->counting);
	vec_deinit(&run->result.plans);
	event_list_deinit(&run->events);
}

static struct err *parse(const struct command *self, int argc, char **argv, struct stat_run *run)
{
	static const struct option options[] = { { "event", required_argument, NULL, 'e' },
						 { "pid", required_argument, NULL, 'p' },
						 { "all", no_argument, NULL, 'a' },
						 { "output", required_argument, NULL, 'o' },
						 { "delay", required_argument, NULL, OPTION_DELAY },
						 { "duration", required_argument, NULL,
						   OPTION_DURATION },
						 { "topdown", no_argument, NULL, OPTION_TOPDOWN },
						 { "list", no_argument, NULL, OPTION_LIST },
						 { "json", no_argument, NULL, OPTION_JSON },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct err *err = NULL;
	for (int option;
	     (option = cli_next_option(self, argc, argv, "+e:p:ao:", options, &err)) >= 0;) {
		if (option == 'e')
			err = event_list_add(&run->events, optarg);
		else if (option == 'p')
			err = target_options_pids(&run->target, optarg);
		else if (option == OPTION_DELAY)
			err = target_options_time("--delay", optarg, &run->delay_ns);
		else if (option == OPTION_DURATION)
			err = target_options_time("--duration", optarg, &run->duration_ns);
		else if (option == 'o')
			run->output_path = optarg;
		run->target.is_system |= option == 'a';
		run->result.wants_topdown |= option == OPTION_TOPDOWN;
		run->lists |= option == OPTION_LIST;
		run->as_json |= option == OPTION_JSON;
	}
	TRY(err);
	run->result.arguments = argv + optind;
	if (run->lists)
		return optind < argc ? err_new(ERR_USAGE, "--list does not go with a command")
				     : NULL;
	TRY(target_options_check(&run->target, optind < argc));
	if (!run->events.count)
		TRY(event_list_add(&run->events, run->result.wants_topdown ? SOFTWARE_EVENTS
									   : SOFTWARE_EVENTS
							 "," HARDWARE_EVENTS));
	return run->result.wants_topdown
		       ? topdown_plan(&run->events, topdown_this_cpu(), &run->result.plans)
		       : NULL;
}

struct listing {
	bool as_json, has_counters;
	json_t *events;
};

static void list_event(void *context, const char *name, const char *kind)
{
	struct listing *listing = context;
	bool lacks_counters = !listing->has_counters && strcmp(kind, "software") != 0 &&
			      strcmp(kind, "kernel") != 0;
	if (listing->as_json)
		json_push(&listing->events, json_pack("{so ss sb}", "name", text_json(name), "kind",
						      kind, "lacks_counters", lacks_counters));
	else
		printf("%-48s %s%s\n", name, kind, lacks_counters ? " (no counters here)" : "");
}

static struct err *list_events(struct stat_run *run)
{
	TRY(event_list_prepare(&run->events));
	struct listing listing = { run->as_json, run->events.pmus.core_count > 0,
				   run->as_json ? json_array() : NULL };
	TRY(event_list_names(&run->events, list_event, &listing));
	return run->as_json ? json_put(stdout, json_pack("{so}", "events", listing.events)) : NULL;
}

/* False if the command or the processes ended before that time, or the user stopped it. */
static bool await_time(const struct stat_run *run, struct launch *launch, int64_t until_ns)
{
	struct pollfd waits[] = { { launch->ended_fd, POLLIN, 0 },
				  { launch->signal_fd, POLLIN, 0 } };
	for (int64_t left_ns; (left_ns = until_ns - clock_read_ns(CLOCK_MONOTONIC)) > 0;) {
		left_ns = MIN(left_ns,
			      run->target.pid_count ? WATCH_MS * NS_PER_MS : 3600 * NS_PER_S);
		ppoll(waits, COUNT_OF(waits),
		      &(struct timespec){ left_ns / NS_PER_S, left_ns % NS_PER_S }, NULL);
		if (launch->pid)
			launch_forward_signals(launch);
		else if (launch_is_interrupted(launch) || attach_has_ended(&run->target))
			return false;
		if (waits[0].revents)
			return false;
	}
	return true;
}

/* Where perf_event gives nothing, what the kernel tells any parent about its child may do. */
static void fill_from_usage(struct stat_result *result)
{
	const struct rusage *usage = &result->usage;
	int64_t cpu_ns = (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
			 (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_US;
	const int64_t known[][2] = {
		{ PERF_COUNT_SW_TASK_CLOCK, cpu_ns },
		{ PERF_COUNT_SW_CPU_CLOCK, cpu_ns },
		{ PERF_COUNT_SW_PAGE_FAULTS, usage->ru_minflt + usage->ru_majflt },
		{ PERF_COUNT_SW_PAGE_FAULTS_MIN, usage->ru_minflt },
		{ PERF_COUNT_SW_PAGE_FAULTS_MAJ, usage->ru_majflt },
		{ PERF_COUNT_SW_CONTEXT_SWITCHES, usage->ru_nvcsw + usage->ru_nivcsw },
	};
	for (size_t i = 0; i < result->events->count; i++) {
		const struct event *event = &result->events->items[i];
		for (size_t k = 0; k < COUNT_OF(known); k++)
			if (result->counts[i].obstacle.reason && !event->has_modes &&
			    event_is_software(event, known[k][0]))
				result->counts[i] = (struct count){ .value = (double)known[k][1],
								    .raw = known[k][1],
								    .coverage = 1,
								    .is_from_usage = true };
	}
}

static struct err *measure(struct stat_run *run, struct launch *launch, int64_t start_ns)
{
	struct stat_result *result = &run->result;
	if (run->delay_ns) {
		if (!await_time(run, launch, start_ns + run->delay_ns))
			return err_new(ERR_NOT_FOUND, "the run ended before --delay was over");
		counting_restart(&run->counting);
		start_ns = clock_read_ns(CLOCK_MONOTONIC);
	}
	bool runs_on =
		await_time(run, launch, run->duration_ns ? start_ns + run->duration_ns : INT64_MAX);
	int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC);
	result->has_status = launch->pid && !runs_on;
	if (result->has_status) {
		result->status = launch_reap(launch, &result->usage);
		end_ns = run->target.is_system ? end_ns : launch->ended_ns;
	}
	counting_read(&run->counting);
	result->wall_ns = MAX(end_ns - start_ns, 0);
	result->has_usage = result->has_status && !run->delay_ns && !run->target.is_system;
	result->target = &run->target;
	result->events = &run->events;
	result->counts = run->counting.counts.items;
	if (result->has_usage)
		fill_from_usage(result);
	return NULL;
}

static struct err *show(const struct stat_run *run, FILE *file)
{
	FILE *out = file ? file : run->as_json ? stdout : stderr;
	TRY(run->as_json ? stat_print_json(out, &run->result) : stat_print(out, &run->result));
	return file && (fflush(file) != 0 || ferror(file))
		       ? err_os(errno, "cannot write %s", run->output_path)
		       : NULL;
}

/* Leaves the command's status in `*status_out`, or its failure to start in `*not_started_out`. */
static struct err *run_all(const struct command *self, struct stat_run *run, const char *program,
			   int *status_out, struct err **not_started_out)
{
	AUTO(launch_deinit) struct launch launch = { 0 };
	TRY(launch_prepare(&launch));
	TRY(counting_open(&run->counting, &run->events, &run->target));
	AUTO(file_release) FILE *file = run->output_path ? fopen(run->output_path, "we") : NULL;
	if (run->output_path && !file)
		return err_os(errno, "cannot create %s", run->output_path);
	counting_restart(&run->counting);
	int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (!program)
		target_options_announce(&run->target, run->duration_ns);
	else if ((*not_started_out =
			  launch_start(&launch, program, run->result.arguments, environ)))
		return NULL;

	struct err *err = measure(run, &launch, start_ns);
	if (!err)
		err = show(run, file);
	if (!program)
		return err;
	bool has_failed = cli_finish(self, err) != 0;
	counting_deinit(&run->counting);
	*status_out = run->result.has_status ? run->result.status
					     : launch_await(&launch, &(struct rusage){ 0 });
	if (has_failed && !*status_out)
		*status_out = W_EXITCODE(EXIT_FAILURE, 0);
	return NULL;
}

static struct err *count_events(const struct command *self, int argc, char **argv)
{
	AUTO(stat_run_deinit) struct stat_run run = { 0 };
	TRY(parse(self, argc, argv, &run));
	if (run.lists)
		return list_events(&run);
	TRY(attach_check(&run.target));
	const char *name = run.result.arguments[0];
	AUTO(mem_release) char *program = NULL;
	struct err *not_started = name ? launch_find_program(name, &program) : NULL;
	int status = 0;
	if (!not_started)
		TRY(run_all(self, &run, program, &status, &not_started));
	if (not_started)
		cli_exit_not_started(self, name, not_started);
	if (status)
		cli_exit_like(status);
	return NULL;
}

const struct command command_stat = {
	.name = "stat",
	.summary = "Counts cycles, misses and other events, and exits as the command did",
	.help = "Usage: warpline stat [OPTION]... [--] COMMAND...\n"
		"       warpline stat [OPTION]... -p PID | -a\n\n"
		"  -e, --event LIST      events by perf's or libpfm4's names, in place of the "
		"usual\n"
		"  --topdown             what became of the core's slots: work, stalls or waste\n"
		"  --list                name the events that this machine knows\n" TARGET_HELP_PID
			TARGET_HELP_ALL TARGET_HELP_DELAY TARGET_HELP_DURATION
		"  --json                print JSON on standard output, not text on standard "
		"error\n"
		"  -o, --output FILE     write either to a file\n\n"
		"Example: warpline stat -e cycles:u,instructions:u,page-faults ./app\n",
	.run = count_events,
};
