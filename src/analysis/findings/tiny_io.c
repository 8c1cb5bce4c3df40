/* Reads or writes of a few bytes each, whose time goes to the calls rather than to the data. */
#include <inttypes.h>

#include "analysis/findings.h"
#include "analysis/resources.h"
#include "base/io.h"
#include "base/mem.h"

enum { TINY_BYTES = 512, BUFFER_BYTES = 8192, LEAST_CALLS = 1000 };

/* One direction of one file at one place. */
struct site {
	const struct place *place;
	int64_t file;
	bool is_write;
	struct transfer sum;
	int64_t blocked_ns, last_ns;
	int64_t thread_ns; /* of the thread that spent most */
};

struct sites {
	VEC(struct site) all;
	struct map positions, threads;
};

static void sites_deinit(struct sites *sites)
{
	vec_deinit(&sites->all);
	map_deinit(&sites->positions);
	map_deinit(&sites->threads);
}

static uint64_t key_of(const struct summary *summary, int64_t stack, bool is_write)
{
	const struct model *model = summary->model;
	return waiting_place_key(model, waiting_place(model, summary->traits, stack)) * 2 +
	       is_write;
}

static struct err *gather(struct summary *summary, struct sites *sites)
{
	struct transfer_metrics metrics = transfer_metrics_of(summary->model);
	AUTO(scan_deinit) struct scan scan = scan_selected(summary->model, TABLE_TOTALS);
	for (const struct total_row *total; (total = scan_next(&scan));) {
		struct transfer ways[2] = { 0 };
		if (!total->stack || !transfer_add(&metrics, total, ways))
			continue;
		bool is_write = ways[1].bytes || ways[1].calls || ways[1].time_ns;
		uint64_t key = key_of(summary, total->stack, is_write);
		if (!sites->all.items || !map_get(&sites->positions, key)) {
			TRY(vec_push(&sites->all,
				     (struct site){ waiting_place(summary->model, summary->traits,
								  total->stack),
						    total->subject, .is_write = is_write }));
			TRY(map_put(&sites->positions, key, sites->all.count));
		}
		size_t position = map_get(&sites->positions, key);
		struct site *site = &sites->all.items[position - 1];
		transfer_join(&site->sum, &ways[is_write]);
		site->file = site->file == total->subject ? site->file : 0;
		site->last_ns = total->time_ns;
		key = map_key_pair(position, total->track);
		TRY(map_add(&sites->threads, key, ways[is_write].time_ns));
		site->thread_ns = MAX(site->thread_ns, (int64_t)map_get(&sites->threads, key));
	}
	/* Larger calls would wait for the other end just as long. */
	VEC_FOR(wait, &summary->waiting.waits) {
		for (int is_write = 0; is_write < 2; is_write++) {
			size_t position =
				map_get(&sites->positions, key_of(summary, wait->stack, is_write));
			if (position && sites->all.items)
				sites->all.items[position - 1].blocked_ns += wait->time_ns;
		}
	}
	return TAKE(scan.err);
}

static struct err *add_finding(struct summary *summary, const struct site *site)
{
	const struct model *model = summary->model;
	const struct transfer *sum = &site->sum;
	if (sum->calls < LEAST_CALLS || sum->bytes / sum->calls >= TINY_BYTES || sum->time_ns <= 0)
		return NULL;
	double mean_bytes = (double)sum->bytes / (double)sum->calls;
	double working = 1 - (double)site->blocked_ns / (double)sum->time_ns;
	const char *verb = site->is_write ? "writes" : "reads";
	struct finding finding = {
		.kind = "tiny_io",
		.title = arena_printf(
			&summary->arena, "Tiny %s: %s() makes %" PRId64 " of %.0f %s each%s%s",
			verb, model_function_name(model, site->place->function), sum->calls,
			mean_bytes, mean_bytes >= 0.5 && mean_bytes < 1.5 ? "byte" : "bytes",
			site->file ? ", on " : "", io_base_name(model_text(model, site->file))),
		.advice = site->is_write ? "Each is a system call. Gather the bytes in a buffer, "
					   "and do not flush it "
					   "after every item or line."
					 : "Each is a system call. Read through a buffer, such as "
					   "stdio's, or map "
					   "the file.",
		.gain_ns = (int64_t)((double)site->thread_ns * working *
				     (1 - mean_bytes / BUFFER_BYTES)),
		.gain_is_bound = true,
		.place = *site->place,
		.time = { MAX(site->last_ns - TOTAL_PERIOD_NS, 0), site->last_ns },
	};
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_chosen = mem_alloc(count, sizeof(bool));
	if (!is_chosen)
		return err_no_memory();
	for (uint32_t id = 1; id < count; id++)
		is_chosen[id] =
			waiting_place_key(model, waiting_place(model, summary->traits, id)) ==
			waiting_place_key(model, site->place);
	return findings_add_capped(summary, finding, is_chosen);
}

struct err *find_tiny_io(struct summary *summary)
{
	AUTO(sites_deinit) struct sites sites = { 0 };
	TRY(gather(summary, &sites));
	VEC_FOR(site, &sites.all)
		TRY(add_finding(summary, site));
	return NULL;
}
