#include "present/whatif.h"

#include <math.h>

#include "present/path_tables.h"
#include "present/tables.h"

static void print_wish(FILE *out, const struct wish *wish)
{
	fputs("  ", out);
	if (wish->kind == WISH_BALANCE || wish->kind == WISH_IDEAL_NETWORK) {
		fputs(wish->kind == WISH_BALANCE
			      ? "all ranks had the same work between collectives\n"
			      : "messages and collectives took no time\n",
		      out);
		return;
	}
	if (strcmp(wish->sort, "copies") == 0) {
		text_put(out, strcmp(wish->found, "copies") == 0 ? "all" : wish->found);
		fputs(" copies", out);
	} else {
		fprintf(out, "%s ", wish->kind == WISH_NO_SYNC ? "nothing waited at" : wish->sort);
		text_put(out, wish->found);
	}
	if (wish->kind == WISH_NO_SYNC) {
		fputc('\n', out);
		return;
	}
	if (isinf(wish->factor))
		fputs(" took no time", out);
	else
		fprintf(out, " ran %g times as fast", wish->factor);
	fprintf(out, " (%s in all, %s on the critical path)\n", text_duration(wish->time_ns).text,
		wish->path_ns ? text_duration(wish->path_ns).text : "none");
}

void whatif_print(FILE *out, const struct model *model, const struct wish *wishes, size_t count,
		  const struct prediction *prediction)
{
	fputs("If\n", out);
	for (size_t i = 0; i < count; i++)
		print_wish(out, &wishes[i]);
	int64_t before_ns = prediction->wall_ns - prediction->overhead_ns;
	int64_t gain_ns = before_ns - prediction->predicted_ns, size_ns = MAX(gain_ns, -gain_ns);
	fprintf(out, "then %s would take about %s%s%s",
		model->is_narrowed_in_time ? "this part" : "the run", text_ink(out, INK_BOLD),
		text_duration(prediction->predicted_ns).text, text_ink(out, INK_PLAIN));
	if (size_ns <= before_ns / 200)
		fputs(", as it does now.\n", out);
	else
		fprintf(out, " instead of %s: %s (%s) %s.\n", text_duration(before_ns).text,
			text_duration(size_ns).text, text_share(size_ns, before_ns).text,
			gain_ns > 0 ? "less" : "more");
	if (prediction->next.kind && size_ns > before_ns / 200) {
		AUTO(arena_deinit) struct arena arena = { 0 };
		fputs(prediction->changes_path ? "Another path takes over, and its longest part is "
					       : "The longest part of the critical path is then ",
		      out);
		text_put(out, blame_title(&arena, &prediction->next));
		if (prediction->next.place.file) {
			fputs(" at ", out);
			text_put(out, table_place(&arena, model, &prediction->next.place));
		}
		fputs(".\n", out);
	}
	if (prediction->overhead_ns)
		fprintf(out,
			"Both times leave out Warpline's own overhead, estimated at %s of the "
			"recorded %s.\n",
			text_duration(prediction->overhead_ns).text,
			text_duration(prediction->wall_ns).text);
	for (size_t i = 0; i < prediction->doubts.count; i++)
		fprintf(out, "%sThis prediction is weak:%s %s.\n", text_ink(out, INK_HOT),
			text_ink(out, INK_PLAIN), prediction->doubts.items[i].text);
}

json_t *whatif_json(const struct model *model, const struct wish *wishes, size_t count,
		    const struct prediction *prediction)
{
	json_t *changes = json_array(), *doubts = json_array();
	for (const struct wish *wish = wishes; wish < wishes + count; wish++) {
		bool is_speedup = wish->kind == WISH_SPEEDUP;
		json_push(&changes,
			  json_pack("{ss so so so so}", "kind", wish->sort, "name",
				    text_json(wish->found), "factor",
				    is_speedup && isfinite(wish->factor) ? json_real(wish->factor)
									 : json_null(),
				    "time_ns", json_if(is_speedup, wish->time_ns), "critical_ns",
				    json_if(is_speedup, wish->path_ns)));
	}
	for (size_t i = 0; i < prediction->doubts.count; i++)
		json_push(&doubts, json_pack("{ss ss}", "kind", prediction->doubts.items[i].kind,
					     "text", prediction->doubts.items[i].text));
	return json_pack("{so sI sI sI sI so sb so sb so}", "file", text_json(model->path),
			 "wall_ns", (json_int_t)prediction->wall_ns, "overhead_ns",
			 (json_int_t)prediction->overhead_ns, "predicted_wall_ns",
			 (json_int_t)prediction->predicted_ns, "gain_ns",
			 (json_int_t)(prediction->wall_ns - prediction->overhead_ns -
				      prediction->predicted_ns),
			 "changes", changes, "changes_path", prediction->changes_path, "next",
			 prediction->next.kind ? blame_json(model, &prediction->next) : json_null(),
			 "weak", prediction->doubts.count > 0, "doubts", doubts);
}
