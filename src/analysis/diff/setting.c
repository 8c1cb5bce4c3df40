/* The causes that lie around the code: its input, its threads, the machine and the measuring. */
#include <fnmatch.h>
#include <inttypes.h>

#include "analysis/diff/parts.h"
#include "analysis/parallel/job.h"
#include "base/str.h"
#include "format/gpu_metrics.h"
#include "format/keys.h"
#include "model/scan.h"

/* How likely each kind is to be the cause. diff_score() gives those in the code from 0 to 1. */
#define SCORE_ENDING 1.1
#define SCORE_PARALLELISM 0.75
#define SCORE_ARGUMENTS 0.6
#define SCORE_HARDWARE 0.55
#define SCORE_MEASURING 0.5
#define SCORE_VARIABLE 0.4
#define SCORE_SYSTEM 0.25
#define SCORE_REMOTE 0.05
#define WEIGHT_LOAD 0.9
#define WEIGHT_CLOCKS 0.8

#define LEAST_LOAD 0.02	 /* of the wall time */
#define LEAST_CLOCK 0.03 /* of the rate */

#define OWN_THREADS "warpline-" /* starts the names of those that the agent adds */

enum { SHOWN_BYTES = 200, SHOWN_VARIABLES = 6, BUSY_PART = 20 };

static bool uses_gpu(const struct diff *diff)
{
	return diff->sides[BEFORE].summary->gpus.count && diff->sides[AFTER].summary->gpus.count;
}

static struct err *compare_facts(struct diff *diff)
{
	static const struct {
		const char *key, *kind, *words;
		double score;
	} facts[] = {
		{ FACT_CPU_MODEL, "cpu", "Another CPU", SCORE_HARDWARE },
		{ FACT_ARCH, "cpu", "Another architecture", SCORE_HARDWARE },
		{ FACT_CPU_GOVERNOR, "clocks", "Another governor of the CPU's clock",
		  SCORE_VARIABLE },
		{ FACT_CUDA_DRIVER, "driver", "Another CUDA driver version", SCORE_SYSTEM },
		{ FACT_KERNEL, "os", "Another Linux kernel", SCORE_SYSTEM },
		{ FACT_HOST, "host", "Another host", SCORE_REMOTE },
		{ FACT_DIRECTORY, "directory", "Another working directory", SCORE_REMOTE },
		{ FACT_GPU_MODE, "measurement", "The GPU was measured in another way",
		  SCORE_MEASURING },
		{ FACT_SAMPLER, "measurement", "Another sampler", SCORE_REMOTE },
	};
	for (size_t i = 0; i < COUNT_OF(facts); i++) {
		const char *a = model_fact_text(diff_model(diff, BEFORE), facts[i].key);
		const char *b = model_fact_text(diff_model(diff, AFTER), facts[i].key);
		if (*a && *b && strcmp(a, b) != 0)
			TRY(diff_cause(diff, facts[i].kind,
				       diff->event ? SCORE_REMOTE : facts[i].score, -1,
				       "%s: %s in A, %s in B", facts[i].words, a, b));
	}
	return NULL;
}

static struct err *compare_number(struct diff *diff, const char *kind, double score,
				  const char *words, int64_t a, int64_t b)
{
	if (!a || !b || a == b)
		return NULL;
	return diff_cause(diff, kind, score, -1, "%s: %" PRId64 " in A, %" PRId64 " in B", words, a,
			  b);
}

static const char *ending_of(struct diff *diff, const struct model *model)
{
	if (model_fact(model, FACT_SIGNAL))
		return diff_text(diff, "signal %" PRId64, model_fact_number(model, FACT_SIGNAL));
	return model_fact(model, FACT_EXIT_CODE)
		       ? diff_text(diff, "status %" PRId64,
				   model_fact_number(model, FACT_EXIT_CODE))
		       : NULL;
}

static struct err *compare_endings(struct diff *diff)
{
	const char *a = ending_of(diff, diff_model(diff, BEFORE)),
		   *b = ending_of(diff, diff_model(diff, AFTER));
	if (!a || !b || a == b)
		return NULL;
	return diff_cause(diff, "exit_status", SCORE_ENDING, -1,
			  "The command ended in another way: %s in A, %s in B", a, b);
}

/* The words after the program's name, from the one at `first`. NULL without memory. */
static const char *arguments_of(struct diff *diff, const struct summary *summary, size_t first)
{
	const char *text = first >= summary->arguments.count && first == 1 ? "none"
			   : first > 1					   ? "…"
									   : "";
	for (size_t i = first; text && i < summary->arguments.count; i++) {
		const char *word = summary->arguments.items[i],
			   *quote = !*word || strchr(word, ' ') ? "'" : "";
		if (strlen(text) > SHOWN_BYTES)
			return diff_text(diff, "%s …", text);
		text = diff_text(diff, "%s%s%s%s%s", text, *text ? " " : "", quote, word, quote);
	}
	return text;
}

static struct err *compare_arguments(struct diff *diff)
{
	const struct summary *a = diff->sides[BEFORE].summary, *b = diff->sides[AFTER].summary;
	size_t common = MIN(a->arguments.count, b->arguments.count), same = 1, same_bytes = 0;
	for (; same < common && strcmp(a->arguments.items[same], b->arguments.items[same]) == 0;
	     same++)
		same_bytes += strlen(a->arguments.items[same]) + 1;
	if (!common || (same == a->arguments.count && same == b->arguments.count))
		return NULL;
	size_t first = same_bytes > SHOWN_BYTES / 2 ? same : 1;
	const char *before = arguments_of(diff, a, first), *after = arguments_of(diff, b, first);
	return before && after ? diff_cause(diff, "arguments", SCORE_ARGUMENTS, -1,
					    "Other arguments: %s in A, %s in B", before, after)
			       : err_no_memory();
}

static bool has_environment(const struct model *model)
{
	VEC_FOR(fact, &model->facts)
		if (str_starts(model_text(model, fact->key), FACT_ENVIRONMENT))
			return true;
	return false;
}

/* What the recorder or a launcher sets anew for each run. */
static bool is_incidental(const char *name)
{
	static const char *const starts[] = { "WARPLINE_",
					      "OMPI_MCA_orte_",
					      "OMPI_MCA_ess",
					      "OMPI_MCA_pmix",
					      "OMPI_MCA_initial_wdir",
					      "PMIX_",
					      "PMI_",
					      "OLDPWD",
					      "SHLVL" };
	return str_starts_any(name, starts, COUNT_OF(starts)) || strcmp(name, "_") == 0;
}

/* A list of preloads without Warpline's own. NULL without memory. */
static const char *value_of(struct diff *diff, const struct model *model,
			    const struct fact_row *fact)
{
	const char *text = fact ? model_text(model, fact->text) : "";
	if (!strstr(text, "libwarpline"))
		return !fact ? "unset" : *text ? text : "empty";
	const char *kept = "";
	for (; kept && *(text += strspn(text, ": ")); text += strcspn(text, ": ")) {
		const char *entry = diff_text(diff, "%.*s", (int)strcspn(text, ": "), text);
		if (entry && !strstr(entry, "libwarpline"))
			kept = diff_text(diff, "%s%s%s", kept, *kept ? ":" : "", entry);
	}
	return kept && !*kept ? "unset" : kept;
}

/* If a search path or a version mattered, the file that it stands for is a cause of its own. */
static double score_of_variable(const char *name)
{
	static const char *const remote[] = { "*PATH", "*_HOME", "*_VERSION", "NVIDIA_*" };
	for (size_t i = 0; i < COUNT_OF(remote); i++)
		if (fnmatch(remote[i], name, 0) == 0)
			return SCORE_REMOTE;
	return strcmp(name, "LANG") == 0 || strncmp(name, "LC_", 3) == 0 ? SCORE_SYSTEM
									 : SCORE_VARIABLE;
}

static struct err *compare_variable(struct diff *diff, const char *key, const char **others,
				    size_t *other_count)
{
	const struct model *a = diff_model(diff, BEFORE), *b = diff_model(diff, AFTER);
	const struct fact_row *before = model_fact(a, key), *after = model_fact(b, key);
	const char *name = key + strlen(FACT_ENVIRONMENT);
	if ((before && !before->number) || (after && !after->number)) {
		if ((before && after) || ++*other_count > SHOWN_VARIABLES + 1)
			return NULL;
		*others = *other_count > SHOWN_VARIABLES
				  ? diff_text(diff, "%s, …", *others)
				  : diff_text(diff, "%s%s%s (%c)", *others, **others ? ", " : "",
					      name, before ? 'A' : 'B');
		return *others ? NULL : err_no_memory();
	}
	const char *old = value_of(diff, a, before), *new = value_of(diff, b, after);
	if (!old || !new)
		return err_no_memory();
	if (strcmp(old, new) == 0)
		return NULL;
	double score = score_of_variable(name);
	if (strlen(old) + strlen(new) > 2 * SHOWN_BYTES)
		return diff_cause(diff, "environment", score, -1, "%s has another value", name);
	return diff_cause(diff, "environment", score, -1, "%s is %s in A, %s in B", name, old, new);
}

static struct err *compare_environments(struct diff *diff)
{
	if (!has_environment(diff_model(diff, BEFORE)) || !has_environment(diff_model(diff, AFTER)))
		return NULL;
	AUTO(pool_deinit) struct pool seen = { 0 };
	const char *others = "";
	size_t other_count = 0;
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct model *model = diff_model(diff, side);
		VEC_FOR(fact, &model->facts) {
			const char *key = model_text(model, fact->key);
			if (!str_starts(key, FACT_ENVIRONMENT) ||
			    is_incidental(key + strlen(FACT_ENVIRONMENT)) ||
			    pool_find(&seen, key, strlen(key)))
				continue;
			TRY(pool_intern(&seen, key, strlen(key), &(uint32_t){ 0 }));
			TRY(compare_variable(diff, key, &others, &other_count));
		}
	}
	return other_count ? diff_cause(diff, "environment", SCORE_REMOTE, -1,
					"Variables that only one side has: %s", others)
			   : NULL;
}

/* Those with a fair part of the busiest one's time; 0 if there is too little to tell. */
static struct err *count_busy_threads(const struct diff_side *side, int64_t *count_out)
{
	AUTO(vec_deinit) struct thread_uses uses = { 0 };
	TRY(weights_by_thread(side->summary->model, &uses));
	int64_t most_ns = 0;
	VEC_FOR(use, &uses) {
		if (str_starts(model_text(side->summary->model, use->thread->name), OWN_THREADS))
			continue;
		most_ns = MAX(most_ns, use->cpu_ns);
		*count_out += use->cpu_ns > most_ns / BUSY_PART;
	}
	return NULL;
}

static struct err *compare_parallelism(struct diff *diff)
{
	const struct summary *a = diff->sides[BEFORE].summary, *b = diff->sides[AFTER].summary;
	int64_t busy[SIDES] = { 0 };
	TRY(count_busy_threads(&diff->sides[BEFORE], &busy[BEFORE]));
	TRY(count_busy_threads(&diff->sides[AFTER], &busy[AFTER]));
	if (a->job && b->job && a->job->ranks.count != b->job->ranks.count)
		TRY(compare_number(diff, "ranks", SCORE_PARALLELISM, "Another number of MPI ranks",
				   (int64_t)a->job->ranks.count, (int64_t)b->job->ranks.count));
	else if (a->thread_count != b->thread_count)
		TRY(compare_number(diff, "threads", SCORE_PARALLELISM,
				   "Another number of busy threads", busy[BEFORE], busy[AFTER]));
	if (a->job && b->job)
		TRY(compare_number(diff, "nodes", SCORE_HARDWARE, "Another number of nodes",
				   (int64_t)a->job->nodes, (int64_t)b->job->nodes));
	int64_t before = model_fact_number(a->model, FACT_CPU_COUNT),
		after = model_fact_number(b->model, FACT_CPU_COUNT);
	bool lacks_cpus = busy[BEFORE] > before || busy[AFTER] > after;
	return compare_number(diff, "cpu_count", lacks_cpus ? SCORE_PARALLELISM : SCORE_REMOTE,
			      "Another number of CPUs to run on", before, after);
}

static struct err *compare_load(struct diff *diff)
{
	const struct diff_row *wall = diff_total(diff, TOTAL_WALL),
			      *own = diff_total(diff, TOTAL_OWN_WALL);
	if (!wall || !own)
		return NULL;
	const struct contrast *all = &wall->contrast, *alone = &own->contrast;
	if (alone->before <= 0 || alone->after <= 0)
		return NULL;
	/* Under an equal load, more work waits longer too. That is not the load's doing. */
	double effect = all->after - alone->after * all->before / alone->before;
	if (fabs(effect) < LEAST_LOAD * fmax(all->before, all->after) ||
	    effect * contrast_change(all) <= 0)
		return NULL;
	double share = fabs(effect) / diff_moved(wall);
	return diff_cause(diff, "load", diff_score(WEIGHT_LOAD, share * share), -1,
			  "Other load on the machine kept it from a core for %.0f%% of the time in "
			  "A, %.0f%% in B",
			  100 * fmax(1 - alone->before / all->before, 0),
			  100 * fmax(1 - alone->after / all->after, 0));
}

/* Means of the readings taken while the GPU was in use. */
struct sensors {
	double sums[2], counts[2]; /* of the SM clock, and of the memory's */
	double readings, throttled;
	int64_t reasons;
};

static struct err *read_sensors(const struct summary *summary, struct sensors *sensors)
{
	struct model *model = summary->model;
	int64_t clocks[] = { model_find_text(model, GPU_TRACK_CLOCK),
			     model_find_text(model, GPU_TRACK_MEMORY_CLOCK) };
	int64_t throttling = model_find_text(model, GPU_TRACK_THROTTLING);
	struct interval use = summary->split.gpu_use;
	/* A value holds until the next, so each is weighed by its part of that time. */
	AUTO(map_deinit) struct map times = { 0 };
	AUTO(vec_deinit) VEC(struct counter_row) rows = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_COUNTERS);
	for (const struct counter_row *row; (row = scan_next(&scan));) {
		int64_t name = model_track(model, row->track)->name;
		if (name && (name == clocks[0] || name == clocks[1] || name == throttling))
			TRY(vec_push(&rows, *row));
	}
	TRY(TAKE(scan.err));
	for (size_t i = rows.count; i-- > 0;) {
		const struct counter_row *row = &rows.items[i];
		int64_t name = model_track(model, row->track)->name,
			next = (int64_t)map_get(&times, row->track);
		double weight = (double)(MIN(next ? next - 1 : INT64_MAX, use.end_ns) -
					 MAX(row->time_ns, use.start_ns));
		TRY(map_put(&times, row->track, MAX(row->time_ns, 0) + 1));
		if (weight <= 0)
			continue;
		if (name == throttling) {
			sensors->readings += weight;
			sensors->throttled += row->value & GPU_THROTTLE_ANY ? weight : 0;
			sensors->reasons |= row->value;
		} else {
			sensors->sums[name == clocks[1]] += weight * (double)row->value;
			sensors->counts[name == clocks[1]] += weight;
		}
	}
	return NULL;
}

static struct err *compare_clocks(struct diff *diff)
{
	struct sensors a = { 0 }, b = { 0 };
	TRY(read_sensors(diff->sides[BEFORE].summary, &a));
	TRY(read_sensors(diff->sides[AFTER].summary, &b));
	const struct diff_row *gpu = diff_total(diff, TOTAL_GPU);
	double slowing = gpu && gpu->contrast.before && gpu->contrast.after
				 ? log(gpu->contrast.after / gpu->contrast.before)
				 : 0;
	double most = 0;
	for (int i = 0; i < 2; i++) {
		if (a.sums[i] <= 0 || b.sums[i] <= 0)
			continue;
		double before = a.sums[i] / a.counts[i], after = b.sums[i] / b.counts[i],
		       fall = log(before / after);
		if (fabs(fall) < LEAST_CLOCK)
			continue;
		/* How much of the kernels' change a slower clock would explain. */
		double share = fall * slowing > 0 ? fmin(fall / slowing, slowing / fall) : 0;
		most = fmax(most, share);
		TRY(diff_cause(diff, "clocks", diff_score(WEIGHT_CLOCKS, share * share), -1,
			       "The GPU's %s clock was at %.0f MHz in A, %.0f MHz in B",
			       i ? "memory" : "SM", before, after));
	}
	if (!a.readings || !b.readings ||
	    fabs(a.throttled / a.readings - b.throttled / b.readings) < 0.1)
		return NULL;
	int64_t reasons = a.reasons | b.reasons;
	return diff_cause(
		diff, "throttling", diff_score(WEIGHT_CLOCKS, fmax(most * most, 0.1)) + 0.01, -1,
		"The GPU was throttled by %s for %.0f%% of the time in A, %.0f%% in B",
		reasons & (GPU_THROTTLE_HEAT | GPU_THROTTLE_HARDWARE_HEAT)	? "heat"
		: reasons & (GPU_THROTTLE_POWER_CAP | GPU_THROTTLE_POWER_BRAKE) ? "its power limit"
										: "its hardware",
		100 * a.throttled / a.readings, 100 * b.throttled / b.readings);
}

static struct err *compare_gpus(struct diff *diff)
{
	const struct summary *a = diff->sides[BEFORE].summary, *b = diff->sides[AFTER].summary;
	if (!uses_gpu(diff)) {
		enum side side = a->gpus.count ? BEFORE : AFTER;
		return a->gpus.count == b->gpus.count
			       ? NULL
			       : diff_cause(diff, "gpu", SCORE_PARALLELISM, -1,
					    "Only %c has work on a GPU", diff_letter(side));
	}
	if (strcmp(a->gpus.items[0], b->gpus.items[0]) != 0)
		TRY(diff_cause(diff, "gpu", SCORE_PARALLELISM, -1, "Another GPU: %s in A, %s in B",
			       a->gpus.items[0], b->gpus.items[0]));
	TRY(compare_number(diff, "gpu", SCORE_PARALLELISM, "Another number of GPUs",
			   (int64_t)a->gpus.count, (int64_t)b->gpus.count));
	return compare_clocks(diff);
}

static struct err *compare_measuring(struct diff *diff)
{
	const struct model *a = diff_model(diff, BEFORE), *b = diff_model(diff, AFTER);
	VEC_FOR(fact, &a->facts) {
		const char *key = model_text(a, fact->key), *other = NULL;
		if (str_starts(key, FACT_CACHE) && *(other = model_fact_text(b, key)) &&
		    strcmp(other, model_text(a, fact->text)) != 0)
			TRY(diff_cause(diff, "measurement", SCORE_MEASURING, -1,
				       "Another simulated %s cache: %s in A, %s in B",
				       key + strlen(FACT_CACHE), model_text(a, fact->text), other));
	}
	return compare_number(diff, "measurement", SCORE_SYSTEM, "Another rate of sampling, in Hz",
			      model_fact_number(a, FACT_SAMPLER),
			      model_fact_number(b, FACT_SAMPLER));
}

struct err *setting_compare(struct diff *diff)
{
	TRY(compare_endings(diff));
	TRY(compare_arguments(diff));
	TRY(compare_environments(diff));
	TRY(compare_parallelism(diff));
	TRY(compare_load(diff));
	TRY(compare_gpus(diff));
	TRY(compare_measuring(diff));
	return compare_facts(diff);
}
