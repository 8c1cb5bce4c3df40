#include <unistd.h>

#include "cli/reading.h"
#include "present/rows.h"

static struct err *query(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { READING_OPTIONS };
	AUTO(reading_deinit) struct reading reading = { 0 };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;)
		err = reading_option(&reading, option, optarg);
	TRY(err);
	TRY(reading_operands(&reading, argc, argv, "the SQL"));
	TRY(reading_open(&reading));
	reading_warn(&reading);

	AUTO(sql_release) sqlite3 *database = NULL;
	TRY(sql_open(reading.model, &database));
	enum rows_format format = isatty(STDOUT_FILENO) ? ROWS_TABLE : ROWS_CSV;
	return rows_print(stdout, database, argv[argc - 1], reading.as_json ? ROWS_JSON : format);
}

const struct command command_query = {
	.name = "query",
	.summary = "Runs SQLite's SQL over a recording",
	.help = "Usage: warpline query [FILE] SQL\n\n"
		"Prints a table on a terminal, and otherwise CSV with a header. Times are "
		"nanoseconds\n"
		"since the run began. Tables: samples, frames, kernels, copies, memsets, "
		"migrations,\n"
		"calls, ranges, links, counters, kernel_counters, costs, instructions, processes,\n"
		"threads, modules, functions, facts, notes, losses and chunks; of MPI, mpi_calls "
		"and\n"
		"messages. "
		"`PRAGMA table_info(kernels)` lists a table's columns.\n\n"
		"Example: warpline query \"SELECT name, count(*) FROM kernels GROUP BY name\"\n",
	.reads = true,
	.run = query,
};
