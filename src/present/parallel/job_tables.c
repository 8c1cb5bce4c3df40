#include "present/parallel/job_tables.h"

#include <inttypes.h>

#include "base/io.h"

enum { GRID_RANKS = 12 };

enum form { FORM_TEXT, FORM_NUMBER, FORM_COUNT, FORM_TIME, FORM_SIZE, FORM_PLACE };

struct field {
	const char *title;
	const char *key; /* of a place: the object that holds it, or NULL for the row */
	enum form form;
};

static const struct field *const layouts[] = {
	[BY_RANK] = (const struct field[]){ { "rank", "rank", FORM_NUMBER },
					    { "host", "host", FORM_TEXT },
					    { "pid", "pid", FORM_NUMBER },
					    { "useful", "useful_ns", FORM_TIME },
					    { "in MPI", "mpi_ns", FORM_TIME },
					    { "waited", "waited_ns", FORM_TIME },
					    { "made wait", "caused_ns", FORM_TIME },
					    { "I/O", "io_ns", FORM_TIME },
					    { "messages", "sent_messages", FORM_COUNT },
					    { "sent", "sent_bytes", FORM_SIZE },
					    { "memory", "peak_bytes", FORM_SIZE },
					    { "threads", "busy_threads", FORM_COUNT },
					    { "CPUs", "cpus", FORM_TEXT },
					    { "state", "state", FORM_TEXT },
					    { 0 } },
	[BY_MPI_CALL] = (const struct field[]){ { "call", "name", FORM_TEXT },
						{ "from", NULL, FORM_PLACE },
						{ "calls", "calls", FORM_COUNT },
						{ "bytes", "bytes", FORM_SIZE },
						{ "time", "total_ns", FORM_TIME },
						{ "waiting", "waited_ns", FORM_TIME },
						{ "rank min", "rank_min_ns", FORM_TIME },
						{ "mean", "rank_mean_ns", FORM_TIME },
						{ "max", "rank_max_ns", FORM_TIME },
						{ "on", "max_rank", FORM_NUMBER },
						{ 0 } },
	[BY_MPI_WAIT] = (const struct field[]){ { "others waited", "waited_ns", FORM_TIME },
						{ "for rank", "ranks", FORM_TEXT },
						{ "in", NULL, FORM_PLACE },
						{ "called from", "called_from", FORM_PLACE },
						{ "kind", "kind", FORM_TEXT },
						{ "longest wait", "waiting_in", FORM_PLACE },
						{ 0 } },
	[BY_MPI_PEER] = (const struct field[]){ { "sender", "sender", FORM_NUMBER },
						{ "receiver", "receiver", FORM_NUMBER },
						{ "messages", "messages", FORM_COUNT },
						{ "bytes", "bytes", FORM_SIZE },
						{ 0 } },
	[BY_MPI_SIZE] = (const struct field[]){ { "bytes from", "min_bytes", FORM_COUNT },
						{ "to", "max_bytes", FORM_COUNT },
						{ "messages", "messages", FORM_COUNT },
						{ "in all", "bytes", FORM_SIZE },
						{ 0 } },
};

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

static void add_place(struct sheet *sheet, const json_t *place, const char *call)
{
	const char *file = io_base_name(text_at(place, "file"));
	json_int_t line = json_integer_value(json_object_get(place, "line"));
	sheet_cell(sheet, "%s%s%s%s%s%.0" JSON_INTEGER_FORMAT,
		   *call && *file ? call : text_at(place, "function"), *file ? " " : "", file,
		   line ? ":" : "", "", line);
}

static void add_cell(struct sheet *sheet, const json_t *row, const struct field *field)
{
	const json_t *value = field->key ? json_object_get(row, field->key) : row;
	int64_t number = json_integer_value(value);
	if (field->form == FORM_PLACE)
		add_place(sheet, value, field->key ? text_at(value, "name") : "");
	else if (!json_is_integer(value))
		sheet_cell(sheet, "%s", text_at(row, field->key));
	else if (field->form == FORM_NUMBER)
		sheet_cell(sheet, "%" PRId64, number);
	else
		sheet_brief(sheet, field->form == FORM_TIME   ? text_duration(number)
				   : field->form == FORM_SIZE ? text_size(number)
							      : text_count(number));
}

static struct err *print_grid(FILE *out, const struct mpi_job *job)
{
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_NUMBER, "from \\ to");
	for (size_t i = 0; i < job->ranks.count; i++)
		sheet_column(&sheet, SHEET_NUMBER, text_count((int64_t)i).text);
	size_t next = 0;
	for (int32_t from = 0; from < (int32_t)job->ranks.count; from++) {
		sheet_cell(&sheet, "%d", from);
		for (int32_t to = 0; to < (int32_t)job->ranks.count; to++) {
			const struct peer *peer = &job->peers.items[next];
			bool has = next < job->peers.count && peer->sender == from &&
				   peer->receiver == to;
			sheet_cell(&sheet, "%s", has ? text_size(peer->bytes).text : ".");
			next += has;
		}
	}
	TRY(sheet_print(&sheet, false));
	fputc('\n', out);
	return NULL;
}

struct err *job_table_check(const struct summary *summary)
{
	return summary->job ? NULL
			    : err_new(ERR_NOT_FOUND, "%s has no MPI ranks%s", summary->model->path,
				      summary->model->pid ? " with that pid" : "");
}

struct err *job_table_print(FILE *out, const struct summary *summary,
			    const struct table_options *options)
{
	TRY(job_table_check(summary));
	const struct mpi_job *job = summary->job;
	if (options->by == BY_MPI_PEER && job->peers.count && job->ranks.count <= GRID_RANKS)
		TRY(print_grid(out, job));
	size_t all = 0;
	json_auto_t *rows = job_table_json(job, options->by, options->limit, &all);
	if (!rows)
		return err_no_memory();
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	const struct field *layout = layouts[options->by];
	for (const struct field *field = layout; field->title; field++)
		sheet_column(&sheet,
			     field->form == FORM_TEXT || field->form == FORM_PLACE ? SHEET_TEXT
										   : SHEET_NUMBER,
			     field == layout && options->heading ? options->heading : field->title);
	for (size_t i = 0; i < json_array_size(rows); i++)
		for (const struct field *field = layout; field->title; field++)
			add_cell(&sheet, json_array_get(rows, i), field);
	TRY(sheet_print(&sheet, options->heading != NULL));
	if (all > json_array_size(rows) && !options->heading)
		fprintf(out, "… and %s more; --limit 0 shows all\n",
			text_count((int64_t)(all - json_array_size(rows))).text);
	return NULL;
}

void job_spread_columns(struct sheet *sheet)
{
	static const char *const titles[] = { "rank min", "mean", "max", "on" };
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(sheet, SHEET_NUMBER, titles[i]);
}

void job_spread_cells(struct sheet *sheet, const struct spread *spread, bool is_bytes)
{
	const int64_t values[] = { spread->least, spread->mean, spread->most };
	for (size_t i = 0; i < COUNT_OF(values); i++)
		sheet_cell(sheet, "%s",
			   spread->ranks ? (is_bytes ? text_size : text_duration)(values[i]).text
					 : "");
	sheet_cell(sheet, spread->ranks ? "%d" : "%.0d", spread->ranks ? spread->most_rank : 0);
}
