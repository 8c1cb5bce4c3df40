#include "debug/dap/dap.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/host.h"
#include "cli/reading.h"

enum { OPTION_HOST = OPTION_OWN, OPTION_SEND_SOURCES };

static int editor_fd = -1;

/* The adapter then finds its input at an end, and ends its session in good order. */
static void on_signal(int number)
{
	(void)number;
	int saved = errno;
	dup3(STDIN_FILENO, editor_fd, O_CLOEXEC);
	errno = saved;
}

/* Nothing that the adapter starts may read or write the editor's messages. */
static struct err *take_streams(struct dap_options *options)
{
	AUTO(fd_release) int null_fd = io_open("/dev/null", O_RDONLY);
	options->in_fd = editor_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	options->out_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	if (null_fd < 0 || options->in_fd < 0 || options->out_fd < 0)
		return err_os(errno, "cannot take over standard input and output");
	dup2(null_fd, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
	for (size_t i = 0; i < COUNT_OF(endings); i++)
		sigaction(endings[i],
			  &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESETHAND },
			  NULL);
	return NULL;
}

/* Unlike SIG_IGN, a handler does not reach the program. */
static void do_nothing(int number)
{
	(void)number;
}

static struct err *run_dap(const struct command *self, int argc, char **argv)
{
	static const struct option table[] = {
		{ "host", required_argument, NULL, OPTION_HOST },
		{ "source-map", required_argument, NULL, OPTION_SOURCE_MAP },
		{ "send-sources", no_argument, NULL, OPTION_SEND_SOURCES },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	AUTO(reading_deinit) struct reading reading = { 0 };
	struct dap_options options = { 0 };
	struct host_option host = { 0 };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "+", table, &err)) >= 0;) {
		if (option == OPTION_HOST)
			err = host_take_option(&host, optarg);
		else if (option == OPTION_SEND_SOURCES)
			options.sends_sources = true;
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	if (optind < argc)
		return err_new(ERR_USAGE, "the editor names the program, not the command line");
	if (host.place)
		return host_run(&host, argv,
				&(struct host_command){ .first_option = "--send-sources",
							.map_option = "--source-map" });
	if (isatty(STDIN_FILENO))
		cli_say("this command talks to an editor; for a prompt, use `warpline debug`");

	AUTO(mem_release) char *libraries = NULL;
	TRY(cli_library_folder(&libraries));
	TRY(vec_push(&reading.source_maps, NULL));
	options.library_folder = libraries;
	options.source_maps = (char *const *)reading.source_maps.items;
	TRY(take_streams(&options));
	signal(SIGPIPE, do_nothing);
	return dap_serve(&options);
}

const struct command command_dap = {
	.name = "dap",
	.summary = "Is the debugger for an editor, through the Debug Adapter Protocol",
	.help = "Usage: warpline dap [OPTION]...\n\n"
		"An editor starts this, and talks on standard input and output.\n\n" HOST_HELP
		"  --source-map OLD=NEW  show source paths that start with OLD as starting with "
		"NEW\n"
		"  --send-sources        send the editor the text of other sources, as --host "
		"does\n"
		"\nExample: warpline dap --host gpu1:project\n",
	.run = run_dap,
};
