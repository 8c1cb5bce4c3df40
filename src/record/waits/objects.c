/* Remembers who last released each lock, pipe or child, as the kernel does not say who woke whom.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "record/waits/state.h"

enum { RELEASES = 6, MAX_OBJECT_NAMES = 20000, MAX_PAIRS = 1 << 16, MAX_FILE_NUMBER = 1 << 20 };

/* Keys that no agent sends. */
enum { KEY_DATA = OBJECT_KINDS, KEY_ROOM, KEY_ANY_CHILD };

struct object {
	struct release releases[RELEASES]; /* oldest first */
	size_t count;
	int64_t owed_ns;    /* waited while the next to release it held it */
	int64_t since_ns;   /* the release before the first */
	int64_t longest_ns; /* of the waits for it */
	uint32_t name;
};

struct open_file *objects_file(const struct owner *owner, uint64_t number)
{
	size_t position = map_get(&owner->file_positions, number);
	return position ? &owner->files.items[position - 1] : NULL;
}

void objects_open(struct waits *waits, const struct event *event)
{
	struct owner *owner = event->task->owner;
	if (event->kind == EVENT_PAIR) {
		if (waits->socket_pairs.count > MAX_PAIRS)
			map_deinit(&waits->socket_pairs);
		for (int i = 0; i < 2; i++)
			run_check(waits->run,
				  map_put(&waits->socket_pairs, event->pair[i], event->pair[!i]));
		return;
	}
	uint32_t number = event->opened.number % MAX_FILE_NUMBER;
	struct open_file *file = objects_file(owner, number);
	if (file)
		*file = event->opened.file;
	else if (run_check(waits->run, vec_push(&owner->files, event->opened.file)))
		run_check(waits->run, map_put(&owner->file_positions, number, owner->files.count));
}

static uint64_t key_of(unsigned kind, uint64_t scope, uint64_t number)
{
	return hash_u64(hash_u64(scope * 64 + kind) + number) | 1;
}

static uint64_t peer_of(const struct waits *waits, const struct open_file *file)
{
	return file->peer_key ? file->peer_key : map_get(&waits->socket_pairs, file->own_key);
}

uint64_t objects_key(const struct waits *waits, const struct owner *owner, enum object_kind kind,
		     uint64_t number, bool is_release)
{
	const struct process *process = owner->process;
	const struct open_file *file;
	switch (kind) {
	case OBJECT_NONE:
		return 0;
	case OBJECT_SHARED:
		return key_of(kind, 0, number);
	case OBJECT_LISTENER:
		return key_of(KEY_DATA, 0, number);
	case OBJECT_CHILD:
		return number ? key_of(kind, 0, number) : key_of(KEY_ANY_CHILD, 0, process->pid);
	case OBJECT_NEW_PROCESS:
		return key_of(kind, 0, is_release ? process->pid : process->parent_pid);
	case OBJECT_INPUT:
	case OBJECT_OUTPUT:
		file = objects_file(owner, number);
		number = !file ? 0 : is_release ? peer_of(waits, file) : file->own_key;
		return number ? key_of((kind == OBJECT_INPUT) != is_release ? KEY_DATA : KEY_ROOM,
				       0, number)
			      : 0;
	default:
		return key_of(kind, (uint64_t)process->start_ns + process->pid, number);
	}
}

static struct object *get_object(struct waits *waits, uint64_t key)
{
	struct object *object = map_get_pointer(&waits->objects, key);
	if (object || !key)
		return object;
	object = mem_alloc(1, sizeof(*object));
	if (run_check(waits->run,
		      object ? map_put_pointer(&waits->objects, key, object) : err_no_memory()))
		return object;
	mem_free(object);
	return NULL;
}

static void blame(struct waits *waits, const struct object *object, const struct release *release,
		  int64_t time_ns, int64_t waited_ns)
{
	struct task *task =
		waited_ns > 0 ? waits_task(waits, release->process, release->tid) : NULL;
	if (task)
		sums_add(waits, (struct sum){ task,
					      release->stack,
					      object->name,
					      SUM_HELD,
					      MIN(time_ns, release->time_ns),
					      { waited_ns } });
}

/* Drops the shortest tenure, so that a long one is still there when its waiters get their turn. */
static void make_room(struct object *object)
{
	struct release *releases = object->releases;
	size_t least = 0;
	int64_t least_ns = INT64_MAX;
	for (size_t i = 0; i + 1 < object->count; i++) {
		int64_t tenure_ns =
			releases[i].time_ns - (i ? releases[i - 1].time_ns : object->since_ns);
		if (tenure_ns < least_ns) {
			least = i;
			least_ns = tenure_ns;
		}
	}
	/* What ended long ago concerns no one. */
	if (releases[0].time_ns < releases[object->count - 1].time_ns - object->longest_ns)
		least = 0;
	if (least == 0)
		object->since_ns = releases[0].time_ns;
	process_drop(releases[least].process);
	object->count--;
	memmove(releases + least, releases + least + 1,
		(object->count - least) * sizeof(*releases));
}

void objects_release(struct waits *waits, uint64_t key, struct task *task, int64_t stack,
		     int64_t time_ns)
{
	struct object *object = get_object(waits, key);
	if (!object)
		return;
	for (size_t i = object->count; !stack && i-- > 0;) /* the agent had no time for one */
		if (object->releases[i].tid == task->tid)
			stack = object->releases[i].stack;
	if (object->count == RELEASES)
		make_room(object);
	struct release *release = &object->releases[object->count++];
	*release = (struct release){ time_ns, stack, 0, process_hold(task->owner->process),
				     task->tid };
	blame(waits, object, release, time_ns, object->owed_ns);
	object->owed_ns = 0;
}

void objects_release_all(struct waits *waits, struct task *task, int64_t time_ns)
{
	const struct process *process = task->owner->process;
	objects_release(waits, key_of(OBJECT_CHILD, 0, process->pid), task, 0, time_ns);
	objects_release(waits, key_of(KEY_ANY_CHILD, 0, process->parent_pid), task, 0, time_ns);
	VEC_FOR(file, &task->owner->files)
		if (file->was_written && peer_of(waits, file))
			objects_release(waits, key_of(KEY_DATA, 0, peer_of(waits, file)), task, 0,
					time_ns);
}

struct release *objects_last(const struct waits *waits, uint64_t key, const struct task *task,
			     int64_t start_ns, int64_t end_ns)
{
	struct object *object = map_get_pointer(&waits->objects, key);
	for (size_t i = object ? object->count : 0; i-- > 0;) {
		struct release *release = &object->releases[i];
		if (release->time_ns >= start_ns && release->time_ns <= end_ns &&
		    (release->tid != task->tid ||
		     release->process->pid != task->owner->process->pid))
			return release;
	}
	return NULL;
}

void objects_blame(struct waits *waits, const struct task *task, const struct message_wait *wait,
		   bool is_folded)
{
	struct object *object =
		get_object(waits, objects_key(waits, task->owner, wait->kind, wait->object, false));
	if (!object)
		return;
	object->name = objects_name(waits, task, wait);
	object->longest_ns = MAX(object->longest_ns, wait->blocked_ns);
	int64_t from_ns = wait->end_ns - wait->blocked_ns;
	const struct release *last =
		is_folded && object->count ? &object->releases[object->count - 1] : NULL;
	for (size_t i = 0; !is_folded && i < object->count; i++) {
		const struct release *release = &object->releases[i];
		if (release->time_ns <= from_ns || release->time_ns > wait->end_ns)
			continue;
		blame(waits, object, release, wait->end_ns, release->time_ns - from_ns);
		from_ns = release->time_ns;
		last = release;
	}
	if (last && !(wait->flags & WAIT_TIMED_OUT))
		blame(waits, object, last, wait->end_ns, wait->end_ns - from_ns);
	else
		object->owed_ns += wait->end_ns - from_ns;
}

uint32_t objects_name(struct waits *waits, const struct task *task, const struct message_wait *wait)
{
	if (wait->kind == OBJECT_INPUT || wait->kind == OBJECT_OUTPUT) {
		const struct open_file *file = objects_file(task->owner, wait->object);
		return file ? file->name : 0;
	}
	uint64_t key = key_of(wait->kind, 0, wait->object);
	uint32_t id = map_get(&waits->object_names, key);
	if (id || waits->object_names.count >= MAX_OBJECT_NAMES)
		return id;
	char name[32];
	if (wait->kind == OBJECT_GIL)
		snprintf(name, sizeof(name), OBJECT_GIL_NAME);
	else if (wait->kind == OBJECT_ADDRESS)
		snprintf(name, sizeof(name), "0x%" PRIx64, wait->object);
	else if (wait->kind == OBJECT_SHARED)
		snprintf(name, sizeof(name), "shared %08" PRIx32, (uint32_t)wait->object);
	else
		return 0;
	if (run_check(waits->run, pool_intern(&waits->names, name, strlen(name), &id)))
		run_check(waits->run, map_put(&waits->object_names, key, id));
	return id;
}

void objects_forget(struct waits *waits, int64_t before_ns)
{
	struct map kept = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&waits->objects, &position));) {
		struct object *object = (struct object *)entry->value;
		if (object->count && object->releases[object->count - 1].time_ns >= before_ns &&
		    run_check(waits->run, map_put(&kept, entry->key, entry->value)))
			continue;
		for (size_t i = 0; i < object->count; i++)
			process_drop(object->releases[i].process);
		mem_free(object);
	}
	map_deinit(&waits->objects);
	waits->objects = kept;
}
