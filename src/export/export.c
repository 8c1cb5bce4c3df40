#include "export/export.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/waits/waiting.h"
#include "base/io.h"
#include "base/mem.h"
#include "export/measures.h"
#include "present/text.h"

const char *const export_metrics[] = { [METRIC_CPU] = "cpu",
				       [METRIC_WALL] = "wall",
				       [METRIC_GPU] = "gpu",
				       [METRIC_RANGES] = "ranges",
				       NULL };

const struct export_format *const export_formats[] = {
	&export_folded,
	&export_perfetto,
	&export_chrome,
	&export_pprof,
	&export_speedscope,
	&export_firefox,
	&export_callgrind,
	&export_otf2,
	&export_sqlite,
	&export_csv,
	NULL,
};

static bool went_well(struct export *export, struct err *err)
{
	export->lacks_memory |= err != NULL;
	err_free(err);
	return !err;
}

const char *export_text(struct export *export, int64_t id)
{
	if ((size_t)id >= export->texts.count &&
	    !went_well(export, vec_resize(&export->texts, id + 1)))
		return "";
	const char **text = &export->texts.items[id];
	if (!*text)
		*text = text_printable(&export->arena, model_text(export->model, id));
	export->lacks_memory |= !*text;
	return *text ? *text : "";
}

const char *export_json(struct export *export, int64_t id)
{
	if ((size_t)id >= export->json_texts.count &&
	    !went_well(export, vec_resize(&export->json_texts, id + 1)))
		return "\"\"";
	const char **text = &export->json_texts.items[id];
	if (!*text) {
		json_auto_t *string = json_string(export_text(export, id));
		size_t size_bytes = json_dumpb(string, NULL, 0, JSON_ENCODE_ANY);
		char *quoted = size_bytes ? arena_alloc(&export->arena, size_bytes + 1, 1) : NULL;
		if (quoted && json_dumpb(string, quoted, size_bytes, JSON_ENCODE_ANY))
			*text = quoted;
	}
	export->lacks_memory |= !*text;
	return *text ? *text : "\"\"";
}

uint32_t export_name(struct export *export, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&export->arena, format, arguments);
	va_end(arguments);
	uint32_t id = 0;
	went_well(export, text ? model_add_text(export->model, text, &id) : err_no_memory());
	return id;
}

struct err *export_check(const struct export *export)
{
	return export->out && ferror(export->out) ? err_os(errno, "cannot write the export") : NULL;
}

struct decimal export_decimal(int64_t number, int decimals)
{
	char digits[sizeof(struct decimal)], *at = digits + sizeof(digits);
	*--at = 0;
	uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
	for (int place = 0; rest || place <= decimals; place++, rest /= 10) {
		if (place && place == decimals)
			*--at = '.';
		*--at = (char)('0' + rest % 10);
	}
	if (number < 0)
		*--at = '-';
	struct decimal decimal;
	memcpy(decimal.text, at, digits + sizeof(digits) - at);
	return decimal;
}

static struct err *find_title(struct export *export)
{
	const struct model *model = export->model;
	int64_t key = model_find_text(model, FACT_ARGUMENT), position = 0;
	AUTO(vec_deinit) VEC(char) command = { 0 };
	VEC_FOR(fact, &model->facts) {
		if (!key || fact->key != key || fact->number != position)
			continue;
		const char *word = export_text(export, fact->text);
		TRY(vec_append(&command, " ", position++ > 0));
		TRY(vec_append(&command, word, strlen(word)));
	}
	TRY(vec_push(&command, 0));
	export->title = export_name(export, "%.1000s%s",
				    position ? command.items : io_base_name(model->path),
				    model_fact(model, FACT_SIMULATOR) ? " (simulated)"
				    : model_is_emulated(model)	      ? " (emulated)"
								      : "");
	return NULL;
}

/* Copies, since places move when labels are added. */
static struct err *find_callers(struct export *export)
{
	const struct model *model = export->model;
	AUTO(mem_release) struct stack_traits *traits = NULL;
	TRY(stack_traits_new(model, &traits));
	TRY(vec_resize(&export->callers, model_count(model, TABLE_STACKS) + 1));
	for (size_t stack = 1; stack < export->callers.count; stack++)
		export->callers.items[stack] = *waiting_place(model, traits, (int64_t)stack);
	return NULL;
}

struct err *export_prepare(struct export *export, const struct export_format *format,
			   enum metric metric, const char *event)
{
	static const char *const words[] = {
		[WORD_BYTES] = "bytes",	  [WORD_PEER] = "peer",	       [WORD_CALLS] = "calls",
		[WORD_CALLER] = "caller", [WORD_FILE] = "caller_file", [WORD_LINE] = "caller_line",
	};
	export->format = format;
	export->metric = event ? METRIC_EVENT : metric;
	if (format->is_whole)
		return NULL;
	TRY(measures_choose(export, metric, event));
	TRY(rows_make(export->model, &export->rows));
	TRY(find_callers(export));
	for (size_t i = 0; i < WORD_COUNT; i++)
		TRY(model_add_text(export->model, words[i], &export->words[i]));
	return find_title(export);
}

struct err *export_write(struct export *export)
{
	TRY(export->format->write(export));
	return export->lacks_memory ? err_no_memory() : export_check(export);
}

void export_deinit(struct export *export)
{
	vec_deinit(&export->measures);
	rows_deinit(&export->rows);
	vec_deinit(&export->callers);
	arena_deinit(&export->arena);
	vec_deinit(&export->texts);
	vec_deinit(&export->json_texts);
}
