#include "record/mpi/job.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "base/io.h"

uint64_t job_mix_key(uint64_t key, const char *text)
{
	return XXH3_64bits_withSeed(text ? text : "", text ? strlen(text) : 0, key);
}

/* -1 unless the variable holds a number that an int can. */
static int number_in(const char *variable)
{
	const char *text = getenv(variable);
	char *end = NULL;
	long number = text ? strtol(text, &end, 10) : -1;
	return text && *text && !*end && number >= 0 && number <= INT_MAX ? (int)number : -1;
}

/* Hydra tells a rank nothing about its job, but the proxy on each host names the launcher's port.
 */
static uint64_t hydra_key(uint64_t key)
{
	struct ucred proxy = { 0 };
	socklen_t size_bytes = sizeof(proxy);
	getsockopt(number_in("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &size_bytes);
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/cmdline", proxy.pid);
	AUTO(vec_deinit) struct bytes command = { 0 };
	AUTO(err_release) struct err *err = io_load(path, 1 << 20, &command);
	const char *word = (const char *)command.items, *previous = "";
	for (; !err && word < (const char *)command.items + command.count;
	     word += strlen(word) + 1) {
		if (strcmp(previous, "--control-port") == 0 || strcmp(previous, "--pgid") == 0)
			key = job_mix_key(key, word);
		previous = word;
	}
	return key;
}

struct job job_identify(void)
{
	/* Slurm comes last, because the others use it to start their own daemons. */
	static const struct {
		const char *name, *sign, *rank, *size, *keys[3];
	} launchers[] = {
		{ "Open MPI",
		  "OMPI_COMM_WORLD_LOCAL_RANK",
		  "OMPI_COMM_WORLD_RANK",
		  "OMPI_COMM_WORLD_SIZE",
		  { "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
		    "OMPI_MCA_orte_precondition_transports" } },
		{ "Hydra", "MPI_LOCALRANKID", "PMI_RANK", "PMI_SIZE", { "I_MPI_HYDRA_UUID" } },
		{ "Slurm",
		  "SLURM_STEP_ID",
		  "SLURM_PROCID",
		  "SLURM_STEP_NUM_TASKS",
		  { "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT" } },
	};
	for (size_t i = 0; i < COUNT_OF(launchers); i++) {
		struct job job = { launchers[i].name, number_in(launchers[i].rank),
				   number_in(launchers[i].size), .key = 0 };
		/* An interactive shell is a step of Slurm's too. */
		bool is_shell = strcmp(job.launcher, "Slurm") == 0 && getenv("SLURM_PTY_PORT");
		if (number_in(launchers[i].sign) < 0 || job.rank < 0 || job.rank >= job.size ||
		    is_shell)
			continue;
		for (size_t k = 0; k < COUNT_OF(launchers[i].keys) && launchers[i].keys[k]; k++)
			job.key = job_mix_key(job.key, getenv(launchers[i].keys[k]));
		if (strcmp(job.launcher, "Hydra") == 0)
			job.key = hydra_key(job.key);
		if (strcmp(job.launcher, "Open MPI") == 0 &&
		    number_in("OMPI_MCA_mpi_yield_when_idle"))
			job.yielding_ranks = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
		return job;
	}
	return (struct job){ .launcher = "", .rank = -1 };
}
