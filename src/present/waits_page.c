/* The page's lines about waiting and resources, and their JSON. */
#include "present/waits.h"

enum { SECTION_ROWS = 5 };

static const char *stall_title(size_t kind)
{
	static const char *const titles[STALL_KINDS] = {
		[WAIT_LOCK] = "on locks",
		[WAIT_CONDITION] = "on conditions",
		[WAIT_SEMAPHORE] = "on semaphores",
		[WAIT_BARRIER] = "at barriers",
		[WAIT_JOIN] = "for threads",
		[WAIT_PIPE] = "on pipes",
		[WAIT_CHILD] = "for children",
		[WAIT_FILE] = "for file I/O",
		[WAIT_NETWORK] = "for the network",
		[WAIT_SLEEP] = "asleep",
		[WAIT_GPU] = "for the GPU",
		[WAIT_IDLE] = "for work",
		[WAIT_MPI] = "in MPI",
		[WAIT_POLL] = "polling",
		[WAIT_OTHER] = "cause unknown",
		[STALL_RUNNABLE] = "for a free core",
	};
	return titles[kind];
}

/* A parallel job's split is that of its mean rank, which these do not divide. */
static bool has_stalls(const struct summary *summary)
{
	return summary->waiting.is_measured && !summary_has_ranks(summary);
}

void waits_print_stalls(FILE *out, const struct summary *summary)
{
	const int64_t *stalls_ns = summary->waiting.stalls_ns;
	int64_t wall_ns = summary->split.wall_ns;
	for (unsigned shown = 0; has_stalls(summary);) {
		int most = -1;
		for (int i = 0; i < STALL_KINDS; i++)
			if (!(shown >> i & 1) && (most < 0 || stalls_ns[i] > stalls_ns[most]))
				most = i;
		if (most < 0 || stalls_ns[most] <= wall_ns / 50)
			return;
		shown |= 1u << most;
		fprintf(out, "    %-16s", stall_title(most));
		text_put_bar(out, (double)stalls_ns[most] / (double)wall_ns);
		struct brief time = text_duration(stalls_ns[most]);
		fprintf(out, " %6s  %*s%s\n", text_share(stalls_ns[most], wall_ns).text,
			MAX(7 - text_width(time.text), 0), "", time.text);
	}
}

static double cores_used(const struct summary *summary)
{
	return (double)summary->weights.all_cpu_ns / (double)MAX(summary->split.wall_ns, 1);
}

void waits_print_resources(FILE *out, const struct summary *summary)
{
	const struct process_use *all = &summary->resources.all;
	if (!all->peak_bytes || summary->job)
		return;
	fprintf(out, "\nCores busy %.2f", cores_used(summary));
	if (model_fact_number(summary->model, FACT_CPU_COUNT))
		fprintf(out, " of %d", (int)model_fact_number(summary->model, FACT_CPU_COUNT));
	fprintf(out, "    Peak memory %s    Page faults %s", text_size(all->peak_bytes).text,
		text_count(all->minor_faults + all->major_faults).text);
	if (all->major_faults)
		fprintf(out, " (%s major)", text_count(all->major_faults).text);
	if (all->read.bytes)
		fprintf(out, "    Read %s", text_size(all->read.bytes).text);
	if (all->written.bytes)
		fprintf(out, "    Written %s", text_size(all->written.bytes).text);
	if (summary->resources.has_energy && all->energy_uj)
		fprintf(out, "    Energy %.1f J (whole host)", (double)all->energy_uj / 1e6);
	fputc('\n', out);
}

static struct err *print_section(FILE *out, const struct summary *summary,
				 const struct table_options *options)
{
	AUTO(grid_deinit)
	struct grid table = { .summary = summary, .options = options, .sheet.out = out };
	TRY(waits_fill_table(&table));
	if (!table.shown)
		return NULL;
	fputc('\n', out);
	return sheet_print(&table.sheet, true);
}

struct err *waits_print_sections(FILE *out, const struct summary *summary, size_t limit)
{
	if (!summary->waiting.is_measured)
		return NULL;
	size_t few = limit ? MIN(limit, SECTION_ROWS) : 0;
	const struct table_options tables[] = {
		{ BY_WAIT, few, .heading = "Longest waits (summed over threads)" },
		{ BY_FILE, few, .heading = "Slowest files" },
		{ BY_HEAP, limit, .heading = "Most allocated (estimated)" },
	};
	for (size_t i = summary->job ? 2 : 0; i < COUNT_OF(tables); i++)
		if (tables[i].by != BY_HEAP || model_fact(summary->model, FACT_HEAP))
			TRY(print_section(out, summary, &tables[i]));
	return NULL;
}

struct err *waits_add_json(json_t *document, const struct summary *summary)
{
	const struct resources *resources = &summary->resources;
	const struct process_use *all = &resources->all;
	if (!summary->waiting.is_measured && !all->peak_bytes)
		return NULL;
	json_t *stalls = has_stalls(summary) ? json_array() : json_null();
	for (size_t i = 0; has_stalls(summary) && i < STALL_KINDS; i++)
		json_push(&stalls, json_pack("{ss ss sI}", "kind",
					     i == STALL_RUNNABLE ? RUNNABLE_NAME : cause_word(i),
					     "title", stall_title(i), "time_ns",
					     (json_int_t)summary->waiting.stalls_ns[i]));
	bool has_memory = all->peak_bytes != 0;
	json_t *more = json_pack(
		"{so s{so sf so so so so so so}}", "waiting", stalls, "resources", "cores",
		json_unless_zero(model_fact_number(summary->model, FACT_CPU_COUNT)), "cores_busy",
		cores_used(summary), "peak_memory_bytes", json_unless_zero(all->peak_bytes),
		"minor_faults", json_if(has_memory, all->minor_faults), "major_faults",
		json_if(has_memory, all->major_faults), "read_bytes",
		json_if(resources->has_io, all->read.bytes), "written_bytes",
		json_if(resources->has_io, all->written.bytes), "energy_uj",
		json_if(resources->has_energy, all->energy_uj));
	return json_object_update_new(document, more) < 0 ? err_no_memory() : NULL;
}
