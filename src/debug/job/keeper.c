#include "debug/job/keeper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/engine.h"
#include "debug/job/link.h"
#include "debug/job/words.h"
#include "record/mpi/job.h"
#include "record/mpi/launcher.h"

enum { ENGINE_GRACE_S = 3 };

static bool is_on_one_host(const struct job *job)
{
	bool is_slurm = strcmp(job->launcher, "Slurm") == 0;
	const char *count =
		getenv(is_slurm				     ? "SLURM_STEP_NUM_NODES"
		       : strcmp(job->launcher, "Hydra") == 0 ? "MPI_LOCALNRANKS"
							     : "OMPI_COMM_WORLD_LOCAL_SIZE");
	return count && strtol(count, NULL, 10) == (is_slurm ? 1 : job->size);
}

static struct err *join(int *keeper_fd_out, int *engine_fd_out)
{
	const char *invitation = getenv(LINK_VARIABLE);
	if (!invitation)
		return err_new(ERR_NOT_FOUND,
			       "the launcher did not pass on the variable %s; allow it to",
			       LINK_VARIABLE);
	struct job job = job_identify();
	if (job.rank < 0)
		return err_new(
			ERR_UNSUPPORTED,
			"the launcher does not number its ranks as Open MPI, Hydra or Slurm do");
	struct link_identity identity = { LINK_KEEPER, job.rank, job.size, is_on_one_host(&job) };
	TRY(link_join(invitation, &identity, keeper_fd_out));
	identity.role = LINK_ENGINE;
	TRY(link_join(invitation, &identity, engine_fd_out));
	unsetenv(LINK_VARIABLE);
	return NULL;
}

static struct err *receive_options(int fd, struct arena *arena, struct debug_options *options)
{
	char **settings = NULL, **environment = NULL, **preloads = NULL, **source_maps = NULL;
	TRY(words_expect(fd, SETTINGS, arena, &settings));
	TRY(words_receive(fd, arena, &environment));
	TRY(words_receive(fd, arena, &preloads));
	TRY(words_receive(fd, arena, &source_maps));
	options->gdb = *settings[SETTING_GDB] ? settings[SETTING_GDB] : NULL;
	options->skips_init_files = *settings[SETTING_SKIPS_INIT_FILES];
	options->steps_opencl = *settings[SETTING_STEPS_OPENCL];
	options->heap_guard = *settings[SETTING_HEAP_GUARD] ? settings[SETTING_HEAP_GUARD] : NULL;
	options->library_folder = settings[SETTING_LIBRARY_FOLDER];
	options->environment = environment;
	options->preloads = preloads;
	options->source_maps = source_maps;
	return NULL;
}

/* The front end reports what goes wrong here, once for all ranks. */
static struct err *start_engine(char **arguments, int keeper_fd, int engine_fd, int *pid_out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct debug_options options = { .arguments = arguments, .streams = { 0, 1, 2 } };
	TRY(receive_options(keeper_fd, &arena, &options));

	AUTO(mem_release) char *program = NULL;
	const char *engine = NULL, *remark = NULL;
	AUTO(err_release) struct err *problem = launcher_find_program(arguments[0], &program);
	if (!problem) {
		arguments[0] = program;
		problem = engine_find(&options, &arena, &engine, &remark);
	}
	if (!problem)
		problem = engine_start(&options, engine, engine_fd, pid_out);

	struct utsname system = { 0 };
	uname(&system);
	const char *answers[ANSWERS + 1] = { [ANSWER_HOST] = system.nodename,
					     [ANSWER_PROBLEM] = problem ? err_message(problem) : "",
					     [ANSWER_REMARK] = remark ? remark : "" };
	TRY(words_send(keeper_fd, (char *const *)answers));
	return words_send(keeper_fd, arguments);
}

static void await_release(int keeper_fd)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	AUTO(fd_release) int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	struct pollfd polled[] = { { keeper_fd, POLLIN, 0 }, { signal_fd, POLLIN, 0 } };
	TEMP_FAILURE_RETRY(poll(polled, COUNT_OF(polled), -1));
}

/* gdb ends its program on SIGTERM, and the kernel does if gdb has to be killed. */
static void end_engine(int pid)
{
	kill(pid, SIGTERM);
	for (int i = 0; i < ENGINE_GRACE_S * 100; i++) {
		if (waitpid(pid, NULL, WNOHANG) != 0)
			return;
		usleep(10000);
	}
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

struct err *keeper_run(char **arguments)
{
	if (!arguments[0])
		return err_new(ERR_USAGE, "%s is for Warpline's own use", KEEPER_OPTION);
	AUTO(fd_release) int keeper_fd = -1;
	int engine_fd = -1, engine_pid = 0;
	struct err *err = join(&keeper_fd, &engine_fd);
	if (!err)
		err = start_engine(arguments, keeper_fd, engine_fd, &engine_pid);
	fd_release(&engine_fd);
	if (!err)
		await_release(keeper_fd);
	if (engine_pid)
		end_engine(engine_pid);
	return err;
}
