#include <math.h>

#include "present/diff/diff.h"
#include "present/json.h"

static const char *const side_keys[SIDES] = { "before", "after" };

static json_t *amount_json(enum diff_unit unit, double amount)
{
	return unit == DIFF_SHARE || fabs(amount) > 9e18 ? json_real(amount)
							 : json_integer(llround(amount));
}

static json_t *pair_json(json_t *before, json_t *after)
{
	return json_pack("{so so}", side_keys[BEFORE], before, side_keys[AFTER], after);
}

static json_t *place_json(const struct diff_cell *cell)
{
	if (!cell->file)
		return json_null();
	return json_pack("{so so so}", "file", text_json(cell->file), "line",
			 json_unless_zero(cell->line), "source", text_json(cell->source));
}

static json_t *runs_json(const struct diff_row *row, enum side side)
{
	json_t *runs = json_array();
	VEC_FOR(value, &row->cells[side].runs)
		json_push(&runs, amount_json(row->unit, *value));
	return runs;
}

static json_t *row_json(const struct diff *diff, const struct diff_row *row)
{
	static const char *const units[] = { [DIFF_NS] = "ns",
					     [DIFF_COUNT] = "count",
					     [DIFF_BYTES] = "bytes",
					     [DIFF_SHARE] = "share" };
	static const char *const verdicts[] = { [VERDICT_UNKNOWN] = "unknown",
						[VERDICT_NOISE] = "noise",
						[VERDICT_REAL] = "real",
						[VERDICT_EXACT] = "exact" };
	const struct contrast *contrast = &row->contrast;
	const struct diff_cell *a = &row->cells[BEFORE], *b = &row->cells[AFTER];
	json_t *json = json_pack(
		"{so ss so so so so ss}", "name",
		text_json(row->table == DIFF_SPLIT ? diff_row_title(diff, row) : row->name), "unit",
		units[row->unit], "before", amount_json(row->unit, contrast->before), "after",
		amount_json(row->unit, contrast->after), "change",
		amount_json(row->unit, contrast_change(contrast)), "margin",
		contrast->margin ? amount_json(row->unit, contrast->margin) : json_null(),
		"verdict", verdicts[contrast->verdict]);
	if (row->table == DIFF_TOTALS) {
		json_set(&json, "title", text_json(diff_row_title(diff, row)));
		json_set(&json, "runs", pair_json(runs_json(row, BEFORE), runs_json(row, AFTER)));
	}
	if (row->function_key)
		json_set(&json, "place", pair_json(place_json(a), place_json(b)));
	if (row->table == DIFF_LINES || row->table == DIFF_KERNEL_LINES)
		json_set(&json, "edited", json_boolean(row->is_edited));
	/* A row in brackets may stand for functions that call each other. */
	if (row->table == DIFF_FUNCTIONS && *row->name == '[')
		json_set(&json, "total", json_null());
	else if (row->table == DIFF_FUNCTIONS || row->table == DIFF_LINES)
		json_set(&json, "total",
			 pair_json(amount_json(row->unit, a->extra),
				   amount_json(row->unit, b->extra)));
	else if (a->extra || b->extra)
		json_set(&json, "count",
			 pair_json(amount_json(DIFF_COUNT, a->extra),
				   amount_json(DIFF_COUNT, b->extra)));
	return json;
}

/* As in `kernel --json`, but for one thread, or in the code. */
static json_t *accesses_json(const struct kernel_side *side)
{
	json_t *json = json_object();
	for (size_t sort = 0; sort < COUNTS_SORTS; sort++) {
		const struct access_counts *counts = &side->counts.accesses[sort];
		for (size_t width = 0; width < COUNTS_WIDTHS; width++) {
			char key[48];
			snprintf(key, sizeof(key), "%s_inst_%ubit", counts->prefix,
				 counts_bits(width));
			if (counts->threads[width])
				json_set(&json, key,
					 json_real((double)counts->threads[width] / side->threads));
		}
	}
	return json;
}

static json_t *kernel_json(struct arena *arena, const struct kernel_pair *pair)
{
	const struct kernel_side *a = &pair->sides[BEFORE], *b = &pair->sides[AFTER];
	AUTO(vec_deinit) struct kernel_facts facts = { 0 };
	AUTO(err_release) struct err *err = diff_kernel_facts(arena, pair, &facts);
	json_t *changes = err ? NULL : json_array();
	VEC_FOR(fact, &facts)
		json_push(&changes, json_pack("{ss ss ss}", "subject",
					      fact->subject + strspn(fact->subject, " "), "before",
					      fact->values[BEFORE], "after", fact->values[AFTER]));
	bool has_code = a->has_code && b->has_code;
	return json_pack(
		"{so ss so so so}", "name", text_json(pair->row->name), "basis",
		!has_code	? "launch"
		: a->has_counts ? "counters"
				: "code",
		"instructions",
		has_code ? pair_json(amount_json(DIFF_COUNT, a->instructions / a->launches),
				     amount_json(DIFF_COUNT, b->instructions / b->launches))
			 : json_null(),
		"accesses", has_code ? pair_json(accesses_json(a), accesses_json(b)) : json_null(),
		"changes", changes);
}

static json_t *side_json(const struct diff_side *side)
{
	json_t *command = json_array();
	VEC_FOR(word, &side->summary->arguments)
		json_push(&command, **word ? text_json(*word) : json_string(""));
	return json_pack("{so so sI sb}", "file", text_json(side->summary->model->path), "command",
			 command, "runs", (json_int_t)side->runs, "complete",
			 side->summary->model->is_complete);
}

static json_t *gate_json(struct arena *arena, const struct diff *diff, const struct diff_gate *gate)
{
	if (!gate->total)
		return json_null();
	return json_pack("{sb sb so sf so}", "failed", gate->result == GATE_FAILED, "conclusive",
			 gate->result != GATE_UNSURE &&
				 gate->total->contrast.verdict != VERDICT_UNKNOWN,
			 "metric", text_json(gate->total->name), "limit", gate->limit, "text",
			 text_json(diff_gate_text(arena, diff, gate)));
}

json_t *diff_json(const struct diff *diff, const struct diff_options *options)
{
	static const char *const keys[DIFF_MODULES] = {
		[DIFF_TOTALS] = "totals",   [DIFF_SPLIT] = "split",
		[DIFF_KERNELS] = "kernels", [DIFF_KERNEL_LINES] = "kernel_lines",
		[DIFF_COPIES] = "copies",   [DIFF_MPI_CALLS] = "mpi_calls",
		[DIFF_RANGES] = "ranges",   [DIFF_FUNCTIONS] = "functions",
		[DIFF_LINES] = "lines",	    [DIFF_CLASSES] = "instruction_kinds",
		[DIFF_WAITS] = "waits",
	};
	AUTO(arena_deinit) struct arena arena = { 0 };
	json_t *causes = json_array(), *notes = json_array(), *kernels = json_array();
	VEC_FOR(cause, &diff->causes)
		json_push(&causes,
			  json_pack("{ss so so}", "kind", cause->kind, "text",
				    text_json(cause->text), "share",
				    cause->share < 0 ? json_null() : json_real(cause->share)));
	VEC_FOR(note, &diff->notes)
		json_push(&notes, text_json(*note));
	for (size_t i = 0; i < diff->kernels.count && (!options->limit || i < options->limit); i++)
		json_push(&kernels, kernel_json(&arena, &diff->kernels.items[i]));
	json_t *json = json_pack(
		"{so so so so so so so sb so so}", "before", side_json(&diff->sides[BEFORE]),
		"after", side_json(&diff->sides[AFTER]), "causes", causes, "identical_code",
		diff->code == CODE_UNKNOWN ? json_null()
					   : json_boolean(diff->code == CODE_IDENTICAL),
		"code", text_json(diff_code_text(diff)), "verdict",
		text_json(diff_verdict(&arena, diff)), "gate",
		gate_json(&arena, diff, &options->gate), "interleaved", diff->is_interleaved,
		"notes", notes, "kernel_code", kernels);
	for (enum diff_table table = 0; table < DIFF_MODULES; table++) {
		json_t *rows = json_array();
		size_t limit = table == DIFF_TOTALS ? 0 : options->limit;
		for (size_t i = 0; i < diff->tables[table].count && (!limit || i < limit); i++)
			json_push(&rows, row_json(diff, diff->tables[table].items[i]));
		json_set(&json, keys[table], rows);
	}
	return json;
}
