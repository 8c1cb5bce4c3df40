#include "convert/perf/script_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "convert/decimal.h"
#include "convert/trace.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* A thread's name has at most 15 letters, and so 8 words. */
enum { MAX_WORDS = 16 };

struct word {
	char *at;
	size_t length;
};

static bool is_number(struct word word, int64_t *number_out)
{
	bool is_unknown = word.length == 2 && memcmp(word.at, "-1", 2) == 0;
	return (is_unknown || strspn(word.at, DIGITS) == word.length) &&
	       decimal_parse(word.at, word.length, 0, number_out) == DECIMAL_EXACT;
}

static bool is_label(struct word word)
{
	return word.length > 1 && word.at[word.length - 1] == ':';
}

static bool is_time(struct word word, int64_t *time_ns_out)
{
	int64_t time_ns = 0;
	if (!is_label(word) || !memchr(word.at, '.', word.length) ||
	    decimal_parse(word.at, word.length - 1, 9, &time_ns) != DECIMAL_EXACT || time_ns < 0 ||
	    time_ns >= TRACE_MAX_TIME_NS)
		return false;
	*time_ns_out = time_ns;
	return true;
}

static bool is_cpu(struct word word)
{
	return *word.at == '[' && word.length == strspn(word.at + 1, "-" DIGITS) + 2 &&
	       word.at[word.length - 1] == ']';
}

static bool is_task(struct word word, struct script_head *head)
{
	char *slash = memchr(word.at, '/', word.length);
	size_t before = slash ? slash + 1 - word.at : 0;
	int64_t pid = SCRIPT_MISSING, tid = 0;
	if ((slash && !is_number((struct word){ word.at, before - 1 }, &pid)) ||
	    !is_number((struct word){ word.at + before, word.length - before }, &tid) ||
	    MAX(pid, tid) > INT32_MAX)
		return false;
	head->pid = pid;
	head->tid = tid;
	return true;
}

static size_t split(char *line, struct word *words_out)
{
	size_t count = 0;
	for (line += strspn(line, BLANKS); *line && count < MAX_WORDS; count++) {
		words_out[count] = (struct word){ line, strcspn(line, BLANKS) };
		line += words_out[count].length;
		line += strspn(line, BLANKS);
	}
	return count;
}

/* A name may hold anything, so fields are found from the time or event outwards. */
bool script_parse_head(char *line, bool is_sure, struct script_head *head_out)
{
	struct word words[MAX_WORDS];
	struct script_head head = { "", "", SCRIPT_MISSING, SCRIPT_MISSING,
				    .period = SCRIPT_MISSING };
	size_t count = split(line, words), first = 0, next = 0;
	while (first < count && !is_time(words[first], &head.time_ns))
		first++;
	int64_t number = 0;
	if (first < count) {
		next = first + 1;
		/* An address of decimal digits is followed by a symbol. */
		if (next < count && is_number(words[next], &number) &&
		    (next + 1 == count || is_label(words[next + 1]) ||
		     strspn(words[next + 1].at, HEX_DIGITS) == words[next + 1].length)) {
			head.period = number;
			next++;
		}
	} else {
		struct script_head ignored;
		for (first = 1; first < count; first++)
			if (is_label(words[first]) &&
			    (is_task(words[first - 1], &ignored) || is_cpu(words[first - 1])))
				break;
		if (!count || (first == count && (!is_sure || strchr(line, ':'))))
			return false;
		next = first;
		if (first > 1 &&
		    (is_cpu(words[first - 2]) || is_task(words[first - 2], &ignored)) &&
		    is_number(words[first - 1], &head.period))
			first--;
	}
	/* The letters of -F +misc. */
	if (first > 1 && words[first - 1].length <= 2 && strchr("KUHGg", *words[first - 1].at) &&
	    (is_cpu(words[first - 2]) || is_task(words[first - 2], &head)))
		first--;
	first -= first && is_cpu(words[first - 1]);
	first -= first && is_task(words[first - 1], &head);

	head.rest = words[next - 1].at + words[next - 1].length;
	head.rest += strspn(head.rest, BLANKS);
	if (next < count && is_label(words[next]) && strncmp(head.rest, "PERF_RECORD_", 12) != 0) {
		head.event = words[next].at;
		head.rest = words[next].at + words[next].length;
		words[next].at[words[next].length - 1] = 0;
	}
	if (first) {
		head.comm = words[0].at;
		words[first - 1].at[words[first - 1].length] = 0;
	}
	*head_out = head;
	return true;
}

/* Takes " (TEXT)" off the end. A path may hold brackets of its own, as in "(deleted)". */
static char *take_brackets(char *text)
{
	char *end = text + strlen(text), *at = end;
	if (end == text || end[-1] != ')')
		return end;
	for (int depth = 0; at > text && (depth += (at[-1] == ')') - (at[-1] == '('));)
		at--;
	if (at-- == text || (at > text && at[-1] != ' '))
		return end;
	end[-1] = *at = 0;
	if (at > text)
		at[-1] = 0;
	return at + 1;
}

bool script_parse_frame(char *text, struct script_frame *frame_out)
{
	text += strspn(text, BLANKS);
	size_t digits = strspn(text, HEX_DIGITS);
	if (!digits || digits > 16 || (text[digits] && !isblank((uint8_t)text[digits])))
		return false;
	struct script_frame frame = { .address = strtoull(text, NULL, 16) };
	text += digits + strspn(text + digits, BLANKS);
	frame.module = take_brackets(text);
	char *offset = strrchr(text, '+');
	if (offset && strncmp(offset, "+0x", 3) == 0)
		*offset = 0;
	char *version = strstr(text, "@@");
	if (version)
		*version = 0;
	frame.symbol = strcmp(text, "[unknown]") == 0 ? "" : text;
	frame.is_inlined = strcmp(frame.module, "inlined") == 0;
	if (frame.is_inlined || strcmp(frame.module, "[unknown]") == 0)
		frame.module = "";
	*frame_out = frame;
	return true;
}

bool script_parse_source(char *line, const char **file_out, int64_t *line_out)
{
	if (strspn(line, " ") != 2)
		return false;
	char *colon = strrchr(line, ':');
	size_t digits = colon ? strspn(colon + 1, DIGITS) : 0;
	/* Code without lines has "FILE[ADDRESS]" or "SYMBOL+OFFSET". */
	*file_out = "";
	*line_out = 0;
	if (!digits || digits > 9)
		return strpbrk(line, "[+?") != NULL;
	*colon = 0;
	if ((*line_out = strtol(colon + 1, NULL, 10)))
		*file_out = line + 2;
	return true;
}
