#include "simulate/simulate.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "format/keys.h"
#include "record/launch.h"
#include "record/provenance.h"
#include "simulate/dumps.h"

static int follow(struct launch *launch, struct valgrind *valgrind)
{
	struct pollfd waits[] = { { launch->ended_fd, POLLIN, 0 },
				  { launch->signal_fd, POLLIN, 0 },
				  { valgrind->watch_fd, POLLIN, 0 } };
	while (!waits[0].revents) {
		poll(waits, COUNT_OF(waits), -1);
		launch_forward_signals(launch);
		valgrind_collect(valgrind);
	}
	struct rusage unused;
	return launch_reap(launch, &unused);
}

/* Time under Valgrind says nothing about the program, so the run begins and ends at 0. */
static void write_run(struct writer *writer, const struct simulate_options *options, int status)
{
	provenance_write(writer, options->arguments, environ);
	writer_fact(writer, 0, FACT_SIMULATOR, "Valgrind", 0);
	char subject[96];
	snprintf(subject, sizeof(subject), "Stacks are estimated beyond the nearest %d caller%s",
		 MAX(options->callers, 1), options->callers > 1 ? "s" : "");
	writer_note(writer, NOTE_METHOD, 0, subject, "each instruction's counts are exact",
		    "--callers N keeps more");
	writer_note(writer, NOTE_NOT_MEASURED, 0, "time, and all work in the kernel",
		    "the program ran in Valgrind, whose caches have no prefetcher",
		    "`warpline record` measures time");
	writer_fact(writer, 0, FACT_START_NS, NULL, 0);
	writer_fact(writer, 0, FACT_END_NS, NULL, 0);
	if (options->without_source)
		writer_fact(writer, 0, FACT_NO_SOURCE, NULL, 1);
	if (WIFSIGNALED(status))
		writer_fact(writer, 0, FACT_SIGNAL, strsignal(WTERMSIG(status)), WTERMSIG(status));
	else
		writer_fact(writer, 0, FACT_EXIT_CODE, NULL, WEXITSTATUS(status));
}

static struct err *run_command(const struct simulate_options *options, struct launch *launch,
			       struct run *run, struct recorder_result *result)
{
	AUTO(valgrind_deinit) struct valgrind valgrind = { .watch_fd = -1 };
	TRY(valgrind_init(&valgrind, options));
	TRY(launch_start(launch, options->valgrind, valgrind.arguments.items, environ));
	result->stage = RECORDER_RAN;
	options->on_start(options->context);
	result->status = follow(launch, &valgrind);

	write_run(run->writer, options, result->status);
	const char *problem = NULL;
	struct err *err = dumps_write(&valgrind, run, &problem);
	if (problem)
		result->warning = err_new(ERR_UNSUPPORTED,
					  "a process did not run as it would alone: %s", problem);
	return err;
}

struct err *simulate_run(const struct simulate_options *options, int fd, const char *path,
			 struct recorder_result *result)
{
	*result = (struct recorder_result){ .stage = RECORDER_NOT_READY };
	struct symbolizer_options symbols = { .without_source = options->without_source,
					      .is_thorough = true };
	struct launch launch;
	struct run run = { 0 };
	struct sink *sink = NULL;
	struct err *err = launch_prepare(&launch);
	err_keep_first(&err, sink_open(fd, path, &sink));
	if (!err)
		err = run_init(&run, sink, &symbols);
	if (!err)
		err = run_command(options, &launch, &run, result);
	run_deinit(&run);
	launch_deinit(&launch);
	if (sink)
		err_keep_first(&err, sink_close(sink));
	return err;
}
