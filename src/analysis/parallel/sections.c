/* The one-page report of a job: what bounds it, and a few figures with advice on each subject. */
#include <stdlib.h>

#include "analysis/cpu/mix.h"
#include "analysis/parallel/steps.h"
#include "analysis/summary.h"
#include "base/clock.h"
#include "format/gpu_metrics.h"
#include "format/wait_keys.h"
#include "model/scan.h"

struct maker {
	struct mpi_job *job;
	const struct summary *summary;
	const struct resources *resources;
	double wall_ns;
	struct section *section;
	struct err *err;
};

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

static void begin(struct maker *maker, enum section_kind kind, const char *key, const char *title)
{
	maker->section = &maker->job->sections[kind];
	*maker->section = (struct section){ key, title, .advice = "" };
}

static double add(struct maker *maker, const char *key, const char *title, enum unit unit,
		  double value)
{
	err_keep_first(&maker->err, vec_push(&maker->section->metrics,
					     (struct metric){ key, title, unit, .value = value }));
	return value;
}

struct range {
	double least, most, sum, count;
	int32_t most_rank;
};

static void range_add(struct range *range, int32_t rank, double value)
{
	range->least = range->count ? MIN(range->least, value) : value;
	if (!range->count++ || value > range->most) {
		range->most = value;
		range->most_rank = rank;
	}
	range->sum += value;
}

static struct metric add_range(struct maker *maker, const char *key, const char *title,
			       enum unit unit, struct range range)
{
	struct metric metric = { key,  title,	    unit,	ratio(range.sum, range.count),
				 true, range.least, range.most, range.most_rank };
	err_keep_first(&maker->err, vec_push(&maker->section->metrics, metric));
	return metric;
}

/* The range of an expression in `rank` over the counted ranks. */
#define OVER_RANKS(job, expression)                                                                \
	({                                                                                         \
		struct range range_ = { 0 };                                                       \
		VEC_FOR(rank, &(job)->ranks)                                                       \
			if (rank->is_counted)                                                      \
				range_add(&range_, job_number((job), rank), (double)(expression)); \
		range_;                                                                            \
	})

/* Adds a time as a share of the selected time, and gives the metric. */
#define ADD_SHARE(maker, key, title, expression)                                                   \
	add_range((maker), (key), (title), UNIT_SHARE,                                             \
		  OVER_RANKS((maker)->job, ratio((double)(expression), (maker)->wall_ns)))

static int64_t compute_ns(const struct rank *rank)
{
	return rank->parts_ns[ACTIVITY_COMPUTE] + rank->parts_ns[ACTIVITY_SYSTEM] +
	       rank->parts_ns[ACTIVITY_NOT_SAMPLED];
}

static struct err *add_cpu(struct maker *maker)
{
	const struct mpi_job *job = maker->job;
	begin(maker, SECTION_CPU, "cpu", "CPU");
	if (model_lacks_cpu_time(job->model)) {
		maker->section->advice = "Not measured: the trace has no samples.";
		return NULL;
	}
	double busy = ADD_SHARE(maker, "time", "Computing", compute_ns(rank)).value;
	double away = ADD_SHARE(maker, "off_cpu", "Asleep, blocked or without a core",
				rank->parts_ns[ACTIVITY_WAITING])
			      .value;
	struct mix mix = { 0 };
	VEC_FOR(work_ns, &job->work_ns)
		if (*work_ns && !job->traits[work_ns - job->work_ns.items].is_in_kernel)
			mix_add(&mix, &maker->summary->mixer, work_ns - job->work_ns.items,
				*work_ns);
	double all = (double)mix.all, unknown = ratio((double)mix.classes[CLASS_UNKNOWN], all);
	if (!mix.all || unknown > 0.5) {
		maker->section->advice =
			"Too little of the sampled code is stored to tell its instructions apart.";
		return NULL;
	}
	double scalar = add(maker, "scalar", "Of the code: scalar arithmetic", UNIT_SHARE,
			    ratio((double)mix_scalar(&mix), all));
	double vector = add(maker, "vector", "Of the code: vector arithmetic", UNIT_SHARE,
			    ratio((double)mix_vector(&mix), all));
	double memory = add(maker, "memory", "Of the code: loads and stores", UNIT_SHARE,
			    ratio((double)mix.classes[CLASS_MEMORY], all));
	add(maker, "other", "Of the code: branches and the rest", UNIT_SHARE,
	    MAX(1 - scalar - vector - memory - unknown, 0));
	add(maker, "unknown", "Of the code: not stored", UNIT_SHARE, unknown);
	maker->section->advice =
		away > busy / 2 && away > 0.1 ? "Ranks are often off the CPU outside MPI: check "
						"for sleep, locks, and more threads than cores."
		: busy < 0.1		      ? "Little of the time goes to computing on the CPU."
		: memory > scalar + vector    ? "Loads and stores take more time than arithmetic: "
						"improve locality, or try fewer ranks on each node."
		: scalar > 2 * vector ? "The arithmetic is mostly scalar: see whether the hottest "
					"loops can be vectorised (-O3 -march=native)."
				      : "Much of the arithmetic is vectorised already.";
	return NULL;
}

static void add_class(struct maker *maker, enum call_class class, const char *const *words)
{
	const struct mpi_job *job = maker->job;
	if (!OVER_RANKS(job, rank->calls[class]).sum && class == CALLS_ONE_SIDED)
		return;
	ADD_SHARE(maker, words[0], words[1], rank->mpi_ns[class]);
	add_range(maker, words[2], words[3], UNIT_BYTES_PER_S,
		  OVER_RANKS(job, ratio((double)rank->bytes[class] * NS_PER_S,
					(double)rank->mpi_ns[class] * rank->callers)));
}

static const char *advise_on_mpi(const struct mpi_job *job, double share, double waiting,
				 double polling)
{
	if (share < 0.1)
		return "Little time goes to MPI, so the job may run well on more ranks.";
	if (job->is_crowded)
		return "Ranks often had no core, which makes calls last: measure again with a core "
		       "for each.";
	if (waiting > share / 2)
		return "Most of it is waiting for other ranks, which no faster network cures: "
		       "`report --by mpi-wait` names the code that makes them late.";
	if (polling > share / 2)
		return "Most of it is polling that finds nothing: ranks wait for each other, or "
		       "poll too often.";
	if (!job->is_traced && 1 - job->load_balance > share / 2)
		return "Uneven work explains most of it: compare the ranks with `report --by "
		       "rank`.";
	double calls =
		OVER_RANKS(job, rank->calls[CALLS_POINT] + rank->calls[CALLS_COLLECTIVE]).sum;
	double bytes =
		OVER_RANKS(job, rank->bytes[CALLS_POINT] + rank->bytes[CALLS_COLLECTIVE]).sum;
	if (ratio(bytes, calls) < 4096)
		return "Calls carry little data, so latency rules: send fewer, larger messages, "
		       "and join collectives.";
	return "Most of it moves data: overlap that with work, send less, or keep ranks that talk "
	       "on one node.";
}

static void add_mpi(struct maker *maker)
{
	const struct mpi_job *job = maker->job;
	begin(maker, SECTION_MPI, "mpi", "MPI");
	double share =
		ADD_SHARE(maker, "time", "In MPI",
			  rank->parts_ns[ACTIVITY_MPI] + rank->parts_ns[ACTIVITY_MPI_WAITING])
			.value;
	add_class(maker, CALLS_COLLECTIVE,
		  (const char *[]){ "collective", "Collective calls", "collective_rate",
				    "Collective rate" });
	add_class(maker, CALLS_POINT,
		  (const char *[]){ "point_to_point", "Point-to-point calls", "point_to_point_rate",
				    "Point-to-point rate" });
	add_class(maker, CALLS_ONE_SIDED,
		  (const char *[]){ "one_sided", "One-sided calls", "one_sided_rate",
				    "One-sided rate" });
	double waiting = 0, polling = 0;
	if (job->is_traced) {
		static const char *const titles[LATENESSES] = {
			"Waiting for late senders", "Waiting for late receivers",
			"Waiting at collectives and the end"
		};
		static const char *const keys[LATENESSES] = { "late_sender", "late_receiver",
							      "collective_wait" };
		for (enum lateness kind = 0; kind < LATENESSES; kind++)
			waiting += ADD_SHARE(maker, keys[kind], titles[kind], rank->waited_ns[kind])
					   .value;
		polling = ADD_SHARE(maker, "polling", "Polling in vain", rank->polling_ns).value;
	}
	maker->section->advice = advise_on_mpi(job, share, waiting, polling);
}

static void add_io(struct maker *maker)
{
	const struct mpi_job *job = maker->job;
	begin(maker, SECTION_IO, "io", "I/O");
	if (!maker->resources->has_io && !OVER_RANKS(job, rank->calls[CALLS_FILE]).sum) {
		maker->section->advice = "Not measured: there is no MPI-IO, and the recording "
					 "lacks other reads and writes.";
		return;
	}
	struct metric time = ADD_SHARE(maker, "time", "Reading and writing files", rank->io_ns);
	ADD_SHARE(maker, "mpi_io", "In MPI-IO", rank->mpi_ns[CALLS_FILE]);
	double read = OVER_RANKS(job, rank->read_bytes).sum + (double)job->mpi_read_bytes;
	double written = OVER_RANKS(job, rank->written_bytes).sum + (double)job->mpi_written_bytes;
	add(maker, "read", "Read by all ranks", UNIT_BYTES, read);
	add(maker, "written", "Written by all ranks", UNIT_BYTES, written);
	add(maker, "rate", "Rate of a rank, while at it", UNIT_BYTES_PER_S,
	    ratio((read + written) * NS_PER_S, OVER_RANKS(job, rank->io_ns).sum));
	maker->section->advice =
		time.most < 0.05 ? "Little time goes to I/O."
		: time.most > 1.8 * time.value
			? "A few ranks do most of the I/O while the others go on or wait: spread "
			  "it, as with MPI-IO."
			: "Move less data, in larger pieces, or use a faster file system.";
}

enum { MAX_CPUS = 8192 };

struct node {
	uint64_t cpus[MAX_CPUS / 64]; /* those that any of its ranks may use */
	int64_t cpu_count, allowed, threads, peak_bytes;
};

struct nodes {
	struct node *items; /* a vector */
	size_t count, capacity;
};

static void add_cpus(struct node *node, const char *list)
{
	for (char *end = NULL; *list; list = end + (*end != 0)) {
		uint64_t first = strtoull(list, &end, 10);
		uint64_t last = *end == '-' ? strtoull(end + 1, &end, 10) : first;
		for (uint64_t cpu = first; cpu <= last && cpu < MAX_CPUS; cpu++) {
			node->cpu_count += !(node->cpus[cpu / 64] >> cpu % 64 & 1);
			node->cpus[cpu / 64] |= UINT64_C(1) << cpu % 64;
		}
	}
}

static struct err *list_nodes(const struct mpi_job *job, struct nodes *nodes)
{
	AUTO(map_deinit) struct map positions = { 0 };
	VEC_FOR(rank, &job->ranks) {
		if (!rank->has_init)
			continue;
		if (!nodes->items || !map_get(&positions, rank->process->host)) {
			TRY(vec_push(nodes, (struct node){ 0 }));
			TRY(map_put(&positions, rank->process->host, nodes->count));
		}
		struct node *node = &nodes->items[map_get(&positions, rank->process->host) - 1];
		add_cpus(node, rank->cpus);
		node->allowed += rank->cpu_count;
		node->threads += rank->busy_threads;
		node->peak_bytes += rank->peak_bytes;
	}
	return NULL;
}

static void add_threads(struct maker *maker, const struct nodes *nodes)
{
	const struct mpi_job *job = maker->job;
	begin(maker, SECTION_THREADS, "threads", "Threads and pinning");
	if (model_fact(job->model, FACT_IMPORT_FORMAT)) {
		maker->section->advice = "Not measured: the trace does not say where ranks ran.";
		return;
	}
	struct metric threads = add_range(maker, "busy_threads", "Busy threads of a rank",
					  UNIT_COUNT, OVER_RANKS(job, rank->busy_threads));
	add_range(maker, "allowed_cpus", "CPUs that a rank may use", UNIT_COUNT,
		  OVER_RANKS(job, rank->cpu_count));
	struct range load = { 0 };
	bool is_shared = false;
	VEC_FOR(node, nodes) {
		range_add(&load, NO_RANK, ratio((double)node->threads, (double)node->cpu_count));
		is_shared |= node->allowed > node->cpu_count;
	}
	add_range(maker, "threads_per_cpu", "Busy threads for each CPU of a node", UNIT_COUNT,
		  load);
	double coreless = 0;
	if (model_fact(job->model, FACT_RUNNABLE))
		coreless = ADD_SHARE(maker, "no_core", "Ready to run, but without a core",
				     MIN(MAX(rank->coreless_ns[0], rank->coreless_ns[1]) /
						 rank->busy_threads,
					 (int64_t)maker->wall_ns))
				   .value;
	maker->job->is_crowded = load.most > 1 || coreless > 0.1;
	double use = 1;
	if (threads.most > 1)
		use = add_range(maker, "thread_use", "Use of those threads outside MPI", UNIT_SHARE,
				OVER_RANKS(job, MIN(ratio((double)rank->work_ns,
							  (double)(rank->useful_ns *
								   rank->busy_threads)),
						    1)))
			      .value;
	maker->section->advice =
		load.most > 1 ? "More threads work than there are CPUs for them, so every time "
				"here includes waiting for a core: use fewer ranks or threads, or "
				"bind each rank to more cores."
		: OVER_RANKS(job, rank->cpu_count && rank->busy_threads > rank->cpu_count).sum
			? "Some ranks have more threads than CPUs: bind them to more (--map-by "
			  "slot:PE=N, or srun -c N)."
		: job->is_crowded ? "Other threads or programs take these CPUs, so every time here "
				    "includes waiting for a core."
		: use < 0.7 ? "The threads are idle much of the time: try more ranks with fewer "
			      "threads each."
		: is_shared ? "Ranks are not pinned apart, so they may move and disturb each "
			      "other's caches: try --bind-to core, or srun --cpu-bind=cores."
			    : "Each rank has CPUs of its own.";
}

static void add_memory(struct maker *maker, const struct nodes *nodes)
{
	begin(maker, SECTION_MEMORY, "memory", "Memory");
	struct range ranks = { 0 }, sums = { 0 };
	VEC_FOR(rank, &maker->job->ranks)
		if (rank->is_counted && rank->peak_bytes)
			range_add(&ranks, job_number(maker->job, rank), (double)rank->peak_bytes);
	if (!ranks.count) {
		maker->section->advice = model_fact(maker->job->model, FACT_IMPORT_FORMAT)
						 ? "Not measured: the trace lacks it."
						 : "Not measured: no rank reached MPI_Finalize.";
		return;
	}
	VEC_FOR(node, nodes)
		if (node->peak_bytes)
			range_add(&sums, NO_RANK, (double)node->peak_bytes);
	struct metric peak = add_range(maker, "rank_peak", "Peak of a rank", UNIT_BYTES, ranks);
	add_range(maker, "node_peak", "Sum of those on a node", UNIT_BYTES, sums);
	maker->section->advice =
		peak.most > 1.5 * peak.value
			? "One rank holds far more than the mean, which limits the problem's size: "
			  "see whether it gathers the others' data."
			: "Memory is spread evenly over the ranks.";
}

static void add_gpu(struct maker *maker)
{
	begin(maker, SECTION_GPU, "gpu", "GPU");
	if (!maker->summary->gpus.count) {
		maker->section->advice = "No work on a GPU was recorded.";
		return;
	}
	double gpus =
		add(maker, "gpus", "GPUs in use", UNIT_COUNT, (double)maker->summary->gpus.count);
	double kernels = ADD_SHARE(maker, "kernels", "A rank's kernels run",
				   rank->parts_ns[ACTIVITY_KERNELS])
				 .value;
	double copies =
		ADD_SHARE(maker, "copies", "Only its copies run", rank->parts_ns[ACTIVITY_COPIES])
			.value;
	ADD_SHARE(maker, "calls", "In the driver, while neither runs",
		  rank->parts_ns[ACTIVITY_DRIVER]);
	maker->section->advice = copies > kernels
					 ? "Copies take longer than kernels: keep data on the GPU, "
					   "and give MPI device pointers if it takes them."
				 : kernels * MAX((double)maker->job->counted / gpus, 1) < 0.5
					 ? "The GPUs are idle most of the time: move more work to "
					   "them, or overlap it with the CPU's and with MPI."
					 : "The GPUs are kept busy: `warpline kernel NAME` says "
					   "what limits a kernel.";
}

/* Each rank on a GPU reads the same sensor, so one track for each GPU counts. */
static struct err *sum_gpu_energy(struct mpi_job *job, double *joules)
{
	struct model *model = job->model;
	int64_t power = model_find_text(model, GPU_TRACK_POWER);
	AUTO(map_deinit) struct map chosen = { 0 };
	AUTO(vec_deinit) VEC(struct counter_row) lasts = { 0 };
	TRY(vec_resize(&lasts, model_count(model, TABLE_TRACKS) + 1));
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_COUNTERS);
	for (const struct counter_row *row; power && (row = scan_next(&scan));) {
		const struct track_row *track = model_track(model, row->track);
		if (track->name != power || !track->device)
			continue;
		uint64_t gpu =
			map_key_pair(model_track_process(model, row->track)->host, track->device);
		if (!map_get(&chosen, gpu))
			TRY(map_put(&chosen, gpu, row->track));
		struct counter_row *last = &lasts.items[row->track];
		if (map_get(&chosen, gpu) == (uint64_t)row->track)
			*joules += (double)last->value * 1e-12 *
				   (double)job_selected_ns(job, last->time_ns, row->time_ns);
		*last = *row;
	}
	return TAKE(scan.err);
}

static struct err *add_energy(struct maker *maker)
{
	begin(maker, SECTION_ENERGY, "energy", "Energy");
	double joules = 0;
	TRY(sum_gpu_energy(maker->job, &joules));
	if (joules > 0)
		add(maker, "gpu", "GPUs, while they were in use", UNIT_JOULES, joules);
	if (maker->resources->has_energy) {
		joules = add(maker, "cpu", "CPUs and memory of all nodes", UNIT_JOULES,
			     (double)maker->resources->all.energy_uj / 1e6);
		add(maker, "node_power", "Their mean power on a node", UNIT_WATTS,
		    ratio(joules * NS_PER_S, maker->wall_ns * (double)maker->job->nodes));
	}
	maker->section->advice = !maker->resources->has_energy
					 ? "Not measured for the CPUs: that needs RAPL counters "
					   "which this user may read."
				 : maker->job->bound_shares[BOUND_MPI] > 0.25
					 ? "Ranks spin at full power inside MPI, so fewer ranks "
					   "would do the job with less energy."
					 : "Most of it goes to useful work.";
	return NULL;
}

static struct err *judge(struct mpi_job *job)
{
	static const char *const limits[BOUNDS] = {
		[BOUND_COMPUTE] = "compute",
		[BOUND_MPI] = "MPI",
		[BOUND_IO] = "I/O",
		[BOUND_GPU] = "the GPU",
	};
	const double times_ns[BOUNDS] = {
		[BOUND_COMPUTE] =
			OVER_RANKS(job, compute_ns(rank) + rank->parts_ns[ACTIVITY_WAITING]).sum,
		[BOUND_MPI] = OVER_RANKS(job, rank->parts_ns[ACTIVITY_MPI] +
						      rank->parts_ns[ACTIVITY_MPI_WAITING])
				      .sum,
		[BOUND_IO] = OVER_RANKS(job, rank->parts_ns[ACTIVITY_IO]).sum,
		[BOUND_GPU] = OVER_RANKS(job, rank->parts_ns[ACTIVITY_KERNELS] +
						      rank->parts_ns[ACTIVITY_COPIES] +
						      rank->parts_ns[ACTIVITY_DRIVER])
				      .sum,
	};
	double all_ns = 0;
	for (enum bound bound = 0; bound < BOUNDS; bound++) {
		all_ns += times_ns[bound];
		job->bound = times_ns[bound] > times_ns[job->bound] ? bound : job->bound;
	}
	for (enum bound bound = 0; bound < BOUNDS; bound++)
		job->bound_shares[bound] = ratio(times_ns[bound], all_ns);
	const char *what = limits[job->bound];
	if (job->bound == BOUND_GPU &&
	    OVER_RANKS(job, rank->parts_ns[ACTIVITY_DRIVER]).sum > times_ns[BOUND_GPU] / 2)
		what = "the GPU's driver";
	job->verdict = arena_printf(&job->arena, "This %s is bound by %s",
				    job->model->pid ? "rank" : "job", what);
	return job->verdict ? NULL : err_no_memory();
}

struct err *sections_make(struct mpi_job *job, const struct summary *summary,
			  const struct resources *resources)
{
	struct maker maker = { job, summary, resources,
			       .wall_ns = (double)intervals_total_ns(&job->model->window) };
	AUTO(vec_deinit) struct nodes nodes = { 0 };
	TRY(list_nodes(job, &nodes));
	TRY(judge(job));
	add_threads(&maker, &nodes);
	add_mpi(&maker);
	add_io(&maker);
	add_memory(&maker, &nodes);
	add_gpu(&maker);
	err_keep_first(&maker.err, add_cpu(&maker));
	err_keep_first(&maker.err, add_energy(&maker));
	return maker.err;
}
