#include "analysis/gpu/findings/fault.h"

#include "base/mem.h"

static const double LEAST_GAIN = 0.1, MOST_GAIN = 0.99;

static int compare_findings(const void *left, const void *right)
{
	const struct gpu_finding *a = left, *b = right;
	double a_gain = isnan(a->weight) ? 0 : a->weight, b_gain = isnan(b->weight) ? 0 : b->weight;
	return a_gain != b_gain ? COMPARE(b_gain, a_gain) : strcmp(a->kind, b->kind);
}

struct err *fault_find_all(struct gpu_profile *profile)
{
	/* Unoptimized code has most of the other faults, which the real build may not. */
	if (profile->function->flags & FUNCTION_UNOPTIMIZED)
		return fault_debug_build(profile);
	TRY(fault_uncoalesced(profile));
	TRY(fault_narrow_loads(profile));
	TRY(fault_bank_conflicts(profile));
	TRY(fault_divergence(profile));
	TRY(fault_spills(profile));
	TRY(fault_partial_wave(profile));
	TRY(fault_double_precision(profile));
	TRY(fault_atomic_contention(profile));
	vec_sort(&profile->findings, compare_findings);
	return NULL;
}

struct suspect_line {
	double weight, worst_weight;
	const struct gpu_instruction *worst;
};

struct err *suspects_gather(const struct gpu_profile *profile, suspects_weigh *weigh,
			    struct suspects *suspects_out)
{
	AUTO(map_deinit) struct map positions = { 0 };
	AUTO(mem_release)
	struct suspect_line *lines = mem_alloc(profile->code.instructions.count, sizeof(*lines));
	if (!lines)
		return err_no_memory();
	struct suspects suspects = { 0 };
	double heaviest = 0;
	VEC_FOR(instruction, &profile->code.instructions) {
		double weight = weigh(profile, instruction);
		if (!(weight > 0))
			continue;
		suspects.weight += weight;
		suspects.blamed += instruction->blamed;

		gpu_cost_add(&suspects.cost, &instruction->cost);

		uint64_t key = map_key_pair(instruction->place.file, instruction->place.line);
		if (!map_get(&positions, key))
			TRY(map_put(&positions, key, positions.count + 1));
		struct suspect_line *line = &lines[map_get(&positions, key) - 1];
		line->weight += weight;
		if (weight > line->worst_weight)
			*line = (struct suspect_line){ line->weight, weight, instruction };
		if (line->weight > heaviest) {
			heaviest = line->weight;
			suspects.worst = line->worst;
		}
	}
	*suspects_out = suspects;
	return NULL;
}

enum gpu_basis fault_basis(const struct gpu_profile *profile)
{
	if (gpu_has_counts(profile))
		return BASIS_COUNTERS;
	return gpu_has_samples(profile) ? BASIS_SAMPLES : BASIS_CODE;
}

double fault_heat(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	if (gpu_has_counts(profile))
		return (double)instruction->cost.counts[COUNT_WARPS];
	return gpu_has_samples(profile) ? (double)instruction->blamed : 1;
}

double fault_sample_share(const struct gpu_profile *profile, double samples)
{
	return gpu_has_samples(profile) ? samples / (double)profile->code.total.samples : NAN;
}

double fault_traffic_share(const struct gpu_profile *profile, double transactions)
{
	const int64_t *counts = profile->code.total.counts;
	int64_t all =
		counts[COUNT_SECTORS] + counts[COUNT_LOCAL_SECTORS] + counts[COUNT_WAVEFRONTS];
	return all ? transactions / (double)all : 0;
}

double fault_memory_gain(const struct gpu_profile *profile, double traffic_share)
{
	if (profile->code.is_ptx)
		return traffic_share;
	double gain = traffic_share * gpu_share(&profile->metrics, GPU_MEMORY);
	double spare = 1 - gpu_share(&profile->metrics, GPU_COMPUTE) * (1 - traffic_share);
	return gain > spare ? spare : gain;
}

struct traffic fault_traffic(const struct gpu_profile *profile,
			     const struct gpu_instruction *instruction)
{
	const int64_t *counts = instruction->cost.counts;
	if (!gpu_has_counts(profile))
		return (struct traffic){ instruction->predicted.transactions,
					 instruction->predicted.ideal };
	bool is_shared = instruction->op.kind == GPU_KIND_SHARED;
	double runs = (double)MAX(counts[COUNT_WARPS], 1);
	return (struct traffic){
		(double)counts[is_shared ? COUNT_WAVEFRONTS : COUNT_SECTORS] / runs,
		(double)counts[is_shared ? COUNT_IDEAL_WAVEFRONTS : COUNT_IDEAL_SECTORS] / runs
	};
}

double fault_waste(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	struct traffic traffic = fault_traffic(profile, instruction);
	/* A row that merely starts off a boundary needs one transaction more. */
	if (!traffic.ideal || traffic.transactions < 1.5 * traffic.ideal ||
	    (instruction->op.kind == GPU_KIND_GLOBAL && traffic.transactions <= traffic.ideal + 1))
		return 0;
	double needless = traffic.transactions - traffic.ideal;
	return fault_heat(profile, instruction) *
	       (gpu_has_counts(profile) ? needless : needless / traffic.transactions);
}

/* Samples of instructions as they issue stand for how often each runs. */
static double sampled_traffic_share(const struct gpu_profile *profile,
				    const struct suspects *suspects)
{
	double all = 0;
	VEC_FOR(instruction, &profile->code.instructions) {
		const struct gpu_op *op = &instruction->op;
		double transactions = instruction->predicted.transactions
					      ? instruction->predicted.transactions
					      : op->bits / 8.0;
		if (op->access && op->kind != GPU_KIND_CONSTANT)
			all += transactions * (double)instruction->cost.stalls[STALL_SELECTED];
	}
	struct traffic worst = fault_traffic(profile, suspects->worst);
	double needless =
		(worst.transactions - worst.ideal) * (double)suspects->cost.stalls[STALL_SELECTED];
	return all > 0 ? fmin(needless / all, 1) : 0;
}

double fault_waste_gain(const struct gpu_profile *profile, const struct suspects *suspects)
{
	if (gpu_has_counts(profile))
		return fault_memory_gain(profile, fault_traffic_share(profile, suspects->weight));
	/* The queues that they fill hold up every other instruction too. */
	double others =
		(double)(fault_queued(&profile->code.total) - fault_queued(&suspects->cost));
	return fault_sample_share(
		profile, suspects->weight + others * sampled_traffic_share(profile, suspects));
}

const char *fault_hedge(const struct gpu_profile *profile)
{
	return gpu_has_counts(profile) ? "" : "probably ";
}

struct err *fault_add(struct gpu_profile *profile, struct gpu_finding finding, const char *title,
		      ...)
{
	if (!isnan(finding.gain) && profile->total_ns) {
		double floor = GPU_LAUNCH_FLOOR_NS / (double)gpu_mean_ns(profile);
		finding.gain = fmin(finding.gain, MOST_GAIN) * fmax(1 - floor, 0);
	}
	bool is_debug_build = profile->function->flags & FUNCTION_UNOPTIMIZED;
	if (finding.gain < LEAST_GAIN && !is_debug_build)
		return NULL;
	/* Without times, a share of the counts only tells whether a fault is worth naming. */
	finding.weight = finding.gain;
	finding.gain = profile->code.is_ptx ? NAN : finding.gain;
	if (finding.instruction && finding.instruction->place.line)
		finding.place = finding.instruction->place;
	else
		finding.place = (struct place){ profile->kernel->function, profile->function->file,
						profile->function->line };
	va_list arguments;
	va_start(arguments, title);
	finding.title = arena_vprintf(&profile->arena, title, arguments);
	va_end(arguments);
	return finding.title ? vec_push(&profile->findings, finding) : err_no_memory();
}
