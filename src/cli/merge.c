#include "convert/merge.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/cli.h"
#include "cli/foreign.h"
#include "cli/output.h"
#include "present/text.h"
#include "record/mpi/job.h"

/* Another tool's file is imported first, into a nameless file that lasts as long as the process. */
static struct err *add_input(struct file_list *inputs, const char *path)
{
	int fd = -1;
	/* A damaged *.wl is named in the result, and does not stop the rest. */
	if (fnmatch("*.wl", path, 0) != 0)
		TRY(foreign_as_recording(path, &fd));
	char link[32];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return file_list_add(inputs, fd < 0 ? path : link);
}

static struct err *list_inputs(int argc, char **argv, const char *output_path,
			       struct file_list *inputs)
{
	struct stat input;
	for (int i = optind; i < argc; i++) {
		if (stat(argv[i], &input) < 0)
			return err_os(errno, "cannot open %s", argv[i]);
		if (output_path && io_is_same_file(argv[i], output_path))
			return err_new(ERR_USAGE, "%s is one of the files to merge", output_path);
		TRY(add_input(inputs, argv[i]));
	}
	VEC_FOR(path, &inputs->paths)
		if (output_path && io_is_same_file(*path, output_path))
			return err_new(ERR_USAGE, "%s is one of the files to merge", output_path);
	return NULL;
}

struct request {
	const char *output_path, *library;
	int argc;
	char **argv;
};

static struct err *create(const struct request *request, struct output *output)
{
	signal(SIGXFSZ, SIG_IGN);
	return request->output_path ? output_create(output, request->output_path)
				    : output_create_numbered(output, "merged");
}

/* Consumes `err`. */
static struct err *finish(const struct output *output, struct err *err,
			  const struct merge_result *result)
{
	(err ? output_undo : output_commit)(output);
	TRY(err_wrap(err, "cannot merge"));
	if (result->faulty_files)
		cli_say("%zu of the files %s cut short or unreadable; `warpline report` names %s",
			result->faulty_files, result->faulty_files == 1 ? "is" : "are",
			result->faulty_files == 1 ? "it" : "them");
	cli_say("merged %s %s as %s (%s)", text_count((int64_t)result->files).text,
		text_plural((int64_t)result->files, "file", "files"), output->path,
		text_size((int64_t)result->size_bytes).text);
	return NULL;
}

static struct err *merge_alone(const struct request *request)
{
	AUTO(file_list_deinit) struct file_list inputs = { 0 };
	TRY(list_inputs(request->argc, request->argv, request->output_path, &inputs));
	AUTO(output_deinit) struct output output = { .fd = -1, .must_be_undoable = true };
	TRY(create(request, &output));
	struct merge_result result = { 0 };
	return finish(&output, merge_files(&inputs, output.fd, output.path, &result), &result);
}

static struct err *join(const struct request *request, const struct job *job, struct team *team)
{
	static const char *const open_mpi[] = { "libmpi.so.40", NULL };
	static const char *const mpich[] = { "libmpi.so.12", "libmpich.so.12", NULL };
	static const char *const any[] = { "libmpi.so.40", "libmpi.so.12", "libmpich.so.12", NULL };
	const char *const chosen[] = { request->library, NULL };
	TRY(err_wrap(team_join(request->library				? chosen
			       : strcmp(job->launcher, "Open MPI") == 0 ? open_mpi
			       : strcmp(job->launcher, "Hydra") == 0	? mpich
									: any,
			       team),
		     "cannot merge on %d ranks (--mpi-library names the library)", job->size));
	if (team->size == job->size)
		return NULL;
	return err_new(ERR_UNSUPPORTED,
		       "%s started %d ranks, but the MPI library sees %d; name the launcher's own "
		       "with --mpi-library",
		       job->launcher, job->size, team->size);
}

/* Only rank 0 creates the file and speaks, but for a rank that meets a fault of its own. */
static struct err *merge_on_mpi(const struct request *request, const struct job *job)
{
	AUTO(team_leave) struct team team = { 0 };
	TRY(join(request, job, &team));
	AUTO(file_list_deinit) struct file_list inputs = { 0 };
	struct err *err = list_inputs(request->argc, request->argv, request->output_path, &inputs);
	char path[PATH_MAX] = "";
	/* The result may be in the folder, which all must have listed before it appears. */
	AUTO(mem_release) char *arrivals = mem_alloc(team.size, 1);
	if (!arrivals) {
		err_free(err);
		return err_no_memory();
	}
	team_gather(&team, path, 1, arrivals);
	AUTO(output_deinit) struct output output = { .fd = -1, .must_be_undoable = true };
	if (team.rank == 0 && !err && !(err = create(request, &output)))
		snprintf(path, sizeof(path), "%s", output.path);
	fd_release(&output.fd);
	team_broadcast(&team, path, sizeof(path));
	if (!*path && team.rank)
		err_free(TAKE(err));
	if (!*path)
		return err;

	struct merge_result result = { 0 };
	err = merge_together(&team, err, &inputs, path, &result);
	if (team.rank == 0)
		return finish(&output, err, &result);
	if (err_code(err) == ERR_ELSEWHERE)
		err_free(TAKE(err));
	return err;
}

static struct err *merge(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
						 { "mpi-library", required_argument, NULL, 'l' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct request request = { .argc = argc, .argv = argv };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "o:", options, &err)) >= 0;)
		*(option == 'o' ? &request.output_path : &request.library) = optarg;
	TRY(err);
	if (optind == argc)
		return err_new(ERR_USAGE, "the folder or files to merge are missing");
	struct job job = job_identify();
	return job.size > 1 ? merge_on_mpi(&request, &job) : merge_alone(&request);
}

const struct command command_merge = {
	.name = "merge",
	.summary = "Makes one recording of the files of a parallel job",
	.help = "Usage: [mpirun -n N] warpline merge FOLDER|FILE... [-o FILE]\n\n"
		"The files are kept. Every reading command also takes the folder as it is. Under "
		"mpirun or\nsrun, the ranks share the work, on a file system that all of them "
		"see.\n\n"
		"  -o, --output FILE     where to save; by default merged.N.wl, never overwriting "
		"one\n"
		"  --mpi-library PATH    the launcher's MPI library, if the loader does not find "
		"it\n\n"
		"Example: warpline merge job.wl -o whole.wl\n",
	.run = merge,
};
