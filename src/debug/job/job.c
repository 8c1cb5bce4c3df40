#include "debug/job/job.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "debug/job/keeper.h"
#include "debug/job/link.h"
#include "debug/job/relay.h"
#include "debug/job/words.h"
#include "debug/ranks.h"
#include "record/launch.h"
#include "record/mpi/launcher.h"

enum { JOIN_GAP_S = 90, ANSWER_S = 120, LAUNCHER_GRACE_S = 10 };

struct words {
	const char **items; /* a vector */
	size_t count, capacity;
};

struct err *debug_job_recognise(const struct debug_options *options, bool *is_job_out)
{
	*is_job_out = false;
	if (options->pid || options->core || !options->arguments || !options->arguments[0] ||
	    !launcher_is_known(options->arguments[0]))
		return NULL;
	AUTO(vec_deinit) struct launcher_programs programs = { 0 };
	TRY(launcher_find_programs(options->arguments, &programs));
	if (!programs.count)
		return err_new(ERR_USAGE,
			       "found no program after %s: it must exist, and be named on the "
			       "command line rather than in a file",
			       options->arguments[0]);
	if (options->emulates)
		return err_new(ERR_USAGE, "the emulator's debugger takes one process, not a job");
	*is_job_out = true;
	return NULL;
}

static struct err *make_command(char *const *arguments, const char *own_path, struct words *command)
{
	AUTO(vec_deinit) struct launcher_programs programs = { 0 };
	TRY(launcher_find_programs(arguments, &programs));
	const char *prefix[] = { own_path, "debug", KEEPER_OPTION };
	for (size_t at = 0, next = 0; arguments[at]; at++) {
		if (next < programs.count && programs.items[next] == at) {
			TRY(vec_append(command, prefix, COUNT_OF(prefix)));
			next++;
		}
		TRY(vec_push(command, arguments[at]));
	}
	return vec_push(command, NULL);
}

static struct err *make_environment(const char *invitation, struct words *environment)
{
	TRY(vec_push(environment, invitation));
	for (char **variable = environ; *variable; variable++)
		if (strncmp(*variable, LINK_VARIABLE "=", sizeof(LINK_VARIABLE)) != 0)
			TRY(vec_push(environment, *variable));
	return vec_push(environment, NULL);
}

/*
 * Ctrl-C is for the front end alone, so the launcher has a process group of its own. That cannot
 * read the terminal.
 */
static _Noreturn void become_launcher(const struct debug_options *options, const int outputs[2],
				      const char *path, const struct words *command,
				      const struct words *environment)
{
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	int input = options->streams[0];
	/* A launcher reads ahead, and would take the prompt's commands. */
	dup2(isatty(input) || options->shares_input ? io_open("/dev/null", O_RDONLY) : input,
	     STDIN_FILENO);
	dup2(outputs[0], STDOUT_FILENO);
	dup2(outputs[1], STDERR_FILENO);
	if (!options->folder || chdir(options->folder) == 0)
		execve(path, (char *const *)command->items, (char *const *)environment->items);
	_exit(127);
}

static struct err *start_launcher(struct debug_job *job, const struct debug_options *options,
				  const struct link_door *door)
{
	char own_path[PATH_MAX];
	if (!realpath("/proc/self/exe", own_path))
		return err_os(errno, "cannot tell the ranks where Warpline is");
	AUTO(mem_release) char *path = NULL;
	TRY(launch_find_program(options->arguments[0], &path));
	const char *invitation =
		arena_printf(&job->arena, LINK_VARIABLE "=%s", link_door_invitation(door));
	if (!invitation)
		return err_no_memory();
	AUTO(vec_deinit) struct words command = { 0 };
	AUTO(vec_deinit) struct words environment = { 0 };
	TRY(make_command(options->arguments, own_path, &command));
	TRY(make_environment(invitation, &environment));

	int outputs[2];
	TRY(relay_open(options->streams + 1, &job->relay, outputs));
	int pid = fork(), failure = errno;
	if (!pid)
		become_launcher(options, outputs, path, &command, &environment);
	close(outputs[0]);
	close(outputs[1]);
	if (pid < 0)
		return err_os(failure, "cannot start %s", path);
	job->launcher_pid = pid;

	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	return NULL;
}

static struct err *send_options(int fd, const struct debug_options *options)
{
	const char *settings[SETTINGS + 1] = {
		[SETTING_GDB] = options->gdb ? options->gdb : "",
		[SETTING_SKIPS_INIT_FILES] = options->skips_init_files ? "yes" : "",
		[SETTING_STEPS_OPENCL] = options->steps_opencl ? "yes" : "",
		[SETTING_HEAP_GUARD] = options->heap_guard ? options->heap_guard : "",
		[SETTING_LIBRARY_FOLDER] = options->library_folder ? options->library_folder : "",
	};
	TRY(words_send(fd, (char *const *)settings));
	TRY(words_send(fd, options->environment));
	TRY(words_send(fd, options->preloads));
	return words_send(fd, options->source_maps);
}

/* Takes the descriptor. */
static struct err *add_link(struct debug_job *job, const struct debug_options *options,
			    const struct link_identity *identity, int new_fd)
{
	AUTO(fd_release) int fd = new_fd;
	if (identity->size > RANKS_MAX)
		return err_new(ERR_UNSUPPORTED, "the job has %u ranks; the debugger takes up to %d",
			       identity->size, RANKS_MAX);
	if (!job->ranks.count)
		for (size_t i = 0; i < identity->size; i++)
			TRY(vec_push(&job->ranks,
				     (struct job_rank){ -1, -1, .options = *options }));
	if (identity->size != job->ranks.count || identity->rank >= identity->size)
		return err_new(ERR_MALFORMED, "the ranks disagree about the size of the job");

	struct job_rank *rank = &job->ranks.items[identity->rank];
	int *slot = identity->role == LINK_KEEPER ? &rank->keeper_fd : &rank->engine_fd;
	if (*slot >= 0)
		return err_new(ERR_MALFORMED, "two processes say that they are rank %u",
			       identity->rank);
	*slot = fd;
	fd = -1;
	return identity->role == LINK_KEEPER ? send_options(*slot, options) : NULL;
}

static bool has_launcher_ended(struct debug_job *job, int *status_out)
{
	if (job->launcher_pid && waitpid(job->launcher_pid, status_out, WNOHANG) != 0)
		job->launcher_pid = 0;
	return !job->launcher_pid;
}

static size_t first_missing(const struct debug_job *job)
{
	size_t rank = 0;
	while (job->ranks.items[rank].engine_fd >= 0 && job->ranks.items[rank].keeper_fd >= 0)
		rank++;
	return rank;
}

/* The first rank may take any time, since the job may be in a queue. */
static struct err *admit_ranks(struct debug_job *job, const struct debug_options *options,
			       struct link_door *door)
{
	int64_t last_ns = 0;
	for (size_t links = 0; !links || links < job->ranks.count * LINK_ROLES;) {
		struct link_identity identity;
		int fd = -1, status = 0;
		TRY(link_door_admit(door, 100, &identity, &fd));
		int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
		if (fd >= 0) {
			TRY(add_link(job, options, &identity, fd));
			links++;
			last_ns = now_ns;
		} else if (has_launcher_ended(job, &status)) {
			return err_new(ERR_ELSEWHERE,
				       "%s ended with status %d before all ranks had started",
				       options->arguments[0],
				       WIFEXITED(status) ? WEXITSTATUS(status)
							 : 128 + WTERMSIG(status));
		} else if (links && now_ns - last_ns > JOIN_GAP_S * NS_PER_S) {
			return err_new(ERR_ELSEWHERE,
				       "rank %zu did not start within %d s of the others; its host "
				       "needs Warpline at the same path, and a route to this one",
				       first_missing(job), JOIN_GAP_S);
		}
	}
	return NULL;
}

static struct err *hear_keeper(struct debug_job *job, struct job_rank *rank)
{
	struct timeval patience = { .tv_sec = ANSWER_S };
	setsockopt(rank->keeper_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	char **answers = NULL, **arguments = NULL;
	TRY(words_expect(rank->keeper_fd, ANSWERS, &job->arena, &answers));
	TRY(words_receive(rank->keeper_fd, &job->arena, &arguments));
	rank->host = answers[ANSWER_HOST];
	rank->options.arguments = arguments;
	if (*answers[ANSWER_PROBLEM])
		return err_new(ERR_ELSEWHERE, "on %s: %s", rank->host, answers[ANSWER_PROBLEM]);
	if (*answers[ANSWER_REMARK] && !job->remark)
		job->remark = answers[ANSWER_REMARK];
	return NULL;
}

struct err *debug_job_start(struct debug_job *job, const struct debug_options *options)
{
	AUTO(link_door_release) struct link_door *door = NULL;
	TRY(link_door_open(&door));
	TRY(start_launcher(job, options, door));
	TRY(admit_ranks(job, options, door));
	link_door_close(TAKE(door));
	for (size_t i = 0; i < job->ranks.count; i++)
		TRY(err_wrap(hear_keeper(job, &job->ranks.items[i]), "rank %zu", i));
	return NULL;
}

struct err *debug_job_open_target(struct debug_job *job, size_t number, struct target **target_out)
{
	struct job_rank *rank = &job->ranks.items[number];
	struct engine_link link = { .to_fd = rank->engine_fd, .from_fd = rank->engine_fd };
	rank->engine_fd = -1;
	return err_wrap(gdb_target_open(&rank->options, link, target_out), "rank %zu", number);
}

static bool await_launcher(struct debug_job *job)
{
	for (int i = 0; i < LAUNCHER_GRACE_S * 100 && !has_launcher_ended(job, NULL); i++)
		usleep(10000);
	return !job->launcher_pid;
}

void debug_job_end(struct debug_job *job, bool is_cut_short)
{
	if (is_cut_short && job->launcher_pid) {
		relay_mute(job->relay);
		kill(job->launcher_pid, SIGTERM);
	}
	VEC_FOR(rank, &job->ranks) {
		fd_release(&rank->engine_fd);
		fd_release(&rank->keeper_fd);
	}
	static const int signals[] = { SIGTERM, SIGKILL };
	for (size_t i = 0; !await_launcher(job) && i < COUNT_OF(signals); i++)
		kill(job->launcher_pid, signals[i]);
	relay_close(job->relay);
	vec_deinit(&job->ranks);
	arena_deinit(&job->arena);
	*job = (struct debug_job){ 0 };
}
