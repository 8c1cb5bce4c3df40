#include "analysis/resources.h"

#include <string.h>

#include "base/str.h"
#include "format/wait_keys.h"
#include "model/scan.h"

struct transfer_metrics transfer_metrics_of(const struct model *model)
{
	return (struct transfer_metrics){
		{ model_find_text(model, TOTAL_READ_BYTES),
		  model_find_text(model, TOTAL_WRITE_BYTES) },
		{ model_find_text(model, TOTAL_READ_CALLS),
		  model_find_text(model, TOTAL_WRITE_CALLS) },
		{ model_find_text(model, TOTAL_READ_NS), model_find_text(model, TOTAL_WRITE_NS) },
	};
}

bool transfer_add(const struct transfer_metrics *metrics, const struct total_row *row,
		  struct transfer ways[2])
{
	for (int way = 0; row->metric && way < 2; way++) {
		int64_t *sum = row->metric == metrics->bytes[way]     ? &ways[way].bytes
			       : row->metric == metrics->calls[way]   ? &ways[way].calls
			       : row->metric == metrics->time_ns[way] ? &ways[way].time_ns
								      : NULL;
		if (sum) {
			*sum += row->value;
			return true;
		}
	}
	return false;
}

void transfer_join(struct transfer *sum, const struct transfer *more)
{
	sum->bytes += more->bytes;
	sum->calls += more->calls;
	sum->time_ns += more->time_ns;
}

int64_t transfer_rate(const struct transfer *sum)
{
	double rate = sum->time_ns > 0 ? 1e9 * (double)sum->bytes / (double)sum->time_ns : 0;
	return rate > 0 && rate < 1e18 ? (int64_t)rate : 0;
}

bool transfer_is_to_file(const char *name)
{
	return *name == '/' && !str_starts(name, "/dev/");
}

struct metrics {
	struct transfer_metrics transfers;
	int64_t minor_faults, major_faults, energy;
};

static struct metrics find_metrics(const struct model *model)
{
	return (struct metrics){ transfer_metrics_of(model),
				 model_find_text(model, TOTAL_MINOR_FAULTS),
				 model_find_text(model, TOTAL_MAJOR_FAULTS),
				 model_find_text(model, TOTAL_ENERGY_UJ) };
}

static void add_row(const struct model *model, const struct metrics *metrics,
		    const struct total_row *row, struct process_use *use)
{
	struct transfer ways[2] = { 0 };
	transfer_add(&metrics->transfers, row, ways);
	transfer_join(&use->read, &ways[0]);
	transfer_join(&use->written, &ways[1]);
	if (transfer_is_to_file(model_text(model, row->subject))) {
		transfer_join(&use->file_read, &ways[0]);
		transfer_join(&use->file_written, &ways[1]);
	}
	use->minor_faults += row->metric == metrics->minor_faults ? row->value : 0;
	use->major_faults += row->metric == metrics->major_faults ? row->value : 0;
	use->energy_uj += row->metric == metrics->energy ? row->value : 0;
}

static struct err *sum_totals(struct model *model, struct resources *resources)
{
	struct metrics metrics = find_metrics(model);
	if (memcmp(&metrics, &(struct metrics){ 0 }, sizeof(metrics)) == 0)
		return NULL;
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *row; (row = scan_next(&scan));) {
		if (!row->metric)
			continue;
		int64_t process = model_track(model, row->track)->process;
		add_row(model, &metrics, row, &resources->processes.items[process]);
		add_row(model, &metrics, row, &resources->all);
	}
	resources->has_energy = metrics.energy != 0;
	return TAKE(scan.err);
}

/* Several recorders on one host each read the same meter. */
static struct err *count_hosts_once(const struct model *model, struct resources *resources)
{
	AUTO(map_deinit) struct map hosts = { 0 };
	resources->all.energy_uj = 0;
	VEC_FOR(use, &resources->processes) {
		if (!use->energy_uj)
			continue;
		const struct process_row *process =
			model_row(model, TABLE_PROCESSES, use - resources->processes.items);
		const struct clock_row *clock = model_row(model, TABLE_CLOCKS, process->clock);
		struct process_use *first = map_get_pointer(&hosts, clock->host);
		if (!first) {
			TRY(map_put_pointer(&hosts, clock->host, use));
			resources->all.energy_uj += use->energy_uj;
			continue;
		}
		resources->all.energy_uj += MAX(use->energy_uj - first->energy_uj, 0);
		first->energy_uj = MAX(first->energy_uj, use->energy_uj);
		use->energy_uj = 0;
	}
	return NULL;
}

static int compare_times(const void *left, const void *right)
{
	const struct counter_row *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->value, b->value);
}

static struct err *find_peaks(struct model *model, struct resources *resources)
{
	int64_t name = model_find_text(model, COUNTER_RESIDENT);
	AUTO(vec_deinit) VEC(struct counter_row) rows = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_process(model, TABLE_COUNTERS);
	for (const struct counter_row *row; name && (row = scan_next(&scan));)
		if (model_track(model, row->track)->name == name)
			TRY(vec_push(&rows, *row));
	TRY(TAKE(scan.err));
	vec_sort(&rows, compare_times);

	AUTO(map_deinit) struct map levels = { 0 }, since = { 0 };
	int64_t sum = 0, sum_since_ns = 0;
	VEC_FOR(row, &rows) {
		int64_t process = model_track(model, row->track)->process;
		int64_t level = (int64_t)map_get(&levels, process);
		int64_t *peak = &resources->processes.items[process].peak_bytes;
		if (intervals_overlap_ns(&model->window, (int64_t)map_get(&since, process),
					 row->time_ns + 1))
			*peak = MAX(*peak, level);
		if (intervals_overlap_ns(&model->window, sum_since_ns, row->time_ns))
			resources->all.peak_bytes = MAX(resources->all.peak_bytes, sum);
		sum += row->value - level;
		sum_since_ns = row->time_ns;
		TRY(map_put(&levels, process, row->value));
		TRY(map_put(&since, process, row->time_ns));
	}
	return NULL;
}

/* The kernel's own mark also holds peaks that fell between two readings, but not their time. */
static void add_marked_peaks(const struct model *model, struct resources *resources)
{
	int64_t key = model->is_narrowed_in_time ? 0 : model_find_text(model, FACT_PEAK_BYTES);
	VEC_FOR(fact, &model->facts) {
		int64_t *peak = &resources->processes.items[fact->process].peak_bytes;
		if (key && fact->key == key &&
		    model_selects(model, &model->processes.items[fact->process]))
			*peak = MAX(*peak, fact->number);
	}
	VEC_FOR(use, &resources->processes)
		resources->all.peak_bytes = MAX(resources->all.peak_bytes, use->peak_bytes);
}

struct err *resources_sum(struct model *model, struct resources *resources)
{
	*resources = (struct resources){ .has_io = model_fact(model, FACT_IO) != NULL };
	TRY(vec_resize(&resources->processes, model->processes.count));
	TRY(sum_totals(model, resources));
	TRY(count_hosts_once(model, resources));
	TRY(find_peaks(model, resources));
	add_marked_peaks(model, resources);
	return NULL;
}

void resources_deinit(struct resources *resources)
{
	vec_deinit(&resources->processes);
}
