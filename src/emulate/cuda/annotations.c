/*
 * NVTX's extension for memory, by which programs describe their own pools, name memory and limit
 * its use. The structs are those of nvToolsExtMem.h, which CUDA 12 does not have.
 */
#include "base/mem.h"
#include "emulate/check/checker.h"
#include "emulate/cuda/emulator.h"
#include "emulate/cuda/journal.h"
#include "emulate/exec/parts.h"

enum { MODULE_MEMORY = 1, VERSION = 0x0102 };
enum { USAGE_POOL = 1, TYPE_RANGE = 1, NAME_IS_ASCII = 1 };
enum { MAY_DO_ALL = 7, RESETS_PERMISSIONS = 8 };

struct range {
	size_t size_bytes;
	uint64_t address;
};

struct heap {
	uint64_t head;
	uint32_t usage, type;
	size_t range_bytes;
	const struct range *range;
};

struct list {
	size_t count, item_bytes;
	const char *items;
};

/* What most calls take. */
struct batch {
	uint32_t head, type;
	struct list list;
};

/* The same, for a pool or a set of permissions. */
struct batch_for {
	uint32_t head, type;
	uint64_t owner;
	struct list list;
	uint64_t *handles_out; /* only when pieces are added */
};

#define EACH(Item, item, list)                                                                     \
	for (const Item *                                                                          \
		     item = (const Item *)(list)->items,                                           \
		    *end_ = (const Item *)((list)->items + (list)->count * (list)->item_bytes);    \
	     item && item < end_; item = (const Item *)((const char *)item + (list)->item_bytes))

/* A handle of a piece is its address, so it cannot dangle. That of a pool is a number. */
static struct map pools; /* by handle: its address */
static uint64_t last_handle;

static struct allocation *whole_at(uint64_t address)
{
	return memory_find(&emulator.machine.memory, address);
}

static struct allocation *pool_of(uint64_t handle, struct allocation **whole_out)
{
	*whole_out = whole_at(map_get(&pools, handle));
	for (size_t i = 0; *whole_out && i < (*whole_out)->parts.count; i++) {
		struct allocation *part = (*whole_out)->parts.items[i];
		if (part->is_pool && part->flags == handle)
			return part;
	}
	return NULL;
}

/* The innermost live piece that starts at the address, or else the allocation that holds it. */
static struct allocation *piece_at(uint64_t address)
{
	struct allocation *whole = whole_at(address), *found = whole;
	for (size_t i = 0; whole && i < whole->parts.count; i++) {
		struct allocation *part = whole->parts.items[i];
		if (part->pool && !part->is_freed && part->address == address)
			found = part;
	}
	return found;
}

static uint64_t add_pool(void *domain IGNORED, const struct heap *heap)
{
	LOCK();
	uint64_t handle = ++last_handle;
	const struct range *range =
		heap && heap->usage == USAGE_POOL && heap->type == TYPE_RANGE ? heap->range : NULL;
	struct allocation *whole = range ? whole_at(range->address) : NULL;
	if (!whole || status_of(map_put(&pools, handle, range->address)))
		return handle;
	struct allocation *pool = parts_add(whole, NULL, range->address, range->size_bytes);
	if (pool) {
		pool->flags = handle;
		pool->stack = journal_stack();
	}
	return handle;
}

static void remove_pool(void *domain IGNORED, uint64_t handle)
{
	LOCK();
	struct allocation *whole, *pool = pool_of(handle, &whole);
	if (pool)
		parts_remove(whole, pool);
	map_remove(&pools, handle);
}

static void free_piece(struct allocation *piece)
{
	piece->is_freed = true;
	piece->freed_stack = journal_stack();
}

static void empty_pool(void *domain IGNORED, uint64_t handle)
{
	LOCK();
	struct allocation *whole, *pool = pool_of(handle, &whole);
	for (size_t i = 0; pool && i < whole->parts.count; i++)
		if (whole->parts.items[i]->pool == pool && !whole->parts.items[i]->is_freed)
			free_piece(whole->parts.items[i]);
}

static void add_pieces(void *domain IGNORED, const struct batch_for *batch)
{
	LOCK();
	if (!batch || batch->type != TYPE_RANGE)
		return;
	struct allocation *whole, *pool = pool_of(batch->owner, &whole);
	uint64_t *handle_out = batch->handles_out;
	EACH(struct range, range, &batch->list)
	{
		struct allocation *piece =
			pool ? parts_add(whole, pool, range->address, range->size_bytes) : NULL;
		if (piece)
			piece->stack = journal_stack();
		if (handle_out)
			*handle_out++ = range->address;
	}
}

static void resize_pieces(void *domain IGNORED, const struct batch *batch)
{
	LOCK();
	if (!batch || batch->type != TYPE_RANGE)
		return;
	EACH(struct range, range, &batch->list)
	{
		struct allocation *piece = piece_at(range->address);
		if (piece && piece->pool)
			piece->size_bytes = MIN(range->size_bytes, piece->pool->address +
									   piece->pool->size_bytes -
									   piece->address);
	}
}

static void free_pieces(void *domain IGNORED, const struct batch *batch)
{
	LOCK();
	if (!batch)
		return;
	EACH(uint64_t, address, &batch->list)
	{
		struct allocation *piece = piece_at(*address);
		if (piece && piece->pool)
			free_piece(piece);
	}
}

struct naming {
	uint32_t reference, type;
	uint64_t address;
	const char *name;
};

static void name_pieces(void *domain IGNORED, const struct batch *batch)
{
	LOCK();
	if (!batch)
		return;
	EACH(struct naming, naming, &batch->list)
	{
		struct allocation *piece = piece_at(naming->address);
		if (!piece || naming->type != NAME_IS_ASCII)
			continue;
		mem_free(piece->label);
		piece->label = naming->name ? mem_strdup(naming->name) : NULL;
	}
}

struct permission {
	uint32_t allowed, reference; /* a bit for each enum access_kind */
	uint64_t address;
};

/* The set of the process and of its one device is 0. Other sets are not followed. */
static uint64_t get_usual_permissions(void)
{
	return 0;
}

static uint64_t add_permissions(void)
{
	return 1;
}

static void assign_permissions(void *domain IGNORED, const struct batch_for *batch)
{
	LOCK();
	if (!batch || batch->owner)
		return;
	EACH(struct permission, permission, &batch->list)
	{
		struct allocation *piece = piece_at(permission->address);
		if (piece)
			piece->denied = permission->allowed & RESETS_PERMISSIONS
						? 0
						: ~permission->allowed & MAY_DO_ALL;
	}
}

static void reset_permissions(void *domain IGNORED, uint64_t set)
{
	LOCK();
	for (size_t i = 0; !set && i < emulator.machine.memory.sorted.count; i++) {
		struct allocation *whole = emulator.machine.memory.sorted.items[i];
		whole->denied = 0;
		VEC_FOR(part, &whole->parts)
			(*part)->denied = 0;
	}
}

static void mark_set(void *domain IGNORED, void *stream IGNORED, uint8_t is_own IGNORED,
		     const struct batch *batch)
{
	LOCK();
	if (!batch || batch->type != TYPE_RANGE)
		return;
	EACH(struct range, range, &batch->list)
	{
		struct allocation *whole = whole_at(range->address);
		if (whole)
			checker_copied(whole, range->address, NULL, 0,
				       MIN(range->size_bytes,
					   whole->address + whole->size_bytes - range->address));
	}
}

struct module {
	uint16_t nvtx_version, size_bytes, id, version;
	size_t segment_count;
	struct {
		size_t id, slot_count;
		void (**slots)(void);
	} * segments;
};

/* NVTX calls this, because NVTX_INJECTION64_PATH names this library under `warpline check`. */
__attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(struct module *module);
int InitializeInjectionNvtxExtension(struct module *module)
{
#define SLOT(index, function) [index] = (void (*)(void))function
	static void (*const slots[])(void) = {
		SLOT(0, add_pool),
		SLOT(1, remove_pool),
		SLOT(2, empty_pool),
		SLOT(3, add_pieces),
		SLOT(4, resize_pieces),
		SLOT(5, free_pieces),
		SLOT(6, name_pieces),
		SLOT(7, assign_permissions),
		SLOT(8, add_permissions),
		SLOT(10, reset_permissions),
		SLOT(13, get_usual_permissions),
		SLOT(14, get_usual_permissions),
		SLOT(16, mark_set),
	};
	if (module->id != MODULE_MEMORY || module->version != VERSION || !module->segment_count)
		return false;
	for (size_t i = 0; i < MIN(COUNT_OF(slots), module->segments->slot_count); i++)
		if (slots[i])
			module->segments->slots[i] = slots[i];
	return true;
}
