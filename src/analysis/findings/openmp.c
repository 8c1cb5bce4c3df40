/* OpenMP threads that wait: for the slowest, for a lock, or to be started. */
#include <inttypes.h>

#include "analysis/findings.h"
#include "base/clock.h"
#include "format/region_keys.h"

/* In a longer region, starting and releasing threads is slow only if they lack a core. */
#define SHORT_REGION_NS (200 * NS_PER_US)

/* Threads that are started one after another arrive this far apart, whatever their work. */
#define JITTER_NS (3 * NS_PER_US)

static double percent(int64_t part, int64_t whole)
{
	return whole > 0 ? 100.0 * (double)part / (double)whole : 0;
}

static struct finding finding_at(const struct summary *summary, const struct region_row *row,
				 const char *kind, int64_t lost_ns)
{
	return (struct finding){ .kind = kind,
				 .gain_ns = regions_wall_ns(&summary->regions, lost_ns),
				 .place = row->place,
				 .time = row->longest };
}

static struct err *find_imbalance(struct summary *summary, const struct region_row *row)
{
	const struct region_times *times = &row->times;
	bool is_region = strcmp(row->name, DIRECTIVE_PARALLEL) == 0;
	int64_t lost_ns = is_region ? times->closing_ns : times->imbalance_ns;
	double rounds = (double)times->count / (is_region ? 1 : MAX(region_threads(times), 1));
	if ((double)lost_ns < rounds * JITTER_NS)
		return NULL;
	struct finding finding = finding_at(summary, row, "openmp_imbalance", lost_ns);
	finding.title = is_region ? arena_printf(&summary->arena,
						 "Threads wait for the slowest one in %.0f%% of "
						 "this parallel region",
						 percent(times->closing_ns, times->time_ns))
			: strcmp(row->name, DIRECTIVE_BARRIER) == 0
				? "Threads wait for the slowest one at this barrier"
				: "Threads wait here for work that another one is doing";
	finding.advice = "The work before this point is spread unevenly. Try schedule(dynamic) or "
			 "schedule(guided), or divide it into more and smaller pieces.";
	if (is_region && times->lock_ns > times->closing_ns / 2)
		finding.advice =
			"The threads pass a lock one after another, and so end at different "
			"times. Remove that wait first.";
	return findings_add(summary, finding);
}

static struct err *find_lock(struct summary *summary, const struct region_row *row)
{
	if (strcmp(row->name, DIRECTIVE_PARALLEL) == 0)
		return NULL;
	bool is_ordered = strcmp(row->name, DIRECTIVE_ORDERED) == 0;
	struct finding finding = finding_at(summary, row, "openmp_lock", row->times.lock_ns);
	finding.title = is_ordered ? "Threads wait for their turn at this ordered section"
			: strcmp(row->name, DIRECTIVE_CRITICAL) == 0
				? "Threads wait for one another at this critical section"
				: "Threads wait for one another at this lock";
	finding.advice =
		is_ordered ? "Store the results by index, and put them in order after the loop."
			   : "Do less while holding it: use a reduction, an atomic, or a copy for "
			     "each thread that is merged at the end.";
	return findings_add(summary, finding);
}

static struct err *find_overhead(struct summary *summary, const struct region_row *row)
{
	const struct region_times *times = &row->times;
	if (strcmp(row->name, DIRECTIVE_PARALLEL) != 0 || times->count <= 0 ||
	    times->time_ns / times->count > SHORT_REGION_NS || region_threads(times) < 1.5 ||
	    times->overhead_ns < times->time_ns / 5)
		return NULL;
	struct finding finding = finding_at(summary, row, "openmp_overhead", times->overhead_ns);
	finding.gain_is_bound = true;
	finding.title = arena_printf(
		&summary->arena,
		"This parallel region is opened %" PRId64 " times for %.1f µs each, and %.0f%% of "
		"that is overhead",
		times->count, (double)times->time_ns / (double)times->count / NS_PER_US,
		percent(times->overhead_ns, times->time_ns));
	finding.advice = "Open it once around the outer loop, or keep small inputs serial with an "
			 "if clause.";
	return findings_add(summary, finding);
}

struct err *find_openmp(struct summary *summary)
{
	if (!summary->regions.has_teams)
		return NULL;
	VEC_FOR(row, &summary->regions.rows) {
		TRY(find_imbalance(summary, row));
		TRY(find_lock(summary, row));
		TRY(find_overhead(summary, row));
	}
	return NULL;
}
