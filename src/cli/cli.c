#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/str.h"
#include "base/suggest.h"
#include "cli/help.h"
#include "cli/reading.h"
#include "present/text.h"

void cli_say(const char *format, ...)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	char start[256]; /* for when memory has run out */
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(start, sizeof(start), format, arguments);
	va_end(arguments);
	va_start(arguments, format);
	const char *message = arena_vprintf(&arena, format, arguments);
	va_end(arguments);
	fputs("warpline: ", stderr);
	text_put(stderr, message ? message : start);
	fputc('\n', stderr);
	fflush(stderr);
}

int cli_finish(const struct command *command, struct err *err)
{
	if (!err && (fflush(stdout) != 0 || ferror(stdout)))
		err = err_os(errno, "cannot write the output");
	/* What failed for that reason may have been taken for something else, such as absent. */
	if (mem_take_failure() && err_code(err) != ERR_NO_MEMORY) {
		cli_say("out of memory%s%s", err ? ": " : ", so the output may lack parts",
			err ? err_message(err) : "");
		err_free(err);
		return EXIT_FAILURE;
	}
	if (!err)
		return 0;
	AUTO(err_release) struct err *owned = err;
	if (err_code(err) != ERR_USAGE) {
		cli_say("%s", err_message(err));
		return EXIT_FAILURE;
	}
	cli_say("%s; see `warpline %s%s--help`", err_message(err), command->name,
		*command->name ? " " : "");
	return EXIT_USAGE;
}

static struct err *unknown_option(const struct command *command, const char *typed,
				  const struct option *options)
{
	if (strncmp(typed, "--", 2) != 0)
		return err_new(ERR_USAGE, "unknown option -%c", optopt);
	AUTO(mem_release) char *name = mem_printf("%.*s", (int)strcspn(typed + 2, "="), typed + 2);
	if (!name)
		return err_no_memory();
	struct suggestions suggestions = { .typed = name };
	if (command == &command_short_form)
		suggestions_offer(&suggestions, "version");
	const char *starts[2] = { 0 };
	for (; options->name; options++) {
		if (str_starts(options->name, name))
			starts[starts[0] != NULL] = options->name;
		if (strcmp(options->name, name) == 0)
			return err_new(ERR_USAGE, "--%s takes no value", name);
		suggestions_offer(&suggestions, options->name);
	}
	if (starts[1])
		return err_new(ERR_USAGE, "--%s is too short: it could be --%s or --%s", name,
			       starts[0], starts[1]);
	if (starts[0])
		return err_new(ERR_USAGE, "--%s takes no value", starts[0]);
	return err_new(ERR_USAGE, "unknown option --%s (the nearest is --%s)", name,
		       suggestions.names[0]);
}

int cli_next_option(const struct command *command, int argc, char **argv, const char *letters,
		    const struct option *options, struct err **err_out)
{
	if (help_is_completing())
		return help_complete_option(command, letters, options);
	if (*err_out)
		return -1;
	char all_letters[32];
	bool stops = *letters == '+';
	snprintf(all_letters, sizeof(all_letters), "%s:h%s", stops ? "+" : "", letters + stops);
	int option = getopt_long(argc, argv, all_letters, options, NULL);
	if (option == 'h') {
		printf("%s\n\n%s%s", command->summary, command->help,
		       command->reads ? reading_help : "");
		exit(cli_finish(command, NULL));
	}
	if (option == ':')
		*err_out = err_new(ERR_USAGE, "%s needs a value", argv[optind - 1]);
	else if (option == '?')
		*err_out = unknown_option(command, argv[optind - 1], options);
	return *err_out ? -1 : option;
}

struct err *cli_parse_number(const char *option, const char *text, int64_t least, int64_t most,
			     int64_t *number_out)
{
	char *end = NULL;
	int64_t number = strtoll(text, &end, 10);
	if (end == text || *end || number < least || number > most)
		return err_new(ERR_USAGE,
			       "%s takes a whole number from %" PRId64 " to %" PRId64
			       ", not \"%s\"",
			       option, least, most, text);
	*number_out = number;
	return NULL;
}

bool cli_parse_time(const char *text, int64_t *time_ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "", 1e9 }, { "s", 1e9 },    { "ms", 1e6 }, { "us", 1e3 },
		      { "ns", 1 }, { "min", 6e10 }, { "m", 6e10 }, { "h", 3.6e12 } };
	char *end = NULL;
	double value = strtod(text, &end);
	for (size_t i = 0; end != text && i < COUNT_OF(units); i++) {
		if (strcmp(end, units[i].name) == 0 && value >= 0 && value * units[i].ns < 9e18) {
			*time_ns = llround(value * units[i].ns);
			return true;
		}
	}
	return !*text;
}

struct err *cli_parse_word(const char *option, const char *text, const char *const *words,
			   int *position_out)
{
	if (help_is_completing())
		help_complete_word(words);
	struct suggestions suggestions = { .typed = text };
	char list[512] = "";
	size_t length = 0;
	for (int i = 0; words[i]; i++) {
		if (strcmp(words[i], text) == 0) {
			*position_out = i;
			return NULL;
		}
		suggestions_offer(&suggestions, words[i]);
		length += snprintf(list + length, sizeof(list) - length, "%s%s",
				   !i		  ? ""
				   : words[i + 1] ? ", "
						  : " or ",
				   words[i]);
	}
	if (strlen(text) > 2 && suggestions.distances[0] <= 2)
		return err_new(ERR_USAGE, "%s takes %s, not \"%s\" (the nearest is %s)", option,
			       list, text, suggestions.names[0]);
	return err_new(ERR_USAGE, "%s takes %s, not \"%s\"", option, list, text);
}

struct err *cli_library_folder(char **folder_out)
{
	AUTO(mem_release) char *prefix = realpath("/proc/self/exe", NULL);
	if (!prefix)
		return err_os(errno, "cannot find this program's folder through /proc");
	for (int level = 0; level < 2 && strrchr(prefix, '/'); level++)
		*strrchr(prefix, '/') = 0;
	*folder_out = mem_printf("%s/lib/warpline", prefix);
	return *folder_out ? NULL : err_no_memory();
}
