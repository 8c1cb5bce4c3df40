#include <signal.h>
#include <stdio.h>

#include "agent/debug/probe.h"
#include "agent/mpi/library.h"

static struct {
	int (*create_handler)(void (*handle)(void *communicator, int *code, ...),
			      word *handler_out);
	int (*set_handler)(word communicator, word handler);
	int (*free_handler)(word *handler);
	int (*error_text)(int code, char *text_out, int *length_out);
	int (*error_class)(int code, int *class_out);
	int (*abort)(word communicator, int code);
} mpi;

static bool has_other_ranks;

void alarms_raise(enum probe_alarm alarm, int code)
{
	has_other_ranks = false; /* so that the exit that follows raises no second alarm */
	warpline_probe.code = code;
	warpline_probe.alarm = alarm;
	if (process_is_traced())
		raise(SIGTRAP);
	warpline_probe.alarm = PROBE_NO_ALARM;
}

/* In the place of MPI_ERRORS_ARE_FATAL, which would have the launcher end every rank at once. */
static void handle_error(void *communicator, int *code, ...)
{
	(void)communicator;
	enum { LONGEST_TEXT_BYTES = 4096 };
	char text[LONGEST_TEXT_BYTES] = "";
	int length = 0, class = 1;
	mpi.error_text(*code, text, &length);
	mpi.error_class(*code, &class);
	snprintf(warpline_probe.error, sizeof(warpline_probe.error), "%.511s", text);
	alarms_raise(PROBE_MPI_ERROR, class);
	fprintf(stderr, "Fatal MPI error: %s\n", text);
	mpi.abort(library.world, class);
}

void alarms_prepare(const struct dl_phdr_info *loaded)
{
	mpi.create_handler = probe_export(loaded, "PMPI_Comm_create_errhandler");
	mpi.set_handler = probe_export(loaded, "PMPI_Comm_set_errhandler");
	mpi.free_handler = probe_export(loaded, "PMPI_Errhandler_free");
	mpi.error_text = probe_export(loaded, "PMPI_Error_string");
	mpi.error_class = probe_export(loaded, "PMPI_Error_class");
	mpi.abort = probe_export(loaded, "PMPI_Abort");
}

/* A handler that the program sets comes later, and replaces this one. */
void alarms_arm(int ranks)
{
	warpline_probe.ranks = ranks;
	has_other_ranks = ranks > 1;
	word handler = 0;
	if (mpi.create_handler && process_is_traced() &&
	    !mpi.create_handler(handle_error, &handler)) {
		mpi.set_handler(library.world, handler);
		mpi.free_handler(&handler);
	}
}

static __attribute__((destructor)) void check_exit(void)
{
	if (has_other_ranks && warpline_probe.stage == PROBE_MPI)
		alarms_raise(PROBE_EARLY_EXIT, 1);
}
