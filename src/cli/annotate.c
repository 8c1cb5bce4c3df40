#include "cli/reading.h"
#include "present/listing.h"

enum { OPTION_ALL = OPTION_OWN };

static struct err *annotate(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "all", no_argument, NULL, OPTION_ALL },
						 READING_OPTIONS };
	AUTO(reading_deinit) struct reading reading = { 0 };
	bool shows_all = false;
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;) {
		if (option == OPTION_ALL)
			shows_all = true;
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
	TRY(listing_find(&summary, argv[argc - 1], &routine));
	if (model_function(reading.model, routine)->flags & FUNCTION_GPU)
		return err_new(ERR_NOT_FOUND,
			       "%s is a GPU kernel, and this recording has only its times; `report "
			       "--by kernel` shows them",
			       argv[argc - 1]);
	TRY(listing_make(&summary, routine, &listing));
	return reading.as_json ? json_put(stdout, listing_json(&listing))
			       : listing_print(stdout, &listing, shows_all);
}

const struct command command_annotate = {
	.name = "annotate",
	.summary = "Shows a function's source and instructions, each with its share of the time",
	.help = "Usage: warpline annotate [FILE] FUNCTION [--all]\n\n"
		"FUNCTION is a name from the report; its scope and template arguments may be left "
		"out.\n"
		"  --all                 the whole function, rather than the part around its "
		"hottest place\n\n"
		"Example: warpline annotate cross_out\n",
	.reads = true,
	.run = annotate,
};
