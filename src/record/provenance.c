#include "record/provenance.h"

#include <fnmatch.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/keys.h"

enum { MAX_NAME_BYTES = 256 };

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

/* Whether a recording may hold the value of the variable `entry`, which is NAME=VALUE. */
static bool provenance_keeps_value(const char *entry)
{
	static const char *const bears_on_speed[] = {
		"LD_*",	      "GLIBC_TUNABLES", "MALLOC_*",	 "TCMALLOC_*",	 "MIMALLOC_*",
		"CUDA_*",     "CUBLAS_*",	"CUDNN_*",	 "NCCL_*",	 "NVIDIA_*",
		"OMP_*",      "GOMP_*",		"KMP_*",	 "ACC_*",	 "MKL_*",
		"OPENBLAS_*", "BLIS_*",		"*_NUM_THREADS", "OMPI_MCA_*",	 "MPICH_*",
		"I_MPI_*",    "UCX_*",		"FI_*",		 "PYTORCH_*",	 "TORCH_*",
		"TRITON_*",   "XLA_*",		"PYTHONPATH",	 "PYTHONMALLOC", "PYTHONOPTIMIZE",
		"GOMAXPROCS", "GOGC",		"LANG",		 "LC_*",	 "PATH",
	};
	static const char *const looks_secret[] = {
		"*KEY*",       "*TOKEN*",
		"*SECRET*",    "*PASS*",
		"*PWD*",       "*AUTH*",
		"*CRED*",      "*CERT*",
		"*COOKIE*",    "*PRIVATE*",
		"*SESSION*",   "*LICEN[SC]E*",
		"*SIGNATURE*", "*precondition_transports", /* Open MPI's key for its fabric */
	};
	char name[MAX_NAME_BYTES];
	size_t length = strcspn(entry, "=");
	if (length >= sizeof(name) || !entry[length])
		return false;
	memcpy(name, entry, length);
	name[length] = 0;
	/* Whatever its name, a URL may hold a password. */
	return matches_any(name, bears_on_speed, COUNT_OF(bears_on_speed)) &&
	       !matches_any(name, looks_secret, COUNT_OF(looks_secret)) &&
	       fnmatch("*://*@*", entry, 0) != 0;
}

bool provenance_cpu_model(size_t size_bytes, char *model_out)
{
	AUTO(file_release) FILE *info = fopen("/proc/cpuinfo", "re");
	for (char line[256]; info && fgets(line, sizeof(line), info);) {
		const char *value = strstr(line, ": ");
		if (value &&
		    (strncmp(line, "model name", 10) == 0 || strncmp(line, "CPU part", 8) == 0)) {
			snprintf(model_out, size_bytes, "%.*s", (int)strcspn(value + 2, "\n"),
				 value + 2);
			return true;
		}
	}
	return false;
}

static void write_machine(struct writer *writer)
{
	struct utsname system;
	if (uname(&system) == 0) {
		writer_fact(writer, 0, FACT_HOST, system.nodename, 0);
		writer_fact(writer, 0, FACT_KERNEL, system.release, 0);
		writer_fact(writer, 0, FACT_ARCH, system.machine, 0);
	}
	char model[128];
	if (provenance_cpu_model(sizeof(model), model))
		writer_fact(writer, 0, FACT_CPU_MODEL, model, 0);
	cpu_set_t allowed[8];
	if (sched_getaffinity(0, sizeof(allowed), allowed) == 0)
		writer_fact(writer, 0, FACT_CPU_COUNT, NULL, CPU_COUNT_S(sizeof(allowed), allowed));
	if (io_first_line("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", sizeof(model),
			  model))
		writer_fact(writer, 0, FACT_CPU_GOVERNOR, model, 0);
}

void provenance_write_load(struct writer *writer, const char *key)
{
	enum { IDLE = 3, IO_WAIT, STEAL = 7 }; /* the fields of a line, as in proc(5) */
	cpu_set_t allowed[8];
	AUTO(file_release) FILE *file = fopen("/proc/stat", "re");
	if (!file || sched_getaffinity(0, sizeof(allowed), allowed) < 0)
		return;
	int64_t ticks = 0;
	for (char line[256]; fgets(line, sizeof(line), file) && strncmp(line, "cpu", 3) == 0;) {
		char *at = line + 3;
		if (*at == ' ' || !CPU_ISSET_S(strtoul(at, &at, 10), sizeof(allowed), allowed))
			continue;
		for (int field = 0; field <= STEAL; field++) {
			int64_t value = strtoll(at, &at, 10);
			ticks += field == IDLE || field == IO_WAIT ? 0 : value;
		}
	}
	if (ticks)
		writer_fact(writer, 0, key, NULL, ticks * (NS_PER_S / sysconf(_SC_CLK_TCK)));
}

void provenance_write(struct writer *writer, char *const *arguments, char *const *environment)
{
	writer_fact(writer, 0, FACT_VERSION, WARPLINE_VERSION, 0);
	writer_fact(writer, 0, FACT_DATE_NS, NULL, clock_read_ns(CLOCK_REALTIME));
	for (int i = 0; arguments[i]; i++)
		writer_fact(writer, 0, FACT_ARGUMENT, arguments[i], i);
	char directory[PATH_MAX];
	if (getcwd(directory, sizeof(directory)))
		writer_fact(writer, 0, FACT_DIRECTORY, directory, 0);
	write_machine(writer);

	for (; *environment; environment++) {
		int length = (int)strcspn(*environment, "=");
		char key[sizeof(FACT_ENVIRONMENT) + MAX_NAME_BYTES];
		snprintf(key, sizeof(key), FACT_ENVIRONMENT "%.*s", length, *environment);
		bool keeps = provenance_keeps_value(*environment);
		writer_fact(writer, 0, key, keeps ? *environment + length + 1 : NULL, keeps);
	}
}
