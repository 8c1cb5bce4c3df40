/* `warpline record`, and the short form, which also prints the report. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/gpu_options.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "present/page.h"
#include "record/cuda/probe.h"
#include "record/launch.h"
#include "record/recorder.h"

enum {
	OPTION_GPU = OPTION_OWN,
	OPTION_SAMPLER,
	OPTION_NO_SOURCE,
	OPTION_KERNEL,
	OPTION_LAUNCHES,
	OPTION_METRIC
};
enum { DEFAULT_HZ = 1000, MAX_HZ = 50000 };
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static void forget_old(void *output)
{
	output_commit(output);
}

static struct err *parse(const struct command *self, int argc, char **argv,
			 struct recorder_options *recording, const char **output_out)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "frequency", required_argument, NULL, 'F' },
		{ "gpu", required_argument, NULL, OPTION_GPU },
		{ "kernel", required_argument, NULL, OPTION_KERNEL },
		{ "launches", required_argument, NULL, OPTION_LAUNCHES },
		{ "metric", required_argument, NULL, OPTION_METRIC },
		{ "sampler", required_argument, NULL, OPTION_SAMPLER },
		{ "no-source", no_argument, NULL, OPTION_NO_SOURCE },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	static const char *const samplers[] = { [USE_BEST] = "auto",
						[USE_CYCLES] = "cycles",
						[USE_CLOCK] = "clock",
						[USE_AGENT] = "agent",
						NULL };
	int64_t frequency_hz = DEFAULT_HZ;
	struct gpu_options gpu = { 0 };
	int sampler = USE_BEST;
	struct err *err = NULL;
	for (int option;
	     (option = cli_next_option(self, argc, argv, "+o:F:", options, &err)) >= 0;) {
		if (option == 'o')
			*output_out = optarg;
		else if (option == 'F')
			err = cli_parse_number("-F", optarg, 1, MAX_HZ, &frequency_hz);
		else if (option == OPTION_GPU)
			err = gpu_options_mode(&gpu, optarg);
		else if (option == OPTION_KERNEL)
			err = gpu_options_kernel(&gpu, optarg);
		else if (option == OPTION_LAUNCHES)
			err = gpu_options_launches(&gpu, optarg);
		else if (option == OPTION_METRIC)
			err = gpu_options_metric(&gpu, optarg);
		else if (option == OPTION_SAMPLER)
			err = cli_parse_word("--sampler", optarg, samplers, &sampler);
		else
			recording->symbols.without_source = true;
	}
	recording->arguments = argv + optind;
	recording->frequency_hz = frequency_hz;
	recording->sampler = sampler;
	TRY(err);
	TRY(gpu_options_finish(&gpu));
	recording->guests.gpu = gpu.request;
	return optind < argc ? NULL : err_new(ERR_USAGE, "the command to run is missing");
}

static struct err *print_page(const char *path)
{
	AUTO(reading_deinit) struct reading reading = { .path = path };
	TRY(reading_open(&reading));
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(summary_make(reading.model, false, &summary));
	struct page_options options = { .is_new = true,
					.limit = PAGE_ROWS,
					.names_file = !reading_is_default(&reading) };
	fputc('\n', stderr);
	return page_print(stderr, &summary, &options);
}

/* Ends as the command did: whoever waits for us sees the same status or signal. */
static _Noreturn void exit_like(int status)
{
	if (WIFSIGNALED(status)) {
		fflush(NULL);
		/* The command's core file is the one that matters. */
		prctl(PR_SET_DUMPABLE, 0);
		sigset_t fatal;
		sigemptyset(&fatal);
		sigaddset(&fatal, WTERMSIG(status));
		signal(WTERMSIG(status), SIG_DFL);
		sigprocmask(SIG_UNBLOCK, &fatal, NULL);
		raise(WTERMSIG(status));
	}
	exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static _Noreturn void exit_not_started(const struct command *self, const char *name,
				       struct err *err)
{
	bool is_missing = err_errno(err) == ENOENT;
	const char *command =
		is_missing && self == &command_short_form ? cli_nearest_command(name) : NULL;
	if (command)
		cli_say("%s; did you mean `warpline %s`?", err_message(err), command);
	else if (is_missing && !strchr(name, '/') && access(name, X_OK) == 0)
		cli_say("%s; did you mean ./%s?", err_message(err), name);
	else
		cli_say("%s", err_message(err));
	err_free(err);
	exit(is_missing ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static struct err *record(const struct command *self, int argc, char **argv)
{
	AUTO(output_deinit) struct output output = { .fd = -1 };
	struct recorder_options options = { .on_start = forget_old, .context = &output };
	const char *output_path = NULL;
	TRY(parse(self, argc, argv, &options, &output_path));
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *libraries = NULL;
	struct err *err = launch_find_program(options.arguments[0], &program);
	if (err)
		exit_not_started(self, options.arguments[0], err);
	TRY(cli_library_folder(&libraries));
	TRY(probe_check_metrics(libraries, &options.guests.gpu));
	options.program = program;
	options.guests.library_folder = libraries;
	TRY(output_path ? output_create(&output, output_path)
			: output_create_numbered(&output, program));

	struct recorder_result result;
	err = recorder_run(&options, output.fd, output.path, &result);
	if (result.stage != RECORDER_RAN)
		output_undo(&output);
	if (result.stage == RECORDER_NOT_READY)
		return err;
	if (result.stage == RECORDER_NOT_STARTED)
		exit_not_started(self, options.arguments[0], err);

	if (err)
		cli_say("the recording is incomplete: %s", err_message(err));
	err_free(err);
	if (result.warning && self != &command_short_form)
		cli_say("%s", err_message(result.warning));
	err_free(result.warning);
	if (self == &command_short_form)
		cli_finish(self, print_page(output.path));
	else if (!output_path)
		cli_say("saved as %s", output.path);
	exit_like(result.status);
}

#define RECORD_OPTIONS_HELP                                                                        \
	"  -o, --output FILE     where to save; by default PROGRAM.N.wl, never overwriting one\n"  \
	"  -F, --frequency HZ    CPU samples a second, for each thread (default 1000)\n"           \
	"  --gpu=MODE            off, trace (the default), or the trace with one of these:\n"      \
	"                          sample    where kernels wait and why, by line\n"                \
	"                          metrics   the GPU's throughput over time\n"                     \
	"                          counters  exact counts, by running launches again\n"            \
	"  --kernel PATTERN      counters only for kernels with this in their name\n"              \
	"  --launches N          counters for the first N launches of each (default 1)\n"          \
	"  --metric NAME         one more counter; `warpline doctor --metrics` lists them\n"       \
	"  --sampler=NAME        auto (the default), cycles, clock, or agent, which has no "       \
	"limit\n"                                                                                  \
	"                        on stack depth and needs no perf_event\n"                         \
	"  --no-source           leave source text out of the recording\n"

const struct command command_record = {
	.name = "record",
	.summary = "Measures a command and all that it starts, and exits as the command did",
	.help = "Usage: warpline record [OPTION]... [--] COMMAND...\n\n" RECORD_OPTIONS_HELP
		"\nExample: warpline record -o build.wl -- make -j8\n",
	.run = record,
};

const struct command command_short_form = {
	.name = "",
	.summary = "Tells where a program spends its time, on the CPU and on the GPU",
	.help = "Usage: warpline [OPTION]... [--] COMMAND...   record, then report on standard "
		"error\n\n" RECORD_OPTIONS_HELP "\nExample: warpline ./app input.dat\n",
	.run = record,
};
