#include "analysis/gpu/limit.h"

/* A unit that is busier than this holds the kernel back. */
static const double BUSY = 0.6;

static PRINTF_LIKE(4) struct err *conclude(struct gpu_profile *profile, enum gpu_limit_kind kind,
					   enum gpu_basis basis, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&profile->arena, format, arguments);
	va_end(arguments);
	profile->limit = (struct gpu_limit){ kind, basis, text };
	return text ? NULL : err_no_memory();
}

static double busiest_memory(const struct gpu_metrics *metrics, const char **words_out)
{
	static const struct {
		enum gpu_counter counter;
		const char *words;
	} units[] = {
		{ GPU_DRAM, "device memory is" },
		{ GPU_L2, "the L2 cache is" },
		{ GPU_L1, "L1 and shared memory are" },
		{ GPU_MEMORY, "the memory system is" },
	};
	double most = -1;
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		/* The whole is as busy as one of its parts, give or take the noise between passes.
		 */
		if (gpu_share(metrics, units[i].counter) > most + 0.02) {
			most = gpu_share(metrics, units[i].counter);
			*words_out = units[i].words;
		}
	}
	return most;
}

static const char *busiest_arithmetic(const struct gpu_metrics *metrics)
{
	double most = 0.95 * gpu_share(metrics, GPU_COMPUTE);
	if (gpu_share(metrics, GPU_TENSOR_PIPE) > most)
		return "tensor cores";
	return gpu_share(metrics, GPU_FP64_PIPE) > most ? "FP64 units" : "multiprocessors";
}

static struct err *from_counters(struct gpu_profile *profile)
{
	const struct gpu_metrics *metrics = &profile->metrics;
	const char *unit = "";
	double memory = busiest_memory(metrics, &unit), compute = gpu_share(metrics, GPU_COMPUTE);
	/* The instructions that feed a saturated L1 count as compute too, so a tie goes to memory.
	 */
	if (memory >= BUSY && memory >= compute - 0.02)
		return conclude(profile, LIMIT_MEMORY, BASIS_COUNTERS, "%s at %.0f%% of the peak",
				unit, 100 * memory);
	if (compute >= BUSY)
		return conclude(profile, LIMIT_COMPUTE, BASIS_COUNTERS,
				"the %s are at %.0f%% of the peak", busiest_arithmetic(metrics),
				100 * compute);
	return conclude(profile, LIMIT_LATENCY, BASIS_COUNTERS,
			"compute is at only %.0f%% of the peak, and memory at %.0f%%",
			100 * compute, 100 * memory);
}

/* Accesses and slow arithmetic share a queue. Whichever issues more often fills it. */
static bool accesses_fill_queue(const struct gpu_code *code)
{
	int64_t lead = 0;
	VEC_FOR(instruction, &code->instructions) {
		const struct gpu_op *op = &instruction->op;
		if (op->kind != GPU_KIND_CONSTANT && op->kind != GPU_KIND_MOVE &&
		    (op->access || op->has_latency))
			lead += (op->access ? 1 : -1) * instruction->cost.stalls[STALL_SELECTED];
	}
	return lead >= 0;
}

static bool uses_tensor_cores(const struct gpu_code *code)
{
	VEC_FOR(instruction, &code->instructions)
		if (instruction->op.kind == GPU_KIND_TENSOR && instruction->cost.samples)
			return true;
	return false;
}

static struct err *from_samples(struct gpu_profile *profile)
{
	const struct gpu_code *code = &profile->code;
	const int64_t *stalls = code->total.stalls;
	double all = (double)code->total.samples;
	double memory = (double)(stalls[STALL_LONG_SCOREBOARD] + stalls[STALL_GLOBAL_QUEUE] +
				 stalls[STALL_DRAIN]);
	double compute =
		(double)(stalls[STALL_SELECTED] + stalls[STALL_NOT_SELECTED] +
			 stalls[STALL_MATH_QUEUE] + stalls[STALL_DISPATCH] + stalls[STALL_TENSOR]);
	/* While other warps are ready, the wait between two instructions costs nothing. */
	if (stalls[STALL_NOT_SELECTED] > stalls[STALL_SELECTED])
		compute += (double)stalls[STALL_WAIT];
	*(accesses_fill_queue(code) ? &memory : &compute) +=
		(double)(stalls[STALL_SHARED_QUEUE] + stalls[STALL_TEXTURE_QUEUE]);
	VEC_FOR(instruction, &code->instructions) {
		const struct gpu_instruction *cause = instruction->causes[STALL_SHORT_SCOREBOARD];
		if (cause)
			*(cause->op.access ? &memory : &compute) +=
				(double)instruction->cost.stalls[STALL_SHORT_SCOREBOARD];
	}
	/* Tensor cores can be at their peak while every warp waits for something else. */
	if (compute / all < 0.5 && uses_tensor_cores(code))
		return NULL;
	if (memory / all >= 0.5)
		return conclude(
			profile, LIMIT_MEMORY, BASIS_SAMPLES,
			"warps wait for it %.0f%% of the time; counters tell bandwidth from "
			"latency",
			100 * memory / all);
	if (compute / all >= 0.5)
		return conclude(profile, LIMIT_COMPUTE, BASIS_SAMPLES,
				"warps run, or wait for their turn, %.0f%% of the time",
				100 * compute / all);
	enum stall order[STALL_COUNT];
	stalls_rank(profile->code.total.stalls, order);
	return conclude(profile, LIMIT_LATENCY, BASIS_SAMPLES, "warps are %s %.0f%% of the time",
			stall_words(order[0]),
			100 * (double)profile->code.total.stalls[order[0]] / all);
}

struct err *limit_name(struct gpu_profile *profile)
{
	const struct gpu_metrics *metrics = &profile->metrics;
	if (!isnan(gpu_share(metrics, GPU_MEMORY) + gpu_share(metrics, GPU_COMPUTE)))
		TRY(from_counters(profile));
	else if (gpu_has_samples(profile))
		TRY(from_samples(profile));
	struct gpu_limit limit = profile->limit;
	if (limit.basis == BASIS_COUNTERS && limit.kind != LIMIT_LATENCY)
		return NULL;

	const struct occupancy *occupancy = &profile->occupancy;
	double multiprocessors = (double)profile->device.multiprocessors;
	if (occupancy->bound && occupancy->blocks < 0.75 * multiprocessors)
		return conclude(profile, LIMIT_LAUNCH, BASIS_LAUNCH,
				"its grid has work for %.0f of the %.0f multiprocessors",
				occupancy->blocks, multiprocessors);
	if (occupancy->bound && limit.kind == LIMIT_LATENCY && occupancy->waves < 0.5)
		return conclude(profile, LIMIT_LAUNCH, limit.basis,
				"its grid fills %.0f%% of one wave, too little to hide latency",
				100 * occupancy->waves);
	if (profile->total_ns && gpu_mean_ns(profile) < GPU_LAUNCH_FLOOR_NS)
		return conclude(profile, LIMIT_LAUNCH, BASIS_LAUNCH,
				"it is so short that starting and ending it take most of its time");
	return NULL;
}
