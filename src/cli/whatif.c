#include "present/whatif.h"

#include <math.h>
#include <stdlib.h>

#include "base/mem.h"
#include "cli/reading.h"

enum { OPTION_SPEEDUP = OPTION_OWN, OPTION_NO_SYNC, OPTION_BALANCE, OPTION_IDEAL_NETWORK };

#define LEAST_FACTOR 0.001

struct wishes {
	struct wish *items; /* a vector */
	size_t count, capacity;
};

/* A name may hold "=", as in "operator=". Ends `text` after it. */
static struct err *add_speedup(struct wishes *wishes, char *text)
{
	char *equals = strrchr(text, '='), *end = NULL;
	if (!equals || equals == text)
		return err_new(ERR_USAGE,
			       "--speedup takes NAME=FACTOR, such as sobel=2, not \"%s\"", text);
	double factor = strtod(equals + 1, &end);
	if (end == equals + 1 || (*end && strcmp(end, "x") != 0) || isnan(factor) ||
	    factor < LEAST_FACTOR)
		return err_new(ERR_USAGE,
			       "a speed-up's factor is a number from %g up, or inf, not \"%s\"; 2 "
			       "means twice as fast",
			       LEAST_FACTOR, equals + 1);
	*equals = '\0';
	return vec_push(wishes,
			(struct wish){ .kind = WISH_SPEEDUP, .name = text, .factor = factor });
}

static void critical_release(struct critical **critical)
{
	critical_free(*critical);
}

static struct err *whatif(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "speedup", required_argument, NULL, OPTION_SPEEDUP },
		{ "without-sync", required_argument, NULL, OPTION_NO_SYNC },
		{ "balance-ranks", no_argument, NULL, OPTION_BALANCE },
		{ "ideal-network", no_argument, NULL, OPTION_IDEAL_NETWORK },
		READING_OPTIONS
	};
	AUTO(reading_deinit) struct reading reading = { 0 };
	AUTO(vec_deinit) struct wishes wishes = { 0 };
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;) {
		if (option == OPTION_SPEEDUP)
			err = add_speedup(&wishes, optarg);
		else if (option >= OPTION_OWN)
			err = vec_push(&wishes, (struct wish){ .kind = option - OPTION_SPEEDUP,
							       .name = optarg,
							       INFINITY });
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	if (!wishes.count)
		return err_new(ERR_USAGE, "say what to change, such as --speedup NAME=2");
	TRY(reading_operands(&reading, argc, argv, NULL));
	TRY(reading_open(&reading));
	if (model_is_counted(reading.model) || model_is_emulated(reading.model))
		return err_new(
			ERR_NOT_FOUND,
			"%s has counts and no times; record a real run with `warpline record`",
			reading.model->path);

	AUTO(mem_release) struct stack_traits *traits = NULL;
	AUTO(critical_release) struct critical *critical = NULL;
	struct prediction prediction;
	TRY(stack_traits_new(reading.model, &traits));
	TRY(critical_new(reading.model, traits, &critical));
	TRY(whatif_predict(critical, wishes.items, wishes.count, &prediction));
	if (reading.as_json)
		return json_put(stdout, whatif_json(reading.model, wishes.items, wishes.count,
						    &prediction));
	whatif_print(stdout, reading.model, wishes.items, wishes.count, &prediction);
	return NULL;
}

const struct command command_whatif = {
	.name = "whatif",
	.summary = "Predicts the wall time after a change, before you make it",
	.help = "Usage: warpline whatif [FILE] CHANGE...\n\n"
		"  --speedup NAME=FACTOR  a function with its callees, a FILE:LINE, a kernel, a "
		"range, or\n"
		"                         copies (copies, HtoD, DtoH, DtoD, pageable) run so much "
		"faster;\n"
		"                         inf for no time. Write range:NAME and the like to "
		"choose\n"
		"  --without-sync WHERE   nothing waits at the synchronisations, barriers and "
		"locks in\n"
		"                         this call, function or FILE:LINE\n"
		"  --balance-ranks        MPI ranks have equal work between collectives\n"
		"  --ideal-network        MPI messages take no time\n\n"
		"Example: warpline whatif --speedup sobel=4 --without-sync edges.cu:173\n",
	.reads = true,
	.run = whatif,
};
