#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/emulate.h"
#include "cli/record.h"
#include "present/defects.h"
#include "record/cuda/sanitizer.h"
#include "record/launch.h"

enum {
	OPTION_SEED = 0x100,
	OPTION_JSON,
	OPTION_DEVICE,
	OPTION_TOOL,
	OPTION_NO_LEAKS,
	OPTION_IGNORE
};

struct check {
	struct emulated_options emulation;
	bool as_json, on_device;
	VEC(const char *) ignored; /* KIND, KIND@FILE or KIND@FILE:LINE */
	int tool;
	struct emulated_result result;
};

static void check_deinit(struct check *check)
{
	defects_deinit(&check->result.defects);
	vec_deinit(&check->ignored);
}

static struct err *ignore(struct check *check, const char *pattern)
{
	int length = (int)strcspn(pattern, "@");
	if (!defect_is_bug_kind(pattern, length))
		return err_new(ERR_USAGE,
			       "--ignore: `%.*s` is no kind of bug; --json gives each one's `kind`",
			       length, pattern);
	return vec_push(&check->ignored, pattern);
}

static struct err *parse(const struct command *self, int argc, char **argv, struct check *check)
{
	static const struct option options[] = { { "seed", required_argument, NULL, OPTION_SEED },
						 { "json", no_argument, NULL, OPTION_JSON },
						 { "device", no_argument, NULL, OPTION_DEVICE },
						 { "tool", required_argument, NULL, OPTION_TOOL },
						 { "no-leaks", no_argument, NULL, OPTION_NO_LEAKS },
						 { "ignore", required_argument, NULL,
						   OPTION_IGNORE },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "+", options, &err)) >= 0;) {
		check->as_json |= option == OPTION_JSON;
		check->on_device |= option == OPTION_DEVICE;
		if (option == OPTION_NO_LEAKS || option == OPTION_IGNORE)
			err = ignore(check, option == OPTION_IGNORE ? optarg : "leak");
		else if (option == OPTION_SEED)
			err = emulate_parse_seed(optarg, &check->emulation);
		else if (option == OPTION_TOOL)
			err = cli_parse_word("--tool", optarg, sanitizer_tools, &check->tool);
	}
	check->emulation.arguments = argv + optind;
	TRY(err);
	if (check->on_device ? check->emulation.has_seed : check->tool >= 0)
		return err_new(ERR_USAGE, check->on_device
						  ? "--seed is for the emulator, not for --device"
						  : "--tool needs --device");
	return optind < argc ? NULL : err_new(ERR_USAGE, "the command to run is missing");
}

static struct err *run(const struct command *self, struct check *check)
{
	struct emulated_options options = check->emulation;
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *libraries = NULL;
	struct err *err = launch_find_program(options.arguments[0], &program);
	if (err)
		cli_exit_not_started(self, options.arguments[0], err);
	if (check->on_device) {
		struct sanitizer_result result = { 0 };
		err = sanitizer_run(options.arguments, check->tool, &result);
		check->result = (struct emulated_result){ result.stage, result.status,
							  result.defects, .processes = 1 };
		return err;
	}
	TRY(cli_library_folder(&libraries));
	options.program = program;
	options.library_folder = libraries;
	err = emulated_run(&options, -1, NULL, &check->result);
	if (check->result.stage == RECORDER_NOT_STARTED)
		cli_exit_not_started(self, options.arguments[0], err);
	return err;
}

static void drop_ignored(struct check *check)
{
	struct defects *defects = &check->result.defects;
	size_t kept = 0;
	VEC_FOR(defect, &defects->found) {
		bool is_ignored = false;
		VEC_FOR(pattern, &check->ignored)
			is_ignored |= defect_matches(defect, *pattern);
		if (!is_ignored)
			defects->found.items[kept++] = *defect;
	}
	defects->found.count = kept;
}

static bool is_complete(const struct emulated_result *result)
{
	VEC_FOR(defect, &result->defects.found)
		if (defect_is_unsupported(defect))
			return false;
	return result->processes && !WIFSIGNALED(result->status);
}

static void print_page(const struct check *check)
{
	const struct emulated_result *result = &check->result;
	int64_t count = 0, launches = (int64_t)result->launches;
	bool lacks_lines = false;
	VEC_FOR(defect, &result->defects.found) {
		fputc('\n', stderr);
		count += !defect_is_unsupported(defect);
		defect_print(stderr, defect, defect_is_unsupported(defect) ? 0 : count);
		lacks_lines |= defect->actors[0].verb && !defect->actors[0].place.file;
	}
	fprintf(stderr, "%swarpline: found %s %s", result->defects.found.count ? "\n" : "",
		count ? text_count(count).text : "no", text_plural(count, "bug", "bugs"));
	if (!check->on_device)
		fprintf(stderr, " in %s %s", text_count(launches).text,
			text_plural(launches, "launch", "launches"));
	fputs(is_complete(result) ? "" : ", but the program was not checked to its end", stderr);
	fputs(lacks_lines ? "; build with nvcc -g -lineinfo for source lines\n" : "\n", stderr);
}

static struct err *print_json(FILE *out, const struct check *check)
{
	const struct emulated_result *result = &check->result;
	int status = result->status;
	return json_put(
		out, json_pack("{ss sb so so so so so}", "engine",
			       check->on_device ? "compute-sanitizer" : "emulator", "complete",
			       is_complete(result), "seed",
			       json_if(check->emulation.has_seed, (int64_t)check->emulation.seed),
			       "launches", json_if(!check->on_device, (int64_t)result->launches),
			       "exit_code", json_if(WIFEXITED(status), WEXITSTATUS(status)),
			       "signal", json_if(WIFSIGNALED(status), WTERMSIG(status)), "findings",
			       defects_json(&result->defects)));
}

static struct err *run_and_report(const struct command *self, int argc, char **argv,
				  int *status_out)
{
	AUTO(check_deinit) struct check check = { .emulation.checks = true, .tool = -1 };
	TRY(parse(self, argc, argv, &check));
	/* Standard output is then the document alone, and the program's goes to standard error. */
	AUTO(file_release)
	FILE *out = check.as_json ? fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w") : NULL;
	if (check.as_json && (!out || dup2(STDERR_FILENO, STDOUT_FILENO) < 0))
		return err_os(errno, "cannot set standard output aside");
	TRY(run(self, &check));
	if (!check.result.processes && !check.result.defects.found.count)
		return err_new(ERR_NOT_FOUND, "nothing was checked: " EMULATE_NO_CUDA);
	drop_ignored(&check);
	*status_out = check.result.defects.found.count ? W_EXITCODE(EXIT_FAILURE, 0)
						       : check.result.status;
	if (!out) {
		print_page(&check);
		return NULL;
	}
	TRY(print_json(out, &check));
	return fflush(out) ? err_os(errno, "cannot write the report") : NULL;
}

static struct err *check(const struct command *self, int argc, char **argv)
{
	int status = 0;
	TRY(run_and_report(self, argc, argv, &status));
	cli_exit_like(status);
}

const struct command command_check = {
	.name = "check",
	.summary = "Finds bad accesses, data races and deadlocks in a CUDA program, without a GPU",
	.help = "Usage: warpline check [OPTION]... [--] COMMAND...\n\n"
		"The report follows on standard error. Exits with 1 if it found anything, and "
		"otherwise\n"
		"as the command did.\n" EMULATE_SEED_HELP
		"  --no-leaks            do not report memory that is never freed\n"
		"  --ignore KIND[@FILE[:LINE]]  do not report such bugs; may be given again\n"
		"  --json                the report as JSON; the command's output goes to standard "
		"error\n"
		"  --device              use a real GPU, through NVIDIA's compute-sanitizer\n"
		"  --tool NAME           with --device, only memcheck, racecheck, initcheck or "
		"synccheck\n\n"
		"Example: warpline check --seed 7 ./app input.dat\n",
	.run = check,
};
