/* Answers the shells' completion scripts in src/cli/completion. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "cli/help.h"
#include "cli/reading.h"

static struct {
	char **words;
	int first, last; /* the command's arguments; the last is being typed */
	int value_at;	 /* where an option's value starts in that word */
	bool has_asked;	 /* the command has been handed that option */
} line;

bool help_is_completing(void)
{
	return line.words;
}

static _Noreturn void answer(const char *kind)
{
	puts(kind);
	exit(0);
}

static bool is_typed(const char *word, int from)
{
	const char *typed = line.words[line.last] + from;
	return str_starts(word, typed);
}

/* Prints the option with what `help` says of it, up to a table of its values. */
static bool describe(const char *help, const char *name)
{
	size_t length = strlen(name);
	for (struct help_line row; help_next_line(&help, &row);) {
		const char *at = memmem(row.term.text, row.term.length, name, length);
		if (!row.is_option || !at || isalnum(at[length]) || at[length] == '-')
			continue;
		printf("%s\t%.*s", name, row.rest.length, row.rest.text);
		while (help_next_line(&help, &row) && row.indent > 2 && !row.rest.length)
			printf(" %.*s", row.all.length, row.all.text);
		putchar('\n');
		return true;
	}
	return false;
}

/* Only those that the help names: a command may parse an option just to refuse it. */
static _Noreturn void list_options(const struct command *command, const struct option *options)
{
	puts("words");
	for (; options->name; options++) {
		char name[64];
		snprintf(name, sizeof(name), "--%s", options->name);
		if (is_typed(name, 0) && !describe(command->help, name) &&
		    !(command->reads && describe(reading_help, name)) &&
		    (options->val == 'h' || strstr(command->help, name)))
			printf("%s\t\n", name);
	}
	exit(0);
}

/* The option that `word` names, and where its value starts in it, or 0. */
static const struct option *find_option(const char *word, const struct option *options,
					int *value_at_out)
{
	for (const struct option *option = options; option->name; option++)
		if (strcmp(word + 1, option->name) == 0) /* as gdb's -ex */
			return option;
	size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
	*value_at_out = !word[length] ? 0 : length + (word[1] == '-');
	for (; options->name; options++)
		if (word[1] != '-' ? options->val == word[1]
				   : strlen(options->name) == length - 2 &&
					     strncmp(options->name, word + 2, length - 2) == 0)
			return options;
	return NULL;
}

/* Hands the command the option with an empty value, in case it asks cli_parse_word() about it. */
static int ask(const struct option *option, int value_at)
{
	static char nothing[1];
	line.has_asked = true;
	line.value_at = value_at;
	optarg = nothing;
	return option->val;
}

int help_complete_option(const struct command *command, const char *letters,
			 const struct option *options)
{
	if (line.has_asked)
		answer("files");
	bool has_ended = false;
	for (int i = line.first; i <= line.last; i++) {
		const char *word = line.words[i];
		if (has_ended || word[0] != '-' || (!word[1] && i < line.last)) {
			if (*letters != '+')
				continue;
			printf("program %d\n", i);
			exit(0);
		}
		int value_at = 0;
		const struct option *option =
			word[1] ? find_option(word, options, &value_at) : NULL;
		if (i == line.last && option && option->has_arg && value_at)
			return ask(option, value_at);
		if (i == line.last)
			list_options(command, options);
		has_ended = strcmp(word, "--") == 0;
		if (option && option->has_arg == required_argument && !value_at && ++i == line.last)
			return ask(option, 0);
	}
	answer("files");
}

_Noreturn void help_complete_word(const char *const *words)
{
	puts("words");
	for (; *words; words++)
		if (is_typed(*words, line.value_at))
			printf("%.*s%s\t\n", line.value_at, line.words[line.last], *words);
	exit(0);
}

_Noreturn void help_complete(struct command_list commands, int count, char **words)
{
	const struct command *command = count > 1 ? help_find_command(commands, words[0]) : NULL;
	line.words = words;
	line.first = command != NULL;
	line.last = count - 1;
	bool is_help = count > 1 && strcmp(words[0], "help") == 0;
	if (is_help || (count == 1 && words[0][0] != '-')) {
		/* Every program on the PATH would bury the commands. */
		puts(is_help || !words[0][0] ? "words" : "commands");
		for (size_t i = 0; i < commands.count; i++)
			if (is_typed(commands.items[i]->name, 0))
				printf("%s\t%s\n", commands.items[i]->name,
				       commands.items[i]->summary);
		exit(0);
	}
	if (!command)
		command = &command_short_form;
	err_free(command->run(command, 2, (char *[]){ words[0], "--help", NULL }));
	answer("files");
}
