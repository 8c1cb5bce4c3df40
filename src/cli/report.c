#include "cli/reading.h"
#include "present/csv.h"
#include "present/page.h"
#include "present/page_json.h"
#include "present/parallel/job_json.h"
#include "present/parallel/scaling.h"
#include "present/view/html.h"

enum {
	OPTION_BY = OPTION_OWN,
	OPTION_LIMIT,
	OPTION_SORT,
	OPTION_NO_INLINE,
	OPTION_HTML,
	OPTION_EVENT,
	OPTION_CSV,
	OPTION_SCALING,
};
enum { TABLE_ROWS = 30, UNSET = -1 };

struct request {
	struct reading reading;
	int by, order;
	int64_t limit;
	bool folds_inlined, as_csv, is_scaling;
	const char *html_path, *event;
};

static void request_deinit(struct request *request)
{
	reading_deinit(&request->reading);
}

static struct err *take_option(struct request *request, int option)
{
	static const char *const groupings[] = {
		[BY_FUNCTION] = "function",
		[BY_LINE] = "line",
		[BY_CALLER] = "caller",
		[BY_THREAD] = "thread",
		[BY_PROCESS] = "process",
		[BY_KERNEL] = "kernel",
		[BY_COPY] = "copy",
		[BY_PYTHON] = "python",
		[BY_REGION] = "region",
		[BY_NCCL] = "nccl",
		[BY_RANK] = "rank",
		[BY_MPI_CALL] = "mpi-call",
		[BY_MPI_WAIT] = "mpi-wait",
		[BY_MPI_PEER] = "mpi-peer",
		[BY_MPI_SIZE] = "mpi-size",
		[BY_WAIT] = "wait",
		[BY_FILE] = "file",
		[BY_HEAP] = "heap",
		[BY_PATH] = "path",
		[BY_PATH_LINE] = "path-line",
		[BY_PATH_KERNEL] = "path-kernel",
		[BY_GAP] = "gap",
		NULL,
	};
	static const char *const orders[] = { "self", "total", NULL };
	switch (option) {
	case OPTION_BY:
		return cli_parse_word("--by", optarg, groupings, &request->by);
	case OPTION_LIMIT:
		return cli_parse_number("--limit", optarg, 0, INT32_MAX, &request->limit);
	case OPTION_SORT:
		return cli_parse_word("--sort", optarg, orders, &request->order);
	case OPTION_NO_INLINE:
		request->folds_inlined = true;
		return NULL;
	case OPTION_HTML:
		request->html_path = optarg;
		return NULL;
	case OPTION_EVENT:
		request->event = optarg;
		return NULL;
	case OPTION_CSV:
		request->as_csv = true;
		return NULL;
	case OPTION_SCALING:
		request->is_scaling = true;
		return NULL;
	default:
		return reading_option(&request->reading, option, optarg);
	}
}

static struct err *parse(const struct command *self, int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "by", required_argument, NULL, OPTION_BY },
		{ "limit", required_argument, NULL, OPTION_LIMIT },
		{ "sort", required_argument, NULL, OPTION_SORT },
		{ "no-inline", no_argument, NULL, OPTION_NO_INLINE },
		{ "html", required_argument, NULL, OPTION_HTML },
		{ "event", required_argument, NULL, OPTION_EVENT },
		{ "csv", no_argument, NULL, OPTION_CSV },
		{ "scaling", no_argument, NULL, OPTION_SCALING },
		READING_OPTIONS,
	};
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;)
		err = take_option(request, option);
	TRY(err);
	const struct reading *reading = &request->reading;
	bool has_table = request->by != UNSET || request->order;
	if (request->html_path && (reading->as_json || has_table || request->limit != UNSET))
		return err_new(ERR_USAGE,
			       "--html does not go with --json, --by, --sort or --limit");
	if (request->as_csv && (reading->as_json || request->html_path))
		return err_new(ERR_USAGE, "--csv does not go with --json or --html");
	if (!request->is_scaling)
		return reading_operands(&request->reading, argc, argv, NULL);
	if (has_table || request->html_path || reading->narrowing.pid ||
	    reading->narrowing.has_rank)
		return err_new(ERR_USAGE,
			       "--scaling does not go with --by, --sort, --html, --pid or --rank");
	if (argc - optind < 2 || argc - optind > SCALING_MAX_RUNS)
		return err_new(ERR_USAGE, "--scaling takes from 2 to %d recordings",
			       SCALING_MAX_RUNS);
	return NULL;
}

static size_t limit_of(const struct request *request, size_t usual)
{
	if (request->limit != UNSET)
		return request->limit;
	return request->reading.as_json || request->as_csv ? 0 : usual;
}

static struct err *report_scaling(struct request *request, char **paths)
{
	struct reading *reading = &request->reading;
	AUTO(scaling_deinit) struct scaling scaling = { 0 };
	for (; (reading->path = *paths); paths++) {
		model_close(TAKE(reading->model));
		TRY(reading_open(reading));
		reading_warn(reading);
		AUTO(summary_deinit) struct summary summary = { 0 };
		TRY(summary_make(reading->model, request->folds_inlined, &summary));
		if (summary.counts.lead || model_is_emulated(reading->model))
			return err_new(ERR_NOT_FOUND,
				       "--scaling needs times, and %s has only counts", *paths);
		TRY(scaling_add(&scaling, &summary));
	}
	TRY(scaling_finish(&scaling));
	size_t limit = limit_of(request, TABLE_ROWS);
	if (request->as_csv)
		return csv_put(stdout, scaling_runs_json(&scaling));
	return reading->as_json ? json_put(stdout, scaling_json(&scaling, limit))
				: scaling_print(stdout, &scaling, limit);
}

static struct err *print(const struct request *request, const struct summary *summary)
{
	const struct reading *reading = &request->reading;
	bool is_page = request->by == UNSET && !request->order;
	struct table_options table = {
		.by = request->by == UNSET ? BY_FUNCTION : (enum grouping)request->by,
		.limit = limit_of(request, is_page ? PAGE_ROWS : TABLE_ROWS),
		.folds_inlined = request->folds_inlined,
		.sorts_by_total = request->order == 1,
	};
	json_t *json = NULL;
	if (reading->as_json) {
		TRY(page_json(summary, &table, &json));
		return json_put(stdout, json);
	}
	if (is_page && !request->as_csv)
		return page_print(
			stdout, summary,
			&(struct page_options){ .limit = table.limit,
						.names_file = !reading_is_default(reading) });
	reading_warn(reading);
	if (!request->as_csv)
		return table_print(stdout, summary, &table);
	if (is_page && summary->job)
		return csv_put(stdout, job_metrics_json(summary));
	TRY(table_json(summary, &table, &json));
	return csv_put(stdout, json);
}

static struct err *report(const struct command *self, int argc, char **argv)
{
	AUTO(request_deinit) struct request request = { .by = UNSET, .limit = UNSET };
	TRY(parse(self, argc, argv, &request));
	if (request.is_scaling)
		return report_scaling(&request, argv + optind);
	TRY(reading_open(&request.reading));
	TRY(reading_check_output(&request.reading, "--html", request.html_path));
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(summary_make(request.reading.model, request.folds_inlined, &summary));
	TRY(summary_choose_event(&summary, request.event));
	if (request.by != UNSET && grouping_needs_graph(request.by))
		TRY(summary_need_graph(&summary));
	return request.html_path ? html_save(&summary, request.html_path)
				 : print(&request, &summary);
}

const struct command command_report = {
	.name = "report",
	.summary = "Says where the time went and what to fix, or prints one table",
	.help = "Usage: warpline report [FILE] [OPTION]...\n"
		"       warpline report --scaling FILE FILE... [OPTION]...\n\n"
		"  --by WHAT             one table: function, line, caller, thread, process, "
		"kernel, copy;\n"
		"                        wait, file (I/O) or heap (after `record --heap`);\n"
		"                        python: your Python lines, with the libraries they call;\n"
		"                        region: OpenMP and OpenACC constructs; nccl: its calls;\n"
		"                        the critical path: path, path-line or path-kernel;\n"
		"                        gap: what an idle GPU waited for;\n"
		"                        of an MPI job, rank, mpi-call, mpi-wait, mpi-peer or "
		"mpi-size\n"
		"  --sort self|total     order code by its own time (the default), or with its "
		"callees\n"
		"                        and the GPU work under it\n"
		"  --html OUT            write one web page, with flame graph, source and "
		"timeline\n"
		"  --event NAME          order code by this event, rather than by time or "
		"instructions\n"
		"  --csv                 print the table as CSV; for an MPI job's page, its "
		"figures\n"
		"  --scaling             compare runs of one problem on more and more ranks or "
		"threads\n"
		"  --limit N             rows of each table; 0 for all\n"
		"  --no-inline           count inlined code as the function that it was inlined "
		"into\n\n"
		"Example: warpline report --by line --time 2..\n",
	.reads = true,
	.run = report,
};
