#include "record/events/topdown.h"

#include <math.h>
#include <stdlib.h>

#include "base/io.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

/* The order of each list is the one in which topdown_split() reads it. */
static const char *const intel_shares[] = { "topdown-retiring",	 "topdown-bad-spec",
					    "topdown-fe-bound",	 "topdown-be-bound",
					    "topdown-heavy-ops", "topdown-br-mispredict",
					    "topdown-fetch-lat", "topdown-mem-bound" };
static const char *const intel_slots[] = { "topdown-total-slots", "topdown-slots-issued",
					   "topdown-slots-retired", "topdown-fetch-bubbles",
					   "topdown-recovery-bubbles" };
static const char *const amd_events[] = {
	"event=0x76,name=ls_not_halted_cyc",
	"event=0xc1,name=ex_ret_ops",
	"event=0xaa,umask=0x7,name=de_src_op_disp.all",
	"event=0x1a0,umask=0x1,name=de_no_dispatch_per_slot.no_ops_from_frontend",
	"event=0x1a0,umask=0x1e,name=de_no_dispatch_per_slot.backend_stalls",
	"event=0x1a0,umask=0x60,name=de_no_dispatch_per_slot.smt_contention",
};
static const char *const arm_events[] = {
	"cpu_cycles", "op_retired",	     "op_spec",
	"stall_slot", "stall_slot_frontend", "stall_slot_backend"
};

/* The kernel's watchdog holds one of AMD's six counters, so a group of six would never run. */
enum { AMD_GROUP = 5 };

struct topdown_cpu topdown_this_cpu(void)
{
	struct topdown_cpu cpu = { 0 };
#if defined(__x86_64__)
	unsigned a = 0, b = 0, c = 0, d = 0;
	if (__get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx &&
	    __get_cpuid(1, &a, &b, &c, &d)) {
		cpu.amd_family = (a >> 8 & 0xf) + (a >> 20 & 0xff);
		cpu.amd_model = (a >> 4 & 0xf) | (a >> 12 & 0xf0);
	}
#endif
	char line[32];
	if (io_first_line("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", sizeof(line),
			  line))
		cpu.arm_midr = strtoull(line, NULL, 16);
	return cpu;
}

/* 0 for a CPU without these events, or one that is newer than this table. */
static unsigned amd_width(struct topdown_cpu cpu)
{
	unsigned series = cpu.amd_model >> 4;
	bool is_zen3 = series == 0 || series == 2 || series == 4 || series == 5;
	bool is_zen5 = series <= 2 || series == 4 || series == 6 || series == 7;
	return cpu.amd_family == 0x19 && !is_zen3 ? 6 : cpu.amd_family == 0x1a && is_zen5 ? 8 : 0;
}

static bool has_all(const struct pmu *pmu, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!pmu_has_event(pmu, names[i]))
			return false;
	return true;
}

/* Fills in the plan, and gives its events; NULL if this kind of core has no method. */
static const char *const *choose(struct topdown_cpu cpu, struct topdown_plan *plan)
{
	const struct pmu *pmu = plan->pmu;
	if (has_all(pmu, intel_shares, 4)) {
		plan->method = TOPDOWN_INTEL_SHARES;
		plan->event_count = has_all(pmu, intel_shares, 8) ? 8 : 4;
		return intel_shares;
	}
	if (has_all(pmu, intel_slots, COUNT_OF(intel_slots))) {
		plan->method = TOPDOWN_INTEL_SLOTS;
		plan->event_count = COUNT_OF(intel_slots);
		return intel_slots;
	}
	if ((plan->width = amd_width(cpu))) {
		plan->method = TOPDOWN_AMD;
		plan->event_count = COUNT_OF(amd_events);
		return amd_events;
	}
	char line[32];
	plan->width =
		pmu_read(pmu, "caps", "slots", sizeof(line), line) ? strtoul(line, NULL, 0) : 0;
	plan->method = TOPDOWN_ARM;
	plan->event_count = COUNT_OF(arm_events);
	plan->counts_a_slot_too_many = cpu.arm_midr >= 0x410fd490 && cpu.arm_midr < 0x410fd493;
	return plan->width && has_all(pmu, arm_events, COUNT_OF(arm_events)) ? arm_events : NULL;
}

static struct err *add_events(struct event_list *list, struct topdown_plan *plan,
			      const char *const *terms)
{
	struct arena *arena = &list->pmus.arena;
	const char *pmu = plan->pmu->name;
	/* Intel's shares come from one register, which only a group led by "slots" can read. */
	bool has_leader = plan->method == TOPDOWN_INTEL_SHARES && pmu_has_event(plan->pmu, "slots");
	size_t grouped = plan->method == TOPDOWN_AMD ? AMD_GROUP : plan->event_count;
	const char *text = has_leader ? arena_printf(arena, "{%s/slots/,", pmu) : "{";
	for (size_t i = 0; text && i < plan->event_count; i++)
		text = arena_printf(arena, "%s%s%s/%s/%s", text, i ? "," : "", pmu, terms[i],
				    i + 1 == grouped ? "}" : "");
	plan->first_event = list->count + has_leader;
	TRY(text ? event_list_add(list, text) : err_no_memory());
	return list->count == plan->first_event + plan->event_count
		       ? NULL
		       : err_new(ERR_USAGE, "-e names an event that --topdown counts already");
}

struct err *topdown_plan(struct event_list *list, struct topdown_cpu cpu,
			 struct topdown_plans *plans)
{
	TRY(event_list_prepare(list));
	VEC_FOR(pmu, &list->pmus.all) {
		struct topdown_plan plan = { .pmu = pmu };
		const char *const *terms = pmu->is_core ? choose(cpu, &plan) : NULL;
		if (!terms)
			continue;
		TRY(add_events(list, &plan, terms));
		TRY(vec_push(plans, plan));
	}
	return NULL;
}

struct obstacle topdown_obstacle(const struct pmus *pmus)
{
	if (!pmus->core_count)
		return (struct obstacle){
			"this machine has no hardware counters, like most virtual ones",
			"`warpline annotate --pipeline` models a hot loop without them"
		};
	return (struct obstacle){
		"this CPU, or its hypervisor, does not count slots",
		"it needs Intel's Sandy Bridge or later, Zen 4 or 5, or Armv8.4"
	};
}

/* Each of these returns the number of slots, and leaves the shares as numbers of slots. */

static double split_intel_shares(const double *values, size_t count, double *slots)
{
	for (size_t i = 0; i < count; i++)
		slots[i < 4 ? i : TOPDOWN_HEAVY_OPERATIONS + i - 4] = values[i];
	return values[0] + values[1] + values[2] + values[3];
}

static double split_intel_slots(const double *values, double *slots)
{
	double all = values[0], issued = values[1], retired = values[2];
	slots[TOPDOWN_RETIRING] = retired;
	slots[TOPDOWN_BAD_SPECULATION] = issued - retired + values[4];
	slots[TOPDOWN_FRONTEND] = values[3];
	slots[TOPDOWN_BACKEND] = all - issued - values[4] - values[3];
	return all;
}

static double split_amd(const struct topdown_plan *plan, const double *values, double *slots)
{
	slots[TOPDOWN_RETIRING] = values[1];
	slots[TOPDOWN_BAD_SPECULATION] = values[2] - values[1];
	slots[TOPDOWN_FRONTEND] = values[3];
	slots[TOPDOWN_BACKEND] = values[4];
	slots[TOPDOWN_OTHER_THREAD] = values[5];
	return plan->width * values[0];
}

static double split_arm(const struct topdown_plan *plan, const double *values, double *slots)
{
	double all = plan->width * values[0], excess = plan->counts_a_slot_too_many ? values[0] : 0;
	double used = all - (values[3] - excess), kept = values[2] ? values[1] / values[2] : 0;
	slots[TOPDOWN_RETIRING] = kept * used;
	slots[TOPDOWN_BAD_SPECULATION] = (1 - kept) * used;
	slots[TOPDOWN_FRONTEND] = values[4] - excess;
	slots[TOPDOWN_BACKEND] = values[5];
	return all;
}

struct topdown topdown_split(const struct topdown_plan *plan, const struct count *counts)
{
	struct topdown split = { 0 };
	double values[COUNT_OF(intel_shares)] = { 0 }, *shares = split.shares;
	for (size_t i = 0; i < TOPDOWN_SHARES; i++)
		shares[i] = NAN;
	for (size_t i = 0; i < plan->event_count; i++) {
		const struct count *count = &counts[plan->first_event + i];
		split.obstacle = count->obstacle;
		if (count->obstacle.reason)
			return split;
		values[i] = count->value;
		split.is_estimate |= count->is_estimate;
	}
	double all = plan->method == TOPDOWN_INTEL_SHARES
			     ? split_intel_shares(values, plan->event_count, shares)
		     : plan->method == TOPDOWN_INTEL_SLOTS ? split_intel_slots(values, shares)
		     : plan->method == TOPDOWN_AMD	   ? split_amd(plan, values, shares)
							   : split_arm(plan, values, shares);
	if (all <= 0)
		split.obstacle = (struct obstacle){ "nothing ran on such a core", "" };
	/* Events are counted at different stages, so a difference of two can be a little below 0.
	 */
	for (size_t i = 0; i < TOPDOWN_SHARES; i++)
		if (!isnan(shares[i]))
			shares[i] = all <= 0 ? NAN : MIN(MAX(shares[i] / all, 0), 1);
	return split;
}
