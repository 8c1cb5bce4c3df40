#include "present/kernel_page.h"

#include <inttypes.h>

#include "present/kernel_roofline.h"
#include "present/sheet.h"
#include "present/tables.h"

enum { MAX_STALLS = 5, MAX_MIX = 6, NAME_WIDTH = 100 };

static void print_heading(FILE *out, const char *heading)
{
	fprintf(out, "\n%s%s%s", text_ink(out, INK_BOLD), heading, text_ink(out, INK_PLAIN));
}

void kernel_print_title(FILE *out, const struct gpu_profile *profile)
{
	const struct model *model = profile->model;
	const struct function_row *function = profile->function;
	const char *name = model_text(model, profile->kernel->name);
	fputs(text_ink(out, INK_BOLD), out);
	text_put_fitted(out, name, MIN(text_width(name), NAME_WIDTH));
	fputs(text_ink(out, INK_PLAIN), out);
	if (function->file) {
		AUTO(arena_deinit) struct arena arena = { 0 };
		struct place place = { profile->kernel->function, function->file, function->line };
		fputs("    ", out);
		text_put(out, table_place(&arena, model, &place));
	}
	fputs(*profile->device.name ? "    " : "", out);
	text_put(out, profile->device.name);

	int64_t timed = profile->timed_launches;
	if (!timed) {
		fputs("\nA device function, with the work of all its callers\n", out);
		return;
	}
	if (profile->code.is_ptx) {
		fprintf(out, "\n%s %s, emulated: counts are of PTX instructions\n",
			text_count(timed).text, text_plural(timed, "launch", "launches"));
		return;
	}
	fprintf(out, "\n%s %s, %s", text_count(timed).text,
		text_plural(timed, "launch", "launches"), text_duration(profile->total_ns).text);
	if (timed > 1)
		fprintf(out, " in all, %s each (%s to %s)",
			text_duration(gpu_mean_ns(profile)).text,
			text_duration(profile->min_ns).text, text_duration(profile->max_ns).text);
	if (timed < profile->launches)
		fprintf(out, "; %s more replayed for counters",
			text_count(profile->replayed_launches).text);
	else if (profile->replayed_launches)
		fputs(", timed while replayed for counters", out);
	fputc('\n', out);
}

static void print_limit(FILE *out, const struct gpu_limit *limit, bool has_samples)
{
	static const char *const names[] = { [LIMIT_MEMORY] = "memory",
					     [LIMIT_COMPUTE] = "compute",
					     [LIMIT_LATENCY] = "latency",
					     [LIMIT_LAUNCH] = "launch size" };
	print_heading(out, "Limit: ");
	if (!limit->kind)
		fputs(has_samples ? "unknown without counters\n"
				  : "unknown without stall samples or counters\n",
		      out);
	else
		fprintf(out, "%s%s%s%s (%s)\n", limit->basis == BASIS_SAMPLES ? "probably " : "",
			text_ink(out, INK_HOT), names[limit->kind], text_ink(out, INK_PLAIN),
			limit->text);
}

static void print_findings(FILE *out, const struct gpu_profile *profile)
{
	print_heading(out, "What to fix");
	if (!profile->findings.count) {
		fputs(gpu_has_counts(profile) && profile->code.has_text
			      ? ": no common fault was found\n"
			      : ": no common fault shows in what was measured\n",
		      out);
		return;
	}
	fputs(profile->code.is_ptx ? "\n" : " (with the estimated gain)\n", out);
	AUTO(arena_deinit) struct arena arena = { 0 };
	VEC_FOR(finding, &profile->findings) {
		fprintf(out, "  %td. %s", finding - profile->findings.items + 1,
			text_ink(out, INK_HOT));
		if (isnan(finding->gain))
			fputs(profile->code.is_ptx ? "" : "gain unknown", out);
		else
			fprintf(out, "about %.0f%%, %s", 100 * finding->gain,
				text_duration(gpu_gain_ns(profile, finding)).text);
		fprintf(out, "%s%sIt %s  ", text_ink(out, INK_PLAIN),
			profile->code.is_ptx ? "" : "  ", finding->title);
		if (finding->instruction && !finding->instruction->place.line)
			fprintf(out, "at offset %" PRIx64, finding->instruction->address);
		else if (finding->place.file)
			text_put(out, table_place(&arena, profile->model, &finding->place));
		fprintf(out, "\n     %s%s%s\n", text_ink(out, INK_FAINT), finding->advice,
			text_ink(out, INK_PLAIN));
	}
}

static void print_sides(FILE *out, const int64_t sides[3])
{
	fputs(text_count(sides[0]).text, out);
	for (size_t axis = 1; axis < (sides[2] > 1 ? 3 : sides[1] > 1 ? 2 : 1); axis++)
		fprintf(out, " × %s", text_count(sides[axis]).text);
}

static void print_launch(FILE *out, const struct gpu_profile *profile)
{
	static const char *const bounds[] = {
		[BOUND_WARPS] = "the warps that a multiprocessor holds",
		[BOUND_BLOCKS] = "the blocks that a multiprocessor holds",
		[BOUND_REGISTERS] = "registers",
		[BOUND_SHARED] = "shared memory",
	};
	const struct gpu_shape *shape = &profile->shape;
	const struct occupancy *occupancy = &profile->occupancy;
	if (!shape->grid[0])
		return;
	print_heading(out, "Launch");
	if (profile->shape_count > 1)
		fprintf(out, " (of %zu shapes, the one that %s)", profile->shape_count,
			profile->code.is_ptx ? "ran most often" : "took most time");
	fputs("\n  Grid       ", out);
	print_sides(out, shape->grid);
	fputs(", in blocks of ", out);
	print_sides(out, shape->block);
	if (profile->is_opencl) {
		fputs(" threads\n", out);
		return;
	}
	if (profile->code.is_ptx && !shape->registers)
		fputs(" threads\n  Uses       an unknown number of registers", out);
	else
		fprintf(out, " threads\n  Uses       %" PRId64 " registers a thread",
			shape->registers);
	if (shape->local_bytes)
		fprintf(out, " and %s of local memory", text_size(shape->local_bytes).text);
	if (shape->shared_bytes)
		fprintf(out, ", %s of shared memory a block", text_size(shape->shared_bytes).text);
	fputc('\n', out);
	if (!occupancy->bound)
		return;
	fprintf(out, "  Occupancy  %.0f%% at most, bound by %s", 100 * occupancy->theoretical,
		bounds[occupancy->bound]);
	if (!isnan(gpu_share(&profile->metrics, GPU_OCCUPANCY)))
		fprintf(out, "; %.0f%% achieved", profile->metrics.counters[GPU_OCCUPANCY]);
	fprintf(out, "\n  Waves      %.2f, each of %" PRId64 " %s on %" PRId64 " multiprocessors\n",
		occupancy->waves, occupancy->resident_blocks,
		text_plural(occupancy->resident_blocks, "block", "blocks"),
		profile->device.multiprocessors);
}

static void print_throughput(FILE *out, const struct gpu_metrics *metrics)
{
	static const struct {
		const char *title;
		enum gpu_counter busy, hits;
	} units[] = {
		{ "Compute", GPU_COMPUTE, GPU_COUNTER_COUNT },
		{ "L1 and shared", GPU_L1, GPU_L1_HITS },
		{ "L2", GPU_L2, GPU_L2_HITS },
		{ "Device memory", GPU_DRAM, GPU_COUNTER_COUNT },
	};
	bool has_heading = false;
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (isnan(metrics->counters[units[i].busy]))
			continue;
		if (!has_heading)
			print_heading(out, "Throughput, of the peak\n");
		has_heading = true;
		fprintf(out, "  %-15s", units[i].title);
		text_put_bar(out, gpu_share(metrics, units[i].busy));
		fprintf(out, " %3.0f%%", metrics->counters[units[i].busy]);
		if (units[i].hits != GPU_COUNTER_COUNT && !isnan(metrics->counters[units[i].hits]))
			fprintf(out, "  hit rate %.0f%%", metrics->counters[units[i].hits]);
		fputc('\n', out);
	}
}

static void print_stalls(FILE *out, const struct gpu_cost *total)
{
	if (!total->samples)
		return;
	print_heading(out, "What its warps do");
	fprintf(out, " (%s %s)\n", text_count(total->samples).text,
		text_plural(total->samples, "sample", "samples"));
	enum stall order[STALL_COUNT];
	stalls_rank(total->stalls, order);
	for (size_t i = 0; i < MAX_STALLS && total->stalls[order[i]] > total->samples / 100; i++)
		fprintf(out, "  %6s  %s\n",
			text_share(total->stalls[order[i]], total->samples).text,
			stall_words(order[i]));
}

static void print_mix(FILE *out, const struct gpu_profile *profile)
{
	const struct mix_entry *mix = profile->counts.mix;
	bool is_counted = gpu_has_counts(profile);
	int64_t all = 0;
	for (size_t i = 0; i < GPU_KIND_COUNT; i++)
		all += is_counted ? mix[i].executed : mix[i].instructions;
	if (!all)
		return;
	print_heading(out, "Instructions");
	fprintf(out, " (%s %s)\n ", text_count(all).text,
		is_counted ? "run by warps" : "in the code, however often each runs");
	for (size_t i = 0; i < MAX_MIX; i++) {
		double share =
			(double)(is_counted ? mix[i].executed : mix[i].instructions) / (double)all;
		if (share >= 0.005)
			fprintf(out, "%s %.0f%% %s", i ? "," : "", 100 * share, mix[i].words);
	}
	fputc('\n', out);
}

static struct err *print_accesses(FILE *out, const struct gpu_profile *profile)
{
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "Accesses by threads");
	for (size_t width = 0; width < COUNTS_WIDTHS; width++) {
		char title[16];
		snprintf(title, sizeof(title), "%u-bit", counts_bits(width));
		sheet_column(&sheet, SHEET_NUMBER, title);
	}
	size_t rows = 0;
	for (size_t sort = 0; sort < COUNTS_SORTS; sort++) {
		const struct access_counts *access = &profile->counts.accesses[sort];
		int64_t all = 0;
		for (size_t width = 0; width < COUNTS_WIDTHS; width++)
			all += access->threads[width];
		if (!all)
			continue;
		rows++;
		sheet_cell(&sheet, "%s (%s_inst)", access->words, access->prefix);
		for (size_t width = 0; width < COUNTS_WIDTHS; width++)
			sheet_cell(&sheet, "%s",
				   access->threads[width] ? text_count(access->threads[width]).text
							  : "");
	}
	if (!rows)
		return NULL;
	fputc('\n', out);
	TRY(sheet_print(&sheet, true));
	const int64_t *counts = profile->code.total.counts;
	if (counts[COUNT_SECTORS])
		fprintf(out, "  Global sectors: %s, where %s would do\n",
			text_count(counts[COUNT_SECTORS]).text,
			text_count(counts[COUNT_IDEAL_SECTORS]).text);
	if (counts[COUNT_WAVEFRONTS])
		fprintf(out, "  Shared wavefronts: %s, where %s would do\n",
			text_count(counts[COUNT_WAVEFRONTS]).text,
			text_count(counts[COUNT_IDEAL_WAVEFRONTS]).text);
	return NULL;
}

static struct err *print_metrics(FILE *out, const struct gpu_metrics *metrics)
{
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "Metrics that were asked for");
	sheet_column(&sheet, SHEET_NUMBER, "a launch");
	VEC_FOR(metric, &metrics->all) {
		if (!metric->was_asked_for)
			continue;
		sheet_cell(&sheet, "%s", metric->name);
		sheet_cell(&sheet, "%.*f", metric->value == floor(metric->value) ? 0 : 3,
			   metric->value);
	}
	if (sheet.cells.count == sheet.columns.count)
		return NULL;
	fputc('\n', out);
	return sheet_print(&sheet, true);
}

void kernel_print_gaps(FILE *out, const struct gpu_profile *profile)
{
	const struct model *model = profile->model;
	const struct gpu_cost *total = &profile->code.total;
	bool is_narrowed = model->is_narrowed_in_time || model->pid;
	fputc('\n', out);
	if (is_narrowed && (total->samples || total->counts[COUNT_WARPS]))
		fputs("Note: samples and exact counts are of the whole run; they cannot be "
		      "narrowed.\n",
		      out);
	else if (gpu_has_counts(profile) && profile->counted_launches)
		fprintf(out, "Note: exact counts are summed over %s of the %s %s.\n",
			text_count(profile->counted_launches).text,
			text_count(profile->launches).text,
			text_plural(profile->launches, "launch", "launches"));
	VEC_FOR(gap, &profile->gaps) {
		fputs("Not measured: ", out);
		text_put(out, gap->subject);
		fputs(" (", out);
		text_put(out, gap->reason);
		fputs(*gap->remedy ? "; " : "", out);
		text_put(out, gap->remedy);
		fputs(")\n", out);
	}
}

static void print_next(FILE *out, const struct gpu_profile *profile, bool names_file)
{
	const char *name = model_text(profile->model, profile->kernel->name);
	if (!profile->code.instructions.count || text_width(name) > NAME_WIDTH)
		return;
	fputs("Next: warpline annotate ", out);
	if (names_file) {
		text_put_word(out, profile->model->path);
		fputc(' ', out);
	}
	text_put_word(out, name);
	fputc('\n', out);
}

struct err *kernel_page_print(FILE *out, const struct gpu_profile *profile, bool names_file)
{
	kernel_print_title(out, profile);
	if (profile->limit.kind || !profile->code.is_ptx)
		print_limit(out, &profile->limit, gpu_has_samples(profile));
	print_findings(out, profile);
	print_launch(out, profile);
	print_stalls(out, &profile->code.total);
	print_throughput(out, &profile->metrics);
	kernel_roofline_print(out, &profile->roofline);
	print_mix(out, profile);
	TRY(print_accesses(out, profile));
	TRY(print_metrics(out, &profile->metrics));
	kernel_print_gaps(out, profile);
	print_next(out, profile, names_file);
	return NULL;
}
