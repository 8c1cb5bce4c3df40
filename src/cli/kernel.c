#include "cli/reading.h"
#include "present/kernel_json.h"
#include "present/kernel_page.h"

static struct err *explain_kernel(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { READING_OPTIONS };
	AUTO(reading_deinit) struct reading reading = { 0 };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;)
		err = reading_option(&reading, option, optarg);
	TRY(err);
	TRY(reading_operands(&reading, argc, argv, "the kernel's name"));
	bool names_file = reading.path;
	TRY(reading_open(&reading));
	reading_warn(&reading);

	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	const struct gpu_kernel *kernel = NULL;
	TRY(gpu_launches_sum(reading.model, &launches));
	TRY(gpu_launches_find(reading.model, &launches, argv[argc - 1], &kernel));
	VEC_FOR(other, &launches.kernels) {
		const struct function_row *function =
			model_function(reading.model, other->function);
		if (other != kernel && other->name == kernel->name && function->symbol)
			cli_say("another kernel has this name; its symbol is %s",
				model_text(reading.model, function->symbol));
	}
	TRY(gpu_profile_load(reading.model, kernel, &profile));
	return reading.as_json ? json_put(stdout, kernel_json_of(&profile))
			       : kernel_page_print(stdout, &profile, names_file);
}

const struct command command_kernel = {
	.name = "kernel",
	.summary = "Says what limits one GPU kernel, and what to fix in it",
	.help = "Usage: warpline kernel [FILE] NAME\n\n"
		"NAME is a kernel's name or symbol, or a part of just one kernel's name. A trace "
		"gives\n"
		"occupancy and waves. Record with --gpu=sample for stall reasons, and with\n"
		"--gpu=counters for throughput, the roofline and exact counts.\n\n"
		"Example: warpline kernel sobel\n",
	.reads = true,
	.run = explain_kernel,
};
