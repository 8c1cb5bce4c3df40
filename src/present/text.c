#include "present/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "base/mem.h"

enum { ESCAPE_WIDTH = 4, BAR_WIDTH = 24 };

struct letter {
	size_t size_bytes;
	int width;
	bool is_valid, is_printable;
};

static struct letter next_letter(const char *text)
{
	wchar_t wide = 0;
	size_t size = mbrtowc(&wide, text, strnlen(text, 4), &(mbstate_t){ 0 });
	if (size == 0 || size > 4 || wide > 0x10ffff)
		return (struct letter){ 1, ESCAPE_WIDTH, false, false };
	/* Marks that reverse the direction of text would garble the rest of the line. */
	bool reorders = (wide >= 0x202a && wide <= 0x202e) || (wide >= 0x2066 && wide <= 0x2069);
	if (!iswprint(wide) || reorders)
		return (struct letter){ size, ESCAPE_WIDTH * (int)size, true, false };
	return (struct letter){ size, MAX(wcwidth(wide), 0), true, true };
}

static void put_letter(FILE *out, const char *text, size_t size_bytes, bool as_is)
{
	if (as_is)
		fwrite(text, 1, size_bytes, out);
	for (size_t i = 0; !as_is && i < size_bytes; i++)
		fprintf(out, "\\x%02x", (unsigned char)text[i]);
}

/* Of the printable ASCII at its start. */
static size_t plain_length(const char *text)
{
	size_t length = 0;
	while (text[length] >= ' ' && text[length] <= '~')
		length++;
	return length;
}

void text_put(FILE *out, const char *text)
{
	text += fwrite(text, 1, plain_length(text), out);
	for (struct letter letter; *text; text += letter.size_bytes) {
		letter = next_letter(text);
		put_letter(out, text, letter.size_bytes, letter.is_printable);
	}
}

int text_width(const char *text)
{
	int width = 0;
	for (struct letter letter; *text; text += letter.size_bytes)
		width += (letter = next_letter(text)).width;
	return width;
}

void text_put_fitted(FILE *out, const char *text, int width)
{
	int whole = text_width(text), used = 0, passed = 0;
	int head = whole <= width ? whole : (width - 1) * 2 / 3;
	int tail_from = whole - (width - 1 - head);
	bool is_cut = false;
	for (struct letter letter; *text; text += letter.size_bytes, passed += letter.width) {
		letter = next_letter(text);
		if (passed + letter.width <= head || passed >= tail_from) {
			put_letter(out, text, letter.size_bytes, letter.is_printable);
			used += letter.width;
		} else if (!is_cut) {
			fputs("…", out);
			used++;
			is_cut = true;
		}
	}
	fprintf(out, "%*s", MAX(width - used, 0), "");
}

void text_put_word(FILE *out, const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:+@-";
	bool is_quoted = !*text || text[strspn(text, plain)];
	fputs(is_quoted ? "'" : "", out);
	for (struct letter letter; *text; text += letter.size_bytes) {
		letter = next_letter(text);
		if (*text == '\'')
			fputs("'\\''", out);
		else
			put_letter(out, text, letter.size_bytes, letter.is_printable);
	}
	fputs(is_quoted ? "'" : "", out);
}

const char *text_untabbed(struct arena *arena, const char *text)
{
	char *copy = arena_strdup(arena, text);
	for (char *tab = copy; tab && (tab = strchr(tab, '\t'));)
		*tab = ' ';
	return copy ? copy : "";
}

const char *text_printable(struct arena *arena, const char *text)
{
	size_t length = plain_length(text);
	if (!text[length])
		return text;
	char *copy = arena_alloc(arena, length + strlen(text + length) * ESCAPE_WIDTH + 1, 1);
	char *to = copy;
	for (struct letter letter; copy && *text; text += letter.size_bytes) {
		letter = next_letter(text);
		if (letter.is_printable)
			to = mempcpy(to, text, letter.size_bytes);
		for (size_t i = 0; !letter.is_printable && i < letter.size_bytes; i++)
			to += sprintf(to, "\\x%02x", (unsigned char)text[i]);
	}
	return copy;
}

void text_put_csv(FILE *out, const char *text)
{
	bool is_quoted = !*text || strpbrk(text, ",\"\n");
	fputs(is_quoted ? "\"" : "", out);
	if (*text && strchr("=+-@\t", *text))
		fputc('\'', out);
	if (!is_quoted)
		text += fwrite(text, 1, plain_length(text), out);
	for (struct letter letter; *text; text += letter.size_bytes) {
		letter = next_letter(text);
		if (*text == '"')
			fputc('"', out);
		put_letter(out, text, letter.size_bytes,
			   letter.is_printable || strchr("\n\t", *text));
	}
	fputs(is_quoted ? "\"" : "", out);
}

json_t *text_json(const char *text)
{
	if (!text || !*text)
		return json_null();
	json_t *json = json_string(text);
	if (json)
		return json;

	AUTO(mem_release) char *clean = NULL;
	size_t size_bytes = 0;
	FILE *out = open_memstream(&clean, &size_bytes);
	if (!out)
		return NULL;
	for (struct letter letter; *text; text += letter.size_bytes) {
		letter = next_letter(text);
		put_letter(out, text, letter.size_bytes, letter.is_valid);
	}
	return fclose(out) == 0 ? json_string(clean) : NULL;
}

/* Three significant digits, in the largest unit that leaves at least 1. */
static struct brief scaled(int64_t count, const char *const *units)
{
	double value = (double)count;
	int unit = 0;
	for (; (value >= 999.5 || value <= -999.5) && units[unit + 1]; unit++)
		value /= 1000;
	int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	struct brief brief;
	snprintf(brief.text, sizeof(brief.text), "%.*f %s", decimals, value, units[unit]);
	return brief;
}

struct brief text_duration(int64_t ns)
{
	static const char *const units[] = { "ns", "µs", "ms", "s", NULL };
	return ns ? scaled(ns, units) : (struct brief){ "0" };
}

struct brief text_size(int64_t bytes)
{
	static const char *const units[] = { "B", "kB", "MB", "GB", "TB", NULL };
	return scaled(bytes, units);
}

struct brief text_count(int64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRId64, count);
	struct brief brief = { 0 };
	for (int from = 0, to = 0; from < length; from++) {
		if (from > (count < 0) && (length - from) % 3 == 0)
			brief.text[to++] = ',';
		brief.text[to++] = digits[from];
	}
	return brief;
}

struct brief text_share(int64_t part, int64_t whole)
{
	struct brief brief = { "-" };
	double percent = whole ? 100.0 * (double)part / (double)whole : 0;
	if (part && percent < 0.05)
		strcpy(brief.text, "<0.1%");
	else if (part)
		snprintf(brief.text, sizeof(brief.text), "%.1f%%", percent);
	return brief;
}

const char *text_ink(FILE *out, enum ink ink)
{
	static const char *const escapes[] = { [INK_PLAIN] = "\033[0m",
					       [INK_BOLD] = "\033[1m",
					       [INK_FAINT] = "\033[2m",
					       [INK_HOT] = "\033[1;31m",
					       [INK_BAR] = "\033[36m" };
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	if ((refusal && *refusal) || (terminal && strcmp(terminal, "dumb") == 0) ||
	    !isatty(fileno(out)))
		return "";
	return escapes[ink];
}

int text_page_width(FILE *out)
{
	struct winsize size;
	if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col)
		return MAX(size.ws_col, 60);
	return 160;
}

void text_put_bar(FILE *out, double share)
{
	static const char *const eighths[] = { " ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	int length = (int)(MIN(MAX(share, 0), 1) * BAR_WIDTH * 8 + 0.5);
	fputs(text_ink(out, INK_BAR), out);
	for (int cell = 0; cell < BAR_WIDTH; cell++)
		fputs(eighths[MIN(MAX(length - cell * 8, 0), 8)], out);
	fputs(text_ink(out, INK_PLAIN), out);
}
