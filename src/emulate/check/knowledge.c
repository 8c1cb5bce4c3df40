#include "emulate/check/knowledge.h"

#include <string.h>

enum { HISTORY = 4, MAX_VISITS = 1 << 16 };

struct link {
	struct knower *other;
	uint64_t since, until; /* it was first made, and last renewed */
	struct link *next;
};

struct knower {
	uint32_t number;
	struct link *links;
	uint64_t search, bound; /* the last to reach it, and as of when */
};

/* Newest first. */
struct mark {
	uint64_t since[HISTORY];
	uint32_t times[HISTORY];
};

static void *entry_of(struct knowledge *knowledge, struct map *map, uint64_t key, size_t size_bytes)
{
	void *entry = map_get_pointer(map, key);
	if (entry)
		return entry;
	entry = arena_alloc(&knowledge->arena, 1, size_bytes);
	AUTO(err_release)
	struct err *err = entry ? map_put_pointer(map, key, entry) : err_no_memory();
	knowledge->has_failed |= err != NULL;
	return err ? NULL : entry;
}

static uint64_t mark_key(const struct knower *knower, uint64_t party)
{
	return hash_u64(party) + knower->number;
}

struct knower *knowledge_need(struct knowledge *knowledge, struct knower **knower)
{
	if (!*knower && (*knower = arena_alloc(&knowledge->arena, 1, sizeof(**knower))))
		(*knower)->number = ++knowledge->knowers;
	knowledge->has_failed |= !*knower;
	return *knower;
}

struct knower *knowledge_place(struct knowledge *knowledge, uint64_t key)
{
	struct knower *knower = entry_of(knowledge, &knowledge->places, key, sizeof(*knower));
	if (knower && !knower->number)
		knower->number = ++knowledge->knowers;
	return knower;
}

void knowledge_mark(struct knowledge *knowledge, struct knower *knower, uint64_t party,
		    uint32_t time)
{
	struct mark *mark = knower && time ? entry_of(knowledge, &knowledge->marks,
						      mark_key(knower, party), sizeof(*mark))
					   : NULL;
	if (!mark || mark->times[0] >= time)
		return;
	uint64_t oldest = mark->since[HISTORY - 1];
	memmove(mark->since + 1, mark->since, (HISTORY - 1) * sizeof(*mark->since));
	memmove(mark->times + 1, mark->times, (HISTORY - 1) * sizeof(*mark->times));
	mark->since[HISTORY - 1] = oldest ? oldest : mark->since[HISTORY - 1];
	mark->since[0] = ++knowledge->now;
	mark->times[0] = time;
}

void knowledge_learn(struct knowledge *knowledge, struct knower *knower, struct knower *other)
{
	struct link *link = knower && other ? entry_of(knowledge, &knowledge->links,
						       map_key_pair(knower->number, other->number),
						       sizeof(*link))
					    : NULL;
	if (!link)
		return;
	knowledge->now++;
	if (!link->other) {
		*link = (struct link){ other, knowledge->now, 0, knower->links };
		knower->links = link;
	}
	link->until = knowledge->now;
}

static bool covers(const struct knowledge *knowledge, const struct knower *knower, uint64_t party,
		   uint32_t time)
{
	const struct mark *mark = map_get_pointer(&knowledge->marks, mark_key(knower, party));
	for (size_t i = 0; mark && i < HISTORY; i++)
		if (mark->since[i] <= knower->bound)
			return time < mark->times[i];
	return false;
}

static void reach(struct knowledge *knowledge, struct knower *knower, uint64_t bound)
{
	if (!knower || (knower->search == knowledge->searches && knower->bound >= bound))
		return;
	knower->search = knowledge->searches;
	knower->bound = bound;
	AUTO(err_release) struct err *err = vec_push(&knowledge->pending, knower);
	knowledge->has_failed |= err != NULL;
}

unsigned knowledge_search(struct knowledge *knowledge, struct knower *const knowers[2],
			  uint64_t block, uint32_t thread, uint32_t time)
{
	knowledge->searches++;
	knowledge->pending.count = 0;
	reach(knowledge, knowers[0], knowledge->now);
	reach(knowledge, knowers[1], knowledge->now);
	/* Each is asked as soon as it is reached, since the answer is mostly one link away. */
	for (size_t asked = 0, followed = 0; followed < knowledge->pending.count; followed++) {
		for (; asked < knowledge->pending.count; asked++)
			for (unsigned level = 3; level--;)
				if (covers(knowledge, knowledge->pending.items[asked],
					   party_of(block, thread, level), time))
					return level + 1;
		if (asked > MAX_VISITS)
			return 1;
		const struct knower *knower = knowledge->pending.items[followed];
		for (const struct link *link = knower->links; link; link = link->next)
			if (link->since <= knower->bound)
				reach(knowledge, link->other, MIN(link->until, knower->bound));
	}
	return 0;
}

void knowledge_clear(struct knowledge *knowledge)
{
	arena_deinit(&knowledge->arena);
	map_deinit(&knowledge->places);
	map_deinit(&knowledge->marks);
	map_deinit(&knowledge->links);
	vec_deinit(&knowledge->pending);
	*knowledge = (struct knowledge){ 0 };
}
