#include "convert/import.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "present/text.h"

#define PROGRESS_EVERY_NS (200 * NS_PER_MS)

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU };
static const struct output *unfinished;

struct progress {
	int64_t shown_ns;
	bool is_shown;
};

static void show_progress(void *context, enum import_stage stage, int64_t done, int64_t total)
{
	struct progress *progress = context;
	int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (now_ns - progress->shown_ns < PROGRESS_EVERY_NS)
		return;
	*progress = (struct progress){ now_ns, true };
	fprintf(stderr, "\rwarpline: %s: %s\033[K", stage == IMPORT_READING ? "reading" : "writing",
		total ? text_share(done, total).text : text_size(done).text);
	fflush(stderr);
}

static void end_by_signal(int number)
{
	output_undo(unfinished);
	signal(number, SIG_DFL);
	raise(number);
}

static void hold_signals(int how)
{
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
		sigaddset(&set, ending_signals[i]);
	sigprocmask(how, &set, NULL);
}

static void undo_on_signals(const struct output *output)
{
	unfinished = output;
	for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
		if (signal(ending_signals[i], output ? end_by_signal : SIG_DFL) == SIG_IGN)
			signal(ending_signals[i], SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static struct err *write_recording(struct import *import, struct output *output)
{
	struct progress progress = { clock_read_ns(CLOCK_MONOTONIC), false };
	import->on_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
	import->context = &progress;
	undo_on_signals(output);
	struct err *err = import_run(import, output->fd, output->path);
	import->context = NULL;
	if (progress.is_shown)
		fputs("\r\033[K", stderr);
	hold_signals(SIG_BLOCK);
	(err ? output_undo : output_commit)(output);
	undo_on_signals(NULL);
	hold_signals(SIG_UNBLOCK);
	return err;
}

static void tell_result(const struct import *import, const char *path)
{
	VEC_FOR(warning, &import->warnings)
		cli_say("%s", *warning);
	cli_say("imported %s %s as %s", text_count(import->events).text,
		text_plural(import->events, "event", "events"), path);
}

static struct err *run_import(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *output_path = NULL;
	struct err *err = NULL;
	while (cli_next_option(self, argc, argv, "o:", options, &err) >= 0)
		output_path = optarg;
	TRY(err);
	if (optind == argc)
		return err_new(ERR_USAGE, "the file to import is missing");
	if (optind + 1 < argc)
		return err_new(ERR_USAGE, "\"%s\" is one operand too many", argv[optind + 1]);
	if (output_path && strcmp(output_path, "-") == 0)
		return err_new(ERR_USAGE, "-o takes the name of a file");

	bool is_standard_input = strcmp(argv[optind], "-") == 0;
	const char *name = is_standard_input ? "standard input" : argv[optind];
	int fd = is_standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
				   : io_open(name, O_RDONLY);
	if (fd < 0)
		return err_os(errno, "cannot open %s", name);
	AUTO(import_deinit) struct import import = { .name = name };
	TRY(err_wrap(import_open(&import, fd), "cannot import %s", name));

	AUTO(output_deinit) struct output output = { .fd = -1, .must_be_undoable = true };
	TRY(output_path ? output_create(&output, output_path)
			: output_create_numbered(&output, is_standard_input ? "import" : name));
	TRY(err_wrap(write_recording(&import, &output), "cannot import %s", name));
	tell_result(&import, output.path);
	return NULL;
}

const struct command command_import = {
	.name = "import",
	.summary = "Makes a recording of another tool's trace",
	.help = "Usage: warpline import IN [-o FILE]\n\n"
		"IN is Chrome trace JSON, such as torch.profiler writes, or a Callgrind or "
		"Cachegrind file,\nplain or gzipped; - is standard input.\n\n"
		"  -o, --output FILE     where to save; by default IN.N.wl, never overwriting "
		"one\n\n"
		"Example: warpline import trace.json.gz -o trace.wl && warpline report trace.wl\n",
	.run = run_import,
};
