#include "record/emulated/emulated.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/keys.h"
#include "format/ring_environment.h"
#include "record/emulated/journal.h"
#include "record/launch.h"
#include "record/provenance.h"

/* Set to anything, it keeps the emulator from using vector instructions that not all CPUs have. */
#define PORTABLE_VARIABLE "WARPLINE_EMULATOR_PORTABLE"

struct setting {
	struct arena arena;
	VEC(char *) environment;
	int library_fd, journal_fd;
	char *journal_path;
};

static void setting_deinit(struct setting *setting)
{
	if (setting->journal_fd >= 0)
		unlink(setting->journal_path);
	fd_release(&setting->library_fd);
	fd_release(&setting->journal_fd);
	vec_deinit(&setting->environment);
	arena_deinit(&setting->arena);
}

static const char *variant(void)
{
#ifdef __x86_64__
	/* Every processor with these has F16C too. */
	if (!getenv(PORTABLE_VARIABLE) && __builtin_cpu_supports("avx2") &&
	    __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
		return "avx2";
#endif
	return "portable";
}

struct err *emulated_find_library(struct arena *arena, const char *folder, int *fd,
				  const char **path_out)
{
	*path_out = arena_printf(arena, "%s/emulate/libwarpline-emulator-%s.so", folder, variant());
	if (!*path_out)
		return err_no_memory();
	if ((*fd = io_open(*path_out, O_RDONLY)) < 0)
		return err_os(errno,
			      "this Warpline was built without the CUDA toolkit's headers, and has "
			      "no emulator: %s",
			      *path_out);
	if (!strpbrk(*path_out, " :$"))
		return NULL;
	/* The loader splits its list at spaces and colons, and expands names that start with $. */
	fd_release(fd);
	if ((*fd = io_open(folder, O_PATH | O_DIRECTORY)) < 0)
		return err_os(errno, "cannot open %s", folder);
	*path_out =
		arena_printf(arena, "/proc/%d/fd/%d%s", getpid(), *fd, *path_out + strlen(folder));
	return *path_out ? NULL : err_no_memory();
}

static PRINTF_LIKE(2) struct err *put(struct setting *setting, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *entry = arena_vprintf(&setting->arena, format, arguments);
	va_end(arguments);
	if (!entry)
		return err_no_memory();
	VEC_FOR(old, &setting->environment) {
		if (strncmp(*old, entry, strcspn(entry, "=") + 1) == 0) {
			*old = entry;
			return NULL;
		}
	}
	return vec_push(&setting->environment, entry);
}

static struct err *prepare(struct setting *setting, const struct emulated_options *options)
{
	const char *library, *folder = getenv("TMPDIR"), *preloads = getenv("LD_PRELOAD"),
			     *asan = getenv("ASAN_OPTIONS");
	TRY(emulated_find_library(&setting->arena, options->library_folder, &setting->library_fd,
				  &library));
	folder = folder && *folder == '/' ? folder : "/tmp";
	if (!(setting->journal_path =
		      arena_printf(&setting->arena, "%s/warpline-emulate-XXXXXX", folder)))
		return err_no_memory();
	if ((setting->journal_fd = mkostemp(setting->journal_path, O_CLOEXEC)) < 0)
		return err_os(errno, "cannot make a file in %s", folder);
	for (char **entry = environ; *entry; entry++)
		if (!str_starts(*entry, JOURNAL_VARIABLE_PREFIX))
			TRY(vec_push(&setting->environment, *entry));
	TRY(put(setting, "LD_PRELOAD=%s%s%s", preloads ? preloads : "", preloads ? ":" : "",
		library));
	TRY(put(setting, "ASAN_OPTIONS=verify_asan_link_order=0%s%s", asan ? ":" : "",
		asan ? asan : ""));
	TRY(put(setting, JOURNAL_VARIABLE "=%s", setting->journal_path));
	if (options->checks) {
		TRY(put(setting, JOURNAL_CHECK_VARIABLE "=1"));
		TRY(put(setting, RING_NVTX_VARIABLE "=%s", library));
	}
	if (options->has_seed)
		TRY(put(setting, JOURNAL_SEED_VARIABLE "=%" PRIu64, options->seed));
	return vec_push(&setting->environment, NULL);
}

/* The emulator's time says nothing about a GPU's, so the run begins and ends at 0. */
static void write_run(struct writer *writer, const struct emulated_options *options, int status)
{
	provenance_write(writer, options->arguments, environ);
	writer_fact(writer, 0, FACT_EMULATOR, "PTX", 0);
	writer_fact(writer, 0, FACT_START_NS, NULL, 0);
	writer_fact(writer, 0, FACT_END_NS, NULL, 0);
	writer_note(writer, NOTE_METHOD, 0, "Counts are of PTX instructions",
		    "they are exact, but a GPU's assembler merges and adds some", NULL);
	writer_note(writer, NOTE_NOT_MEASURED, 0, "time", "the kernels ran in the emulator",
		    "`warpline record` measures it on a GPU");
	if (options->without_source)
		writer_fact(writer, 0, FACT_NO_SOURCE, NULL, 1);
	if (WIFSIGNALED(status))
		writer_fact(writer, 0, FACT_SIGNAL, strsignal(WTERMSIG(status)), WTERMSIG(status));
	else
		writer_fact(writer, 0, FACT_EXIT_CODE, NULL, WEXITSTATUS(status));
}

static struct err *run_command(const struct emulated_options *options, struct launch *launch,
			       struct writer *writer, struct emulated_result *result)
{
	AUTO(setting_deinit) struct setting setting = { .library_fd = -1, .journal_fd = -1 };
	TRY(prepare(&setting, options));
	result->stage = RECORDER_NOT_STARTED;
	TRY(launch_start(launch, options->program, options->arguments, setting.environment.items));
	result->stage = RECORDER_RAN;
	if (options->on_start)
		options->on_start(options->context);
	struct rusage unused;
	result->status = launch_await(launch, &unused);
	if (writer)
		write_run(writer, options, result->status);

	off_t size_bytes = lseek(setting.journal_fd, 0, SEEK_END);
	if (size_bytes <= 0)
		return NULL;
	void *bytes = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, setting.journal_fd, 0);
	if (bytes == MAP_FAILED)
		return err_os(errno, "cannot read %s", setting.journal_path);
	struct err *err = journal_read(cursor_over(bytes, size_bytes), writer,
				       options->without_source, result);
	munmap(bytes, size_bytes);
	return err;
}

struct err *emulated_run(const struct emulated_options *options, int fd, const char *path,
			 struct emulated_result *result)
{
	struct launch launch;
	struct sink *sink = NULL;
	struct writer *writer = NULL;
	struct err *err = launch_prepare(&launch);
	if (fd >= 0)
		err_keep_first(&err, sink_open(fd, path, &sink));
	if (!err && sink)
		err = writer_new(sink, &writer);
	if (!err)
		err = run_command(options, &launch, writer, result);
	writer_free(writer);
	launch_deinit(&launch);
	if (sink && err && result->stage == RECORDER_RAN)
		sink_fail(sink, TAKE(err));
	if (sink)
		err_keep_first(&err, sink_close(sink));
	return err;
}
