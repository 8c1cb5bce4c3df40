#include "emulate/exec/parts.h"

#include "base/mem.h"

static bool holds(const struct allocation *part, uint64_t address)
{
	return address - part->address < part->size_bytes;
}

static void part_free(struct allocation *part)
{
	mem_free(part->label);
	mem_free(part);
}

static void drop_pieces(struct allocation *whole, const struct allocation *pool, uint64_t address,
			uint64_t size_bytes, bool only_freed)
{
	size_t kept = 0;
	VEC_FOR(at, &whole->parts) {
		struct allocation *part = *at;
		if (part->pool == pool && (part->is_freed || !only_freed) &&
		    (holds(part, address) || part->address - address < size_bytes))
			part_free(part);
		else
			whole->parts.items[kept++] = part;
	}
	whole->parts.count = kept;
}

struct allocation *parts_add(struct allocation *whole, struct allocation *pool, uint64_t address,
			     uint64_t size_bytes)
{
	const struct allocation *outer = pool ? pool : whole;
	if (!holds(outer, address) || size_bytes > outer->address + outer->size_bytes - address)
		return NULL;
	if (pool)
		drop_pieces(whole, pool, address, size_bytes, true);
	AUTO(mem_release) struct allocation *part = mem_alloc(1, sizeof(*part));
	AUTO(err_release) struct err *err = part ? vec_push(&whole->parts, part) : err_no_memory();
	if (!part || err)
		return NULL;
	*part = (struct allocation){
		.address = address, .size_bytes = size_bytes, .kind = whole->kind, .pool = pool
	};
	part->is_pool = !pool;
	return TAKE(part);
}

void parts_remove(struct allocation *whole, struct allocation *pool)
{
	drop_pieces(whole, pool, 0, UINT64_MAX, false);
	size_t kept = 0;
	VEC_FOR(part, &whole->parts)
		if (*part != pool)
			whole->parts.items[kept++] = *part;
	whole->parts.count = kept;
	part_free(pool);
}

static uint64_t distance(const struct allocation *part, uint64_t address)
{
	return address < part->address ? part->address - address
				       : address - part->address - part->size_bytes;
}

struct allocation *parts_find(const struct allocation *whole, uint64_t address, uint64_t *start_out,
			      uint64_t *end_out)
{
	struct allocation *inner = NULL, *nearest = NULL;
	*start_out = whole->address;
	*end_out = whole->address + whole->size_bytes;
	/* A part is added after those that it lies in. */
	VEC_FOR(at, &whole->parts) {
		uint64_t edges[] = { (*at)->address, (*at)->address + (*at)->size_bytes };
		if (holds(*at, address) && !((*at)->is_freed && inner && inner != (*at)->pool))
			inner = *at;
		for (size_t i = 0; i < COUNT_OF(edges) && (!(*at)->is_freed || inner == *at); i++) {
			if (edges[i] <= address)
				*start_out = MAX(*start_out, edges[i]);
			else
				*end_out = MIN(*end_out, edges[i]);
		}
	}
	if (!inner || !inner->is_pool)
		return inner;
	VEC_FOR(at, &whole->parts)
		if ((*at)->pool == inner &&
		    (!nearest || distance(*at, address) < distance(nearest, address)))
			nearest = *at;
	return nearest ? nearest : inner;
}

void parts_deinit(struct allocation *whole)
{
	VEC_FOR(part, &whole->parts)
		part_free(*part);
	vec_deinit(&whole->parts);
	whole->parts.items = NULL;
	whole->parts.count = 0;
}
