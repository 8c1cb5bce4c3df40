#include "present/page_json.h"

#include "analysis/python.h"
#include "format/keys.h"
#include "present/counts.h"
#include "present/mix.h"
#include "present/page.h"
#include "present/parallel/job_json.h"
#include "present/regions.h"
#include "present/runs.h"
#include "present/sampled_events.h"
#include "present/traced.h"
#include "present/waits.h"

static json_t *texts_json(const char *const *texts, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++)
		json_push(&array, *texts[i] ? text_json(texts[i]) : json_string(""));
	return array;
}

static json_t *fact_json(const struct model *model, const char *key)
{
	return model_fact(model, key) ? json_integer(model_fact_number(model, key)) : json_null();
}

static json_t *split_json(const struct summary *summary)
{
	static const char *const kinds[ACTIVITY_COUNT] = {
		[ACTIVITY_KERNELS] = "gpu_kernels",
		[ACTIVITY_COPIES] = "copies",
		[ACTIVITY_DRIVER] = "cuda_calls",
		[ACTIVITY_COMPUTE] = "cpu_compute",
		[ACTIVITY_SYSTEM] = "system",
		[ACTIVITY_NOT_SAMPLED] = "not_sampled",
		[ACTIVITY_WAITING] = "waiting",
		[ACTIVITY_REPLAYS] = "replays",
		[ACTIVITY_MPI] = "mpi",
		[ACTIVITY_MPI_WAITING] = "mpi_waiting",
		[ACTIVITY_IO] = "io",
		[ACTIVITY_START_UP] = "start_up",
	};
	json_t *array = json_array();
	bool lacks_cpu_time = model_lacks_cpu_time(summary->model);
	for (int i = 0; i < (summary_has_ranks(summary) ? ACTIVITY_COUNT : ACTIVITY_MPI); i++)
		if (i == ACTIVITY_REPLAYS
			    ? summary->split.parts_ns[i] > 0
			    : !lacks_cpu_time || i <= ACTIVITY_DRIVER || i == ACTIVITY_WAITING)
			json_push(&array,
				  json_pack("{ss ss sI}", "kind",
					    lacks_cpu_time && i == ACTIVITY_WAITING ? "not_measured"
					    : i == ACTIVITY_DRIVER && summary->uses_opencl &&
							    !summary->uses_cuda
						    ? "opencl_calls"
						    : kinds[i],
					    "title", page_activity_title(summary, i), "time_ns",
					    (json_int_t)summary->split.parts_ns[i]));
	return array;
}

static json_t *findings_json(const struct summary *summary)
{
	const struct model *model = summary->model;
	json_t *array = json_array();
	VEC_FOR(finding, &summary->findings) {
		bool has_time = finding->time.end_ns > finding->time.start_ns;
		json_push(&array,
			  json_pack("{ss so so so sb so so so so so so}", "kind", finding->kind,
				    "title", text_json(finding->title), "advice",
				    text_json(finding->advice), "gain_ns",
				    json_if(!model_is_emulated(model), finding->gain_ns),
				    "gain_is_bound", finding->gain_is_bound, "function",
				    text_json(model_function_name(model, finding->place.function)),
				    "file", text_json(model_text(model, finding->place.file)),
				    "line", json_unless_zero(finding->place.line), "start_ns",
				    has_time ? json_integer(finding->time.start_ns) : json_null(),
				    "end_ns",
				    has_time ? json_integer(finding->time.end_ns) : json_null(),
				    "rank",
				    finding->delay ? json_if(finding->delay->rank != NO_RANK,
							     finding->delay->rank)
						   : json_null()));
	}
	return array;
}

static json_t *remarks_json(const struct summary *summary)
{
	json_t *array = json_array();
	VEC_FOR(remark, &summary->remarks)
		json_push(&array, json_pack("{ss so so so}", "kind",
					    remark->kind == NOTE_METHOD ? "method" : "not_measured",
					    "subject", text_json(remark->subject), "reason",
					    text_json(remark->reason), "remedy",
					    text_json(remark->remedy)));
	return array;
}

static json_t *losses_json(const struct summary *summary)
{
	json_t *array = json_array();
	VEC_FOR(loss, &summary->losses)
		json_push(&array,
			  json_pack("{so so sI}", "what", text_json(loss->what), "reason",
				    text_json(loss->reason), "count", (json_int_t)loss->count));
	return array;
}

static json_t *cpu_json(const struct summary *summary)
{
	const struct model *model = summary->model;
	const struct weights *weights = &summary->weights;
	if (model_lacks_cpu_time(model))
		return json_pack("{sn sn sn si si sn sn sn}", "model", "sampler", "frequency_hz",
				 "samples", 0, "cut_stacks", 0, "cpu_ns", "kernel_ns",
				 "not_sampled_ns");
	return json_pack("{so so so sI sI sI sI sI}", "model",
			 text_json(model_fact_text(model, FACT_CPU_MODEL)), "sampler",
			 text_json(model_fact_text(model, FACT_SAMPLER)), "frequency_hz",
			 fact_json(model, FACT_SAMPLER), "samples", (json_int_t)weights->samples,
			 "cut_stacks", (json_int_t)weights->cut_stacks, "cpu_ns",
			 (json_int_t)weights->all_cpu_ns, "kernel_ns",
			 (json_int_t)weights->kernel_ns, "not_sampled_ns",
			 (json_int_t)weights->not_sampled_ns);
}

struct err *page_json(const struct summary *summary, const struct table_options *options,
		      json_t **document_out)
{
	const struct model *model = summary->model;
	json_auto_t *document = json_pack(
		"{so so sb sb sI sI sI sI so so sI sI so so so so so so ss}", "file",
		text_json(model->path), "command",
		texts_json(summary->arguments.items, summary->arguments.count), "complete",
		model->is_complete, "running", model->is_growing, "dropped_ns",
		(json_int_t)model->kept_from_ns, "lost_events", (json_int_t)model->lost_events,
		"wall_ns", (json_int_t)summary->split.wall_ns, "run_ns", (json_int_t)model->wall_ns,
		"exit_code", fact_json(model, FACT_EXIT_CODE), "signal",
		fact_json(model, FACT_SIGNAL), "process_count", (json_int_t)summary->process_count,
		"thread_count", (json_int_t)summary->thread_count, "gpus",
		texts_json(summary->gpus.items, summary->gpus.count), "cpu", cpu_json(summary),
		"split", split_json(summary), "findings", findings_json(summary), "notes",
		remarks_json(summary), "losses", losses_json(summary), "split_basis",
		summary->split.follows_path  ? "critical_path"
		: summary_has_ranks(summary) ? "mean_rank"
					     : "priority");

	static const char *const keys[] = {
		[BY_FUNCTION] = "functions",
		[BY_LINE] = "lines",
		[BY_CALLER] = "callers",
		[BY_THREAD] = "threads",
		[BY_PROCESS] = "processes",
		[BY_KERNEL] = "kernels",
		[BY_COPY] = "copies",
		[BY_PYTHON] = "python_lines",
		[BY_REGION] = "regions",
		[BY_NCCL] = "nccl_calls",
		[BY_RANK] = "ranks",
		[BY_MPI_CALL] = "mpi_calls",
		[BY_MPI_WAIT] = "mpi_waits",
		[BY_MPI_PEER] = "mpi_peers",
		[BY_MPI_SIZE] = "mpi_sizes",
		[BY_WAIT] = "waits",
		[BY_FILE] = "files",
		[BY_HEAP] = "heap",
		[BY_PATH] = "critical_path",
		[BY_PATH_LINE] = "critical_lines",
		[BY_PATH_KERNEL] = "critical_kernels",
		[BY_GAP] = "gpu_gaps",
	};
	for (enum grouping by = BY_FUNCTION; by < COUNT_OF(keys); by++) {
		bool is_usual = by == BY_FUNCTION || by == BY_KERNEL || by == BY_COPY ||
				grouping_is_region(by) ||
				(by == BY_PYTHON && python_matters(summary)) ||
				(by == BY_PATH && summary_has_path(summary)) ||
				(by == BY_GAP && summary->critical && summary->gpus.count);
		if (by != options->by && !is_usual)
			continue;
		struct table_options table = *options;
		table.by = by;
		json_t *rows = NULL;
		TRY(table_json(summary, &table, &rows));
		if (json_object_set_new(document, keys[by], rows) < 0)
			return err_no_memory();
	}
	if (model_is_emulated(model) && json_object_set_new(document, "emulated", json_true()) < 0)
		return err_no_memory();
	TRY(runs_add_json(model, document));
	TRY(counts_add_json(summary, document));
	TRY(sampled_events_add_json(summary, document));
	TRY(traced_add_json(summary, document));
	TRY(mix_add_json(summary, document));
	TRY(waits_add_json(document, summary));
	if (summary->job &&
	    json_object_set_new(document, "mpi", job_json(summary->job, options->limit)) < 0)
		return err_no_memory();
	TRY(regions_add_json(summary, document));
	*document_out = TAKE(document);
	return NULL;
}
