/* Makes one run out of what the recorders of a parallel job each say about theirs. */
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "model/load.h"

enum { NAMED_FAULTS = 3 };

static struct err *find_processes(struct model *model)
{
	TRY(vec_resize(&model->processes, model_count(model, TABLE_PROCESSES) + 1));
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&model->segments, &position));) {
		const struct segment *segment = (const struct segment *)entry->value;
		VEC_FOR(id, &segment->ids[TABLE_PROCESSES]) {
			const struct process_row *row = model_row(model, TABLE_PROCESSES, *id);
			model->processes.items[*id].part = segment->part;
			model->parts.items[segment->part].clock = row->clock;
		}
	}
	return NULL;
}

static void apply_fact(struct part_info *part, const char *key, int64_t number)
{
	if (strcmp(key, FACT_START_NS) == 0) {
		part->has_start = true;
		part->start_ns = part->date_clock_ns = number;
	} else if (strcmp(key, FACT_END_NS) == 0) {
		part->has_end = true;
		part->end_ns = number;
	} else if (strcmp(key, FACT_IDLE_NS) == 0) {
		part->idle_ns = number;
	} else if (strcmp(key, FACT_KEPT_FROM_NS) == 0) {
		part->kept_from_ns = number;
	} else if (strcmp(key, FACT_FULL_NS) == 0) {
		part->full_ns = number;
	} else if (strcmp(key, FACT_DATE_NS) == 0) {
		part->date_ns = number;
	} else if (strcmp(key, FACT_EXIT_CODE) == 0) {
		part->exit_code = number;
	} else if (strcmp(key, FACT_SIGNAL) == 0) {
		part->signal = number;
	} else if (strcmp(key, FACT_CPU_COUNT) == 0) {
		part->cpu_count = number;
	}
}

/* Joins what a later part says about the run to what an earlier one said. */
static void join_fact(const char *key, const struct fact_row *later, struct fact_row *first)
{
	static const char *const sums[] = { FACT_USER_NS, FACT_SYSTEM_NS, FACT_RECORDER_CPU_NS,
					    FACT_CPU_COUNT };
	for (size_t i = 0; i < COUNT_OF(sums); i++)
		if (strcmp(key, sums[i]) == 0)
			first->number += later->number;
	if (strcmp(key, FACT_EXIT_CODE) == 0 && !first->number)
		first->number = later->number;
}

/* `firsts` gives for each key of a fact about the run its part, and 1 + its position. */
static struct err *add_fact(struct model *model, const struct model_chunk *chunk,
			    const struct fact_row *fact, struct map *firsts)
{
	if (!fact->process && !fact->module) {
		uint32_t part = chunk->chunk->part;
		const char *key = model_text(model, fact->key);
		apply_fact(&model->parts.items[part], key, fact->number);
		uint64_t first = map_get(firsts, fact->key);
		if (first && first >> 32 != part) {
			join_fact(key, fact, &model->facts.items[(uint32_t)first - 1]);
			return NULL;
		}
		TRY(map_put(firsts, fact->key, map_key_pair(part, model->facts.count + 1)));
	}
	return vec_push(&model->facts, *fact);
}

struct err *load_parts(struct model *model)
{
	VEC_FOR(part, &model->readers[0].parts)
		TRY(vec_push(&model->parts,
			     (struct part_info){ .name = part->name, .fault = part->fault }));
	TRY(find_processes(model));

	AUTO(map_deinit) struct map firsts = { 0 };
	AUTO(vec_deinit) struct cells cells = { 0 };
	VEC_FOR(chunk, &model->chunks) {
		if (chunk->chunk->header.table != TABLE_FACTS)
			continue;
		struct cursor tail;
		TRY(reader_load(chunk->reader, chunk->chunk, &cells, &tail));
		TRY(load_ids(model, chunk, TABLE_FACTS, &cells));
		for (size_t i = 0; i < chunk->chunk->header.rows; i++)
			TRY(add_fact(model, chunk, (const struct fact_row *)cells.items + i,
				     &firsts));
	}
	return NULL;
}

struct err *note_parts(struct model *model)
{
	if (model->parts.count > 1 && !model_fact(model, FACT_JOB_RANK) &&
	    !model_fact(model, FACT_MPI_RANK))
		TRY(load_note(model, NOTE_METHOD,
			      arena_printf(&model->arena, "%zu recordings are read as one run",
					   model->parts.count),
			      "none of them is of a parallel job",
			      "name one file to read it alone"));
	const char *list = "";
	size_t count = 0;
	VEC_FOR(part, &model->parts) {
		if (*part->name && *part->fault &&
		    !model->readers[0].parts.items[part - model->parts.items].is_growing &&
		    ++count <= NAMED_FAULTS && list)
			list = arena_printf(&model->arena, "%s%s%s %s", list, *list ? ", " : "",
					    part->name, part->fault);
	}
	if (!count)
		return NULL;
	if (list && count > NAMED_FAULTS)
		list = arena_printf(&model->arena, "%s, and %zu more", list, count - NAMED_FAULTS);
	return load_note(model, NOTE_NOT_MEASURED,
			 arena_printf(&model->arena, "some or all of %zu of the job's %zu files",
				      count, model->parts.count),
			 list, "");
}
