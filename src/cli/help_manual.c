/* Manual pages, from help texts. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/help.h"
#include "cli/reading.h"

enum part { PART_USAGE, PART_BODY, PART_EXAMPLE };

/* One line of roff text. `Code` is bold, and a hyphen stays the character that a shell expects. */
static void put_line(FILE *out, struct help_span span, const char *font)
{
	bool is_code = false;
	fprintf(out, "\\&%s", font);
	for (const char *at = span.text, *end = at + span.length; at < end;) {
		wchar_t letter = (unsigned char)*at;
		int length = letter < 0x80 ? 1 : mbtowc(&letter, at, end - at);
		at += MAX(length, 1);
		if (letter == '`')
			fputs((is_code = !is_code) ? "\\fB" : "\\fR", out);
		else if (letter == '-')
			fputs("\\-", out);
		else if (letter >= 0x80 || strchr("\\'^~", letter))
			fprintf(out, "\\[u%04X]", (unsigned)letter);
		else
			fputc(letter, out);
	}
	fputs(*font || is_code ? "\\fR\n" : "\n", out);
}

static struct help_span span_of(const char *text)
{
	return (struct help_span){ text, strlen(text) };
}

/* Finds the part that `line` belongs to, and takes its label off. */
static enum part part_of(struct help_line *line, enum part before)
{
	struct help_span *all = &line->all;
	bool is_usage = strncmp(all->text, "Usage:", 6) == 0;
	if (line->indent || !(is_usage || !strncmp(all->text, "Example:", 8) ||
			      !strncmp(all->text, "Examples:", 9)))
		return line->indent && !line->is_option ? before : PART_BODY;
	const char *after = strchr(all->text, ':') + 1;
	after += strspn(after, " ");
	*all = (struct help_span){ after, all->length - (after - all->text) };
	return is_usage ? PART_USAGE : PART_EXAMPLE;
}

static void print_verbatim(FILE *out, const char *heading, const char *help, enum part wanted)
{
	fprintf(out, ".SH %s\n", heading);
	enum part part = PART_BODY;
	bool is_first = true;
	for (struct help_line line; help_next_line(&help, &line);) {
		if ((part = part_of(&line, part)) != wanted || !line.all.length)
			continue;
		fputs(is_first ? "" : ".br\n", out);
		put_line(out, line.all, "");
		is_first = false;
	}
}

static void print_body(FILE *out, const char *help)
{
	enum part part = PART_BODY;
	bool is_in_prose = false;
	int item_indent = 0;
	for (struct help_line line; help_next_line(&help, &line);) {
		if ((part = part_of(&line, part)) != PART_BODY || !line.all.length) {
			is_in_prose = false;
			item_indent = 0;
		} else if (!line.indent) {
			fputs(is_in_prose ? "" : ".PP\n", out);
			put_line(out, line.all, "");
			is_in_prose = true;
			item_indent = 0;
		} else if (!item_indent || line.indent <= item_indent) {
			fputs(".TP\n", out);
			put_line(out, line.term, "\\fB");
			if (line.rest.length)
				put_line(out, line.rest, "");
			is_in_prose = false;
			item_indent = line.indent;
		} else if (line.rest.length) { /* one of an option's values */
			fputs(".br\n", out);
			put_line(out, line.term, "\\fB");
			fputs("\\(en\n", out);
			put_line(out, line.rest, "");
		} else {
			put_line(out, line.all, "");
		}
	}
}

void help_print_manual(FILE *out, struct command_list commands, const struct command *command)
{
	const char *dash = *command->name ? "\\-" : "";
	fprintf(out, ".TH WARPLINE%s", dash);
	for (const char *at = command->name; *at; at++)
		fputc(toupper(*at), out);
	fprintf(out, " 1 \"\" \"Warpline " WARPLINE_VERSION "\" \"Warpline Manual\"\n.nh\n.ad l\n");
	fprintf(out, ".SH NAME\nwarpline%s%s \\- %s\n", dash, command->name, command->summary);
	print_verbatim(out, "SYNOPSIS", command->help, PART_USAGE);
	fprintf(out, ".SH DESCRIPTION\n%s.\n", command->summary);
	print_body(out, command->help);
	if (command->reads)
		print_body(out, reading_help);
	if (command == &command_short_form) {
		fputs(".SH COMMANDS\n", out);
		for (size_t i = 0; i < commands.count; i++) {
			fprintf(out, ".TP\n.BR warpline\\-%s (1)\n", commands.items[i]->name);
			put_line(out, span_of(commands.items[i]->summary), "");
		}
	}
	print_verbatim(out, "EXAMPLES", command->help, PART_EXAMPLE);
	fprintf(out, ".SH SEE ALSO\n%sThe guides are installed in share/doc/warpline.\n",
		*command->name ? ".BR warpline (1).\n" : "");
}
