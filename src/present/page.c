#include "present/page.h"

#include <inttypes.h>

#include "analysis/python.h"
#include "base/io.h"
#include "format/keys.h"
#include "present/counts.h"
#include "present/mix.h"
#include "present/parallel/job_page.h"
#include "present/path_tables.h"
#include "present/regions.h"
#include "present/runs.h"
#include "present/sampled_events.h"
#include "present/traced.h"
#include "present/waits.h"

enum { MAX_FINDINGS = 5, MAX_REMARKS = 8, COMMAND_WIDTH = 60 };

static void print_heading(FILE *out, const char *heading, const char *aside)
{
	fprintf(out, "\n%s%s%s%s\n", text_ink(out, INK_BOLD), heading, text_ink(out, INK_PLAIN),
		aside);
}

static struct err *print_command(FILE *out, const struct summary *summary)
{
	AUTO(vec_deinit) VEC(char) line = { 0 };
	VEC_FOR(argument, &summary->arguments) {
		const char *word = line.count ? *argument : io_base_name(*argument);
		TRY(vec_append(&line, " ", line.count > 0));
		TRY(vec_append(&line, word, strlen(word)));
	}
	const struct fact_row *attached = model_fact(summary->model, FACT_ATTACHED);
	const char *system = line.count ? ", and the whole system" : "The whole system";
	if (attached && !attached->number)
		TRY(vec_append(&line, system, strlen(system)));
	TRY(vec_push(&line, 0));
	fputs(text_ink(out, INK_BOLD), out);
	text_put_fitted(out, line.items, MIN(text_width(line.items), COMMAND_WIDTH));
	fprintf(out, "%s%s", text_ink(out, INK_PLAIN), line.count > 1 ? "    " : "");
	return NULL;
}

static struct err *print_title(FILE *out, const struct summary *summary,
			       const struct page_options *options)
{
	const struct model *model = summary->model;
	TRY(print_command(out, summary));
	if (!summary->counts.lead && (model->is_narrowed_in_time || model->pid))
		fprintf(out, "%s of ", text_duration(summary->split.wall_ns).text);
	fprintf(out, "%s    ",
		model_fact(model, FACT_SIMULATOR) ? "simulated"
		: model_is_emulated(model)	  ? "emulated"
		: summary->counts.lead		  ? "counted"
						  : text_duration(model->wall_ns).text);
	if (summary->job)
		job_print_size(out, summary);
	else if (model->pid)
		fprintf(out, "pid %" PRId64, model->pid);
	else if (model_fact(model, FACT_IMPORT_NO_TASKS))
		text_put(out, model_fact_text(model, FACT_IMPORT_FORMAT));
	else
		fprintf(out, "%s %s", text_count(summary->process_count).text,
			text_plural(summary->process_count, "process", "processes"));
	if (!summary->job && !model_fact(model, FACT_IMPORT_NO_TASKS))
		fprintf(out, ", %s %s", text_count(summary->thread_count).text,
			text_plural(summary->thread_count, "thread", "threads"));
	if (summary->gpus.count) {
		fputs(", ", out);
		if (summary->gpus.count > 1)
			fprintf(out, "%zu GPUs, the first ", summary->gpus.count);
		text_put(out, summary->gpus.items[0]);
	}
	fputs(options->is_new ? "    saved as " : "    ", out);
	text_put(out, model->path);
	fputc('\n', out);

	if (model->is_growing)
		fputs("The recorder is still running; this is what it has written so far.\n", out);
	else if (!model->is_complete)
		fprintf(out,
			"%sThis recording is incomplete:%s the recorder was killed, the disk "
			"filled, or the file was cut.\n",
			text_ink(out, INK_HOT), text_ink(out, INK_PLAIN));
	if (model->kept_from_ns)
		fprintf(out,
			"The first %s were dropped (--keep-last); all below is of the last %s.\n",
			text_duration(model->kept_from_ns).text,
			text_duration(model->wall_ns - model->kept_from_ns).text);
	if (model_fact(model, FACT_SIGNAL)) {
		fprintf(out, "The command was ended by signal %" PRId64 " (",
			model_fact_number(model, FACT_SIGNAL));
		text_put(out, model_fact_text(model, FACT_SIGNAL));
		fputs(").\n", out);
	} else if (model_fact_number(model, FACT_EXIT_CODE)) {
		fprintf(out, "The command exited with status %" PRId64 ".\n",
			model_fact_number(model, FACT_EXIT_CODE));
	}
	return NULL;
}

const char *page_activity_title(const struct summary *summary, enum activity activity)
{
	static const char *const titles[ACTIVITY_COUNT] = {
		[ACTIVITY_KERNELS] = "GPU kernels",
		[ACTIVITY_COPIES] = "Copies",
		[ACTIVITY_DRIVER] = "CUDA calls",
		[ACTIVITY_COMPUTE] = "CPU compute",
		[ACTIVITY_SYSTEM] = "Operating system",
		[ACTIVITY_NOT_SAMPLED] = "CPU, not sampled",
		[ACTIVITY_WAITING] = "Waiting",
		[ACTIVITY_REPLAYS] = "Warpline's replays",
		[ACTIVITY_MPI] = "MPI calls",
		[ACTIVITY_MPI_WAITING] = "MPI, waiting",
		[ACTIVITY_IO] = "I/O",
		[ACTIVITY_START_UP] = "Start-up and end",
	};
	if (activity == ACTIVITY_WAITING && summary_has_ranks(summary))
		return model_lacks_cpu_time(summary->model) ? "Outside MPI" : "Off the CPU";
	if (activity == ACTIVITY_KERNELS && summary->lacks_gpu)
		return "OpenCL kernels";
	if (activity == ACTIVITY_DRIVER && summary->uses_opencl)
		return summary->uses_cuda ? "CUDA and OpenCL" : "OpenCL calls";
	bool is_sampled = model_fact(summary->model, FACT_SAMPLER) || summary->weights.all_cpu_ns;
	return activity == ACTIVITY_WAITING && !is_sampled ? "Not measured" : titles[activity];
}

static void print_split(FILE *out, const struct summary *summary)
{
	const struct split *split = &summary->split;
	if (split->wall_ns <= 0 || summary->counts.lead)
		return;
	print_heading(out, "Where the time went",
		      summary_has_ranks(summary) && !summary->model->pid ? " (for the mean rank)"
		      : split->follows_path ? " (along the critical path)"
					    : "");
	for (unsigned shown = 0;;) {
		int most = -1;
		for (int i = 0; i < ACTIVITY_COUNT; i++)
			if (!(shown >> i & 1) &&
			    (most < 0 || split->parts_ns[i] > split->parts_ns[most]))
				most = i;
		if (most < 0 || split->parts_ns[most] <= 0)
			return;
		shown |= 1u << most;
		/* The GPU's part is shown however small it is: that is an answer too. */
		if (most > ACTIVITY_COPIES && split->parts_ns[most] < split->wall_ns / 200)
			continue;
		fprintf(out, "  %-18s", page_activity_title(summary, most));
		text_put_bar(out, (double)split->parts_ns[most] / (double)split->wall_ns);
		struct brief time = text_duration(split->parts_ns[most]);
		fprintf(out, " %6s  %*s%s\n",
			text_share(split->parts_ns[most], split->wall_ns).text,
			MAX(7 - text_width(time.text), 0), "", time.text);
		if (most == ACTIVITY_WAITING)
			waits_print_stalls(out, summary);
	}
}

static void print_findings(FILE *out, const struct summary *summary)
{
	bool is_timed = !model_is_emulated(summary->model);
	if (!summary->findings.count && (summary->split.wall_ns > 0 || !is_timed) &&
	    !summary->counts.lead)
		print_heading(out, "What to fix first", ": nothing significant");
	if (!summary->findings.count)
		return;
	print_heading(out, "What to fix first",
		      is_timed ? " (with the time that each could save)" : "");
	AUTO(arena_deinit) struct arena arena = { 0 };
	for (size_t i = 0; i < MIN(summary->findings.count, MAX_FINDINGS); i++) {
		const struct finding *finding = &summary->findings.items[i];
		fprintf(out, "  %zu. ", i + 1);
		if (is_timed)
			fprintf(out, "%s%s %s%s  ", text_ink(out, INK_HOT),
				finding->gain_is_bound ? "up to" : "about",
				text_duration(finding->gain_ns).text, text_ink(out, INK_PLAIN));
		text_put_fitted(out, finding->title, MIN(text_width(finding->title), 120));
		if (finding->place.file) {
			fputs("  ", out);
			text_put(out, table_place(&arena, summary->model, &finding->place));
		}
		fprintf(out, "\n     %s", text_ink(out, INK_FAINT));
		text_put(out, finding->advice);
		fprintf(out, "%s\n", text_ink(out, INK_PLAIN));
	}
}

static struct err *print_tables(FILE *out, const struct summary *summary, size_t limit)
{
	char heading[96];
	snprintf(heading, sizeof(heading), "Hottest code%s (%s of CPU time%s)",
		 summary->job ? " outside MPI" : "",
		 text_duration(summary->weights.all_cpu_ns).text, summary->job ? " with it" : "");
	const struct {
		bool has_rows;
		struct table_options options;
	} tables[] = {
		{ summary->kernels.count > 0, { BY_KERNEL, limit, .heading = "Hottest kernels" } },
		{ summary->copies.count > 0, { BY_COPY, limit, .heading = "Copies" } },
		{ python_matters(summary),
		  { BY_PYTHON, limit, .heading = "Hottest Python lines (with their libraries)" } },
		{ summary->weights.all_cpu_ns > 0, { BY_FUNCTION, limit, .heading = heading } },
	};
	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		if (!tables[i].has_rows)
			continue;
		fputc('\n', out);
		TRY(table_print(out, summary, &tables[i].options));
	}
	return NULL;
}

static void print_gaps(FILE *out, const struct summary *summary)
{
	fputc('\n', out);
	VEC_FOR(loss, &summary->losses) {
		fprintf(out, "%sLost:%s %s ", text_ink(out, INK_HOT), text_ink(out, INK_PLAIN),
			text_count(loss->count).text);
		text_put(out, loss->what);
		fputs(" (", out);
		text_put(out, loss->reason);
		fputs(")\n", out);
	}
	for (size_t i = 0; i < MIN(summary->remarks.count, MAX_REMARKS); i++)
		page_print_remark(out, &summary->remarks.items[i]);
	if (summary->remarks.count > MAX_REMARKS)
		fprintf(out, "… and %zu more notes, in `warpline report --json`\n",
			summary->remarks.count - MAX_REMARKS);
}

void page_print_remark(FILE *out, const struct remark *remark)
{
	fputs(remark->kind == NOTE_METHOD ? "Note: " : "Not measured: ", out);
	text_put(out, remark->subject);
	fputs(" (", out);
	text_put(out, remark->reason);
	fputs(*remark->remedy ? "; " : "", out);
	text_put(out, remark->remedy);
	fputs(")\n", out);
}

static void print_command_start(FILE *out, const char *command, const struct summary *summary,
				const struct page_options *options)
{
	fprintf(out, "warpline %s ", command);
	if (options->names_file) {
		text_put_word(out, summary->model->path);
		fputc(' ', out);
	}
}

/* The hottest function with source lines and a real share, else the hottest; NULL if there is none.
 */
static const char *worth_annotating(const struct summary *summary)
{
	const char *hottest = NULL;
	VEC_FOR(row, summary_functions(summary)) {
		const char *name = model_function_name(summary->model, row->routine);
		int64_t module = model_function(summary->model, row->routine)->module;
		if (model_module(summary->model, module)->kind == MODULE_KERNEL)
			continue;
		if (!row->self_ns || *name == '[' || *name == '-' || strlen(name) > 100 ||
		    stack_module_is_mpi(summary->model, module) ||
		    stack_module_is_agent(summary->model, module))
			continue;
		if (row->file && row->self_ns >= summary_weights(summary)->all_cpu_ns / 20)
			return name;
		hottest = hottest ? hottest : name;
	}
	return hottest;
}

static void print_next(FILE *out, const struct summary *summary, const struct page_options *options)
{
	const struct model *model = summary->model;
	const char *name = worth_annotating(summary);
	fputs("Next: ", out);
	const char *kernel =
		summary->kernels.count ? model_text(model, summary->kernels.items->name) : "";
	if (!summary->uses_opencl && *kernel && *kernel != '-' && strlen(kernel) <= 100) {
		print_command_start(out, "kernel", summary, options);
		text_put_word(out, kernel);
		fputs("  |  ", out);
	}
	if (name) {
		print_command_start(out, "annotate", summary, options);
		text_put_word(out, name);
		fputs("  |  ", out);
	}
	if (!summary->kernels.count && !summary->counts.lead && model_lacks_cpu_time(model)) {
		print_command_start(out, "view", summary, options);
		fputc('\n', out);
		return;
	}
	print_command_start(out, "report", summary, options);
	fprintf(out, "--by %s\n",
		summary->job		 ? "rank"
		: summary->kernels.count ? "kernel"
					 : "caller");
}

struct err *page_print(FILE *out, const struct summary *summary, const struct page_options *options)
{
	TRY(print_title(out, summary, options));
	runs_print(out, summary->model);
	job_print_verdict(out, summary);
	print_split(out, summary);
	waits_print_resources(out, summary);
	print_findings(out, summary);
	TRY(path_print_sections(out, summary));
	TRY(job_print_sections(out, summary, options->limit));
	TRY(regions_print_sections(out, summary, options->limit));
	TRY(print_tables(out, summary, options->limit));
	TRY(waits_print_sections(out, summary, options->limit));
	TRY(counts_print_sections(out, summary, options->limit));
	TRY(sampled_events_print(out, summary));
	TRY(traced_print(out, summary, options->limit));
	if (!summary->job)
		TRY(mix_print_section(out, summary));
	print_gaps(out, summary);
	print_next(out, summary, options);
	return NULL;
}
