#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "cli/host.h"
#include "cli/record.h"
#include "cli/unattended.h"
#include "debug/job/keeper.h"
#include "debug/prompt/prompt.h"

enum {
	OPTION_BATCH = 0x100,
	OPTION_EX,
	OPTION_GDB,
	OPTION_NX,
	OPTION_SOURCE_MAP,
	OPTION_MEMORY,
	OPTION_EMULATE,
	OPTION_OPENCL
};

enum { OPTION_HOST = 0x180 };

struct order {
	bool is_file;
	const char *text;
};

struct debug {
	struct debug_options options;
	VEC(struct order) orders;
	VEC(char *) source_maps;
	char *library_folder;
	struct host_option host;
	bool is_batch;
	struct unattended unattended;
};

static void debug_deinit(struct debug *debug)
{
	vec_deinit(&debug->orders);
	vec_deinit(&debug->source_maps);
	mem_free(debug->library_folder);
	unattended_deinit(&debug->unattended);
}

static struct err *take_option(struct debug *debug, int option)
{
	struct debug_options *options = &debug->options;
	static const char *const guards[] = { "after", "before", "aligned", NULL };
	int64_t pid = 0;
	int guard = 0;
	if (option >= OPTION_TIMEOUT)
		return unattended_take_option(&debug->unattended, option);
	switch (option) {
	case OPTION_MEMORY:
		TRY(optarg ? cli_parse_word("--memory", optarg, guards, &guard) : NULL);
		options->heap_guard = guards[guard];
		break;
	case OPTION_EX:
	case 'x':
		return vec_push(&debug->orders, (struct order){ option == 'x', optarg });
	case OPTION_SOURCE_MAP:
		return vec_push(&debug->source_maps, optarg);
	case OPTION_HOST:
		return host_take_option(&debug->host, optarg);
	case 'p':
		TRY(cli_parse_number("--pid", optarg, 1, INT32_MAX, &pid));
		options->pid = (int)pid;
		break;
	case 'c':
		options->core = optarg;
		break;
	case OPTION_GDB:
		options->gdb = optarg;
		break;
	case OPTION_OPENCL:
		options->steps_opencl = true;
		break;
	default:
		options->skips_init_files |= option == OPTION_NX;
		options->emulates |= option == OPTION_EMULATE;
		debug->is_batch |= option == OPTION_BATCH;
	}
	return NULL;
}

/* gdb's long options may have one dash. */
static void respell(char **word)
{
	static char *const spellings[] = { "--ex", "--batch", "--nx" };
	for (size_t i = 0; *word && i < COUNT_OF(spellings); i++)
		if (strcmp(*word, spellings[i] + 1) == 0)
			*word = spellings[i];
}

static struct err *parse(const struct command *self, int argc, char **argv, struct debug *debug)
{
	static const struct option options[] = {
		{ "ex", required_argument, NULL, OPTION_EX },
		{ "command", required_argument, NULL, 'x' },
		{ "batch", no_argument, NULL, OPTION_BATCH },
		{ "pid", required_argument, NULL, 'p' },
		{ "core", required_argument, NULL, 'c' },
		{ "gdb", required_argument, NULL, OPTION_GDB },
		{ "host", required_argument, NULL, OPTION_HOST },
		{ "nx", no_argument, NULL, OPTION_NX },
		{ "emulate", no_argument, NULL, OPTION_EMULATE },
		{ "opencl", no_argument, NULL, OPTION_OPENCL },
		{ "source-map", required_argument, NULL, OPTION_SOURCE_MAP },
		{ "memory", optional_argument, NULL, OPTION_MEMORY },
		UNATTENDED_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct err *err = NULL;
	for (int option;
	     respell(&argv[optind]),
	     (option = cli_next_option(self, argc, argv, "+x:p:c:", options, &err)) >= 0;)
		err = take_option(debug, option);
	TRY(err);
	TRY(vec_push(&debug->source_maps, NULL));
	debug->options.source_maps = debug->source_maps.items;
	debug->options.arguments = argv + optind;
	if (debug->options.pid && debug->options.core)
		return err_new(ERR_USAGE, "--pid and --core exclude each other");
	if (optind == argc && !debug->options.pid)
		return err_new(ERR_USAGE, "the program to debug is missing");
	if (debug->unattended.is_asked_for && debug->orders.count)
		return err_new(ERR_USAGE,
			       "--timeout, --trace, --html and --json are for a run without "
			       "commands");
	if (debug->options.heap_guard && (debug->options.pid || debug->options.core))
		return err_new(ERR_USAGE, "--memory needs to start the program");
	debug->unattended.is_asked_for |= debug->is_batch && !debug->orders.count;
	debug->options.shares_input = !debug->is_batch && !debug->unattended.is_asked_for;
	TRY(cli_library_folder(&debug->library_folder));
	debug->options.library_folder = debug->library_folder;
	return NULL;
}

static int signal_pipe[2];

static void on_signal(int number)
{
	int saved = errno;
	if (write(signal_pipe[1], &(char){ (char)number }, 1) < 0)
		errno = saved;
}

/* An ignored signal stays so, as under nohup. */
static struct err *hear_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE };
	if (pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK))
		return err_os(errno, "cannot listen for signals");
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		struct sigaction before;
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
	}
	return NULL;
}

static struct err *converse(const struct debug *debug, struct session *session, int *status_out)
{
	AUTO(prompt_deinit) struct prompt prompt = { 0 };
	TRY(prompt_init(&prompt, session, stdout));
	prompt.signal_fd = signal_pipe[0];
	bool has_failed = prompt_complain(&prompt, prompt_settle(&prompt));
	VEC_FOR(order, &debug->orders)
		if (!prompt.quits)
			has_failed = prompt_complain(
				&prompt, order->is_file
						 ? prompt_execute_file(&prompt, order->text)
						 : prompt_execute_lines(&prompt, order->text));
	if (!debug->is_batch)
		TRY(prompt_interact(&prompt));
	*status_out = prompt.quits ? prompt.exit_code : debug->is_batch && has_failed;
	return NULL;
}

static struct err *sit(const struct command *self, int argc, char **argv, int *status_out)
{
	AUTO(debug_deinit) struct debug debug = { .options.streams = { 0, 1, 2 } };
	AUTO(session_deinit) struct session session = { 0 };
	AUTO(mem_release) char *program = NULL;
	TRY(parse(self, argc, argv, &debug));
	if (debug.host.place) {
		TRY(unattended_prepare(&debug.unattended, &debug.options));
		return host_run(&debug.host, argv,
				&(struct host_command){ .result_path = debug.unattended.html_path,
							.result = debug.unattended.options.html });
	}
	struct err *err =
		debug.options.arguments[0] ? engine_find_program(&debug.options, &program) : NULL;
	if (err)
		cli_exit_not_started(self, debug.options.arguments[0], err);
	TRY(hear_signals());
	if (debug.unattended.is_asked_for)
		TRY(unattended_prepare(&debug.unattended, &debug.options));
	TRY(session_init(&session, &debug.options));
	if (debug.unattended.is_asked_for)
		return unattended_follow(&debug.unattended, &session, signal_pipe[0], status_out);
	return converse(&debug, &session, status_out);
}

static struct err *debug(const struct command *self, int argc, char **argv)
{
	int status = 0;
	if (argc > 1 && strcmp(argv[1], ENGINE_BECOME) == 0)
		return engine_become(argv + 2);
	if (argc > 1 && strcmp(argv[1], KEEPER_OPTION) == 0)
		return keeper_run(argv + 2);
	TRY(sit(self, argc, argv, &status));
	if (status)
		exit(cli_finish(self, NULL) ?: status);
	return NULL;
}

const struct command command_debug = {
	.name = "debug",
	.summary = "Debugs a CPU, CUDA or MPI program, with gdb's commands",
	.help = "Usage: warpline debug [OPTION]... [--] COMMAND...\n"
		"       warpline debug [OPTION]... -p PID\n\n"
		"At the prompt, `help` lists the commands.\n"
		"  --ex COMMAND          run this command first; also -ex, and may be repeated\n"
		"  -x, --command FILE    run the commands of this file first\n"
		"  --batch               leave after those, with 1 if the last one failed\n"
		"  -p, --pid PID         attach to a running process\n"
		"  -c, --core FILE       read a core file of COMMAND's program\n"
		"  --emulate             run CUDA kernels on the CPU, to debug them without a GPU\n"
		"  --opencl              run OpenCL kernels on the CPU through PoCL, to step them\n"
		"  --gdb PROGRAM         the engine; by default cuda-gdb for CUDA on a GPU, else "
		"gdb\n"
		"  --nx                  do not read ~/.gdbinit\n" HOST_HELP
		"  --source-map OLD=NEW  look under NEW for sources that were under OLD\n"
		"  --memory[=GUARD]      catch heap overruns and leaks; GUARD: after, before, "
		"aligned\n\n"
		"COMMAND may be mpirun, mpiexec or srun with its program. --batch without "
		"commands,\n"
		"or one of these, runs it to its end and reports a crash or a hang:\n"
		"  --timeout SECONDS     report and end it after this long, with status 124\n"
		"  --trace 'PLACE TEXT'  log TEXT there, with each {EXPRESSION} filled in\n"
		"  --html FILE           also save the report as a page\n"
		"  --json                the report as JSON; the command's output goes to standard "
		"error\n\n"
		"Example: warpline debug -ex 'break edges.cu:48' -ex run -- ./edges photo.pgm\n",
	.run = debug,
};
