/* The causes that a compiler's own line tells: its version, its flags, and nvcc's -G. */
#include <stdio.h>

#include "analysis/diff/parts.h"

enum { MAX_FLAGS_BYTES = 300 };

static bool has_word(const char *text, const char *word, size_t length)
{
	for (; *text; text += strcspn(text, " "), text += strspn(text, " "))
		if (strcspn(text, " ") == length && memcmp(text, word, length) == 0)
			return true;
	return false;
}

struct flags {
	char text[MAX_FLAGS_BYTES];
};

/* A compiler's line is its name and version, and then its flags. */
static const char *flags_start(const char *compiler)
{
	const char *at = strstr(compiler, " -");
	return at ? at : compiler + strlen(compiler);
}

static struct flags flags_only_in(const char *compiler, const char *other)
{
	struct flags flags = { "" };
	size_t used = 0;
	for (const char *at = flags_start(compiler); *(at += strspn(at, " "));
	     at += strcspn(at, " ")) {
		size_t length = strcspn(at, " ");
		if (!has_word(other, at, length) && used + length + 2 < sizeof(flags.text))
			used += sprintf(flags.text + used, "%s%.*s", used ? " " : "", (int)length,
					at);
	}
	return flags;
}

struct err *compilers_compare(struct diff *diff, const char *subject, const char *a, const char *b,
			      double share)
{
	int lengths[] = { (int)(flags_start(a) - a), (int)(flags_start(b) - b) };
	if (lengths[BEFORE] != lengths[AFTER] || memcmp(a, b, lengths[BEFORE]) != 0)
		TRY(diff_cause(diff, "compiler", diff_score(WEIGHT_FLAGS, share) - 0.01, share,
			       "Another compiler built %s: %.*s in A, %.*s in B", subject,
			       lengths[BEFORE], a, lengths[AFTER], b));
	struct flags gone = flags_only_in(a, b), added = flags_only_in(b, a);
	/* Not every compiler records its flags. */
	if (!a[lengths[BEFORE]] || !b[lengths[AFTER]] || (!*gone.text && !*added.text))
		return NULL;
	return diff_cause(diff, "compiler_flags", diff_score(WEIGHT_FLAGS, share), share,
			  "Other compiler flags for %s: %s%s%s%s%s", subject, gone.text,
			  *gone.text ? " only in A" : "", *gone.text && *added.text ? ", " : "",
			  added.text, *added.text ? " only in B" : "");
}

static const char *kernel_compiler(const struct diff *diff, const struct kernel_pair *pair,
				   enum side side)
{
	return model_text(diff_model(diff, side), pair->sides[side].function->compiler);
}

static double kernel_moved(const struct diff *diff, const struct kernel_pair *pair)
{
	return diff->tables[DIFF_KERNELS].count
		       ? diff_moved(pair->row)
		       : fabs(pair->sides[AFTER].instructions - pair->sides[BEFORE].instructions);
}

/* Shares are of the change in the kernels that both ran: -G makes all their times misleading. */
struct err *compilers_compare_kernels(struct diff *diff)
{
	double all = 0, moved[SIDES] = { 0 };
	const char *names[SIDES] = { "", "" };
	size_t counts[SIDES] = { 0 };
	const struct kernel_pair *recompiled = NULL;
	VEC_FOR(pair, &diff->kernels) {
		all += kernel_moved(diff, pair);
		bool in_before = pair->sides[BEFORE].function->flags & FUNCTION_UNOPTIMIZED;
		bool in_after = pair->sides[AFTER].function->flags & FUNCTION_UNOPTIMIZED;
		const char *a = kernel_compiler(diff, pair, BEFORE),
			   *b = kernel_compiler(diff, pair, AFTER);
		if (in_before == in_after && !recompiled && *a && *b && strcmp(a, b) != 0)
			recompiled = pair;
		if (in_before == in_after)
			continue;
		enum side side = in_after ? AFTER : BEFORE;
		moved[side] += kernel_moved(diff, pair);
		if (!(names[side] = diff_join(diff, names[side], counts[side]++, pair->row->name)))
			return err_no_memory();
	}
	for (enum side side = BEFORE; side < SIDES; side++) {
		if (!counts[side])
			continue;
		TRY(diff_cause(
			diff, "gpu_debug_build",
			diff_score(WEIGHT_DEBUG, all ? moved[side] / all : 1), -1,
			"%c is a debug build: nvcc's -G turned off optimisation in its %s %s",
			diff_letter(side), counts[side] == 1 ? "kernel" : "kernels", names[side]));
	}
	if (!recompiled)
		return NULL;
	return compilers_compare(diff, recompiled->row->name,
				 kernel_compiler(diff, recompiled, BEFORE),
				 kernel_compiler(diff, recompiled, AFTER),
				 all ? kernel_moved(diff, recompiled) / all : 0);
}
