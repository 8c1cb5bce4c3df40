#include "debug/parallel/waits.h"

#include <string.h>

#include "base/io.h"
#include "present/json.h"

enum { MOST_LINES = 64 };

static bool are_alike(const struct debug_wait *a, const struct debug_wait *b)
{
	return a->thread == b->thread && a->is_stuck == b->is_stuck &&
	       a->is_polling == b->is_polling && a->place.line == b->place.line &&
	       strcmp(a->place.file ?: "", b->place.file ?: "") == 0 &&
	       strcmp(a->call, b->call) == 0 && strcmp(a->text, b->text) == 0;
}

struct err *debug_waits_add(struct debug_waits *waits, const struct debug_wait *wait)
{
	VEC_FOR(other, &waits->waits)
		if (are_alike(other, wait)) {
			ranks_add(&other->ranks, ranks_next(&wait->ranks, 0));
			return NULL;
		}
	return vec_push(&waits->waits, *wait);
}

struct err *debug_waits_find(struct debug_waits *waits, const struct traffic *traffic)
{
	waits->is_job = traffic->snapshots->session->is_job;
	RANKS_FOR(rank, &traffic->snapshots->taken)
		TRY(debug_waits_find_on_locks(waits, &traffic->snapshots->ranks[rank]));
	return debug_waits_find_in_mpi(waits, traffic);
}

void debug_waits_deinit(struct debug_waits *waits)
{
	vec_deinit(&waits->waits);
	vec_deinit(&waits->deadlocks);
	arena_deinit(&waits->arena);
}

void debug_waits_put_place(FILE *out, const char *call, const struct debug_frame *place)
{
	fputs(call, out);
	if (frame_is_own(place)) {
		fputs(" at ", out);
		text_put(out, io_base_name(place->path));
		fprintf(out, ":%u", place->line);
	}
}

void debug_waits_put_deadlocks(FILE *out, const struct debug_waits *waits)
{
	for (size_t i = 0; i < MIN(waits->deadlocks.count, MOST_LINES / 8); i++)
		fprintf(out, "%sDeadlock:%s %s\n", text_ink(out, INK_HOT), text_ink(out, INK_PLAIN),
			waits->deadlocks.items[i]);
	if (waits->deadlocks.count > MOST_LINES / 8)
		fprintf(out, "There are %zu more deadlocks.\n",
			waits->deadlocks.count - MOST_LINES / 8);
}

void debug_waits_put(FILE *out, const struct debug_waits *waits)
{
	for (size_t i = 0; i < MIN(waits->waits.count, MOST_LINES); i++) {
		const struct debug_wait *wait = &waits->waits.items[i];
		fputs("  ", out);
		if (waits->is_job) {
			fputc('[', out);
			ranks_put(out, &wait->ranks);
			fputs("] ", out);
		}
		if (wait->is_lock || wait->thread > 1)
			fprintf(out, "thread %d: ", wait->thread);
		debug_waits_put_place(out, wait->call, &wait->place);
		fprintf(out, " %s for %s\n", wait->is_polling ? "polls" : "waits", wait->text);
	}
	if (waits->waits.count > MOST_LINES)
		fprintf(out, "  and %zu more\n", waits->waits.count - MOST_LINES);
}

json_t *debug_waits_json(const struct debug_waits *waits)
{
	json_t *array = json_array();
	VEC_FOR(wait, &waits->waits)
		json_push(&array, json_pack("{so si ss so so so so sb sb}", "ranks",
					    ranks_json(&wait->ranks), "thread", wait->thread,
					    "call", wait->call, "frame", frame_json(&wait->place),
					    "text", text_json(wait->text), "awaited_ranks",
					    ranks_json(&wait->awaited_ranks), "awaited_thread",
					    json_unless_zero(wait->awaited_thread), "is_polling",
					    wait->is_polling, "is_stuck", wait->is_stuck));
	return array;
}
