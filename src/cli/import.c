#include <signal.h>

#include "cli/cli.h"
#include "cli/foreign.h"
#include "cli/output.h"
#include "present/text.h"

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU };
static const struct output *unfinished;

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
}

static struct err *write_recording(struct import *import, struct output *output)
{
	undo_on_signals(output);
	struct err *err = foreign_run(import, output->fd, output->path);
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
	const char *name = foreign_name(argv[optind]);
	AUTO(import_deinit) struct import import = { 0 };
	TRY(err_wrap(foreign_open(&import, argv[optind]), "cannot import %s", name));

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
		"IN is told by its content: perf.data, `perf script` text, pprof, folded stacks,\n"
		"Callgrind, Chrome trace JSON (as from torch.profiler), OTF2, or the SQLite\n"
		"export of Nsight Systems. It may be gzipped; - is standard input. Every reading\n"
		"command also takes such a file as it is.\n\n"
		"  -o, --output FILE     where to save; by default IN.N.wl, never overwriting "
		"one\n\n"
		"Example: warpline import trace.json.gz -o trace.wl && warpline report trace.wl\n",
	.run = run_import,
};
