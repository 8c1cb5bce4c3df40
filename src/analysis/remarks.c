/* What the reader must know to trust the numbers: the gaps in a recording, and its methods. */
#include <inttypes.h>

#include "analysis/python.h"
#include "analysis/summary.h"
#include "format/keys.h"
#include "format/openmp_messages.h"

enum { NAMED_SURVIVORS = 5, FEW_SAMPLES = 100, OWN_COST_PERCENT = 3 };

static struct err *add(struct summary *summary, enum note_kind kind, const char *subject,
		       const char *reason, const char *remedy)
{
	if (!subject || !reason)
		return err_no_memory();
	return vec_push(&summary->remarks, (struct remark){ kind, subject, reason, remedy });
}

static bool is_other_process(const struct model *model, int64_t process)
{
	return process && !model_selects(model, &model->processes.items[process]);
}

static struct err *add_recorded(struct summary *summary)
{
	const struct model *model = summary->model;
	AUTO(map_deinit) struct map seen = { 0 };
	VEC_FOR(note, &model->notes) {
		uint64_t key = map_key_pair(note->subject, note->reason);
		if (map_get(&seen, key) || is_other_process(model, note->process))
			continue;
		TRY(map_put(&seen, key, 1));
		TRY(add(summary, note->kind == NOTE_METHOD ? NOTE_METHOD : NOTE_NOT_MEASURED,
			model_text(model, note->subject), model_text(model, note->reason),
			model_text(model, note->remedy)));
	}
	return NULL;
}

static struct err *add_losses(struct summary *summary)
{
	const struct model *model = summary->model;
	AUTO(map_deinit) struct map positions = { 0 };
	VEC_FOR(row, &model->losses) {
		uint64_t key = map_key_pair(row->what, row->reason);
		if (!map_get(&positions, key)) {
			TRY(vec_push(&summary->losses,
				     (struct loss){ model_text(model, row->what),
						    model_text(model, row->reason), 0 }));
			TRY(map_put(&positions, key, summary->losses.count));
		}
		summary->losses.items[map_get(&positions, key) - 1].count += row->count;
	}
	return NULL;
}

static struct err *add_survivors(struct summary *summary)
{
	const struct model *model = summary->model;
	const char *names = "";
	int64_t count = 0;
	VEC_FOR(process, &model->processes) {
		if (!process->outlived || ++count > NAMED_SURVIVORS || !names)
			continue;
		names = arena_printf(&summary->arena, "%s%s%s (pid %" PRId64 ")", names,
				     *names ? ", " : "", model_text(model, process->name),
				     process->pid);
	}
	if (names && count > NAMED_SURVIVORS)
		names = arena_printf(&summary->arena, "%s and %" PRId64 " more", names,
				     count - NAMED_SURVIVORS);
	if (!count)
		return NULL;
	return add(summary, NOTE_NOT_MEASURED,
		   names ? arena_printf(&summary->arena, "the rest of %s", names) : NULL,
		   "still running when the command ended",
		   "make the command wait for its children");
}

static double percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static struct err *add_sampling(struct summary *summary)
{
	const struct model *model = summary->model;
	const struct weights *weights = &summary->weights;
	struct arena *arena = &summary->arena;
	const char *sampler = model_fact_text(model, FACT_SAMPLER);
	if (!*sampler)
		return NULL;
	bool is_agent = strcmp(sampler, SAMPLER_AGENT) == 0;

	if (percent(weights->cut_stacks, weights->samples) >= 0.5)
		TRY(add(summary, NOTE_NOT_MEASURED,
			arena_printf(arena, "the outer callers in %.1f%% of samples",
				     percent(weights->cut_stacks, weights->samples)),
			"their stacks are marked \"" MARKER_CUT_PREFIX "…]\", with the cause",
			is_agent || weights->too_deep_stacks * 2 < weights->cut_stacks
				? ""
				: "--sampler=agent has no limit on depth"));
	const struct fact_row *kernel = model_fact(model, FACT_KERNEL_SAMPLED);
	if (kernel && !kernel->number && percent(weights->kernel_ns, weights->all_cpu_ns) >= 1)
		TRY(add(summary, NOTE_NOT_MEASURED, "the callers of " MARKER_KERNEL,
			"without privilege, its time is inferred from the gaps between samples",
			"`sysctl kernel.perf_event_paranoid=1` shows them"));
	if (percent(weights->not_sampled_ns, weights->all_cpu_ns) >= 5 &&
	    weights->samples >= FEW_SAMPLES)
		TRY(add(summary, NOTE_NOT_MEASURED, "the code behind " MARKER_NOT_SAMPLED,
			"CPU time between a thread's last sample and its end, or while sampling "
			"was held up",
			is_agent ? "" : "for short processes, raise -F"));
	if ((is_agent || python_matters(summary)) && !model_fact(model, FACT_AGENT_PULSES))
		TRY(add(summary, NOTE_METHOD,
			"Work that repeats every few milliseconds or less may be misjudged",
			"the agent samples only at the scheduler's ticks",
			is_agent ? "perf_event has no such bias" : "Linux 5.13 has no such bias"));
	if (weights->samples < FEW_SAMPLES)
		TRY(add(summary, NOTE_METHOD, "CPU shares are rough",
			arena_printf(arena, "only %" PRId64 " sample%s", weights->samples,
				     weights->samples == 1 ? "" : "s"),
			is_agent ? "run longer" : "run longer, or raise -F"));
	return NULL;
}

static struct err *add_generated_code(struct summary *summary)
{
	const struct model *model = summary->model;
	int64_t self_ns = 0;
	VEC_FOR(row, &summary->functions) {
		const struct function_row *function = model_function(model, row->routine);
		if (function->flags & FUNCTION_UNNAMED &&
		    model_module(model, function->module)->kind == MODULE_ANONYMOUS)
			self_ns += row->self_ns;
	}
	if (percent(self_ns, summary->weights.all_cpu_ns) < 5)
		return NULL;
	return add(summary, NOTE_NOT_MEASURED, "the functions in [generated code]",
		   "a JIT compiler made them at run time, and no perf map names them",
		   "run Node with --perf-basic-prof, or Java with -XX:+UnlockDiagnosticVMOptions "
		   "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer");
}

/* The page leaves it out of the hottest code, which is about the program. */
static struct err *add_own_cost(struct summary *summary)
{
	const struct model *model = summary->model;
	int64_t self_ns = 0;
	VEC_FOR(row, &summary->functions)
		if (row->self_ns &&
		    stack_module_is_agent(model, model_function(model, row->routine)->module))
			self_ns += row->self_ns;
	double share = percent(self_ns, summary->weights.all_cpu_ns);
	if (share < OWN_COST_PERCENT || summary->weights.samples < FEW_SAMPLES)
		return NULL;
	return add(summary, NOTE_METHOD,
		   arena_printf(&summary->arena, "Warpline's own code took %.0f%% of the CPU time",
				share),
		   "it records the program's calls from inside",
		   "`warpline report --by function` lists it");
}

static struct err *add_missed_regions(struct summary *summary)
{
	const struct model *model = summary->model;
	if (!summary->regions.were_missed || !model_fact(model, FACT_SAMPLER) ||
	    model_find_text(model, SUBJECT_OPENMP))
		return NULL;
	return add(summary, NOTE_NOT_MEASURED, SUBJECT_OPENMP, "the agent did not see them open",
		   "start the program under Warpline, link its runtime dynamically, and leave "
		   "OMP_TOOL unset");
}

struct err *summary_add_remarks(struct summary *summary)
{
	TRY(add_missed_regions(summary));
	TRY(add_recorded(summary));
	TRY(add_losses(summary));
	TRY(add_survivors(summary));
	TRY(add_generated_code(summary));
	TRY(add_own_cost(summary));
	TRY(python_add_remark(summary));
	return add_sampling(summary);
}
