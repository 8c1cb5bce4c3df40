#include "analysis/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/findings.h"
#include "analysis/gpu/launches.h"
#include "analysis/graph/critical.h"
#include "analysis/parallel/job.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/region_keys.h"

static bool is_selected(const struct model *model, const struct process_info *process,
			int64_t start_ns, int64_t end_ns)
{
	return model_selects(model, process) &&
	       (!model->is_narrowed_in_time ||
		intervals_overlap_ns(&model->window, start_ns, end_ns + 1));
}

/* An image that `exec` began is the same process, and its first thread the same thread. */
static struct err *count_tasks(struct summary *summary)
{
	const struct model *model = summary->model;
	AUTO(map_deinit) struct map seen = { 0 };
	for (size_t id = 1; id < model->processes.count; id++) {
		const struct process_info *process = &model->processes.items[id];
		if (!is_selected(model, process, process->start_ns, process->end_ns))
			continue;
		uint64_t key = map_key_pair(process->host, process->pid);
		summary->process_count += !process->exec_count || !map_get(&seen, key);
		TRY(map_put(&seen, key, 1));
	}
	/* A foreign trace need not have a thread whose id is its process's. */
	bool is_imported = model_fact(model, FACT_IMPORT_FORMAT) != NULL;
	summary->thread_count = is_imported ? 0 : summary->process_count;
	VEC_FOR(thread, &model->threads) {
		const struct process_info *process = &model->processes.items[thread->process];
		if ((is_imported || thread->tid != process->pid) &&
		    is_selected(model, process, thread->start_ns, thread->end_ns))
			summary->thread_count +=
				1 + (model->is_narrowed_in_time ? 0 : thread->rebirths);
	}
	return NULL;
}

static struct err *list_arguments(struct summary *summary)
{
	const struct model *model = summary->model;
	int64_t key = model_find_text(model, FACT_ARGUMENT);
	VEC_FOR(fact, &model->facts)
		if (key && fact->key == key)
			TRY(vec_push(&summary->arguments, model_text(model, fact->text)));
	return NULL;
}

static struct err *list_gpus(struct summary *summary)
{
	const struct model *model = summary->model;
	AUTO(map_deinit) struct map seen = { 0 };
	for (uint32_t id = 1; id <= model_count(model, TABLE_TRACKS); id++) {
		const struct track_row *track = model_track(model, id);
		uint64_t device = map_key_pair(model_track_process(model, id)->host, track->device);
		if (track->kind != TRACK_STREAM || !track->device || map_get(&seen, device))
			continue;
		TRY(map_put(&seen, device, 1));
		char key[48];
		snprintf(key, sizeof(key), FACT_GPU "%" PRId64 ".name", track->device - 1);
		const char *name = model_fact_text(model, key);
		TRY(vec_push(&summary->gpus, *name ? name : "GPU"));
	}
	return NULL;
}

bool summary_has_ranks(const struct summary *summary)
{
	return summary->job && summary->job->counted;
}

/* The path leads through other processes, so it says nothing about one of them. */
bool summary_has_path(const struct summary *summary)
{
	return summary->critical && critical_is_known(summary->model) && !summary->model->pid;
}

struct err *summary_need_graph(struct summary *summary)
{
	if (summary->counts.lead || model_is_emulated(summary->model))
		return err_new(ERR_NOT_FOUND, "%s has only counts, and no times",
			       summary->model->path);
	return summary->critical
		       ? NULL
		       : critical_new(summary->model, summary->traits, &summary->critical);
}

static struct err *make_graph(struct summary *summary)
{
	struct model *model = summary->model;
	if (model_is_counted(model) || model_is_emulated(model) ||
	    (!critical_is_known(model) && !summary->gpus.count))
		return NULL;
	if (graph_count_events(model) <= GRAPH_PAGE_EVENTS)
		return summary_need_graph(summary);
	return vec_push(&summary->remarks,
			(struct remark){
				NOTE_NOT_MEASURED,
				"the critical path, and the findings that need it",
				"the recording has over 4 million samples and spans",
				"`warpline report --by path` and `whatif` take up to 50 million" });
}

static struct err *make_split(struct summary *summary)
{
	struct model *model = summary->model;
	TRY(job_make(summary));
	TRY(make_graph(summary));
	AUTO(work_summer_deinit)
	struct work_summer work = { model, summary->traits, &summary->weights,
				    .has_replays = gpu_has_replays(model) };
	/* Of a job, only the findings about GPUs need the time at which any rank was busy. */
	if (!summary_has_ranks(summary) || summary->gpus.count)
		TRY(split_make(model, summary->traits, &model->window, &work, &summary->split));
	else
		TRY(work_summer_add_all(&work));
	TRY(work_summer_finish(&work, &summary->kernels, &summary->copies));
	if (summary_has_ranks(summary))
		job_split(summary->job, &summary->split);
	else if (summary_has_path(summary))
		TRY(split_follow_path(summary->critical, &summary->split));
	return NULL;
}

static void describe_devices(struct summary *summary)
{
	const struct model *model = summary->model;
	bool has_gpu = false;
	for (uint32_t id = 1; id <= model_count(model, TABLE_TRACKS); id++) {
		const struct track_row *track = model_track(model, id);
		const char *name = model_text(model, track->name);
		if (track->kind == TRACK_CALLS) {
			summary->uses_opencl |= strcmp(name, RUNTIME_OPENCL) == 0;
			summary->uses_cuda |= strcmp(name, "CUDA") == 0;
		} else if (track->kind == TRACK_STREAM && !has_gpu) {
			char key[48];
			snprintf(key, sizeof(key), FACT_GPU "%" PRId64 "." FACT_GPU_TYPE,
				 track->device - 1);
			const char *type = model_fact_text(model, key);
			has_gpu = !*type || strcmp(type, "gpu") == 0;
			summary->lacks_gpu = !has_gpu;
		}
	}
}

struct err *summary_make(struct model *model, bool folds_inlined, struct summary *summary)
{
	*summary = (struct summary){ .model = model };
	TRY(stack_traits_new(model, &summary->traits));
	TRY(weights_sum(model, summary->traits, &summary->weights));
	TRY(mixer_init(&summary->mixer, model));
	TRY(list_gpus(summary));
	TRY(make_split(summary));
	TRY(waiting_load(model, summary->traits, &summary->waiting));
	TRY(waiting_explain(model, summary->traits, &summary->split, &summary->waiting));
	TRY(resources_sum(model, &summary->resources));
	TRY(tally_make(model, &summary->weights, TALLY_FUNCTION, folds_inlined,
		       &summary->functions));
	TRY(event_sums_make(model, &summary->events));
	TRY(regions_make(model, summary->traits, &summary->regions));
	TRY(count_tasks(summary));
	TRY(list_arguments(summary));
	if (summary->job)
		TRY(job_add_remarks(summary));
	describe_devices(summary);
	TRY(summary_add_remarks(summary));
	if (model_is_counted(model))
		return counts_make(model, &summary->events, NULL, folds_inlined, &summary->counts);
	return model_is_emulated(model) ? find_emulated_faults(summary) : findings_make(summary);
}

struct err *summary_choose_event(struct summary *summary, const char *name)
{
	if (name && !summary->counts.lead && summary->events.count)
		return counts_find_event(summary->model, &summary->events, name, &summary->order);
	if (name && !summary->counts.lead)
		return err_new(ERR_USAGE, "--event needs events, as from `record -e`; %s has times",
			       summary->model->path);
	return name ? counts_make(summary->model, &summary->events, name,
				  summary->counts.folds_inlined, &summary->counts)
		    : NULL;
}

void summary_deinit(struct summary *summary)
{
	void *vectors[] = { &summary->functions, &summary->kernels, &summary->copies,
			    &summary->findings,	 &summary->remarks, &summary->losses,
			    &summary->arguments, &summary->gpus };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	job_free(TAKE(summary->job));
	mem_free(TAKE(summary->traits));
	weights_deinit(&summary->weights);
	mixer_deinit(&summary->mixer);
	event_sums_deinit(&summary->events);
	counts_deinit(&summary->counts);
	regions_deinit(&summary->regions);
	critical_free(TAKE(summary->critical));
	split_deinit(&summary->split);
	waiting_deinit(&summary->waiting);
	resources_deinit(&summary->resources);
	arena_deinit(&summary->arena);
}
