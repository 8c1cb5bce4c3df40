#include "record/openmp/sums.h"

#include "base/clock.h"
#include "format/region_keys.h"
#include "record/openmp/splicer.h"

/* A row covers at most this long, which is how exactly a selection of time divides them. */
#define ROW_NS (10 * NS_PER_MS)

const char *construct_name(enum construct construct)
{
	static const char *const names[CONSTRUCT_COUNT] = {
		[CONSTRUCT_PARALLEL] = DIRECTIVE_PARALLEL,
		[CONSTRUCT_TARGET] = "omp target",
		[CONSTRUCT_TARGET_DATA] = "omp target data",
		[CONSTRUCT_TARGET_END_DATA] = "omp end target data",
		[CONSTRUCT_TARGET_ENTER_DATA] = "omp target enter data",
		[CONSTRUCT_TARGET_EXIT_DATA] = "omp target exit data",
		[CONSTRUCT_TARGET_UPDATE] = "omp target update",
		[CONSTRUCT_ACC_COMPUTE] = "acc compute",
		[CONSTRUCT_ACC_DATA] = "acc data",
		[CONSTRUCT_ACC_END_DATA] = "acc end data",
		[CONSTRUCT_ACC_ENTER_DATA] = "acc enter data",
		[CONSTRUCT_ACC_EXIT_DATA] = "acc exit data",
		[CONSTRUCT_ACC_UPDATE] = "acc update",
		[CONSTRUCT_ACC_WAIT] = "acc wait",
		[CONSTRUCT_ACC_INIT] = DIRECTIVE_ACC_INIT,
		[CONSTRUCT_TASK] = "omp task",
		[CONSTRUCT_BARRIER] = DIRECTIVE_BARRIER,
		[CONSTRUCT_TASKWAIT] = "omp taskwait",
		[CONSTRUCT_COPYPRIVATE] = "omp copyprivate",
		[CONSTRUCT_CRITICAL] = DIRECTIVE_CRITICAL,
		[CONSTRUCT_LOCK] = "omp lock",
		[CONSTRUCT_ORDERED] = DIRECTIVE_ORDERED,
		[CONSTRUCT_ATOMIC] = "omp atomic",
	};
	return names[construct];
}

const char *construct_runtime(enum construct construct)
{
	bool is_openacc = construct >= CONSTRUCT_ACC_COMPUTE && construct <= CONSTRUCT_ACC_INIT;
	return is_openacc ? RUNTIME_OPENACC : RUNTIME_OPENMP;
}

static void write_sums(struct region_sums *sums, struct site_sums *held)
{
	static const char *const metrics[SUM_KINDS] = {
		TOTAL_REGION_COUNT,	 TOTAL_REGION_NS,      TOTAL_REGION_THREAD_NS,
		TOTAL_REGION_OUTER_NS,	 TOTAL_REGION_BYTES,   TOTAL_REGION_IMBALANCE_NS,
		TOTAL_REGION_CLOSING_NS, TOTAL_REGION_LOCK_NS, TOTAL_REGION_OVERHEAD_NS,
	};
	if (!held->last_ns)
		return;
	struct writer *writer = sums->run->writer;
	const struct site *site = &held->site;
	struct track_row track = { TRACK_CALLS, .tid = site->tid,
				   .name = writer_text(writer,
						       construct_runtime(site->construct)) };
	struct total_row row = { held->last_ns,
				 run_track(sums->run, guest_process(sums->guest), track),
				 site->stack,
				 .subject = writer_text(writer, construct_name(site->construct)) };
	struct splice splice = { site->tid, held->last_ns, guest_frame(sums->guest, site->code),
				 site->construct == CONSTRUCT_PARALLEL };
	for (int i = 0; i < SUM_KINDS; i++) {
		row.metric = writer_text(writer, metrics[i]);
		row.value = held->values[i] / (i >= SUM_IMBALANCE_NS ? MAX(site->threads, 1) : 1);
		if (row.value)
			splicer_add_total(sums->run->splicer, splice, &row);
	}
	*held = (struct site_sums){ .site = *site };
}

/* NULL if memory ran out. Sites with the same hash take turns. */
static struct site_sums *find_sums(struct region_sums *sums, const struct site *site)
{
	uint64_t hash = hash_u64(site->stack * 3 + site->code) +
			map_key_pair(site->tid, site->threads << 8 | site->construct);
	size_t position = map_get(&sums->positions, hash);
	if (!position) {
		if (!run_check(sums->run,
			       vec_push(&sums->sites, (struct site_sums){ .site = *site })))
			return NULL;
		position = sums->sites.count;
		run_check(sums->run, map_put(&sums->positions, hash, position));
	}
	struct site_sums *held = &sums->sites.items[position - 1];
	if (memcmp(&held->site, site, sizeof(*site)) != 0) {
		write_sums(sums, held);
		held->site = *site;
	}
	return held;
}

void region_sums_add(struct region_sums *sums, const struct site *site, int64_t time_ns,
		     const int64_t values[SUM_KINDS], bool stands_alone)
{
	struct site_sums *held = find_sums(sums, site);
	if (!held)
		return;
	if (stands_alone || time_ns - held->first_ns > ROW_NS)
		write_sums(sums, held);
	held->first_ns = held->first_ns ? held->first_ns : time_ns;
	held->last_ns = MAX(held->last_ns, time_ns);
	for (int i = 0; i < SUM_KINDS; i++)
		held->values[i] += values[i];
	if (stands_alone)
		write_sums(sums, held);
}

void region_sums_flush(struct region_sums *sums)
{
	VEC_FOR(held, &sums->sites)
		write_sums(sums, held);
	sums->sites.count = 0;
	map_deinit(&sums->positions);
}

void region_sums_deinit(struct region_sums *sums)
{
	vec_deinit(&sums->sites);
	map_deinit(&sums->positions);
}
