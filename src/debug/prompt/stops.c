/* Saying why a process stopped or ended, in gdb's words where it has them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "debug/gpu.h"
#include "debug/parallel/peek.h"
#include "debug/prompt/state.h"

/* "name (a=1) at file.c:12", without a newline. `arguments` may be NULL. */
static void prompt_put_frame(FILE *out, const struct debug_frame *frame,
			     const struct debug_values *arguments)
{
	if (!frame->line && frame->address)
		fprintf(out, "0x%016" PRIx64 " in ", frame->address);
	fprintf(out, "%s (", frame->function ?: "??");
	for (size_t i = 0; arguments && i < arguments->count; i++)
		fprintf(out, "%s%s=%s", i ? ", " : "", arguments->items[i].name,
			arguments->items[i].text);
	fputc(')', out);
	if (frame->line && frame->file)
		fprintf(out, " at %s:%u", frame->file, frame->line);
	else if (frame->module)
		fprintf(out, " from %s", frame->module);
}

void prompt_put_source(FILE *out, const struct debug_frame *frame)
{
	struct stat status;
	if (!frame->line || !frame->file)
		return;
	const char *path = frame->path ?: frame->file;
	AUTO(file_release)
	FILE *file = !stat(path, &status) && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
	char *text = NULL;
	size_t capacity = 0;
	unsigned line = 0;
	while (file && line < frame->line && getline(&text, &capacity, file) > 0)
		line++;
	if (line == frame->line)
		fprintf(out, "%u\t%.*s\n", line, (int)strcspn(text, "\r\n"), text);
	else
		fprintf(out, "%u\tin %s\n", frame->line, frame->file);
	free(text);
}

void prompt_put_focus(FILE *out, const struct gpu_focus *focus)
{
	fprintf(out, "[CUDA kernel %" PRId64 ", block %s, thread %s]\n", focus->kernel,
		triple_text(focus->block).text, triple_text(focus->thread).text);
}

static uint64_t hash_of(const struct debug_frame *frame)
{
	uint64_t hash = 1;
	for (const char *letter = frame->function ?: ""; *letter; letter++)
		hash = hash_u64(hash + (unsigned char)*letter);
	return hash;
}

static struct err *depart(struct debuggee *process, void *context)
{
	struct departure *departure =
		&((struct prompt_state *)context)->departures.items[process->rank];
	departure->function_hash = hash_of(&process->last.stop.frame);
	departure->thread = process->last.stop.thread;
	return TARGET(process->target, gpu_focus, &departure->focus);
}

struct err *prompt_depart(struct prompt *prompt)
{
	struct ranks stopped = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	prompt->state->departures.count = 0;
	TRY(vec_resize(&prompt->state->departures, prompt->session->processes.count));
	return session_each(prompt->session, &stopped, depart, prompt->state);
}

static void put_watchpoint(FILE *out, const struct breakpoint *breakpoint,
			   const struct debug_stop *stop)
{
	fprintf(out, "\nWatchpoint %d%s%s\n\n", stop->breakpoint, breakpoint ? ": " : "",
		breakpoint ? breakpoint->request.place : "");
	if (stop->old_value)
		fprintf(out, "Old value = %s\n", stop->old_value);
	if (stop->value)
		fprintf(out, "%s = %s\n", stop->old_value ? "New value" : "Value", stop->value);
	if (stop->text)
		fprintf(out, "%s\n", stop->text);
}

static void put_reason(FILE *out, struct session *session, const struct debug_stop *stop)
{
	const struct breakpoint *breakpoint = session_breakpoint(session, stop->breakpoint);
	const char *text = stop->text ?: "";
	int first_line = (int)strcspn(text, "\n");
	switch (stop->kind) {
	case STOP_BREAKPOINT:
		if (breakpoint && breakpoint->request.kind == BREAK_CATCH)
			fprintf(out, "\nCatchpoint %d (%s), ", stop->breakpoint,
				stop->text ?: breakpoint->request.place);
		else
			fprintf(out, "\n%s %d, ",
				stop->is_spent ? "Temporary breakpoint" : "Breakpoint",
				stop->breakpoint);
		break;
	case STOP_LAUNCH:
		fprintf(out, "\nCatchpoint %d (launch), ", stop->breakpoint);
		break;
	case STOP_WATCHPOINT:
		put_watchpoint(out, breakpoint, stop);
		break;
	case STOP_INTERRUPT:
		fputs("\nInterrupted.\n", out);
		break;
	case STOP_SIGNAL:
		fprintf(out, "\nProgram %s signal %s, %s.\n",
			session->options.core ? "terminated with" : "received", stop->name ?: "?",
			text);
		break;
	case STOP_FAULT:
		fprintf(out, "\nFault (%s): %.*s%s%s", stop->name ?: "?", first_line, text,
			text + first_line, *text && text[strlen(text) - 1] == '\n' ? "" : "\n");
		break;
	case STOP_STEP:
		if (stop->text)
			fprintf(out, "%s\n", text);
	}
}

static void put_stop(FILE *out, const struct prompt *prompt, struct debuggee *process)
{
	struct debug_stop *stop = &process->last.stop;
	/* Ranks that wait spin all over MPI, and are alike only in their own code. */
	if (prompt->session->is_job && stop->kind == STOP_INTERRUPT)
		err_free(select_own_frame(process->target, &process->arena, &stop->frame,
					  &(unsigned){ 0 }));
	struct departure from = { 0 };
	if (process->rank < prompt->state->departures.count)
		from = prompt->state->departures.items[process->rank];
	bool is_step = stop->kind == STOP_STEP;
	if (stop->focus.is_set && (!is_step || !gpu_focus_equal(&stop->focus, &from.focus)))
		prompt_put_focus(out, &stop->focus);
	else if (!stop->focus.is_set && stop->thread &&
		 (from.focus.is_set || stop->thread != (from.thread ?: 1)))
		fprintf(out, "[Switching to thread %d]\n", stop->thread);
	put_reason(out, prompt->session, stop);
	enum resume how = prompt->state->how;
	if (!is_step || how == RESUME_FINISH || !stop->frame.line ||
	    from.function_hash != hash_of(&stop->frame)) {
		/* Arguments mostly differ between ranks, and would keep equal stops apart. */
		prompt_put_frame(out, &stop->frame,
				 prompt->session->is_job ? NULL : &stop->arguments);
		fputc('\n', out);
	}
	if (is_step && stop->frame.line &&
	    (how == RESUME_STEP_INSTRUCTION || how == RESUME_NEXT_INSTRUCTION))
		fprintf(out, "0x%016" PRIx64 "\t", stop->frame.address);
	prompt_put_source(out, &stop->frame);
	if (is_step && stop->value)
		fprintf(out, "Value returned is %s\n", stop->value);
	prompt_put_displays(prompt, process->target, out);
}

static struct err *put_halt(struct debuggee *process, const void *context, FILE *out)
{
	const struct debug_event *event = &process->last;
	const char *script =
		prompt_script(context, event->stop.breakpoint, process->is_stepping) ?: "";
	if (event->kind == DEBUG_STOPPED && !event->stop.is_told &&
	    !prompt_take_word(&script, "silent"))
		put_stop(out, context, process);
	else if (event->kind == DEBUG_DETACHED)
		fputs("[Detached; the program runs on]\n", out);
	else if (event->kind == DEBUG_LOST)
		fprintf(out, "[Lost: %s]\n", event->text);
	else if (event->kind == DEBUG_ENDED && event->text)
		fprintf(out, "[The program was ended by %s]\n", event->text);
	else if (event->kind == DEBUG_ENDED && event->exit_code)
		fprintf(out, "[The program exited with code %d]\n", event->exit_code);
	else if (event->kind == DEBUG_ENDED)
		fputs("[The program exited normally]\n", out);
	return NULL;
}

struct err *prompt_print_halts(struct prompt *prompt, const struct ranks *ranks)
{
	struct err *err = prompt_fold_with(prompt, ranks, put_halt, prompt);
	fflush(prompt->out);
	return err;
}
