#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/suggest.h"
#include "cli/cli.h"
#include "cli/help.h"
#include "remote/remote.h"

static const struct command *const commands[] = {
	&command_record, &command_report,   &command_annotate, &command_kernel, &command_whatif,
	&command_diff,	 &command_query,    &command_view,     &command_export, &command_import,
	&command_merge,	 &command_simulate, &command_emulate,  &command_check,	&command_debug,
	&command_dap,	 &command_stat,	    &command_doctor,
};

static const struct command_list command_list = { commands, COUNT_OF(commands) };

const char *cli_nearest_command(const char *typed)
{
	struct suggestions suggestions = { .typed = typed };
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		suggestions_offer(&suggestions, commands[i]->name);
	return strlen(typed) > 2 && suggestions.distances[0] <= 2 ? suggestions.names[0] : NULL;
}

/* A recording must not land on a closed standard stream. The command still finds it closed. */
static void fill_standard_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
			return;
}

static struct err *run_short_form(int argc, char **argv)
{
	const char *first = argv[1];
	if (strcmp(first, REMOTE_SERVE_OPTION) == 0)
		return remote_serve();
	if (strcmp(first, "--version") == 0)
		puts("warpline " WARPLINE_VERSION);
	else if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
		help_print_overview(stdout, command_list);
	else if (strcmp(first, "help") == 0)
		return help_run(command_list, argc - 1, argv + 1);
	else
		return command_short_form.run(&command_short_form, argc, argv);
	return NULL;
}

static void *allocate_json(size_t size_bytes)
{
	return mem_resize(NULL, size_bytes, 1);
}

int main(int argc, char **argv)
{
	fill_standard_streams();
	json_set_alloc_funcs(allocate_json, mem_free);
	errno = 0;
	if (!setlocale(LC_CTYPE, "C.UTF-8") && errno == ENOMEM)
		return cli_finish(&command_short_form, err_no_memory());
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
	if (argc < 2) {
		help_print_overview(stderr, command_list);
		return EXIT_USAGE;
	}
	const struct command *command = help_find_command(command_list, argv[1]);
	if (command)
		return cli_finish(command, command->run(command, argc - 1, argv + 1));
	return cli_finish(&command_short_form, run_short_form(argc, argv));
}
