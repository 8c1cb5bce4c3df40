#include "cli/pipeline.h"
#include "cli/reading.h"
#include "present/kernel_listing.h"
#include "present/listing.h"

enum { OPTION_ALL = OPTION_OWN, OPTION_EVENT, OPTION_PIPELINE };

/* A kernel that inlines this function, or that `kernel` would take the name for; else 0. */
static struct err *find_on_gpu(struct model *model, const char *name, uint32_t *function_out)
{
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	const struct gpu_kernel *kernel = NULL;
	TRY(gpu_launches_sum(model, &launches));
	err_free(gpu_launches_find(model, &launches, name, &kernel));
	*function_out = gpu_code_holding(model, name);
	if (!*function_out && kernel)
		*function_out = kernel->function;
	return NULL;
}

static struct err *annotate_kernel(const struct reading *reading, uint32_t routine,
				   const char *typed, bool shows_all)
{
	struct model *model = reading->model;
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	AUTO(listing_deinit) struct listing source = { 0 };
	const struct function_row *function = model_function(model, routine);
	/* A device function with code of its own is a kernel without launches. */
	const struct gpu_kernel *kernel =
		&(struct gpu_kernel){ .name = function->name, .function = routine };
	bool is_symbol = strcmp(model_text(model, function->symbol), typed) == 0;
	TRY(gpu_launches_sum(model, &launches));
	VEC_FOR(launched, &launches.kernels)
		if (!kernel->group_count &&
		    (is_symbol ? launched->function == routine : launched->name == function->name))
			kernel = launched;
	TRY(gpu_profile_load(model, kernel, &profile));
	if (!profile.code.instructions.count)
		return err_new(
			ERR_NOT_FOUND,
			"%s is a GPU kernel, and this recording has only its times; `warpline "
			"kernel` says why, and --gpu=sample records its code",
			typed);
	TRY(kernel_listing_load(model, &profile, &source));
	return reading->as_json ? json_put(stdout, kernel_listing_json(&profile, &source))
				: kernel_listing_print(stdout, &profile, &source, shows_all);
}

static struct err *annotate(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "all", no_argument, NULL, OPTION_ALL },
						 { "event", required_argument, NULL, OPTION_EVENT },
						 { "pipeline", optional_argument, NULL,
						   OPTION_PIPELINE },
						 READING_OPTIONS };
	AUTO(reading_deinit) struct reading reading = { 0 };
	bool shows_all = false;
	const char *event = NULL, *pipeline_cpu = NULL;
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;) {
		if (option == OPTION_ALL)
			shows_all = true;
		else if (option == OPTION_EVENT)
			event = optarg;
		else if (option == OPTION_PIPELINE)
			pipeline_cpu = optarg ? optarg : "";
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	TRY(reading_operands(&reading, argc, argv, "the function's name"));
	TRY(reading_open(&reading));
	reading_warn(&reading);

	AUTO(summary_deinit) struct summary summary = { 0 };
	AUTO(listing_deinit) struct listing listing = { 0 };
	uint32_t routine = 0;
	TRY(summary_make(reading.model, false, &summary));
	TRY(summary_choose_event(&summary, event));
	AUTO(err_release) struct err *unknown = listing_find(&summary, argv[argc - 1], &routine);
	if (unknown)
		TRY(find_on_gpu(reading.model, argv[argc - 1], &routine));
	if (!routine)
		return TAKE(unknown);
	bool is_kernel = model_function(reading.model, routine)->flags & FUNCTION_GPU;
	if (is_kernel && pipeline_cpu)
		return err_new(ERR_USAGE, "--pipeline is for CPU code; try `warpline kernel`");
	if (is_kernel)
		return annotate_kernel(&reading, routine, argv[argc - 1], shows_all);
	TRY(listing_make(&summary, routine, &listing));
	if (pipeline_cpu)
		return pipeline_annotate(&listing, pipeline_cpu, shows_all, reading.as_json);
	return reading.as_json ? json_put(stdout, listing_json(&listing))
			       : listing_print(stdout, &listing, shows_all);
}

const struct command command_annotate = {
	.name = "annotate",
	.summary = "Shows a function's source and instructions, each with its share of the time",
	.help = "Usage: warpline annotate [FILE] FUNCTION [OPTION]...\n\n"
		"FUNCTION is a name from the report; its scope and template arguments may be left "
		"out.\n"
		"For a GPU kernel, or a device function inlined in one, it shows SASS with stall "
		"reasons.\n"
		"  --all                 the whole function, rather than the part around its "
		"hottest place\n"
		"  --pipeline[=CPU]      llvm-mca's verdict on the hot loop; CPU is a name as for "
		"-mcpu\n"
		"  --event NAME          in a simulation, shares of this event, rather than "
		"instructions\n\n"
		"Example: warpline annotate cross_out\n",
	.reads = true,
	.run = annotate,
};
