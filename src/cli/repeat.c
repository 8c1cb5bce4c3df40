#include "cli/repeat.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/output.h"
#include "cli/record.h"
#include "cli/record_options.h"
#include "convert/merge.h"
#include "format/keys.h"
#include "format/ring_environment.h"
#include "model/model.h"
#include "record/launch.h"
#include "record/mpi/job.h"
#include "record/mpi/launcher.h"

struct repeater {
	const struct record_request *request;
	struct launch launch;
	struct output output;
	struct sink *sink;
	VEC(const char *) words; /* the command that records one run */
	char *run_path;
	size_t earlier, planned, kept; /* runs, of which the last two include the first */
	int status;
	bool is_interrupted;
};

static void repeater_deinit(struct repeater *repeater)
{
	launch_deinit(&repeater->launch);
	output_deinit(&repeater->output);
	vec_deinit(&repeater->words);
	mem_free(repeater->run_path);
}

struct err *repeat_take_option(struct repeat_options *options, const char *value)
{
	if (value)
		TRY(cli_parse_number("--repeat", value, 1, READER_MAX_RUNS, &options->count));
	options->appends |= !value;
	return vec_push(&options->uses, (struct repeat_use){ optind, value });
}

static bool is_own_word(const struct repeat_options *options, char **argv, int position)
{
	VEC_FOR(use, &options->uses)
		if (position == use->end - 1 ||
		    (position == use->end - 2 && use->value == argv[use->end - 1]))
			return true;
	return false;
}

static struct err *make_command(struct repeater *repeater, char **argv)
{
	const struct record_request *request = repeater->request;
	char *const *arguments = request->recorder.arguments;
	if (!(repeater->run_path = mem_printf("%s.%d.run", repeater->output.path, getpid())))
		return err_no_memory();
	TRY(vec_append(&repeater->words, ((const char *[]){ "warpline", "record" }), 2));
	for (int i = 1; argv + i < arguments; i++)
		if (!is_own_word(&request->repeat, argv, i) &&
		    (argv + i + 1 < arguments || strcmp(argv[i], "--") != 0))
			TRY(vec_push(&repeater->words, argv[i]));
	TRY(vec_append(&repeater->words, ((const char *[]){ "-o", repeater->run_path, "--" }), 3));
	for (; *arguments; arguments++)
		TRY(vec_push(&repeater->words, *arguments));
	return vec_push(&repeater->words, NULL);
}

static bool is_of_command(const struct model *model, char *const *arguments)
{
	int64_t key = model_find_text(model, FACT_ARGUMENT);
	VEC_FOR(fact, &model->facts)
		if (key && fact->key == key &&
		    (!*arguments || strcmp(*arguments++, model_text(model, fact->text)) != 0))
			return false;
	return !*arguments && !model_is_counted(model) && !model_is_emulated(model);
}

/* Counts the runs that --append will keep. */
static struct err *check_earlier(struct repeater *repeater, const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || !status.st_size)
		return NULL;
	AUTO(model_release) struct model *model = NULL;
	TRY(model_open(path, &(struct model_options){ 0 }, &model));
	if (!model->is_complete)
		return err_new(ERR_MALFORMED, "%s is incomplete, so --append will not add to it",
			       path);
	if (!is_of_command(model, repeater->request->recorder.arguments))
		return err_new(
			ERR_USAGE,
			"%s is not a recording of this command, so --append will not add to it",
			path);
	repeater->earlier = model_run_count(model);
	repeater->status = W_EXITCODE((int)(model_fact_number(model, FACT_EXIT_CODE) & 0xff), 0);
	return NULL;
}

static struct err *add_run(struct repeater *repeater, struct model *model)
{
	TRY(merge_add_run(repeater->sink, &model->readers[0],
			  (struct run_mark){ model->wall_ns - intervals_total_ns(&model->paused),
					     .planned = repeater->planned }));
	repeater->kept++;
	return NULL;
}

static struct err *copy_earlier(struct repeater *repeater)
{
	const char *path = repeater->output.old_path;
	for (size_t run = 1; run <= repeater->earlier; run++) {
		AUTO(model_release) struct model *model = NULL;
		TRY(model_open(path, &(struct model_options){ .run = run }, &model));
		TRY(add_run(repeater, model));
	}
	return NULL;
}

/* A command that catches Ctrl-C may still exit with 0, and must not then be started again. */
static int await_run(struct repeater *repeater)
{
	struct launch *launch = &repeater->launch;
	struct pollfd waits[] = { { launch->ended_fd, POLLIN, 0 },
				  { launch->signal_fd, POLLIN, 0 } };
	while (!waits[0].revents) {
		poll(waits, COUNT_OF(waits), -1);
		sigset_t pending;
		sigpending(&pending);
		repeater->is_interrupted |= sigismember(&pending, SIGINT) ||
					    sigismember(&pending, SIGTERM) ||
					    sigismember(&pending, SIGQUIT);
		if (waits[1].revents)
			launch_forward_signals(launch);
	}
	eventfd_read(launch->ended_fd, &(eventfd_t){ 0 });
	return launch_reap(launch, &(struct rusage){ 0 });
}

/* A run that ended unlike the first did other work, so its time would spoil the interval. */
static struct err *run_once(struct repeater *repeater, bool *goes_on_out)
{
	bool is_first = !repeater->kept;
	int first_status = repeater->status;
	*goes_on_out = false;
	TRY(launch_start(&repeater->launch, "/proc/self/exe", (char *const *)repeater->words.items,
			 environ));
	repeater->status = await_run(repeater);
	if (access(repeater->run_path, F_OK) < 0)
		return NULL; /* its recorder has said why */

	AUTO(model_release) struct model *model = NULL;
	struct err *err = model_open(repeater->run_path, &(struct model_options){ 0 }, &model);
	unlink(repeater->run_path);
	TRY(err);
	bool is_sound = model->is_complete && !repeater->is_interrupted &&
			!WIFSIGNALED(repeater->status) &&
			(is_first || repeater->status == first_status);
	if (is_sound || is_first)
		TRY(add_run(repeater, model));
	else
		cli_say("run %zu %s, and is left out", repeater->kept + 1,
			repeater->is_interrupted ? "was interrupted"
			: model->is_complete	 ? "did not end as the others did"
						 : "was not wholly recorded");
	*goes_on_out = is_sound;
	return NULL;
}

static struct err *run_all(struct repeater *repeater)
{
	struct stat input = { 0 };
	fstat(STDIN_FILENO, &input);
	off_t input_offset = S_ISREG(input.st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
	for (bool goes_on = true; goes_on && repeater->kept < repeater->planned;) {
		if (input_offset >= 0)
			lseek(STDIN_FILENO, input_offset, SEEK_SET);
		TRY(run_once(repeater, &goes_on));
		goes_on &=
			!sink_failed(repeater->sink) && !launch_is_interrupted(&repeater->launch);
	}
	return NULL;
}

static struct err *check(const struct record_request *request)
{
	const struct recorder_options *recorder = &request->recorder;
	if (!recorder->arguments[0])
		return err_new(ERR_USAGE, "--repeat and --append need a command");
	if (request->job_name || (job_identify().size > 1 && !getenv(RING_VARIABLE)))
		return err_new(ERR_USAGE, "--repeat and --append go around the launcher, as in "
					  "`warpline record --repeat 5 mpirun …`");
	if (request->repeat.appends && !request->output_path)
		return err_new(ERR_USAGE, "--append needs -o");
	struct stat status;
	if (request->output_path && stat(request->output_path, &status) == 0 &&
	    !S_ISREG(status.st_mode))
		return err_new(ERR_USAGE,
			       "--repeat and --append write to a plain file, and %s is none",
			       request->output_path);
	return NULL;
}

static struct err *create_output(struct repeater *repeater)
{
	const struct record_request *request = repeater->request;
	if (request->repeat.appends)
		TRY(check_earlier(repeater, request->output_path));
	repeater->planned = repeater->earlier + MAX(request->repeat.count, 1);
	if (repeater->planned > READER_MAX_RUNS)
		return err_new(ERR_UNSUPPORTED, "a recording holds at most %d runs",
			       READER_MAX_RUNS);
	repeater->output.must_be_undoable = true;
	if (request->output_path)
		return output_create(&repeater->output, request->output_path);

	char *const *arguments = request->recorder.arguments;
	AUTO(vec_deinit) struct launcher_programs programs = { 0 };
	TRY(launcher_find_programs(arguments, &programs));
	return output_create_numbered(&repeater->output,
				      arguments[programs.count ? programs.items[0] : 0]);
}

static struct err *record_runs(const struct command *self, char **argv, struct repeater *repeater)
{
	TRY(launch_prepare(&repeater->launch));
	TRY(create_output(repeater));
	struct output *output = &repeater->output;
	struct err *err = sink_open(output->fd, output->path, &repeater->sink);
	err = err ? err : make_command(repeater, argv);
	err = err ? err : copy_earlier(repeater);
	err = err ? err : run_all(repeater);
	if (repeater->sink)
		err_keep_first(&err, sink_close(repeater->sink));
	if (repeater->kept <= repeater->earlier || (err && repeater->earlier)) {
		output_undo(output);
		return err;
	}
	output_commit(output);
	if (err)
		cli_say("the recording is incomplete: %s", err_message(err));
	err_free(err);
	if (self == &command_short_form)
		cli_finish(self, cli_print_page(output->path));
	else if (!repeater->request->output_path)
		cli_say("saved as %s", output->path);
	return NULL;
}

struct err *repeat_record(const struct command *self, char **argv,
			  const struct record_request *request)
{
	if (!request->repeat.uses.count)
		return NULL;
	TRY(check(request));
	const char *name = request->recorder.arguments[0];
	AUTO(mem_release) char *program = NULL;
	struct err *err = launch_find_program(name, &program);
	if (err)
		cli_exit_not_started(self, name, err);

	struct repeater repeater = { .request = request, .output.fd = -1 };
	err = record_runs(self, argv, &repeater);
	repeater_deinit(&repeater);
	TRY(err);
	cli_exit_like(repeater.status);
}
