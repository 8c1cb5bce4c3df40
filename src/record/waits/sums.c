/* Gathers totals, so that the rows written do not grow with the number of events. */
#include <inttypes.h>
#include <stdio.h>

#include "record/pauses.h"
#include "record/waits/state.h"

enum { MAX_FILE_NAMES = 20000, MAX_SUMS = 50000, NOTED_FOLDS = 500 };

#define OTHER_FILES "(further files)"

/* No sum may reach across a pause's edge. Faults can come before their edge is known. */
static uint64_t era_of(const struct waits *waits, const struct sum *sum)
{
	return map_key_pair(sum->kind == SUM_FAULTS ? sum->task->owner->switches : 0,
			    pauses_edges_before(waits->run->pauses, sum->time_ns));
}

void sums_add(struct waits *waits, struct sum sum)
{
	uint64_t key = hash_u64(hash_u64((uintptr_t)sum.task + sum.kind * UINT64_C(1000003)) ^
				map_key_pair(sum.subject, 0)) +
		       (uint64_t)sum.stack + hash_u64(era_of(waits, &sum));
	size_t position = map_get(&waits->sum_positions, key);
	if (position) {
		struct sum *known = &waits->sums.items[position - 1];
		known->time_ns = MAX(known->time_ns, sum.time_ns);
		for (size_t i = 0; i < SUM_VALUES; i++)
			known->values[i] += sum.values[i];
		return;
	}
	if (waits->sums.count >= MAX_SUMS)
		sums_flush(waits);
	if (run_check(waits->run, vec_push(&waits->sums, sum)))
		run_check(waits->run, map_put(&waits->sum_positions, key, waits->sums.count));
}

static int64_t metric_of(struct writer *writer, uint32_t kind, size_t value)
{
	static const char *const names[][SUM_VALUES] = {
		[SUM_READ] = { TOTAL_READ_BYTES, TOTAL_READ_CALLS, TOTAL_READ_NS },
		[SUM_WRITE] = { TOTAL_WRITE_BYTES, TOTAL_WRITE_CALLS, TOTAL_WRITE_NS },
		[SUM_HELD] = { TOTAL_HELD_NS },
		[SUM_PREEMPTED] = { TOTAL_PREEMPTED_NS },
		[SUM_QUEUED] = { TOTAL_QUEUED_NS },
		[SUM_FAULTS] = { TOTAL_MINOR_FAULTS, TOTAL_MAJOR_FAULTS },
		[SUM_HEAP] = { TOTAL_HEAP_BYTES, TOTAL_HEAP_CALLS },
		[SUM_FREED] = { TOTAL_HEAP_FREED_BYTES },
		[SUM_FOLDED] = { TOTAL_FOLDED_NS, TOTAL_FOLDED_COUNT },
	};
	if (kind < SUM_FOLDED)
		return writer_text(writer, names[kind][value]);
	char name[32];
	snprintf(name, sizeof(name), "%s%s", names[SUM_FOLDED][value],
		 cause_word(kind - SUM_FOLDED));
	return writer_text(writer, name);
}

void sums_flush(struct waits *waits)
{
	struct writer *writer = waits->run->writer;
	VEC_FOR(sum, &waits->sums) {
		struct total_row row = {
			.time_ns = sum->time_ns - sum->time_ns % NS_PER_US,
			.track = waits_track(waits, sum->task),
			.stack = writer_renew(writer, TABLE_STACKS, sum->stack),
			.subject = sum->subject ? writer_text(writer,
							      pool_get(&waits->names, sum->subject))
						: 0,
		};
		for (size_t i = 0; i < SUM_VALUES; i++) {
			if (!sum->values[i])
				continue;
			row.metric = metric_of(writer, sum->kind, i);
			row.value = sum->values[i];
			writer_add(writer, TABLE_TOTALS, &row);
		}
	}
	waits->sums.count = 0;
	map_deinit(&waits->sum_positions);
}

uint32_t sums_name_file(struct waits *waits, const char *name)
{
	uint32_t id = pool_find(&waits->names, name, strlen(name));
	if (id)
		return id;
	if (waits->file_name_count++ >= MAX_FILE_NAMES) {
		name = OTHER_FILES;
		waits->has_capped_names = true;
	}
	run_check(waits->run, pool_intern(&waits->names, name, strlen(name), &id));
	return id;
}

void sums_write_notes(struct waits *waits)
{
	struct writer *writer = waits->run->writer;
	if (waits->has_runnable)
		writer_fact(writer, 0, FACT_RUNNABLE, NULL, 1);
	else if (!waits->options.is_off && access("/proc/self/schedstat", R_OK) != 0)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "Time without a core",
			    "this kernel keeps no scheduler statistics, so it counts as blocked",
			    "allow perf_event");
	if (!waits->has_agent && waits->blocked_ns > waits->run->sampled_ns / 10 + 50 * NS_PER_MS)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "I/O, and the causes and stacks of waits",
			    "the agent was not in the program",
			    "start a dynamically linked program under warpline");
	if (waits->has_capped_names)
		writer_note(writer, NOTE_METHOD, 0, "Only the first 20,000 files are named",
			    "the rest are summed as " OTHER_FILES, NULL);
	if (waits->folded_count < NOTED_FOLDS)
		return;
	char subject[80];
	snprintf(subject, sizeof(subject), "%" PRId64 " short waits were summed",
		 waits->folded_count);
	writer_note(writer, NOTE_METHOD, 0, subject,
		    "they count in every total, but are too many for the timeline", NULL);
}
