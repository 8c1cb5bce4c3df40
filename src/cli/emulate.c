#include "cli/emulate.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "cli/output.h"
#include "cli/record.h"
#include "present/defects.h"
#include "record/launch.h"

enum { OPTION_SEED = 0x100, OPTION_NO_SOURCE };

struct err *emulate_parse_seed(const char *text, struct emulated_options *options)
{
	int64_t seed = 0;
	TRY(cli_parse_number("--seed", text, 0, UINT32_MAX, &seed));
	options->has_seed = true;
	options->seed = seed;
	return NULL;
}

static void forget_old(void *output)
{
	output_commit(output);
}

static struct err *parse(const struct command *self, int argc, char **argv,
			 struct emulated_options *emulation, const char **output_out)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
						 { "seed", required_argument, NULL, OPTION_SEED },
						 { "no-source", no_argument, NULL,
						   OPTION_NO_SOURCE },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "+o:", options, &err)) >= 0;) {
		if (option == 'o')
			*output_out = optarg;
		else if (option == OPTION_SEED)
			err = emulate_parse_seed(optarg, emulation);
		else
			emulation->without_source = true;
	}
	emulation->arguments = argv + optind;
	TRY(err);
	return optind < argc ? NULL : err_new(ERR_USAGE, "the command to run is missing");
}

static struct err *emulate(const struct command *self, int argc, char **argv)
{
	AUTO(output_deinit) struct output output = { .fd = -1 };
	struct emulated_options options = { .on_start = forget_old, .context = &output };
	const char *output_path = NULL;
	TRY(parse(self, argc, argv, &options, &output_path));
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *libraries = NULL;
	struct err *err = launch_find_program(options.arguments[0], &program);
	if (err)
		cli_exit_not_started(self, options.arguments[0], err);
	TRY(cli_library_folder(&libraries));
	options.program = program;
	options.library_folder = libraries;
	TRY(output_path ? output_create(&output, output_path)
			: output_create_numbered(&output, program));

	struct emulated_result result = { 0 };
	err = emulated_run(&options, output.fd, output.path, &result);
	if (result.stage != RECORDER_RAN)
		output_undo(&output);
	if (result.stage == RECORDER_NOT_READY)
		return err;
	if (result.stage == RECORDER_NOT_STARTED)
		cli_exit_not_started(self, options.arguments[0], err);

	bool was_stopped = false;
	VEC_FOR(defect, &result.defects.found) {
		fputs("warpline: ", stderr);
		defect_print(stderr, defect, 0);
		was_stopped |= defect_is_unsupported(defect);
	}
	defects_deinit(&result.defects);
	if (!result.processes && !was_stopped)
		cli_say(EMULATE_NO_CUDA);
	if (err)
		cli_say("the recording is incomplete: %s", err_message(err));
	else if (!output_path && !was_stopped)
		cli_finish(self, cli_print_page(output.path));
	err_free(err);
	cli_exit_like(was_stopped ? W_EXITCODE(EXIT_FAILURE, 0) : result.status);
}

const struct command command_emulate = {
	.name = "emulate",
	.summary = "Runs a CUDA program without a GPU, and counts what its kernels do",
	.help = "Usage: warpline emulate [OPTION]... [--] COMMAND...\n\n"
		"Without -o, the report follows on standard error.\n"
		"  -o, --output FILE     where to save; by default PROGRAM.N.wl, never overwriting "
		"one\n" EMULATE_SEED_HELP
		"  --no-source           leave source text out of the recording\n\n"
		"Example: warpline emulate ./app input.dat\n",
	.run = emulate,
};
