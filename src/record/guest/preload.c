#include "record/guest/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"

static bool find_library(const char *folder, const char *name, char *path_out)
{
	errno = ENAMETOOLONG;
	return snprintf(path_out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX &&
	       access(path_out, R_OK) == 0;
}

struct err *preload_find_libraries(const struct guests_options *options, struct ring_names *names,
				   int *folder_fd_out)
{
	char folder[PATH_MAX];
	if (!realpath(options->library_folder, folder) ||
	    !find_library(folder, RING_AGENT_LIBRARY, names->library))
		return err_os(errno, "cannot read %s/%s, a part of Warpline",
			      options->library_folder, RING_AGENT_LIBRARY);
	if (options->gpu.mode == GPU_OFF || !find_library(folder, RING_CUDA_LIBRARY, names->cuda))
		names->cuda[0] = 0;
	names->traces_offload = options->gpu.mode != GPU_OFF;

	/* The loader splits its list at spaces and colons, and expands names that start with $. */
	int fd = -1;
	if (strpbrk(folder, " :$")) {
		fd = io_open(folder, O_PATH | O_DIRECTORY);
		if (fd < 0)
			return err_os(errno, "cannot open %s", folder);
		snprintf(names->library, sizeof(names->library), "/proc/%d/fd/%d/%s", getpid(), fd,
			 RING_AGENT_LIBRARY);
	}
	*folder_fd_out = fd;
	return NULL;
}

static void explain_variable(struct writer *writer, char *const *environment, const char *name,
			     const char *subject)
{
	if (!ring_environment_is_taken(environment, name))
		return;
	char reason[128];
	snprintf(reason, sizeof(reason), "%s already names another tool", name);
	writer_note(writer, NOTE_NOT_MEASURED, 0, subject, reason, "unset it");
}

static void explain_fit(struct writer *writer, const struct ring_control *control,
			const char *program, enum program_fit fit)
{
	if (!ring_program_needs_note(fit, control->sample_period_ns, control->names.cuda[0]))
		return;
	struct program_note note = ring_program_note(fit, control->sample_period_ns);
	char reason[256];
	snprintf(reason, sizeof(reason), "%.127s%s", io_base_name(program), note.reason);
	writer_note(writer, NOTE_NOT_MEASURED, 0, note.subject, reason, note.remedy);
}

struct err *preload_environment(struct writer *writer, const struct ring_control *control,
				const char *program, char *const *environment,
				enum program_fit *fit_out, char ***environment_out)
{
	enum program_fit fit = ring_program_fit(AT_FDCWD, program);
	if (ring_program_takes_variables(fit) && access(control->names.library, R_OK) != 0)
		fit = PROGRAM_NO_LIBRARY;
	const struct ring_names *names = ring_program_takes_variables(fit) ? &control->names : NULL;
	void *memory = mem_alloc(1, ring_environment_bytes(environment, names));
	if (!memory)
		return err_no_memory();

	explain_fit(writer, control, program, fit);
	if (names && names->cuda[0])
		explain_variable(writer, environment, RING_CUDA_VARIABLE, "GPU work");
	if (names) {
		explain_variable(writer, environment, RING_ITT_VARIABLE, "ITT tasks and pauses");
		explain_variable(writer, environment, RING_NVTX_VARIABLE, "NVTX ranges");
	}
	*fit_out = fit;
	*environment_out = ring_environment_edit(environment, names, memory);
	return NULL;
}
