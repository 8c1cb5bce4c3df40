#include "cli/host.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/record.h"
#include "cli/record_options.h"
#include "convert/scratch.h"
#include "record/mpi/launcher.h"
#include "remote/remote.h"

enum { DEFAULT_PATIENCE_S = 60, MAX_PATIENCE_S = 86400 };

struct words {
	const char **items; /* a vector */
	size_t count, capacity;
};

struct err *host_take_option(struct host_option *option, const char *value)
{
	if (option->place)
		return err_new(ERR_USAGE, "--host is given twice");
	*option = (struct host_option){ value, optind };
	return NULL;
}

static struct err *connect_to(const struct host_option *option, struct remote *remote)
{
	AUTO(mem_release) char *libraries = NULL;
	TRY(cli_library_folder(&libraries));
	struct remote_options options = { option->place, libraries, DEFAULT_PATIENCE_S, cli_say };
	const char *seconds = getenv("WARPLINE_SSH_TIMEOUT");
	if (seconds && *seconds)
		TRY(cli_parse_number("WARPLINE_SSH_TIMEOUT", seconds, 1, MAX_PATIENCE_S,
				     &options.patience_s));
	return remote_open(remote, &options);
}

/* Closes the connection. A signal that was held back now has its effect. */
static struct err *hang_up(struct remote *remote, struct err *err)
{
	remote_close(remote);
	if (remote->signal) {
		err_free(err);
		cli_exit_like(remote->signal);
	}
	return err;
}

/* Adds the words from argv[1] up to `end`, but those of --host. */
static struct err *add_typed(const struct host_option *option, char **argv, char *const *end,
			     struct words *words)
{
	int last = option->end - 1, first = last - (argv[last] == option->place);
	for (int i = 1; argv[i] && argv + i != end; i++)
		if (i < first || i > last)
			TRY(vec_push(words, argv[i]));
	return NULL;
}

/* NULL if memory ran out. */
static const char *scratch_path(struct remote *remote, const char *suffix)
{
	return arena_printf(&remote->arena, "%s/warpline-%" PRIx64 "%s", remote->scratch,
			    hash_u64(clock_read_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40),
			    suffix);
}

/* The command has said why, if it wrote nothing. */
static struct err *fetch_result(struct remote *remote, const char *path, FILE *result)
{
	AUTO(err_release) struct err *err = remote_fetch(remote, path, fileno(result));
	if (!err)
		return remote_remove(remote, path);
	return err_code(err) == ERR_NOT_FOUND ? NULL : err_wrap(TAKE(err), "cannot fetch %s", path);
}

static struct err *run_there(struct remote *remote, const struct host_option *option, char **argv,
			     const struct host_command *command, int *status_out)
{
	TRY(connect_to(option, remote));
	AUTO(vec_deinit) struct words words = { 0 };
	TRY(vec_push(&words, argv[0]));
	if (command->first_option)
		TRY(vec_push(&words, command->first_option));
	if (command->map_option && remote->source_map)
		TRY(vec_append(&words,
			       ((const char *[]){ command->map_option, remote->source_map }), 2));
	TRY(add_typed(option, argv, NULL, &words));
	const char *path = scratch_path(remote, "");
	VEC_FOR(word, &words) {
		uintptr_t offset = (uintptr_t)command->result_path - (uintptr_t)*word;
		if (path && offset <= strlen(*word))
			*word = arena_printf(&remote->arena, "%.*s%s", (int)offset, *word, path);
		if (!path || !*word)
			return err_no_memory();
	}
	TRY(vec_push(&words, NULL));
	TRY(remote_run(remote, words.items, status_out));
	return command->result ? fetch_result(remote, path, command->result) : NULL;
}

struct err *host_run(const struct host_option *option, char **argv,
		     const struct host_command *command)
{
	struct remote remote = { 0 };
	int status = 0;
	TRY(hang_up(&remote, run_there(&remote, option, argv, command, &status)));
	cli_exit_like(status);
}

static struct err *create_output(const struct record_request *request, struct output *output)
{
	if (request->output_path)
		return output_create(output, request->output_path);
	char *const *arguments = request->recorder.arguments;
	if (!arguments[0])
		return output_create_numbered(output, "attached");
	AUTO(vec_deinit) struct launcher_programs programs = { 0 };
	err_free(launcher_find_programs(arguments, &programs));
	return output_create_numbered(output, arguments[programs.count ? programs.items[0] : 0]);
}

static struct err *record_there(struct remote *remote, char **argv,
				const struct record_request *request, const char *path,
				int *status_out)
{
	char *const *arguments = request->recorder.arguments;
	AUTO(vec_deinit) struct words words = { 0 };
	TRY(vec_push(&words, "record"));
	bool has_dashes =
		arguments - 1 > argv + request->host.end - 1 && strcmp(arguments[-1], "--") == 0;
	TRY(add_typed(&request->host, argv, arguments - has_dashes, &words));
	TRY(vec_append(&words, ((const char *[]){ "-o", path, "--" }), 3));
	for (; *arguments; arguments++)
		TRY(vec_push(&words, *arguments));
	TRY(vec_push(&words, NULL));
	return remote_run(remote, words.items, status_out);
}

/* There is no recording if the command could not be started, and the recorder has said so. */
static struct err *bring_back(struct remote *remote, const char *path, struct output *output,
			      bool *has_recording_out)
{
	struct remote_files files = { 0 };
	struct err *err = remote_list(remote, path, &files);
	vec_deinit(&files.names);
	if (err_code(err) == ERR_NOT_FOUND) {
		err_free(err);
		return NULL;
	}
	TRY(err);
	if (files.is_folder)
		return err_new(ERR_UNSUPPORTED, "the job's files were not merged");
	TRY(err_wrap(remote_fetch(remote, path, output->fd), "cannot fill %s", output->path));
	int fd = output->fd;
	output->fd = -1;
	if (close(fd) < 0)
		return err_os(errno, "cannot write %s", output->path);
	*has_recording_out = true;
	err_free(remote_remove(remote, path));
	return NULL;
}

static struct err *record_and_fetch(struct remote *remote, char **argv,
				    const struct record_request *request, struct output *output,
				    bool *has_recording_out, int *status_out)
{
	TRY(connect_to(&request->host, remote));
	const char *path = scratch_path(remote, ".wl");
	if (!path)
		return err_no_memory();
	TRY(create_output(request, output));
	struct err *err = record_there(remote, argv, request, path, status_out);
	if (!err)
		err = bring_back(remote, path, output, has_recording_out);
	if (*has_recording_out)
		output_commit(output);
	else
		output_undo(output);
	if (err)
		cli_say("what was recorded stays in %s:%s", remote->host, path);
	return err;
}

struct err *host_record(const struct command *self, char **argv,
			const struct record_request *request)
{
	if (!request->host.place)
		return NULL;
	if (request->job_name || request->repeat.appends)
		return err_new(ERR_USAGE, "--host does not go with %s",
			       request->job_name ? "--job" : "--append");
	AUTO(output_deinit) struct output output = { .fd = -1 };
	struct remote remote = { 0 };
	bool has_recording = false;
	int status = 0;
	TRY(hang_up(&remote,
		    record_and_fetch(&remote, argv, request, &output, &has_recording, &status)));
	if (has_recording && self == &command_short_form)
		cli_finish(self, cli_print_page(output.path));
	else if (has_recording && !request->output_path)
		cli_say("saved as %s", output.path);
	cli_exit_like(status);
}

static struct err *fetch_file(struct remote *remote, const char *there, const char *here)
{
	if (!there || !here)
		return err_no_memory();
	AUTO(fd_release) int fd = io_open(here, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return err_os(errno, "cannot create %s", here);
	return err_wrap(remote_fetch(remote, there, fd), "cannot fill %s", here);
}

/* The copy keeps its name, which the viewer shows, in a folder called `role`. */
static struct err *fetch_recording(struct remote *remote, struct host_copies *copies,
				   const char *role, const char **path)
{
	struct remote_files files = { 0 };
	struct err *err = remote_list(remote, *path, &files);
	AUTO(vec_deinit) __auto_type names = files.names;
	TRY(err);
	struct arena *arena = &copies->arena;
	const char *name = io_base_name(files.path);
	const char *folder = arena_printf(arena, "%s/%s", copies->folder, role);
	if (!folder || !(*path = arena_printf(arena, "%s/%s", folder,
					      *name && *name != '.' ? name : "job.wl")))
		return err_no_memory();
	if (mkdir(folder, 0700) < 0 || (files.is_folder && mkdir(*path, 0700) < 0))
		return err_os(errno, "cannot create %s", *path);
	VEC_FOR(part, &names)
		TRY(fetch_file(remote, arena_printf(arena, "%s/%s", files.path, *part),
			       arena_printf(arena, "%s/%s", *path, *part)));
	return files.is_folder ? NULL : fetch_file(remote, files.path, *path);
}

static struct err *fetch_all(struct remote *remote, struct reading *reading,
			     const char **other_path, struct host_copies *copies)
{
	char *folder = arena_printf(&copies->arena, "%s/warpline-XXXXXX", scratch_folder());
	if (!folder)
		return err_no_memory();
	if (!(copies->folder = mkdtemp(folder)))
		return err_os(errno, "cannot create %s (TMPDIR names another place)", folder);
	TRY(fetch_recording(remote, copies, "shown", &reading->path));
	if (*other_path)
		TRY(fetch_recording(remote, copies, "against", other_path));
	if (!remote->source_map)
		return NULL;
	const char *map = arena_strdup(&copies->arena, remote->source_map);
	return map ? vec_push(&reading->source_maps, map) : err_no_memory();
}

struct err *host_fetch(const struct host_option *option, struct reading *reading,
		       const char **other_path, struct host_copies *copies)
{
	struct remote remote = { 0 };
	struct err *err = connect_to(option, &remote);
	if (!err)
		err = fetch_all(&remote, reading, other_path, copies);
	if (err)
		host_copies_deinit(copies);
	return hang_up(&remote, err);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

void host_copies_deinit(struct host_copies *copies)
{
	if (copies->folder)
		nftw(copies->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	arena_deinit(&copies->arena);
	*copies = (struct host_copies){ 0 };
}
