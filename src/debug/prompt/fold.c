/* Printing for many processes at once, with equal output shown once. */
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "debug/prompt/state.h"
#include "present/text.h"

void prompt_put(FILE *out, const char *text)
{
	AUTO(mem_release) char *copy = mem_strdup(text);
	if (!copy)
		text_put(out, text);
	for (char *piece = copy; piece && *piece;) {
		char *end = piece + strcspn(piece, "\n\t"), blank = *end;
		*end = 0;
		text_put(out, piece);
		if (blank)
			fputc(blank, out);
		piece = end + !!blank;
	}
}

void prompt_put_ranked(struct prompt *prompt, const struct ranks *ranks, const char *text)
{
	if (!prompt->session->is_job) {
		prompt_put(prompt->out, text);
		return;
	}
	AUTO(mem_release) char *copy = mem_strdup(text);
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		if (!*line)
			continue;
		fputc('[', prompt->out);
		ranks_put(prompt->out, ranks);
		fputs("] ", prompt->out);
		prompt_put(prompt->out, line);
		fputc('\n', prompt->out);
	}
}

struct output {
	char *text;
	size_t length;
	struct err *err;
};

struct fold {
	struct err *(*print)(struct debuggee *process, const void *context, FILE *out);
	const void *context;
	struct output *outputs; /* by rank */
	bool is_job;
};

static struct err *capture(struct debuggee *process, void *context)
{
	struct fold *fold = context;
	struct output *output = &fold->outputs[process->rank];
	FILE *out = open_memstream(&output->text, &output->length);
	if (!out)
		return err_no_memory();
	output->err = fold->print(process, fold->context, out);
	return fclose(out) ? err_no_memory() : NULL;
}

/* Each gdb numbers its own values, so "$3 = " would keep equal ones apart. */
static const char *text_of(const struct fold *fold, size_t rank)
{
	const char *text = fold->outputs[rank].text;
	size_t digits = *text == '$' ? strspn(text + 1, "0123456789") : 0;
	return fold->is_job && digits && strncmp(text + 1 + digits, " = ", 3) == 0
		       ? text + digits + 4
		       : text;
}

static bool are_alike(const struct fold *fold, size_t a, size_t b)
{
	const struct err *first = fold->outputs[a].err, *second = fold->outputs[b].err;
	return strcmp(text_of(fold, a), text_of(fold, b)) == 0 && !first == !second &&
	       (!first || strcmp(err_message(first), err_message(second)) == 0);
}

static struct err *show(struct prompt *prompt, struct fold *fold, struct ranks left)
{
	size_t total = ranks_count(&left);
	for (size_t first; (first = ranks_next(&left, 0)) < RANKS_MAX;) {
		struct ranks alike = { 0 };
		RANKS_FOR(rank, &left) {
			if (are_alike(fold, first, rank)) {
				ranks_add(&alike, rank);
				ranks_remove(&left, rank);
			}
		}
		prompt_put_ranked(prompt, &alike, text_of(fold, first));
		if (ranks_count(&alike) == total)
			return TAKE(fold->outputs[first].err);
		if (fold->outputs[first].err)
			prompt_put_ranked(prompt, &alike, err_message(fold->outputs[first].err));
	}
	return NULL;
}

struct err *prompt_fold_with(struct prompt *prompt, const struct ranks *ranks,
			     struct err *(*print)(struct debuggee *process, const void *context,
						  FILE *out),
			     const void *context)
{
	size_t count = prompt->session->processes.count;
	AUTO(mem_release) struct output *outputs = mem_alloc(count, sizeof(*outputs));
	struct fold fold = { print, context, outputs, prompt->session->is_job };
	if (!outputs)
		return err_no_memory();
	struct err *err =
		session_each(prompt->session, ranks, capture, &fold) ?: show(prompt, &fold, *ranks);
	for (size_t rank = 0; rank < count; rank++) {
		free(outputs[rank].text);
		err_free(outputs[rank].err);
	}
	return err;
}

struct call {
	struct err *(*print)(struct debuggee *process, const char *operands, FILE *out);
	const char *operands;
};

static struct err *make_call(struct debuggee *process, const void *context, FILE *out)
{
	const struct call *call = context;
	return call->print(process, call->operands, out);
}

struct err *prompt_fold(struct prompt *prompt, const struct ranks *ranks,
			struct err *(*print)(struct debuggee *process, const char *operands,
					     FILE *out),
			const char *operands)
{
	return prompt_fold_with(prompt, ranks, make_call, &(struct call){ print, operands });
}
