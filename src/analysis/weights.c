#include "analysis/weights.h"

#include "base/mem.h"
#include "model/scan.h"

static struct err *sum_samples(struct model *model, const struct stack_traits *traits,
			       struct weights *weights)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct stack_traits *stack = &traits[sample->stack];
		weights->cpu_ns[stack_shown(traits, sample->stack)] += sample->weight_ns;
		weights->all_cpu_ns += sample->weight_ns;
		weights->samples += stack->has_code;
		weights->cut_stacks += stack->has_code && stack->is_cut;
		weights->too_deep_stacks += stack->has_code && stack->is_too_deep;
		weights->kernel_ns += stack->is_in_kernel ? sample->weight_ns : 0;
		weights->not_sampled_ns += stack->is_not_sampled ? sample->weight_ns : 0;
	}
	return TAKE(scan.err);
}

struct err *weights_sum(struct model *model, const struct stack_traits *traits,
			struct weights *weights_out)
{
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(weights_deinit)
	struct weights weights = { .cpu_ns = mem_alloc(count, sizeof(int64_t)),
				   .gpu_ns = mem_alloc(count, sizeof(int64_t)) };
	if (!weights.cpu_ns || !weights.gpu_ns)
		return err_no_memory();
	TRY(sum_samples(model, traits, &weights));
	*weights_out = weights;
	weights = (struct weights){ 0 };
	return NULL;
}

void weights_deinit(struct weights *weights)
{
	mem_free(TAKE(weights->cpu_ns));
	mem_free(TAKE(weights->gpu_ns));
}

static int compare_uses(const void *left, const void *right)
{
	const struct thread_use *a = left, *b = right;
	return a->cpu_ns != b->cpu_ns ? COMPARE(b->cpu_ns, a->cpu_ns)
				      : COMPARE(a->thread, b->thread);
}

struct err *weights_by_thread(struct model *model, struct thread_uses *uses)
{
	uses->count = 0;
	TRY(vec_resize(uses, model->threads.count));
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct track_row *track = model_track(model, sample->track);
		const struct thread_info *thread = model_thread(model, track->process, track->tid);
		if (thread)
			uses->items[thread - model->threads.items].cpu_ns += sample->weight_ns;
	}
	TRY(TAKE(scan.err));

	uses->count = 0;
	VEC_FOR(thread, &model->threads) {
		struct thread_use use = uses->items[thread - model->threads.items];
		use.thread = thread;
		use.alive_ns =
			intervals_overlap_ns(&model->window, thread->start_ns, thread->end_ns);
		bool is_chosen = model_selects(model, &model->processes.items[thread->process]);
		if (is_chosen && (use.alive_ns || use.cpu_ns || !model->is_narrowed_in_time))
			uses->items[uses->count++] = use;
	}
	vec_sort(uses, compare_uses);
	return NULL;
}

struct err *weights_by_process(struct model *model, struct thread_uses *uses)
{
	TRY(weights_by_thread(model, uses));
	AUTO(map_deinit) struct map firsts = { 0 };
	size_t kept = 0;
	VEC_FOR(use, uses) {
		const struct process_info *process = &model->processes.items[use->thread->process];
		struct thread_use *first = map_get_pointer(&firsts, use->thread->process);
		if (first) {
			first->cpu_ns += use->cpu_ns;
			continue;
		}
		first = &uses->items[kept++];
		*first = *use;
		first->alive_ns =
			intervals_overlap_ns(&model->window, process->start_ns, process->end_ns);
		TRY(map_put_pointer(&firsts, first->thread->process, first));
	}
	uses->count = kept;
	vec_sort(uses, compare_uses);
	return NULL;
}
