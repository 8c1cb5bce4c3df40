/* Stops for what hardware would raise an exception for, and for what `check` finds. */
#include <inttypes.h>
#include <unistd.h>

#include "base/io.h"
#include "debug/emulated/sitting.h"
#include "emulate/exec/launch.h"
#include "format/gpu_metrics.h"
#include "present/defects.h"
#include "record/emulated/journal.h"

static void result_deinit(struct emulated_result *result)
{
	defects_deinit(&result->defects);
}

/* Gives the stop the name and the words that `check` has for the journal's last defect. */
static struct err *describe(struct emulated *self, struct debug_stop *stop)
{
	AUTO(vec_deinit) struct bytes journal = { 0 };
	AUTO(result_deinit) struct emulated_result result = { 0 };
	off_t size_bytes = lseek(self->journal_fd, 0, SEEK_END);
	TRY(vec_resize(&journal, MAX(size_bytes, 0)));
	TRY(io_read_at(self->journal_fd, 0, journal.count, journal.items));
	/* The process is not over, which the reader counts as an error. */
	err_free(journal_read(cursor_over(journal.items, journal.count), NULL, true, &result));
	struct text_stream stream;
	if (!result.defects.found.count || !text_stream_open(&stream))
		return NULL;
	struct defect defect = result.defects.found.items[result.defects.found.count - 1];
	defect.count = 1;
	defect_print(stream.out, &defect, 0);
	const char *text = text_stream_close(&stream, &self->news_arena);
	stop->text = arena_copy(&self->news_arena, text, strlen(text) - (*text != '\0'));
	stop->name = arena_strdup(&self->news_arena, defect.kind);
	self->host_place.line = defect.actors[0].place.line;
	self->host_place.file = arena_strdup(&self->news_arena, defect.actors[0].place.file ?: "");
	return NULL;
}

/* As cuda-gdb names it; NULL for what it has no exception for. */
static const char *exception_of(const struct probe_pause *pause, const char **meaning_out)
{
	switch (pause->fault) {
	case FAULT_OUT_OF_BOUNDS:
		*meaning_out = pause->space == PTX_GLOBAL ? "Warp Illegal Address"
							  : "Warp Out-of-range Address";
		return pause->space == PTX_GLOBAL ? "CUDA_EXCEPTION_14" : "CUDA_EXCEPTION_5";
	case FAULT_MISALIGNED:
		*meaning_out = "Warp Misaligned Address";
		return "CUDA_EXCEPTION_6";
	case FAULT_ASSERTION:
		*meaning_out = "Warp Assert";
		return "CUDA_EXCEPTION_12";
	default:
		*meaning_out = "The kernel cannot go on";
		return NULL;
	}
}

struct err *faults_on_device(struct emulated *self, const struct probe_pause *pause)
{
	if (self->passes_checks && !pause->is_fatal)
		return NULL;
	struct debug_stop stop = { .kind = STOP_FAULT, .name = "fault" };
	if (!pause->is_known)
		TRY(describe(self, &stop));
	if (pause->is_fatal) {
		const char *meaning;
		stop.name = exception_of(pause, &meaning) ?: stop.name;
		if (pause->fault == FAULT_OUT_OF_BOUNDS || pause->fault == FAULT_MISALIGNED)
			meaning = arena_printf(&self->news_arena, "%s, at 0x%" PRIx64, meaning,
					       pause->address)
					  ?: meaning;
		stop.text = arena_printf(&self->news_arena, "%s%s%s", meaning,
					 stop.text ? "\n" : "", stop.text ?: "");
	}
	struct device_thread thread = device_thread(&self->device, pause->culprit);
	if (!thread.path && self->device.paths.count)
		thread = device_leader(self->device.paths.items);
	TRY(reports_stop(self, thread, stop));
	/* The toolkit's atomicAdd() or assert() is not where the mistake is. */
	for (size_t i = self->focus.path ? self->stack.count : 0; i--;)
		if (self->stack.items[i].path && !gpu_is_system_header(self->stack.items[i].path))
			self->level = i;
	return NULL;
}

struct err *faults_on_host(struct emulated *self)
{
	struct debug_stop stop = { .kind = STOP_FAULT, .name = "fault" };
	TRY(describe(self, &stop));
	if (self->passes_checks && strcmp(stop.name ?: "", "unsupported") != 0)
		return NULL;
	return reports_stop(self, (struct device_thread){ 0 }, stop);
}
