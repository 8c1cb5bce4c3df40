/* `warpline record`, and the short form, which also prints the report. */
#include "cli/record.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/record_options.h"
#include "present/page.h"
#include "record/cuda/probe.h"
#include "record/launch.h"
#include "record/recorder.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static void forget_old(void *output)
{
	output_commit(output);
}

struct err *cli_print_page(const char *path)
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

_Noreturn void cli_exit_like(int status)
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

_Noreturn void cli_exit_not_started(const struct command *self, const char *name, struct err *err)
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
	struct record_request request = { .recorder = { .on_start = forget_old,
							.context = &output } };
	TRY(record_options_parse(self, argc, argv, &request));
	struct recorder_options options = request.recorder;
	const char *output_path = request.output_path;
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *libraries = NULL;
	struct err *err = launch_find_program(options.arguments[0], &program);
	if (err)
		cli_exit_not_started(self, options.arguments[0], err);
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
		cli_exit_not_started(self, options.arguments[0], err);

	if (err)
		cli_say("the recording is incomplete: %s", err_message(err));
	err_free(err);
	if (result.warning && self != &command_short_form)
		cli_say("%s", err_message(result.warning));
	err_free(result.warning);
	if (self == &command_short_form)
		cli_finish(self, cli_print_page(output.path));
	else if (!output_path)
		cli_say("saved as %s", output.path);
	cli_exit_like(result.status);
}

const struct command command_record = {
	.name = "record",
	.summary = "Measures a command and all that it starts, and exits as the command did",
	.help = record_help,
	.run = record,
};

const struct command command_short_form = {
	.name = "",
	.summary = "Tells where a program spends its time, on the CPU and on the GPU",
	.help = record_short_form_help,
	.run = record,
};
