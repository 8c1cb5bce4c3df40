#include "record/cuda/survey.h"

#include "base/mem.h"
#include "base/suggest.h"
#include "format/gpu_metrics.h"
#include "record/cuda/code_rows.h"
#include "record/cuda/sensors.h"
#include "symbols/demangle.h"

/* Each holds a descriptor and a temporary file. Past this, the run waits while they are written. */
enum { MAX_WAITING_CODES = 64 };

void survey_watch(struct survey *survey, uint32_t number, const char *uuid)
{
	if (!survey->sensors && !survey->has_no_sensors) {
		AUTO(err_release) struct err *err = sensors_start(survey->run, &survey->sensors);
		survey->has_no_sensors = err;
		if (err)
			writer_note(survey->run->writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_SENSORS,
				    err_message(err), NULL);
	}
	if (survey->sensors && uuid)
		sensors_watch(survey->sensors, number, uuid);
}

static struct err *keep_kernel_names(struct survey *survey, const struct code *code)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&code->kernel_ns, &position));) {
		const char *symbol = names_text(&code->names, entry->key);
		AUTO(mem_release) char *plain = symbol ? demangle(symbol) : NULL;
		const char *name = plain ? plain : symbol;
		if (name)
			TRY(pool_intern(&survey->kernel_names, name, strlen(name),
					&(uint32_t){ 0 }));
	}
	return NULL;
}

static void write_codes(struct survey *survey)
{
	VEC_FOR(code, &survey->codes) {
		if (*survey->request->pattern && !survey->has_match)
			run_check(survey->run, keep_kernel_names(survey, code));
		AUTO(err_release)
		struct err *err = code_rows_write(survey->run, code, survey->without_source);
		if (err_code(err) == ERR_NO_MEMORY)
			run_check(survey->run, TAKE(err));
		else if (err)
			writer_note(survey->run->writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_SASS,
				    err_message(err), NULL);
		code_deinit(code);
	}
	survey->codes.count = 0;
}

void survey_keep(struct survey *survey, struct code *code)
{
	if (survey->codes.count == MAX_WAITING_CODES)
		write_codes(survey);
	if (!run_check(survey->run, vec_push(&survey->codes, *code)))
		code_deinit(code);
	*code = (struct code){ 0 };
}

static struct err *check_match(struct survey *survey)
{
	const char *pattern = survey->request->pattern;
	if (!*pattern || survey->has_match)
		return NULL;
	struct suggestions suggestions = { .typed = pattern };
	for (uint32_t id = 1; id <= pool_count(&survey->kernel_names); id++)
		suggestions_offer(&suggestions, pool_get(&survey->kernel_names, id));
	struct err *err = err_new(ERR_NOT_FOUND, "--kernel \"%s\" matched no launch of a kernel%s",
				  pattern, suggestions_text(&suggestions));
	writer_note(survey->run->writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_COUNTERS,
		    err_message(err), NULL);
	return err;
}

struct err *survey_finish(struct survey *survey)
{
	sensors_finish(TAKE(survey->sensors));
	write_codes(survey);
	struct err *err = check_match(survey);
	vec_deinit(&survey->codes);
	pool_deinit(&survey->kernel_names);
	return err;
}
