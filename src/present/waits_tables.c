/* The tables of waits, files and allocations, and the split of each thread's time. */
#include "analysis/waits/usage.h"
#include "base/str.h"
#include "present/json.h"
#include "present/page.h"
#include "present/waits.h"

static void add_place(struct grid *table, const struct place *place)
{
	const struct model *model = table->summary->model;
	sheet_cell(&table->sheet, "%s%s%s", model_function_name(model, place->function),
		   place->function ? " " : "",
		   place->function ? table_place(&table->sheet.arena, model, place) : "");
}

static json_t *place_json(const struct model *model, const struct place *place)
{
	return json_pack("{so so so}", "function",
			 text_json(model_function_name(model, place->function)), "file",
			 text_json(model_text(model, place->file)), "line",
			 json_unless_zero(place->line));
}

static json_t *wait_json(const struct model *model, const struct wait_row *row)
{
	return json_joined(
		json_pack("{ss so sI sI so sI so}", "cause", cause_word(row->cause), "object",
			  text_json(model_text(model, row->object)), "total_ns",
			  (json_int_t)row->time_ns, "count", (json_int_t)row->count, "max_ns",
			  json_unless_zero(row->longest.end_ns - row->longest.start_ns),
			  "folded_ns", (json_int_t)row->folded_ns, "holder",
			  row->holder.function ? place_json(model, &row->holder) : json_null()),
		place_json(model, &row->place));
}

/* Workers wait for work and the first thread for them: only some waits cost the run anything. */
static bool is_worth_page(const struct summary *summary, const struct wait_row *row)
{
	int64_t least_ns = summary->split.wall_ns / 20;
	return row->place.function && row->time_ns > least_ns &&
	       (row->cause == WAIT_LOCK || (summary->waiting.stalls_ns[row->cause] > least_ns &&
					    row->stalled_ns + row->folded_ns > least_ns));
}

/* The page has no room for them. */
static bool wants_spreads(const struct grid *table)
{
	return grid_has_spreads(table) && !table->options->heading;
}

static struct err *add_waits(struct grid *table)
{
	const struct model *model = table->summary->model;
	struct sheet *sheet = &table->sheet;
	const struct waiting *waiting = &table->summary->waiting;
	if (wants_spreads(table))
		TRY(spreads_of_waits(table->summary->job, waiting, &table->spreads));
	grid_add_columns(table, (const char *[]){ "waiting in", "cause", ">time", ">count",
						  ">longest", "for", "held by", NULL });
	VEC_FOR(row, &waiting->rows) {
		if ((table->options->heading && !is_worth_page(table->summary, row)) ||
		    !grid_has_room(table))
			continue;
		if (table->as_json) {
			grid_end_row(table, row - waiting->rows.items, wait_json(model, row));
			continue;
		}
		int64_t longest_ns = row->longest.end_ns - row->longest.start_ns;
		const char *object = model_text(model, row->object);
		bool is_shown = !table->options->heading || strncmp(object, "0x", 2) != 0;
		if (row->place.function)
			add_place(table, &row->place);
		else
			sheet_cell(sheet, "[no stack]");
		sheet_cell(sheet, "%s", cause_word(row->cause));
		sheet_brief(sheet, text_duration(row->time_ns));
		sheet_brief(sheet, text_count(row->count));
		sheet_cell(sheet, "%s", longest_ns ? text_duration(longest_ns).text : "");
		sheet_cell(sheet, "%s%s", is_shown ? object : "",
			   is_shown && row->has_more_objects ? ", …" : "");
		add_place(table, &row->holder);
		grid_end_row(table, row - waiting->rows.items, NULL);
	}
	return NULL;
}

static json_t *transfer_json(const struct transfer *sum)
{
	return json_pack("{sI sI sI so}", "bytes", (json_int_t)sum->bytes, "calls",
			 (json_int_t)sum->calls, "time_ns", (json_int_t)sum->time_ns, "bytes_per_s",
			 json_if(sum->time_ns > 0, transfer_rate(sum)));
}

static void add_transfer(struct sheet *sheet, const struct transfer *sum)
{
	sheet_cell(sheet, "%s", sum->calls ? text_size(sum->bytes).text : "");
	sheet_cell(sheet, "%s", sum->calls ? text_count(sum->calls).text : "");
	sheet_cell(sheet, "%s%s", sum->bytes ? text_size(transfer_rate(sum)).text : "",
		   sum->bytes ? "/s" : "");
}

static struct err *add_files(struct grid *table)
{
	struct model *model = table->summary->model;
	AUTO(vec_deinit) struct file_rows rows = { 0 };
	TRY(usage_by_file(model, table->summary->traits, &rows));
	if (wants_spreads(table))
		TRY(spreads_of_files(table->summary->job, &rows, &table->spreads));
	grid_add_columns(table,
			 (const char *[]){ "file", ">time", ">read", ">calls", ">rate", ">written",
					   ">calls", ">rate", "mostly from", NULL });
	VEC_FOR(row, &rows) {
		const char *name = model_text(model, row->name);
		int64_t time_ns = row->read.time_ns + row->written.time_ns;
		bool is_minor =
			time_ns <= table->summary->split.wall_ns / 20 || !transfer_is_to_file(name);
		if ((table->options->heading && is_minor) || !grid_has_room(table))
			continue;
		if (table->as_json) {
			grid_end_row(table, row - rows.items,
				     json_pack("{so so so so}", "name", text_json(name), "read",
					       transfer_json(&row->read), "written",
					       transfer_json(&row->written), "from",
					       place_json(model, &row->place)));
			continue;
		}
		sheet_cell(&table->sheet, "%s", name);
		sheet_brief(&table->sheet, text_duration(time_ns));
		add_transfer(&table->sheet, &row->read);
		add_transfer(&table->sheet, &row->written);
		add_place(table, table->options->heading ? &(struct place){ 0 } : &row->place);
		grid_end_row(table, row - rows.items, NULL);
	}
	return NULL;
}

static struct err *add_heap(struct grid *table)
{
	struct model *model = table->summary->model;
	AUTO(vec_deinit) struct heap_rows rows = { 0 };
	TRY(usage_of_heap(model, table->summary->traits, &rows));
	if (wants_spreads(table))
		TRY(spreads_of_heap(table->summary->job, &rows, &table->spreads));
	int64_t all_bytes = 0;
	VEC_FOR(row, &rows)
		all_bytes += row->bytes;
	grid_add_columns(table, (const char *[]){ "allocated in (estimated)", ">bytes", ">share",
						  ">calls", ">mean", ">not freed", NULL });
	VEC_FOR(row, &rows) {
		if (!grid_has_room(table))
			continue;
		int64_t kept_bytes = MAX(row->kept_bytes, 0);
		if (table->as_json) {
			grid_end_row(
				table, row - rows.items,
				json_joined(place_json(model, &row->place),
					    json_pack("{sI sI sI}", "bytes", (json_int_t)row->bytes,
						      "calls", (json_int_t)row->calls, "live_bytes",
						      (json_int_t)kept_bytes)));
			continue;
		}
		add_place(table, &row->place);
		sheet_brief(&table->sheet, text_size(row->bytes));
		sheet_brief(&table->sheet, text_share(row->bytes, all_bytes));
		sheet_brief(&table->sheet, text_count(row->calls));
		sheet_brief(&table->sheet, text_size(row->bytes / MAX(row->calls, 1)));
		sheet_cell(&table->sheet, "%s", kept_bytes ? text_size(kept_bytes).text : "");
		grid_end_row(table, row - rows.items, NULL);
	}
	return NULL;
}

struct err *waits_fill_table(struct grid *table)
{
	enum grouping by = table->options->by;
	if (by == BY_HEAP && !model_fact(table->summary->model, FACT_HEAP))
		return err_new(ERR_NOT_FOUND,
			       "this recording has no allocations; record with --heap");
	if (!table->summary->waiting.is_measured)
		return err_new(ERR_NOT_FOUND,
			       "this recording has no waits or I/O: it was imported, made with "
			       "--no-waits, or made by an older Warpline");
	return by == BY_WAIT   ? add_waits(table)
	       : by == BY_FILE ? add_files(table)
			       : add_heap(table);
}

void waits_print_gaps(FILE *out, const struct summary *summary, enum grouping by)
{
	if ((by == BY_FILE || by == BY_HEAP) && !model_fact(summary->model, FACT_IO))
		fputs("Not measured: this needs a dynamically linked program that Warpline "
		      "starts\n",
		      out);
	VEC_FOR(remark, &summary->remarks)
		if (by == BY_HEAP && str_starts(remark->subject, HEAP_NOTE))
			page_print_remark(out, remark);
}

struct thread_split {
	const struct thread_waits *waits;
	int64_t runnable_ns, blocked_ns;
};

/* Samples are rounded to their period, so the parts are made to fit the thread's life. */
static struct thread_split split_thread(const struct summary *summary, const struct thread_use *use)
{
	const struct thread_waits *waits =
		&summary->waiting.threads.items[use->thread - summary->model->threads.items];
	int64_t away_ns = MAX(use->alive_ns - use->cpu_ns, 0);
	int64_t runnable_ns = MIN(waits->runnable_ns, away_ns);
	return (struct thread_split){ waits, runnable_ns, away_ns - runnable_ns };
}

void waits_thread_cells(struct sheet *sheet, const struct summary *summary,
			const struct thread_use *use)
{
	struct thread_split split = split_thread(summary, use);
	bool is_shown = summary->waiting.is_measured;
	enum cause most = 0;
	for (enum cause cause = 0; cause < WAIT_CAUSES; cause++)
		if (split.waits->cause_ns[cause] > split.waits->cause_ns[most])
			most = cause;
	sheet_cell(sheet, "%s",
		   summary->waiting.has_runnable ? text_duration(split.runnable_ns).text : "");
	sheet_cell(sheet, "%s", is_shown ? text_duration(split.blocked_ns).text : "");
	sheet_cell(sheet, "%s",
		   split.blocked_ns && split.waits->cause_ns[most] > split.blocked_ns / 4
			   ? cause_word(most)
			   : "");
}

json_t *waits_thread_json(json_t *row, const struct summary *summary, const struct thread_use *use)
{
	if (!summary->waiting.is_measured)
		return row;
	struct thread_split split = split_thread(summary, use);
	json_t *causes = json_object();
	for (enum cause cause = 0; cause < WAIT_CAUSES; cause++)
		if (split.waits->cause_ns[cause])
			causes = json_joined(causes,
					     json_pack("{sI}", cause_word(cause),
						       (json_int_t)split.waits->cause_ns[cause]));
	return json_joined(row, json_pack("{so sI so}", "runnable_ns",
					  json_if(summary->waiting.has_runnable, split.runnable_ns),
					  "blocked_ns", (json_int_t)split.blocked_ns, "waits_ns",
					  causes));
}
