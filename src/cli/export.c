#include <errno.h>
#include <sys/stat.h>

#include "base/io.h"
#include "cli/reading.h"
#include "present/folded.h"

enum { OPTION_FORMAT = OPTION_OWN, OPTION_METRIC, OPTION_EVENT };

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;
	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* A counted recording has no time, so its first event stands in for the CPU's. */
static struct err *print_stacks(FILE *out, const struct reading *reading, enum metric metric,
				const char *event)
{
	if (event || (metric == METRIC_CPU && model_is_counted(reading->model)))
		return folded_print_event(out, reading->model, event, reading->as_json);
	return folded_print(out, reading->model, metric, reading->as_json);
}

static struct err *write_file(const char *path, const struct reading *reading, enum metric metric,
			      const char *event)
{
	if (is_same_file(path, reading->model->path))
		return err_new(ERR_USAGE, "-o %s would overwrite the recording", path);
	AUTO(file_release) FILE *out = fopen(path, "we");
	if (!out)
		return err_os(errno, "cannot create %s", path);
	TRY(print_stacks(out, reading, metric, event));
	if (ferror(out) || fclose(TAKE(out)) != 0)
		return err_os(errno, "cannot write %s", path);
	return NULL;
}

static struct err *export(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "metric", required_argument, NULL, OPTION_METRIC },
		{ "event", required_argument, NULL, OPTION_EVENT },
		{ "output", required_argument, NULL, 'o' },
		READING_OPTIONS
	};
	static const char *const formats[] = { "folded", NULL };
	static const char *const metrics[] = {
		[METRIC_CPU] = "cpu", [METRIC_WALL] = "wall", [METRIC_GPU] = "gpu", NULL
	};
	AUTO(reading_deinit) struct reading reading = { 0 };
	int format = -1, metric = METRIC_CPU;
	const char *output = NULL, *event = NULL;
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "o:", options, &err)) >= 0;) {
		if (option == OPTION_FORMAT)
			err = cli_parse_word("--format", optarg, formats, &format);
		else if (option == OPTION_METRIC)
			err = cli_parse_word("--metric", optarg, metrics, &metric);
		else if (option == OPTION_EVENT)
			event = optarg;
		else if (option == 'o')
			output = optarg;
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	if (format < 0)
		return err_new(ERR_USAGE, "--format is missing");
	if (event && metric != METRIC_CPU)
		return err_new(ERR_USAGE, "--event does not go with --metric");
	TRY(reading_operands(&reading, argc, argv, NULL));
	TRY(reading_open(&reading));
	bool is_counted = model_is_counted(reading.model);
	if (is_counted && metric != METRIC_CPU)
		return err_new(ERR_NOT_FOUND,
			       "%s has counts and no times; --event chooses among them",
			       reading.model->path);
	if (!is_counted && metric != METRIC_GPU && model_lacks_cpu_time(reading.model))
		return err_new(ERR_NOT_FOUND,
			       "%s was imported from a trace without CPU samples; only --metric "
			       "gpu applies",
			       reading.model->path);
	reading_warn(&reading);
	if (!output || strcmp(output, "-") == 0)
		return print_stacks(stdout, &reading, metric, event);
	return write_file(output, &reading, metric, event);
}

const struct command command_export = {
	.name = "export",
	.summary = "Writes a recording in another tool's format",
	.help = "Usage: warpline export [FILE] --format folded [--metric cpu|wall|gpu] [-o OUT]\n\n"
		"  --format folded       one stack a line, root first, then its weight in "
		"nanoseconds\n"
		"  --metric cpu          CPU time (the default)\n"
		"  --metric wall         CPU time, and the time that threads spent off the CPU\n"
		"  --metric gpu          kernels and copies, on top of the code that launched "
		"them\n"
		"  --event NAME          a counted event; a simulation has instructions by "
		"default\n"
		"  -o, --output OUT      write to OUT rather than to standard output\n\n"
		"Example: warpline export --format folded | flamegraph.pl > flame.svg\n",
	.reads = true,
	.run = export,
};
