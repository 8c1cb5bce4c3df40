#include "present/mix.h"

#include "analysis/python.h"
#include "format/keys.h"
#include "present/sheet.h"

enum { PAGE_FUNCTIONS = 3, JSON_FUNCTIONS = 30, FEW_SAMPLES = 100 };

static bool is_known(const struct mix *mix)
{
	return mix->all > mix->classes[CLASS_UNKNOWN];
}

static const char *basis(const struct summary *summary)
{
	return summary->counts.lead ? summary->counts.lead->name : "CPU time outside the kernel";
}

static const char *caveat(const struct summary *summary)
{
	if (summary->counts.lead)
		return summary->counts.lead->flags & EVENT_SAMPLED
			       ? "rough: a sample may land some instructions after its cause"
			       : "exact";
	return strcmp(model_fact_text(summary->model, FACT_SAMPLER), SAMPLER_CYCLES) == 0
		       ? "rough: a cycle sample lands some instructions after its cause"
		       : "a sample counts for the instruction before it";
}

static void add_row(struct sheet *sheet, const char *name, const struct mix *mix,
		    const struct mix *whole)
{
	sheet_cell(sheet, "%s", name);
	for (int i = 1; i <= CLASS_COUNT; i++) {
		int class = i % CLASS_COUNT;
		bool is_shown = whole->classes[class] > whole->all / 200 && mix->classes[class];
		sheet_cell(sheet, "%s",
			   is_shown ? text_share(mix->classes[class], mix->all).text : "");
	}
}

struct err *mix_print_section(FILE *out, const struct summary *summary)
{
	/* Beside a GPU, the CPU mostly waits; and a Python line has no instructions. */
	if (summary->kernels.count || python_matters(summary) ||
	    (!summary->counts.lead && summary->weights.samples < FEW_SAMPLES))
		return NULL;
	struct mix whole;
	AUTO(vec_deinit) struct routine_mixes routines = { 0 };
	TRY(mix_by_routine(&summary->mixer, summary_weights(summary)->cpu_ns, &routines, &whole));
	if (!is_known(&whole))
		return NULL;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "Instruction mix");
	for (int i = 1; i <= CLASS_COUNT; i++)
		sheet_column(&sheet, SHEET_NUMBER, opcode_class_title(i % CLASS_COUNT));
	add_row(&sheet, "all code", &whole, &whole);
	for (size_t i = 0; i < MIN(routines.count, PAGE_FUNCTIONS); i++) {
		const struct routine_mix *row = &routines.items[i];
		if (row->mix.all >= whole.all / 10 && row->mix.all < whole.all / 100 * 98)
			add_row(&sheet, model_function_name(summary->model, row->routine),
				&row->mix, &whole);
	}
	fputc('\n', out);
	TRY(sheet_print(&sheet, true));
	fprintf(out, "  %s(shares of ", text_ink(out, INK_FAINT));
	text_put(out, basis(summary));
	fprintf(out, "; %s)%s\n", caveat(summary), text_ink(out, INK_PLAIN));
	return NULL;
}

void mix_print_line(FILE *out, const struct mix *mix)
{
	if (!is_known(mix))
		return;
	for (unsigned shown = 0;;) {
		int most = -1;
		for (int i = 0; i < CLASS_COUNT; i++)
			if (!(shown >> i & 1) && (most < 0 || mix->classes[i] > mix->classes[most]))
				most = i;
		if (most < 0 || mix->classes[most] <= mix->all / 200)
			break;
		fprintf(out, "%s%s %s", shown ? ", " : "mix: ", opcode_class_title(most),
			text_share(mix->classes[most], mix->all).text);
		shown |= 1u << most;
	}
	fputc('\n', out);
}

json_t *mix_json(const struct mix *mix)
{
	if (mix->all <= 0)
		return json_null();
	double all = (double)mix->all;
	json_auto_t *object = json_pack("{sf sf sf}", "scalar", (double)mix_scalar(mix) / all,
					"vector", (double)mix_vector(mix) / all, "memory_operands",
					(double)mix->memory_operands / all);
	for (int i = 0; i < CLASS_COUNT; i++)
		if (json_object_set_new(object, opcode_class_key(i),
					json_real((double)mix->classes[i] / all)) < 0)
			return NULL;
	return TAKE(object);
}

struct err *mix_add_json(const struct summary *summary, json_t *document)
{
	const struct model *model = summary->model;
	struct mix whole;
	AUTO(vec_deinit) struct routine_mixes routines = { 0 };
	TRY(mix_by_routine(&summary->mixer, summary_weights(summary)->cpu_ns, &routines, &whole));
	json_t *functions = json_array();
	for (size_t i = 0; i < MIN(routines.count, JSON_FUNCTIONS); i++) {
		const struct function_row *function =
			model_function(model, routines.items[i].routine);
		json_push(&functions,
			  json_pack("{so so so}", "name",
				    text_json(model_text(model, function->name)), "module",
				    text_json(model_module_path(model, function->module)), "shares",
				    mix_json(&routines.items[i].mix)));
	}
	json_t *mix =
		json_pack("{so ss so so}", "basis", text_json(basis(summary)), "skid",
			  caveat(summary), "shares", mix_json(&whole), "functions", functions);
	return json_object_set_new(document, "instruction_mix", mix) < 0 ? err_no_memory() : NULL;
}
