#include "export/export.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/reading.h"
#include "cli/staging.h"

enum { OPTION_FORMAT = OPTION_OWN, OPTION_METRIC, OPTION_EVENT };
enum { MAX_FORMATS = 16 };

#define OTF2_SUFFIX ".otf2"

struct request {
	const struct export_format *format;
	int metric;
	const char *event, *output;
};

static struct err *write_stream(struct export *export, const char *path, const char *shown)
{
	AUTO(file_release) FILE *out = fopen(path, "we");
	if (!out)
		return err_os(errno, "cannot create %s", shown);
	export->out = out;
	struct err *err = export_write(export);
	export->out = NULL;
	if (err && !ferror(out))
		return err;
	int number = err_errno(err);
	err_free(err);
	if (number || fclose(TAKE(out)) != 0)
		return err_os(number ? number : errno, "cannot write %s", shown);
	return NULL;
}

/* The folder beside an old anchor file is replaced, so it must hold nothing but an archive's. */
static struct err *check_archive(const char *anchor)
{
	AUTO(mem_release)
	char *folder = mem_printf("%.*s", (int)(strlen(anchor) - strlen(OTF2_SUFFIX)), anchor);
	AUTO(mem_release) char *definitions = mem_printf("%s.def", folder ? folder : "");
	if (!folder || !definitions)
		return err_no_memory();
	bool has_anchor = access(anchor, F_OK) == 0, is_foreign = access(folder, F_OK) == 0;
	DIR *entries = has_anchor ? opendir(folder) : NULL;
	if (entries) {
		is_foreign = false;
		for (const struct dirent *entry; (entry = readdir(entries));)
			is_foreign |= fnmatch("@(.|..|+([0-9]).@(evt|def|snap))", entry->d_name,
					      FNM_EXTMATCH) != 0;
		closedir(entries);
	}
	if (is_foreign || (!has_anchor && access(definitions, F_OK) == 0))
		return err_new(ERR_MALFORMED,
			       "%s needs the name %s, which something else has; choose another",
			       anchor, is_foreign ? folder : definitions);
	return NULL;
}

static struct err *write_archive(struct export *export, const char *anchor)
{
	AUTO(staging_deinit) struct staging staging = { 0 };
	TRY(staging_init(&staging, anchor));
	if (!staging.is_beside || fnmatch("?*" OTF2_SUFFIX, io_base_name(staging.target), 0) != 0)
		return err_new(ERR_MALFORMED, "cannot create an OTF2 archive at %s",
			       staging.target);
	TRY(check_archive(staging.target));
	export->path = staging.path;
	TRY(export_write(export));
	return staging_commit(&staging, (const char *const[]){ "", ".def", NULL });
}

static struct err *no_archive_name(void)
{
	return err_new(ERR_USAGE, "otf2 is several files; name them with -o NAME" OTF2_SUFFIX);
}

/* An archive is NAME.otf2, NAME.def and a folder NAME. Any other name is of a folder for those. */
static struct err *write_otf2(struct export *export, const char *output)
{
	if (!output)
		return no_archive_name();
	struct stat status;
	bool is_folder = stat(output, &status) == 0 && S_ISDIR(status.st_mode);
	if (!is_folder && fnmatch("?*" OTF2_SUFFIX, io_base_name(output), 0) == 0)
		return write_archive(export, output);
	AUTO(mem_release) char *anchor = mem_printf("%s/traces" OTF2_SUFFIX, output);
	if (!anchor)
		return err_no_memory();
	if (!is_folder && mkdir(output, ACCESSPERMS) < 0)
		return err_os(errno, "cannot create the folder %s", output);
	struct err *err = write_archive(export, anchor);
	if (err && !is_folder)
		rmdir(output);
	if (!err)
		cli_say("the archive's anchor file is %s", anchor);
	return err;
}

static struct err *write_output(struct export *export, const char *output)
{
	struct stat status = { .st_mode = S_IFREG };
	if (export->format == &export_otf2)
		return write_otf2(export, output);
	if (output && stat(output, &status) == 0 && io_is_same_file(output, "/dev/stdout"))
		output = NULL;
	if (!export->format->needs_path && !output) {
		export->out = stdout;
		return export_write(export);
	}
	if (!export->format->needs_path && !S_ISREG(status.st_mode))
		return write_stream(export, output, output);

	AUTO(staging_deinit) struct staging staging = { 0 };
	TRY(staging_init(&staging, output));
	export->path = staging.path;
	TRY(export->format->needs_path ? export_write(export)
				       : write_stream(export, staging.path, output));
	return staging_commit(&staging, NULL);
}

static struct err *parse_format(const char *text, struct request *request)
{
	const char *names[MAX_FORMATS] = { 0 };
	for (size_t i = 0; export_formats[i]; i++)
		names[i] = export_formats[i]->name;
	int position = 0;
	TRY(cli_parse_word("--format", text, names, &position));
	request->format = export_formats[position];
	return NULL;
}

static struct err *check_request(const struct request *request, bool as_json)
{
	const struct export_format *format = request->format;
	if (request->event && request->metric != METRIC_ANY && request->metric != METRIC_CPU)
		return err_new(ERR_USAGE, "--event does not go with --metric");
	if (format->is_whole && (request->event || request->metric != METRIC_ANY))
		return err_new(ERR_USAGE,
			       "%s holds every table, so it takes neither --metric nor --event",
			       format->name);
	if (format->is_timeline && request->event)
		return err_new(ERR_USAGE, "%s is a timeline, which cannot be weighed by --event",
			       format->name);
	if (as_json && !format->has_json)
		return err_new(ERR_USAGE, "%s has no form in JSON", format->name);
	if (!request->output && format == &export_otf2)
		return no_archive_name();
	if (!request->output && format->is_binary && isatty(STDOUT_FILENO))
		return err_new(ERR_USAGE, "%s is not text; name a file with -o", format->name);
	return NULL;
}

static struct err *run_export(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "metric", required_argument, NULL, OPTION_METRIC },
		{ "event", required_argument, NULL, OPTION_EVENT },
		{ "output", required_argument, NULL, 'o' },
		READING_OPTIONS
	};
	AUTO(reading_deinit) struct reading reading = { 0 };
	struct request request = { .metric = METRIC_ANY };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "o:", options, &err)) >= 0;) {
		if (option == OPTION_FORMAT)
			err = parse_format(optarg, &request);
		else if (option == OPTION_METRIC)
			err = cli_parse_word("--metric", optarg, export_metrics, &request.metric);
		else if (option == OPTION_EVENT)
			request.event = optarg;
		else if (option == 'o')
			request.output = strcmp(optarg, "-") == 0 ? NULL : optarg;
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	if (!request.format)
		return err_new(ERR_USAGE, "--format is missing");
	TRY(check_request(&request, reading.as_json));
	TRY(reading_operands(&reading, argc, argv, NULL));
	TRY(reading_open(&reading));
	TRY(reading_check_output(&reading, "-o", request.output));
	AUTO(export_deinit)
	struct export export = { .model = reading.model, .as_json = reading.as_json };
	TRY(export_prepare(&export, request.format, request.metric, request.event));
	reading_warn(&reading);
	return write_output(&export, request.output);
}

const struct command command_export = {
	.name = "export",
	.summary = "Writes a recording in another tool's format",
	.help = "Usage: warpline export [FILE] --format FORMAT [--metric METRIC] [-o OUT]\n\n"
		"  --format folded       one stack a line, root first, then its weight\n"
		"  --format perfetto     a timeline for ui.perfetto.dev, as protobuf\n"
		"  --format chrome       the same as Trace Event JSON\n"
		"  --format otf2         a timeline with MPI's messages, for Vampir; needs -o\n"
		"  --format firefox      stacks, markers and counters for profiler.firefox.com\n"
		"  --format speedscope   stacks and timelines for speedscope\n"
		"  --format pprof        stacks and lines for pprof\n"
		"  --format callgrind    calls and lines for KCachegrind\n"
		"  --format sqlite       a database with every table of `warpline query`\n"
		"  --format csv          one table, with a line for each event\n"
		"  --metric cpu          only CPU time\n"
		"  --metric wall         CPU time, and the time that threads spent off the CPU\n"
		"  --metric gpu          kernels and copies, on top of the code that launched "
		"them\n"
		"  --metric ranges       the time in named ranges\n"
		"  --event NAME          a counted event, or a count of GPU instructions\n"
		"  -o, --output OUT      write to OUT rather than to standard output\n\n"
		"Without --metric or --event, a format gets all that it can hold. Stacks with one\n"
		"weight have CPU time in nanoseconds, or a simulation's instructions.\n\n"
		"Example: warpline export --format perfetto -o run.pftrace\n",
	.reads = true,
	.run = run_export,
};
