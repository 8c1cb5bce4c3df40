#include "present/diff/diff.h"

#include <math.h>
#include <stdlib.h>

#include "cli/comparing.h"
#include "format/keys.h"

enum { OPTION_FAIL_ABOVE = OPTION_OWN, OPTION_METRIC, OPTION_MARKDOWN, OPTION_LIMIT };
enum { EXIT_GATE_FAILED = 3, PAGE_ROWS = 8, UNSET = -1 };

struct request {
	struct reading reading;
	struct diff_options options;
	bool has_gate;
	const char *metric;
	int64_t limit;
};

static void request_deinit(struct request *request)
{
	reading_deinit(&request->reading);
}

static struct err *parse_limit(const char *text, double *limit_out)
{
	char *end = NULL;
	double percent = strtod(text, &end);
	/* A bare 0.05 could mean 5% or 0.05%. */
	bool is_plain = strcmp(end, "%") == 0 || (!*end && (percent >= 1 || percent == 0));
	if (end == text || !is_plain || !isfinite(percent) || percent < 0)
		return err_new(ERR_USAGE,
			       "--fail-above takes a percentage, such as 5%%, not \"%s\"", text);
	*limit_out = percent / 100;
	return NULL;
}

static struct err *take_option(struct request *request, int option)
{
	switch (option) {
	case OPTION_FAIL_ABOVE:
		request->has_gate = true;
		return parse_limit(optarg, &request->options.gate.limit);
	case OPTION_METRIC:
		request->metric = optarg;
		return NULL;
	case OPTION_MARKDOWN:
		request->options.as_markdown = true;
		return NULL;
	case OPTION_LIMIT:
		return cli_parse_number("--limit", optarg, 0, INT32_MAX, &request->limit);
	case OPTION_PID:
		return err_new(ERR_USAGE,
			       "--pid does not go with diff: each run has pids of its own");
	default:
		return reading_option(&request->reading, option, optarg);
	}
}

static struct err *parse(const struct command *self, int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "fail-above", required_argument, NULL, OPTION_FAIL_ABOVE },
		{ "metric", required_argument, NULL, OPTION_METRIC },
		{ "markdown", no_argument, NULL, OPTION_MARKDOWN },
		{ "limit", required_argument, NULL, OPTION_LIMIT },
		READING_OPTIONS
	};
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;)
		err = take_option(request, option);
	TRY(err);
	if (argc - optind != 2)
		return err_new(ERR_USAGE,
			       "diff takes two recordings: A, the one from before, and B");
	if (request->options.as_markdown && request->reading.as_json)
		return err_new(ERR_USAGE, "--markdown does not go with --json");
	if (request->metric && !request->has_gate)
		return err_new(ERR_USAGE, "--metric needs --fail-above");
	request->options.limit = request->limit != UNSET    ? request->limit
				 : request->reading.as_json ? 0
							    : PAGE_ROWS;
	return NULL;
}

/* A run that stopped early is quick, and must not pass for that. */
static struct err *check_judgeable(const struct diff *diff)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct model *model = diff_model(diff, side);
		if (!model->is_complete)
			return err_new(ERR_MALFORMED, "the gate cannot judge: %s is incomplete",
				       model->path);
		if (model->kept_from_ns || model_fact(model, FACT_FULL_NS))
			return err_new(ERR_MALFORMED,
				       "the gate cannot judge: %s holds only a part of its run",
				       model->path);
		if (model_fact(model, FACT_SIGNAL))
			return err_new(ERR_MALFORMED,
				       "the gate cannot judge: a signal ended the command of %s",
				       model->path);
	}
	if (model_fact_number(diff_model(diff, BEFORE), FACT_EXIT_CODE) !=
	    model_fact_number(diff_model(diff, AFTER), FACT_EXIT_CODE))
		return err_new(
			ERR_MALFORMED,
			"the gate cannot judge: the two commands exited with different statuses");
	return NULL;
}

static struct err *unknown_metric(const struct diff *diff, const char *metric)
{
	char list[512] = "";
	VEC_FOR(row, &diff->tables[DIFF_TOTALS])
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s",
			 *list ? ", " : "", (*row)->name);
	if (!*list || !metric)
		return err_new(ERR_NOT_FOUND,
			       "the gate cannot judge: the two have no time or count in common");
	return err_new(ERR_NOT_FOUND,
		       "the gate cannot judge \"%s\": the two have only %s in common", metric,
		       list);
}

static struct err *judge(const struct diff *diff, const char *metric, struct diff_gate *gate)
{
	TRY(check_judgeable(diff));
	const struct diff_row *total = diff_total(diff, metric ? metric : TOTAL_OWN_WALL);
	if (!total && !metric)
		total = diff_headline(diff);
	if (!total)
		return unknown_metric(diff, metric);
	gate->total = total;
	gate->result = noise_gate(&total->contrast, gate->limit);
	return NULL;
}

static struct err *compare(const struct command *self, int argc, char **argv, bool *has_failed_out)
{
	AUTO(request_deinit) struct request request = { .limit = UNSET };
	TRY(parse(self, argc, argv, &request));
	AUTO(comparing_deinit) struct comparing comparing = { 0 };
	TRY(comparing_open(&comparing, &request.reading, argv[optind], argv[optind + 1]));
	struct diff_options *options = &request.options;
	AUTO(err_release)
	struct err *unjudged =
		request.has_gate ? judge(&comparing.diff, request.metric, &options->gate) : NULL;
	TRY(request.reading.as_json ? json_put(stdout, diff_json(&comparing.diff, options))
				    : diff_print(stdout, &comparing.diff, options));
	*has_failed_out = options->gate.result == GATE_FAILED;
	return TAKE(unjudged);
}

static struct err *diff(const struct command *self, int argc, char **argv)
{
	bool has_failed = false;
	TRY(compare(self, argc, argv, &has_failed));
	if (has_failed)
		exit(cli_finish(self, NULL) ? EXIT_FAILURE : EXIT_GATE_FAILED);
	return NULL;
}

const struct command command_diff = {
	.name = "diff",
	.summary = "Says why two recordings differ, then what changed",
	.help = "Usage: warpline diff A B [OPTION]...\n\n"
		"A is the recording from before. Make both with `record --repeat N` to tell a "
		"change from\n"
		"noise. `warpline view B --against A` draws the difference.\n"
		"  --fail-above PERCENT  exit with 3 if B is slower by more than this, and beyond "
		"noise\n"
		"  --metric NAME         what that judges: wall, cpu, gpu, memory or an event; by "
		"default\n"
		"                        the wall time without other load, or a simulation's "
		"instructions\n"
		"  --markdown            print Markdown, for a CI job's summary\n"
		"  --limit N             rows of each table; 0 for all\n"
		"  --json                print JSON\n"
		"  --time, --range, --rank, --run, --source-map   as in `report`, for both\n\n"
		"Example: warpline diff main.wl branch.wl --fail-above 5%\n",
	.run = diff,
};
