#include "cli/reading.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "cli/foreign.h"
#include "cli/late_symbols.h"
#include "format/chunk.h"
#include "format/keys.h"
#include "present/text.h"

const char reading_help[] =
	"\nFILE defaults to the newest recording in this folder. It may be a folder with the "
	"files\n"
	"of one parallel job, or any file that `warpline import` reads. Every reading command "
	"takes:\n"
	"  --json                print JSON\n"
	"  --time A..B           only this stretch: seconds, or 250ms, 40us; A or B may be left "
	"out\n"
	"  --range NAME          only the time inside NVTX or ITT ranges of this name\n"
	"  --pid [HOST:]PID      only this process\n"
	"  --rank N              only this MPI rank\n"
	"  --run N               this run of a repeated recording, rather than the median one\n"
	"  --source-map OLD=NEW  read source paths that start with OLD as starting with NEW\n";

static struct err *parse_stretch(const char *text, struct interval *time_out)
{
	AUTO(mem_release) char *first = mem_strdup(text);
	if (!first)
		return err_no_memory();
	struct interval time = { 0, INT64_MAX };
	char *dots = strstr(first, "..");
	if (dots)
		*dots = 0;
	if (!dots || !cli_parse_time(first, &time.start_ns) ||
	    !cli_parse_time(dots + 2, &time.end_ns) || time.start_ns >= time.end_ns)
		return err_new(
			ERR_USAGE,
			"--time takes A..B with A before B, such as 1.5..3 or 200ms.., not \"%s\"",
			text);
	*time_out = time;
	return NULL;
}

static struct err *parse_pid(struct reading *reading, const char *text)
{
	const char *colon = strrchr(text, ':');
	if (colon)
		snprintf(reading->host, sizeof(reading->host), "%.*s", (int)(colon - text), text);
	reading->narrowing.host = colon ? reading->host : NULL;
	return cli_parse_number("--pid", colon ? colon + 1 : text, 1, INT32_MAX,
				&reading->narrowing.pid);
}

struct err *reading_option(struct reading *reading, int option, const char *value)
{
	switch (option) {
	case OPTION_JSON:
		reading->as_json = true;
		return NULL;
	case OPTION_TIME:
		reading->narrowing.has_time = true;
		return parse_stretch(value, &reading->narrowing.time);
	case OPTION_RANGE:
		reading->narrowing.range = value;
		return NULL;
	case OPTION_PID:
		return parse_pid(reading, value);
	case OPTION_RANK:
		reading->narrowing.has_rank = true;
		return cli_parse_number("--rank", value, 0, INT32_MAX, &reading->narrowing.rank);
	case OPTION_RUN:
		return cli_parse_number("--run", value, 1, READER_MAX_RUNS, &reading->run);
	default:
		if (!strchr(value, '=') || *value == '=')
			return err_new(ERR_USAGE, "--source-map takes OLD=NEW, not \"%s\"", value);
		return vec_push(&reading->source_maps, value);
	}
}

struct err *reading_operands(struct reading *reading, int argc, char **argv,
			     const char *operand_name)
{
	if (reading->narrowing.pid && reading->narrowing.has_rank)
		return err_new(ERR_USAGE, "--pid does not go with --rank");
	int needed = operand_name != NULL, given = argc - optind;
	if (given > needed + 1)
		return err_new(ERR_USAGE, "\"%s\" is one operand too many",
			       argv[optind + needed + 1]);
	bool is_only_file = needed && given == 1 && strlen(argv[optind]) > 3 &&
			    strcmp(argv[optind] + strlen(argv[optind]) - 3, ".wl") == 0;
	if (given < needed || is_only_file)
		return err_new(ERR_USAGE, "%s is missing", operand_name);
	if (given > needed)
		reading->path = argv[optind];
	return NULL;
}

static struct err *find_newest(glob_t *found, const char **path_out)
{
	glob("*.wl", GLOB_PERIOD, NULL, found);
	int64_t newest_ns = INT64_MIN;
	for (size_t i = 0; i < found->gl_pathc; i++) {
		struct stat status;
		if (stat(found->gl_pathv[i], &status) < 0 ||
		    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
			continue;
		int64_t modified_ns = clock_timespec_ns(status.st_mtim);
		if (modified_ns >= newest_ns) {
			newest_ns = modified_ns;
			*path_out = found->gl_pathv[i];
		}
	}
	return *path_out ? NULL
			 : err_new(ERR_NOT_FOUND, "this folder has no recording (*.wl); name a "
						  "file, or make one with `warpline COMMAND`");
}

struct err *reading_open(struct reading *reading)
{
	AUTO(globfree) glob_t found = { 0 };
	const char *path = reading->path;
	if (!path)
		TRY(find_newest(&found, &path));
	AUTO(fd_release) int imported_fd = -1;
	TRY(foreign_as_recording(path, &imported_fd));
	path = foreign_name(path);
	struct model_options options = { .run = reading->run, .fd = imported_fd };
	if (reading->source_maps.count) {
		TRY(vec_push(&reading->source_maps, NULL));
		options.source_maps = reading->source_maps.items;
	}
	TRY(model_open(path, &options, &reading->model));

	AUTO(fd_release) int supplement_fd = -1;
	if (!reading->model->is_complete)
		TRY(late_symbols_find(reading->model, &supplement_fd));
	if (supplement_fd >= 0) {
		options.supplement_fd = supplement_fd;
		TRY(model_reopen(&reading->model, &options));
	}
	return model_narrow(reading->model, &reading->narrowing);
}

/* Warpline's or perf's. The first line of the former ends within its magic. */
static bool is_recording(const char *path)
{
	char start[sizeof("PERFILE2")] = "";
	return io_first_line(path, sizeof(start), start) &&
	       (strncmp(start, FILE_MAGIC, strcspn(FILE_MAGIC, "\r")) == 0 ||
		strcmp(start, "PERFILE2") == 0);
}

struct err *reading_check_output(const struct reading *reading, const char *option,
				 const char *path)
{
	struct stat status;
	if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;
	bool is_piped = reading->path && strcmp(reading->path, "-") == 0;
	if (io_is_same_file(path, is_piped ? "/dev/stdin" : reading->model->path))
		return err_new(ERR_USAGE, "%s %s would overwrite the recording", option, path);
	if (is_recording(path))
		return err_new(ERR_USAGE, "%s %s would overwrite a recording", option, path);
	return NULL;
}

bool reading_is_default(const struct reading *reading)
{
	AUTO(globfree) glob_t found = { 0 };
	const char *newest = NULL;
	err_free(find_newest(&found, &newest));
	return newest && strcmp(newest, reading->model->path) == 0;
}

void reading_warn(const struct reading *reading)
{
	const struct model *model = reading->model;
	if (model->is_growing)
		cli_say("%s is still being recorded; it has reached %s", model->path,
			text_duration(model->wall_ns).text);
	else if (!model->is_complete)
		cli_say("%s is incomplete: it ends after %s", model->path,
			text_duration(model->wall_ns).text);
	if (model->kept_from_ns)
		cli_say("%s holds the last %s; the first %s were dropped", model->path,
			text_duration(model->wall_ns - model->kept_from_ns).text,
			text_duration(model->kept_from_ns).text);
	if (model_fact(model, FACT_FULL_NS))
		cli_say("%s lacks the rest of the run: it reached --max-size after %s", model->path,
			text_duration(model->wall_ns).text);
	if (model_run_count(model) > 1 && !reading->run)
		cli_say("%s holds %zu runs; this is run %zu, the median one (--run N reads "
			"another)",
			model->path, model_run_count(model), model->readers[0].run + 1);
	VEC_FOR(note, &model->notes) {
		const char *subject = model_text(model, note->subject);
		if (str_starts(subject, IMPORT_THE_REST) && model_fact(model, FACT_IMPORT_FORMAT))
			cli_say("%s lacks %s: %s", model->path, subject,
				model_text(model, note->reason));
	}
	if (model->lost_events)
		cli_say("%s lost %s %s; `warpline report` says which", model->path,
			text_count(model->lost_events).text,
			text_plural(model->lost_events, "event", "events"));
}

void reading_deinit(struct reading *reading)
{
	model_close(TAKE(reading->model));
	vec_deinit(&reading->source_maps);
}
