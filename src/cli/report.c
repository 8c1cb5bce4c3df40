#include "cli/reading.h"
#include "present/page.h"
#include "present/page_json.h"
#include "present/view/html.h"

enum {
	OPTION_BY = OPTION_OWN,
	OPTION_LIMIT,
	OPTION_SORT,
	OPTION_NO_INLINE,
	OPTION_HTML,
	OPTION_EVENT
};
enum { TABLE_ROWS = 30, UNSET = -1 };

static struct err *report(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "by", required_argument, NULL, OPTION_BY },
						 { "limit", required_argument, NULL, OPTION_LIMIT },
						 { "sort", required_argument, NULL, OPTION_SORT },
						 { "no-inline", no_argument, NULL,
						   OPTION_NO_INLINE },
						 { "html", required_argument, NULL, OPTION_HTML },
						 { "event", required_argument, NULL, OPTION_EVENT },
						 READING_OPTIONS };
	static const char *const groupings[] = {
		[BY_FUNCTION] = "function", [BY_LINE] = "line",	      [BY_CALLER] = "caller",
		[BY_THREAD] = "thread",	    [BY_PROCESS] = "process", [BY_KERNEL] = "kernel",
		[BY_COPY] = "copy",	    [BY_PYTHON] = "python",   NULL
	};
	static const char *const orders[] = { "self", "total", NULL };
	AUTO(reading_deinit) struct reading reading = { 0 };
	struct table_options table = { 0 };
	int by = UNSET, order = 0;
	int64_t limit = UNSET;
	const char *html_path = NULL, *event = NULL;
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;) {
		if (option == OPTION_BY)
			err = cli_parse_word("--by", optarg, groupings, &by);
		else if (option == OPTION_LIMIT)
			err = cli_parse_number("--limit", optarg, 0, INT32_MAX, &limit);
		else if (option == OPTION_SORT)
			err = cli_parse_word("--sort", optarg, orders, &order);
		else if (option == OPTION_NO_INLINE)
			table.folds_inlined = true;
		else if (option == OPTION_HTML)
			html_path = optarg;
		else if (option == OPTION_EVENT)
			event = optarg;
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	if (html_path && (reading.as_json || by != UNSET || limit != UNSET || order))
		return err_new(ERR_USAGE,
			       "--html does not go with --json, --by, --sort or --limit");
	TRY(reading_operands(&reading, argc, argv, NULL));
	TRY(reading_open(&reading));
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(summary_make(reading.model, table.folds_inlined, &summary));
	TRY(summary_choose_event(&summary, event));
	if (html_path)
		return html_save(&summary, html_path);

	bool is_page = by == UNSET && order == 0;
	table.by = by == UNSET ? BY_FUNCTION : (enum grouping)by;
	table.sorts_by_total = order == 1;
	table.limit = limit != UNSET	? limit
		      : reading.as_json ? 0
		      : is_page		? PAGE_ROWS
					: TABLE_ROWS;
	if (reading.as_json) {
		json_t *document = NULL;
		TRY(page_json(&summary, &table, &document));
		return json_put(stdout, document);
	}
	if (is_page)
		return page_print(
			stdout, &summary,
			&(struct page_options){ .limit = table.limit,
						.names_file = !reading_is_default(&reading) });
	reading_warn(&reading);
	return table_print(stdout, &summary, &table);
}

const struct command command_report = {
	.name = "report",
	.summary = "Says where the time went and what to fix, or prints one table",
	.help = "Usage: warpline report [FILE] [OPTION]...\n\n"
		"  --by WHAT             one table: function, line, caller, thread, process, "
		"kernel, copy,\n"
		"                        or python: your Python lines, with the libraries they "
		"call\n"
		"  --sort self|total     order code by its own time (the default), or with its "
		"callees\n"
		"                        and the GPU work under it\n"
		"  --html OUT            write one web page, with flame graph, source and "
		"timeline\n"
		"  --event NAME          order a simulation by this event, rather than "
		"instructions\n"
		"  --limit N             rows of each table; 0 for all\n"
		"  --no-inline           count inlined code as the function that it was inlined "
		"into\n\n"
		"Example: warpline report --by line --time 2..\n",
	.reads = true,
	.run = report,
};
