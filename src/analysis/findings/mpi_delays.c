/* Ranks that wait for others: each finding is the code that makes those late. */
#include "analysis/findings.h"
#include "analysis/parallel/job.h"

enum { LONGEST_LIST = 20 };

static const char *name_ranks(struct arena *arena, const struct delay *delay, size_t all)
{
	if (!delay->rank_count)
		return "Many ranks";
	if (delay->rank_count > 2 && delay->rank_count == all)
		return "Ranks in turn";
	if (strlen(delay->ranks) > LONGEST_LIST)
		return arena_printf(arena, "Rank %d and many others", delay->rank);
	return arena_printf(arena, "Rank%s %s", delay->rank_count == 1 ? "" : "s", delay->ranks);
}

static const char *make_title(struct summary *summary, const struct delay *delay, bool is_serial)
{
	static const char *const verbs[LATENESSES][2] = {
		{ "sends late", "send late" },
		{ "receives late", "receive late" },
		{ "keeps the others waiting", "keep the others waiting" },
	};
	struct arena *arena = &summary->arena;
	bool are_many = delay->rank_count != 1;
	const char *function = model_function_name(summary->model, delay->routine);
	const char *who = name_ranks(arena, delay, summary->job->ranks.count);
	if (!who)
		return NULL;
	if (!delay->is_explained)
		return arena_printf(arena, "%s %s", who, verbs[delay->kind][are_many]);
	if (is_serial)
		return arena_printf(arena, "%s runs %s() alone while the others wait", who,
				    function);
	return arena_printf(arena, "%s %s, by taking longer in %s()", who,
			    verbs[delay->kind][are_many], function);
}

static const char *remedy_for(const struct mpi_job *job, const struct delay *delay, bool is_serial)
{
	if (delay->lacks_core)
		return "The late rank mostly had no core: give each rank one of its own.";
	if (!delay->is_explained && model_lacks_cpu_time(job->model))
		return "`warpline view` shows what the late rank did before its call.";
	if (!delay->is_explained && job->is_crowded)
		return "No sample shows why, but ranks share cores: give each one of its own.";
	if (!delay->is_explained)
		return "No sample shows why: look for sleep or I/O before this "
		       "line.";
	if (delay->is_in_mpi)
		return "It moves data or polls there: give it less to send or receive.";
	if (is_serial)
		return "Share this work among the ranks, or overlap it with theirs.";
	return (const char *[LATENESSES]){
		"Even out this work, send before it, or receive with MPI_Irecv and wait later.",
		"Even out this work, receive before it, or send with MPI_Isend and wait later.",
		"Divide this work evenly among the ranks.",
	}[delay->kind];
}

static const char *make_advice(struct summary *summary, const struct delay *delay, bool is_serial)
{
	struct arena *arena = &summary->arena;
	const char *called = "", *waits = "";
	if (delay->caller.file && (called = job_place_text(arena, summary->model, delay->caller)))
		called = arena_printf(arena, "It is called from %s. ", called);
	if (delay->waiter_stack &&
	    (waits = job_place_text(arena, summary->model,
				    job_place(summary->job, delay->waiter_stack))))
		waits = arena_printf(arena, "The wait is in %s at %s. ",
				     job_call_name(summary->job, delay->waiter_stack), waits);
	return called && waits ? arena_printf(arena, "%s%s%s", called, waits,
					      remedy_for(summary->job, delay, is_serial))
			       : NULL;
}

/* Waiting can matter as a whole although none of its causes does. */
static struct err *add_rest(struct summary *summary, size_t named, double threads)
{
	const struct mpi_job *job = summary->job;
	int64_t waited_ns = job->unfollowed_ns;
	for (size_t i = named; i < job->delays.count; i++)
		waited_ns += job->delays.items[i].waited_ns;
	struct finding finding = {
		.kind = "mpi_scattered_waits",
		.title = named ? "Ranks also wait for each other for many smaller reasons"
			       : "Ranks wait for each other for many small reasons",
		.advice = job->is_crowded ? "Ranks share cores: give each one of its own."
					  : "`report --by mpi-wait` lists them. Ranks that meet "
					    "less often, or "
					    "work on while messages travel, feel them less.",
		.gain_ns = (int64_t)((double)waited_ns / threads),
		.gain_is_bound = true,
	};
	return findings_add(summary, finding);
}

struct err *find_mpi_delays(struct summary *summary)
{
	static const char *const kinds[LATENESSES] = { "mpi_late_sender", "mpi_late_receiver",
						       "mpi_imbalance" };
	const struct mpi_job *job = summary->job;
	if (!summary_has_ranks(summary))
		return NULL;
	size_t before = summary->findings.count;
	double threads = 0;
	VEC_FOR(rank, &job->ranks)
		threads += rank->has_init ? rank->callers : 0;
	VEC_FOR(delay, &job->delays) {
		bool is_serial = delay->is_serial && delay->kind == LATE_AT_COLLECTIVE;
		/* With the extra work shared evenly, each rank saves the mean of the waits. */
		TRY(findings_add(
			summary,
			(struct finding){
				.kind = is_serial ? "mpi_serial_section" : kinds[delay->kind],
				.title = make_title(summary, delay, is_serial),
				.advice = make_advice(summary, delay, is_serial),
				.gain_ns = (int64_t)((double)delay->waited_ns / threads),
				.place = delay->place,
				.time = delay->longest,
				.delay = delay,
			}));
	}
	return add_rest(summary, summary->findings.count - before, threads);
}
