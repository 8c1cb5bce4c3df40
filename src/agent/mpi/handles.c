#include "agent/mpi/handles.h"

#include <sched.h>

#include "base/map.h"
#include "base/mem.h"
#include "format/mpi_keys.h"
#include "format/schema.h"

/* A request's queue is a circle, of which the map has the newest. */
static struct map objects;
static struct map made; /* how many communicators without an origin each set of ranks has had */
static struct request *spare_requests;
static word world_group;
static _Atomic int64_t last_number;

static bool is_shared;
static atomic_flag is_locked = ATOMIC_FLAG_INIT;

/* Never held across a call into MPI. A mutex would show among the program's own waits. */
static inline int lock(void)
{
	while (is_shared && atomic_flag_test_and_set_explicit(&is_locked, memory_order_acquire))
		sched_yield();
	return 0;
}

static inline void unlock(const int *unused)
{
	(void)unused;
	atomic_flag_clear_explicit(&is_locked, memory_order_release);
}

#define LOCKED AUTO(unlock) const int locked = lock()

static uint64_t key_of(enum handle_kind kind, word handle)
{
	return (uint64_t)kind << 60 ^ handle;
}

static const void *this_thread(void)
{
	static _Thread_local char marker;
	return &marker;
}

static bool has_memory(bool has)
{
	static atomic_bool has_told;
	if (!has && !atomic_exchange(&has_told, true))
		agent->note(NOTE_NOT_MEASURED, "Some MPI messages", "a rank ran out of memory", "");
	return has;
}

static bool put(struct map *map, uint64_t key, uint64_t value)
{
	AUTO(err_release) struct err *err = map_put(map, key, value);
	return has_memory(!err);
}

int64_t handles_next_number(void)
{
	if (is_shared)
		return atomic_fetch_add_explicit(&last_number, 1, memory_order_relaxed) + 1;
	int64_t number = atomic_load_explicit(&last_number, memory_order_relaxed) + 1;
	atomic_store_explicit(&last_number, number, memory_order_relaxed);
	return number;
}

struct team *team_hold(struct team *team)
{
	if (team)
		atomic_fetch_add(&team->holders, 1);
	return team;
}

void team_drop(struct team *team)
{
	if (team && atomic_fetch_sub(&team->holders, 1) == 1)
		mem_free(team);
}

/* Ids stay below 2^48, so that JSON carries them exactly. */
static int64_t id_of(uint64_t hash)
{
	return (int64_t)(hash_u64(hash) >> 17) + MPI_COMMUNICATOR_WORLD + 1;
}

int64_t team_derive_id(const struct team *team, int64_t order)
{
	return id_of(hash_u64(team->id) + order);
}

static struct team *team_new(int peer_count)
{
	struct team *team = mem_alloc(1, sizeof(*team) + peer_count * sizeof(*team->peers));
	if (has_memory(team)) {
		team->holders = 1;
		team->peer_count = peer_count;
	}
	return team;
}

static struct team *publish(enum handle_kind kind, word handle, struct team *team)
{
	LOCKED;
	struct team *old = map_get_pointer(&objects, key_of(kind, handle));
	bool is_known = put(&objects, key_of(kind, handle), (uintptr_t)team);
	team_drop(is_known ? old : team);
	return is_known ? team : NULL;
}

/* One side of a communicator, as a team that has only its peers, and their hash for an id. */
static struct team *read_side(word communicator, int (*get_group)(word, word *))
{
	word group = 0;
	int size = 0;
	if (get_group(communicator, &group))
		return NULL;
	library.group_size(group, &size);
	AUTO(mem_release) int *ranks = mem_alloc(size, sizeof(*ranks));
	struct team *side = has_memory(ranks) ? team_new(size) : NULL;
	for (int i = 0; side && i < size; i++)
		ranks[i] = side->peers[i] = i;
	if (side && communicator != library.world)
		library.translate(group, size, ranks, world_group, side->peers);
	for (int i = 0; side && i < size; i++) {
		side->peers[i] = MAX(side->peers[i], -1);
		side->id = id_of(side->id + side->peers[i]);
	}
	library.group_free(&group);
	return side;
}

static uint64_t count_making(uint64_t key)
{
	LOCKED;
	uint64_t count = map_get(&made, key) + 1;
	put(&made, key, count);
	return hash_u64(key) + count;
}

struct team *team_describe(word communicator, uint64_t origin, int tag)
{
	int is_inter = 0;
	if (communicator == library.null_communicator || library.is_inter(communicator, &is_inter))
		return NULL;
	AUTO(mem_release) struct team *local = read_side(communicator, library.local_group);
	if (!local)
		return NULL;
	int size = local->peer_count;
	uint64_t members = local->id;
	struct team *team = is_inter ? read_side(communicator, library.remote_group) : TAKE(local);
	if (!team)
		return NULL;
	members += is_inter ? team->id : 0;
	team->id = id_of(members + (origin ? hash_u64(origin) : count_making(members + tag)));
	team->is_inter = is_inter;
	team->size = size;
	team->members = size + (is_inter ? team->peer_count : 0);
	library.rank(communicator, &team->rank);
	return publish(HANDLE_COMMUNICATOR, communicator, team);
}

void team_copy(const struct team *model, enum handle_kind kind, word handle, uint64_t origin)
{
	struct team *team = team_new(model->peer_count);
	if (!team)
		return;
	team->id = id_of(origin);
	team->rank = model->rank;
	team->size = model->size;
	team->members = model->members;
	team->is_inter = model->is_inter;
	for (int i = 0; i < model->peer_count; i++)
		team->peers[i] = model->peers[i];
	publish(kind, handle, team);
}

static struct team *look_up(enum handle_kind kind, word handle)
{
	LOCKED;
	return map_get_pointer(&objects, key_of(kind, handle));
}

struct team *team_find(enum handle_kind kind, word handle)
{
	struct team *team = look_up(kind, handle);
	return team || kind != HANDLE_COMMUNICATOR ? team : team_describe(handle, 0, -1);
}

struct team *team_take(enum handle_kind kind, word handle)
{
	LOCKED;
	struct team *team = map_get_pointer(&objects, key_of(kind, handle));
	map_remove(&objects, key_of(kind, handle));
	return team;
}

struct team *handles_start(bool has_threads)
{
	is_shared = has_threads;
	library.local_group(library.world, &world_group);
	struct team *world = team_describe(library.world, 1, 0);
	if (world)
		world->id = MPI_COMMUNICATOR_WORLD;
	return world;
}

void handles_stop(void)
{
	if (world_group)
		library.group_free(&world_group);
	world_group = 0;
}

void request_add(enum handle_kind kind, word handle, const struct request *request)
{
	LOCKED;
	struct request *copy = spare_requests ? spare_requests : mem_alloc(1, sizeof(*copy));
	struct request *newest = map_get_pointer(&objects, key_of(kind, handle));
	if (!has_memory(copy) || !put(&objects, key_of(kind, handle), (uintptr_t)copy)) {
		spare_requests = copy;
		team_drop(request->team);
		return;
	}
	spare_requests = copy->next;
	*copy = *request;
	copy->thread = this_thread();
	copy->next = newest ? newest->next : copy;
	if (newest)
		newest->next = copy;
}

/* The request before the one that this thread means. */
static struct request *find_before(struct request *newest)
{
	struct request *before = newest;
	while (is_shared && before->next->thread != this_thread()) {
		before = before->next;
		if (before == newest)
			break;
	}
	return before;
}

struct request *request_find(word handle)
{
	LOCKED;
	struct request *newest = map_get_pointer(&objects, key_of(HANDLE_REQUEST, handle));
	return newest ? find_before(newest)->next : NULL;
}

static bool take(uint64_t key, bool keeps_persistent, struct request *request_out)
{
	LOCKED;
	struct request *newest = map_get_pointer(&objects, key);
	if (!newest)
		return false;
	struct request *before = find_before(newest), *request = before->next;
	*request_out = *request;
	if (keeps_persistent && request->is_persistent) {
		team_hold(request->team);
		request->is_active = request->may_be_cancelled = false;
		return true;
	}
	before->next = request->next;
	if (request == newest)
		put(&objects, key, request == before ? 0 : (uintptr_t)before);
	request->next = spare_requests;
	spare_requests = request;
	return true;
}

bool request_take(enum handle_kind kind, word handle, struct request *request_out)
{
	return take(key_of(kind, handle), false, request_out);
}

bool request_complete(word handle, struct request *request_out)
{
	return take(key_of(HANDLE_REQUEST, handle), true, request_out);
}
