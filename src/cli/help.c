#include "cli/help.h"

#include <string.h>

#include "base/suggest.h"

static const char usage[] = "Prints a command's help, or its manual page\n"
			    "\n"
			    "Usage: warpline help [--man] [COMMAND]\n"
			    "\n"
			    "  --man                 print the manual page, as roff\n"
			    "  --complete WORD...    what may stand for the last word; the shells' "
			    "completions ask this\n"
			    "\n"
			    "Example: warpline help --man report | man -l -\n";

const struct command *help_find_command(struct command_list commands, const char *name)
{
	for (size_t i = 0; i < commands.count; i++)
		if (strcmp(name, commands.items[i]->name) == 0)
			return commands.items[i];
	return NULL;
}

void help_print_overview(FILE *out, struct command_list commands)
{
	fprintf(out, "%s\n\n%s\nCommands, each with a --help of its own:\n",
		command_short_form.summary, command_short_form.help);
	for (size_t i = 0; i < commands.count; i++)
		fprintf(out, "  %-10s%s\n", commands.items[i]->name, commands.items[i]->summary);
	fputs("\n`warpline --version` prints the version.\n", out);
}

bool help_next_line(const char **text, struct help_line *line_out)
{
	if (!**text)
		return false;
	const char *start = *text + strspn(*text, " "), *end = strchrnul(start, '\n');
	const char *gap = memmem(start, end - start, "  ", 2);
	const char *rest = gap ? gap + strspn(gap, " ") : end;
	*line_out = (struct help_line){
		.indent = start - *text,
		.all = { start, end - start },
		.term = { start, (gap ? gap : end) - start },
		.rest = { rest, end - rest },
		.is_option = start - *text == 2 && *start == '-',
	};
	*text = *end ? end + 1 : end;
	return true;
}

static struct err *no_such_command(struct command_list commands, const char *name)
{
	struct suggestions suggestions = { .typed = name };
	for (size_t i = 0; i < commands.count; i++)
		suggestions_offer(&suggestions, commands.items[i]->name);
	return err_new(ERR_USAGE, "there is no command `%s` (the nearest is `%s`)", name,
		       suggestions.names[0]);
}

struct err *help_run(struct command_list commands, int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "--complete") == 0)
		help_complete(commands, argc - 2, argv + 2);
	bool wants_manual = argc > 1 && strcmp(argv[1], "--man") == 0;
	char *name = argv[1 + wants_manual];
	if (name && (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))) {
		fputs(usage, stdout);
		return NULL;
	}
	const struct command *command =
		name ? help_find_command(commands, name) : &command_short_form;
	if (!command)
		return no_such_command(commands, name);
	if (wants_manual)
		help_print_manual(stdout, commands, command);
	else if (!name)
		help_print_overview(stdout, commands);
	else
		return command->run(command, 2, (char *[]){ name, "--help", NULL });
	return NULL;
}
