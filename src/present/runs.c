#include "present/runs.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/diff/noise.h"

struct walls {
	struct series series;
	int64_t least_ns, most_ns;
	uint64_t planned;
};

static struct walls walls_of(const struct reader *reader)
{
	double values[READER_MAX_RUNS];
	struct walls walls = { .least_ns = INT64_MAX };
	VEC_FOR(run, &reader->runs) {
		values[run - reader->runs.items] = (double)run->wall_ns;
		walls.least_ns = MIN(walls.least_ns, run->wall_ns);
		walls.most_ns = MAX(walls.most_ns, run->wall_ns);
		walls.planned = run->planned;
	}
	walls.series = series_of(values, reader->runs.count);
	return walls;
}

void runs_print(FILE *out, const struct model *model)
{
	const struct reader *reader = &model->readers[0];
	struct walls walls = walls_of(reader);
	if (walls.planned > reader->runs.count)
		fprintf(out, "Only %zu of %" PRIu64 " runs %s recorded.\n", reader->runs.count,
			walls.planned, reader->runs.count == 1 ? "was" : "were");
	if (reader->runs.count < 2)
		return;
	fprintf(out,
		"%zu runs: %s ± %s (mean and 95%% interval), from %s to %s. This page is of run "
		"%zu alone.\n",
		reader->runs.count, text_duration(llround(walls.series.mean)).text,
		text_duration(llround(series_margin(walls.series))).text,
		text_duration(walls.least_ns).text, text_duration(walls.most_ns).text,
		reader->run + 1);
}

struct err *runs_add_json(const struct model *model, json_t *document)
{
	const struct reader *reader = &model->readers[0];
	if (!reader->runs.count)
		return NULL;
	struct walls walls = walls_of(reader);
	json_t *each = json_array();
	VEC_FOR(run, &reader->runs)
		json_push(&each, json_integer(run->wall_ns));
	bool has_margin = reader->runs.count > 1;
	json_t *runs = json_pack(
		"{sI sI sI so sI so}", "count", (json_int_t)reader->runs.count, "planned",
		(json_int_t)walls.planned, "shown", (json_int_t)reader->run + 1, "wall_ns", each,
		"mean_ns", (json_int_t)llround(walls.series.mean), "margin_ns",
		json_if(has_margin, has_margin ? llround(series_margin(walls.series)) : 0));
	return json_object_set_new(document, "runs", runs) < 0 ? err_no_memory() : NULL;
}
