#include "cli/comparing.h"

static struct err *open_run(const struct reading *options, const char *path, int64_t run,
			    struct reading *reading, struct summary *summary)
{
	*reading = (struct reading){ .path = path, .run = run, .narrowing = options->narrowing };
	TRY(vec_append(&reading->source_maps, options->source_maps.items,
		       options->source_maps.count));
	TRY(reading_open(reading));
	return summary_make(reading->model, false, summary);
}

static struct err *add_runs(struct comparing *comparing, const struct reading *options,
			    enum side side)
{
	const struct model *median = comparing->readings[side].model;
	for (size_t run = 0; run < model_run_count(median); run++) {
		AUTO(reading_deinit) struct reading reading = { 0 };
		AUTO(summary_deinit) struct summary summary = { 0 };
		if (run == median->readers[0].run) {
			TRY(diff_add_run(&comparing->diff, side, &comparing->summaries[side]));
		} else if (!options->run) {
			TRY(open_run(options, median->path, (int64_t)run + 1, &reading, &summary));
			TRY(diff_add_run(&comparing->diff, side, &summary));
		}
	}
	return NULL;
}

struct err *comparing_open(struct comparing *comparing, const struct reading *options,
			   const char *before, const char *after)
{
	TRY(open_run(options, before, options->run, &comparing->readings[BEFORE],
		     &comparing->summaries[BEFORE]));
	TRY(open_run(options, after, options->run, &comparing->readings[AFTER],
		     &comparing->summaries[AFTER]));
	TRY(diff_init(&comparing->diff, &comparing->summaries[BEFORE],
		      &comparing->summaries[AFTER]));
	TRY(add_runs(comparing, options, BEFORE));
	TRY(add_runs(comparing, options, AFTER));
	return diff_finish(&comparing->diff);
}

void comparing_deinit(struct comparing *comparing)
{
	diff_deinit(&comparing->diff);
	for (enum side side = BEFORE; side < SIDES; side++) {
		summary_deinit(&comparing->summaries[side]);
		reading_deinit(&comparing->readings[side]);
	}
}
