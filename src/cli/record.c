/* `warpline record`, and the short form, which also prints the report. */
#include "cli/record.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/record_options.h"
#include "cli/target_options.h"
#include "present/page.h"
#include "record/cuda/probe.h"
#include "record/launch.h"
#include "record/recorder.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct recording {
	const struct command *command;
	const struct record_request *request;
	struct output *output;
	bool was_presented;
};

static void on_start(void *context)
{
	const struct recording *recording = context;
	const struct recorder_options *options = &recording->request->recorder;
	output_commit(recording->output);
	if (!options->arguments[0])
		target_options_announce(&options->target, options->pauses.duration_ns);
}

static void present(struct recording *recording)
{
	if (recording->was_presented)
		return;
	recording->was_presented = true;
	if (recording->command == &command_short_form)
		cli_finish(recording->command, cli_print_page(recording->output->path));
	else if (!recording->request->output_path)
		cli_say("saved as %s", recording->output->path);
}

static void on_early_end(void *context)
{
	present(context);
	cli_say("the recording is complete; waiting for the command, which runs on");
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
	AUTO(record_request_deinit) struct record_request request = { 0 };
	struct recording recording = { self, &request, &output, false };
	request.recorder = (struct recorder_options){ .on_start = on_start,
						      .on_early_end = on_early_end,
						      .context = &recording };
	TRY(record_options_parse(self, argc, argv, &request));
	TRY(host_record(self, argv, &request));
	TRY(repeat_record(self, argv, &request));
	TRY(job_record(self, argv, &request));
	struct recorder_options options = request.recorder;
	const char *output_path = request.output_path;
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *libraries = NULL;
	TRY(attach_check(&options.target));
	struct err *err =
		options.arguments[0] ? launch_find_program(options.arguments[0], &program) : NULL;
	if (err)
		cli_exit_not_started(self, options.arguments[0], err);
	TRY(cli_library_folder(&libraries));
	TRY(probe_check_metrics(libraries, &options.guests.gpu));
	options.program = program;
	options.guests.library_folder = libraries;
	struct task_name name = { "system" };
	if (options.target.pid_count)
		name = attach_thread_name(options.target.pids[0], options.target.pids[0]);
	TRY(output_path ? output_create(&output, output_path)
			: output_create_numbered(&output, program ? program : name.text));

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
	present(&recording);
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
