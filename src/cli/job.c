#include "cli/job.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "cli/job_folder.h"
#include "cli/record.h"
#include "format/keys.h"
#include "format/ring_environment.h"
#include "record/launch.h"
#include "record/mpi/launcher.h"
#include "record/mpi/node.h"
#include "record/mpi/watcher.h"

/* Sorts first, so that its facts about the run count. */
#define LAUNCHER_PART "+launcher"

struct rank {
	const struct record_request *request;
	struct recorder_options options;
	struct job job;
};

static void present(const struct command *self, const struct record_request *request,
		    const char *path)
{
	if (self == &command_short_form)
		cli_finish(self, cli_print_page(path));
	else if (!request->output_path)
		cli_say("saved as %s", path);
}

static void do_nothing(void *context)
{
	(void)context;
}

static struct err *record_node(struct rank *rank, struct node *node, struct wire_farewell *farewell)
{
	AUTO(job_folder_deinit) struct job_folder folder = { .marker_fd = -1 };
	struct utsname system = { 0 };
	uname(&system);
	char name[sizeof(system.nodename) + 16];
	snprintf(name, sizeof(name), "%s.%d", system.nodename, MAX(rank->job.rank, 0));
	int fd = -1;
	TRY(job_folder_join(&folder, &rank->job, rank->request->output_path, rank->options.program,
			    name, &fd));

	node_set_folder(node, folder.path);
	rank->options.node = node;
	rank->options.on_start = do_nothing;
	struct recorder_result result;
	struct err *err = recorder_run(&rank->options, fd, folder.part_path, &result);
	if (result.stage == RECORDER_RAN) {
		err = err_wrap(err, "the recording is incomplete");
		err_keep_first(&err, result.warning);
		job_folder_end_part(&folder);
	} else {
		job_folder_drop_part(&folder);
	}
	bool has_merged = false;
	if (!rank->request->job_name)
		err_keep_first(&err, job_folder_leave(&folder, &has_merged));
	if (has_merged)
		snprintf(farewell->path, sizeof(farewell->path), "%s", folder.path);
	return err;
}

static void be_recorder(int listening_fd, void *context)
{
	struct rank *rank = context;
	struct node *node = NULL;
	AUTO(err_release) struct err *err = node_new(&rank->job, listening_fd, &node);
	if (err)
		return;
	struct wire_farewell farewell = { 0 };
	if ((err = record_node(rank, node, &farewell)))
		snprintf(farewell.complaint, sizeof(farewell.complaint), "%s", err_message(err));
	node_leave(node, &farewell);
}

/* Ranks share a recorder if they mean the same file. */
static uint64_t node_key(const struct job *job, const char *path)
{
	char here[PATH_MAX];
	bool is_relative = !path || *path != '/';
	return job_mix_key(job_mix_key(job->key, path),
			   is_relative ? getcwd(here, sizeof(here)) : NULL);
}

static struct err *record_rank(const struct command *self, const struct record_request *request,
			       struct job job)
{
	struct rank rank = { request, request->recorder, job };
	const char *name = rank.options.arguments[0];
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *libraries = NULL;
	struct err *err = launcher_find_program(name, &program);
	if (err)
		cli_exit_not_started(self, name, err);
	TRY(cli_library_folder(&libraries));
	rank.options.program = program;
	rank.options.guests.library_folder = libraries;

	struct watcher_options options = { job,
					   node_key(&job, request->output_path),
					   rank.options.arguments,
					   program,
					   be_recorder,
					   &rank };
	struct watcher_result result;
	err = watcher_run(&options, &result);
	if (!result.was_welcome)
		return err;
	if (err)
		cli_exit_not_started(self, name, err);
	if (*result.farewell.complaint)
		cli_say("%s", result.farewell.complaint);
	if (*result.farewell.path)
		present(self, request, result.farewell.path);
	cli_exit_like(result.status);
}

struct words {
	const char **items; /* a vector */
	size_t count, capacity;
};

/* The launcher's command, with `prefix` before each of its programs. */
static struct err *insert(char *const *arguments, const struct launcher_programs *programs,
			  const struct words *prefix, struct words *command)
{
	for (size_t at = 0, next = 0; arguments[at]; at++) {
		if (next < programs->count && programs->items[next] == at) {
			TRY(vec_append(command, prefix->items, prefix->count));
			next++;
		}
		TRY(vec_push(command, arguments[at]));
	}
	return vec_push(command, NULL);
}

static struct err *make_prefix(struct arena *arena, char **argv, char *const *arguments,
			       const char *folder, const char *job_name, struct words *prefix)
{
	char own_path[PATH_MAX], folder_path[PATH_MAX];
	if (!realpath("/proc/self/exe", own_path) || !realpath(folder, folder_path))
		return err_os(errno, "cannot tell the ranks where Warpline and %s are", folder);
	const char *head[] = { arena_printf(arena, "%s", own_path), "record" };
	const char *tail[] = { "-o", arena_printf(arena, "%s", folder_path), "--job", job_name };
	if (!head[0] || !tail[1])
		return err_no_memory();
	TRY(vec_append(prefix, head, COUNT_OF(head)));
	for (char **option = argv + 1; option < arguments; option++)
		if (option + 1 < arguments || strcmp(*option, "--") != 0)
			TRY(vec_push(prefix, *option));
	return vec_append(prefix, tail, COUNT_OF(tail));
}

/* The launcher is not measured. Its part has only its command line, and how it ended. */
static struct err *follow_launcher(struct job_folder *folder, char *const *arguments,
				   const char *program, const struct words *command,
				   int *status_out)
{
	AUTO(launch_deinit) struct launch launch;
	TRY(launch_prepare(&launch));
	int fd = -1;
	TRY(job_folder_add_part(folder, LAUNCHER_PART, &fd));
	struct sink *sink = NULL;
	TRY(sink_open(fd, folder->part_path, &sink));
	struct writer *writer = NULL;
	struct err *err = writer_new(sink, &writer);
	if (!err) {
		for (int i = 0; arguments[i]; i++)
			writer_fact(writer, 0, FACT_ARGUMENT, arguments[i], i);
		writer_flush(writer);
		err = launch_start(&launch, program, (char *const *)command->items, environ);
	}
	if (!err) {
		int status = *status_out = launch_await(&launch, &(struct rusage){ 0 });
		if (WIFSIGNALED(status))
			writer_fact(writer, 0, FACT_SIGNAL, strsignal(WTERMSIG(status)),
				    WTERMSIG(status));
		else
			writer_fact(writer, 0, FACT_EXIT_CODE, NULL, WEXITSTATUS(status));
	}
	writer_free(writer);
	err_free(sink_close(sink)); /* the recording says so if this part is cut short */
	job_folder_end_part(folder);
	return err;
}

static struct err *record_launcher(const struct command *self, char **argv,
				   const struct record_request *request,
				   const struct launcher_programs *programs)
{
	char *const *arguments = request->recorder.arguments;
	AUTO(mem_release) char *launcher = NULL;
	struct err *err = launch_find_program(arguments[0], &launcher);
	if (err)
		cli_exit_not_started(self, arguments[0], err);
	char job_name[40];
	snprintf(job_name, sizeof(job_name), "%x-%" PRIx64, getpid(),
		 clock_read_ns(CLOCK_REALTIME));
	AUTO(job_folder_deinit) struct job_folder folder = { .marker_fd = -1 };
	struct job job = { .rank = -1, .key = job_mix_key(0, job_name) };
	TRY(job_folder_open(&folder, &job, request->output_path, arguments[programs->items[0]]));

	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(vec_deinit) struct words prefix = { 0 };
	AUTO(vec_deinit) struct words command = { 0 };
	int status = 0;
	err = make_prefix(&arena, argv, arguments, folder.path, job_name, &prefix);
	err = err ? err : insert(arguments, programs, &prefix, &command);
	err = err ? err : follow_launcher(&folder, arguments, launcher, &command, &status);
	if (err || job_folder_await_parts(&folder) < 2) {
		job_folder_remove(&folder);
		TRY(err);
		cli_say("nothing was recorded: no rank wrote to %s", folder.path);
		cli_exit_like(status);
	}
	if ((err = job_folder_merge(&folder)))
		cli_say("the job's files stay in their folder: %s", err_message(err));
	err_free(err);
	present(self, request, folder.path);
	cli_exit_like(status);
}

static bool is_device_or_pipe(const char *path)
{
	struct stat status;
	return path && stat(path, &status) == 0 && !S_ISREG(status.st_mode) &&
	       !S_ISDIR(status.st_mode);
}

struct err *job_record(const struct command *self, char **argv,
		       const struct record_request *request)
{
	const struct recorder_options *options = &request->recorder;
	if (!options->arguments[0] || options->target.is_system || options->target.pid_count ||
	    is_device_or_pipe(request->output_path))
		return NULL;
	struct job job = job_identify();
	if (request->job_name) {
		job.key = job_mix_key(0, request->job_name);
		return record_rank(self, request, job);
	}
	AUTO(vec_deinit) struct launcher_programs programs = { 0 };
	TRY(launcher_find_programs(options->arguments, &programs));
	if (programs.count)
		return record_launcher(self, argv, request, &programs);
	/* A rank that is measured already has started this for a purpose of its own. */
	return job.size > 1 && !getenv(RING_VARIABLE) ? record_rank(self, request, job) : NULL;
}
