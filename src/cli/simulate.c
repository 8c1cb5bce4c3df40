#include "simulate/simulate.h"

#include <string.h>

#include "base/mem.h"
#include "cli/output.h"
#include "cli/record.h"
#include "record/launch.h"

enum { OPTION_CACHE = 0x100, OPTION_CALLERS = OPTION_CACHE + CACHE_COUNT, OPTION_NO_SOURCE };

static void forget_old(void *output)
{
	output_commit(output);
}

static struct err *parse(const struct command *self, int argc, char **argv,
			 struct simulate_options *simulation, const char **output_out)
{
	static const struct option options[] = {
		[CACHE_I1] = { "l1i", required_argument, NULL, OPTION_CACHE + CACHE_I1 },
		[CACHE_D1] = { "l1d", required_argument, NULL, OPTION_CACHE + CACHE_D1 },
		[CACHE_LL] = { "llc", required_argument, NULL, OPTION_CACHE + CACHE_LL },
		{ "callers", required_argument, NULL, OPTION_CALLERS },
		{ "no-source", no_argument, NULL, OPTION_NO_SOURCE },
		{ "output", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	int64_t callers = SIMULATE_CALLERS;
	memcpy(simulation->caches, cache_defaults, sizeof(cache_defaults));
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "+o:", options, &err)) >= 0;) {
		int level = option - OPTION_CACHE;
		if (option == 'o')
			*output_out = optarg;
		else if (option == OPTION_CALLERS)
			err = cli_parse_number("--callers", optarg, 0, SIMULATE_MAX_CALLERS,
					       &callers);
		else if (option == OPTION_NO_SOURCE)
			simulation->without_source = true;
		else
			err = err_wrap(cache_parse(optarg, &simulation->caches[level]), "--%s %s",
				       options[level].name, optarg);
	}
	simulation->callers = (int)callers;
	simulation->arguments = argv + optind;
	TRY(err);
	return optind < argc ? NULL : err_new(ERR_USAGE, "the command to run is missing");
}

static struct err *simulate(const struct command *self, int argc, char **argv)
{
	AUTO(output_deinit) struct output output = { .fd = -1 };
	struct simulate_options options = { .on_start = forget_old, .context = &output };
	const char *output_path = NULL;
	TRY(parse(self, argc, argv, &options, &output_path));
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *valgrind = NULL;
	struct err *err = launch_find_program(options.arguments[0], &program);
	if (err)
		cli_exit_not_started(self, options.arguments[0], err);
	AUTO(err_release) struct err *missing = launch_find_program("valgrind", &valgrind);
	if (missing)
		return err_new(ERR_NOT_FOUND, "simulate needs Valgrind, which is not on the PATH; "
					      "install it, as with `apt install valgrind`");
	options.valgrind = valgrind;
	TRY(output_path ? output_create(&output, output_path)
			: output_create_numbered(&output, program));

	struct recorder_result result;
	err = simulate_run(&options, output.fd, output.path, &result);
	if (result.stage != RECORDER_RAN) {
		output_undo(&output);
		return err;
	}
	if (result.warning)
		cli_say("%s", err_message(result.warning));
	if (err)
		cli_say("the recording is incomplete: %s", err_message(err));
	else if (!output_path)
		cli_finish(self, cli_print_page(output.path));
	err_free(result.warning);
	err_free(err);
	cli_exit_like(result.status);
}

const struct command command_simulate = {
	.name = "simulate",
	.summary =
		"Counts a command's instructions, cache misses and branches exactly, in Valgrind",
	.help = "Usage: warpline simulate [OPTION]... [--] COMMAND...\n\n"
		"The command runs tens of times slower. Without -o, the report follows on standard "
		"error.\n"
		"  -o, --output FILE     where to save; by default PROGRAM.N.wl, never overwriting "
		"one\n"
		"  --l1d SIZE,WAYS,LINE  the first-level data cache (default 32K,8,64)\n"
		"  --l1i SIZE,WAYS,LINE  the instruction cache (default 32K,8,64)\n"
		"  --llc SIZE,WAYS,LINE  the last-level cache (default 8M,16,64)\n"
		"  --callers N           keep stacks exact for N callers (default 4); more is "
		"slower\n"
		"  --no-source           leave source text out of the recording\n\n"
		"Example: warpline simulate --l1d 48K,12 ./app input.dat\n",
	.run = simulate,
};
