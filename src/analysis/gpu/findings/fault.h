/*
 * The faults that a kernel may have, one to a file, and what those files share. Each uses the best
 * evidence at hand: exact counts, else stall samples, else the code alone, which gives no gain.
 */
#pragma once

#include "analysis/gpu/profile.h"

/* Fills `findings`. */
MUST_USE struct err *fault_find_all(struct gpu_profile *profile);

MUST_USE struct err *fault_atomic_contention(struct gpu_profile *profile);
MUST_USE struct err *fault_bank_conflicts(struct gpu_profile *profile);
MUST_USE struct err *fault_debug_build(struct gpu_profile *profile);
MUST_USE struct err *fault_divergence(struct gpu_profile *profile);
MUST_USE struct err *fault_double_precision(struct gpu_profile *profile);
MUST_USE struct err *fault_narrow_loads(struct gpu_profile *profile);
MUST_USE struct err *fault_partial_wave(struct gpu_profile *profile);
MUST_USE struct err *fault_spills(struct gpu_profile *profile);
MUST_USE struct err *fault_uncoalesced(struct gpu_profile *profile);

/* The instructions that have one fault. */
struct suspects {
	double weight;
	struct gpu_cost cost;
	int64_t blamed;

	const struct gpu_instruction *worst; /* on the heaviest line; NULL if there are none */
};

/* How much an instruction has to do with a fault, in any unit; 0 for not at all. */
typedef double suspects_weigh(const struct gpu_profile *profile,
			      const struct gpu_instruction *instruction);

MUST_USE struct err *suspects_gather(const struct gpu_profile *profile, suspects_weigh *weigh,
				     struct suspects *suspects_out);

enum gpu_basis fault_basis(const struct gpu_profile *profile);

/* Runs by warps, samples blamed on it, or 1, as fault_basis() has it. */
double fault_heat(const struct gpu_profile *profile, const struct gpu_instruction *instruction);

/* The sectors or wavefronts of one run of an access: counted, else predicted, else 0. */
struct traffic {
	double transactions, ideal;
};

struct traffic fault_traffic(const struct gpu_profile *profile,
			     const struct gpu_instruction *instruction);

/* Its fault_heat() that goes to needless transactions, if these are at least half the ideal. */
double fault_waste(const struct gpu_profile *profile, const struct gpu_instruction *instruction);

/* The gain from sparing the accesses of `suspects`, which fault_waste() weighed, that waste. */
double fault_waste_gain(const struct gpu_profile *profile, const struct suspects *suspects);

/* Whether the thread's neighbouring accesses use the parts of its sectors that this one leaves. */
bool fault_fills_gaps(const struct gpu_profile *profile, const struct gpu_instruction *instruction);

/* "" for what was counted, and "probably " for what was predicted. */
const char *fault_hedge(const struct gpu_profile *profile);

/* The samples that found a queue for memory full. */
static inline int64_t fault_queued(const struct gpu_cost *cost)
{
	return cost->stalls[STALL_GLOBAL_QUEUE] + cost->stalls[STALL_SHARED_QUEUE];
}

/* `samples` as a share of the kernel's; NAN if it has too few. */
double fault_sample_share(const struct gpu_profile *profile, double samples);

/* `transactions` as a share of all its sectors and wavefronts. */
double fault_traffic_share(const struct gpu_profile *profile, double transactions);

/*
 * The gain from sparing the memory system that share of its work: the time that it is busy with
 * it, but no more than the multiprocessors have to spare. NAN without counters; in the emulator,
 * the share itself.
 */
double fault_memory_gain(const struct gpu_profile *profile, double traffic_share);

/*
 * Adds a finding, unless its gain is too small to be worth the trouble. The place is that of
 * `instruction`, or the kernel's.
 */
MUST_USE PRINTF_LIKE(3) struct err *fault_add(struct gpu_profile *profile,
					      struct gpu_finding finding, const char *title, ...);
