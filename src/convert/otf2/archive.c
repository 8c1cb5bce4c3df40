#include "convert/otf2/archive.h"

#include <inttypes.h>
#include <otf2/OTF2_Definitions.h>

#include "base/clock.h"
#include "convert/trace.h"
#include "format/mpi_keys.h"

enum { MAX_DEFINITIONS_BYTES = 1 << 30 };

/* Leaves room for events a little before the first tick, as corrected clocks can give. */
#define FIRST_TICK_NS (1000 * NS_PER_S)

static struct err *define_group(struct archive *archive, struct otf2_group *group,
				const struct bytes *members)
{
	group->count = members->count / sizeof(uint64_t);
	if (!(group->members = arena_copy(&archive->arena, members->items, members->count)))
		return err_no_memory();
	if (group->item.values[1] != OTF2_PARADIGM_MPI)
		return NULL;
	/* EZTrace gives this one the id of another. */
	if (group->item.values[0] == OTF2_GROUP_TYPE_COMM_LOCATIONS) {
		archive->ranks = group;
		return NULL;
	}
	return map_put_pointer(&archive->definitions[ITEM_GROUP], group->item.id, group);
}

struct err *archive_define(struct archive *archive, const struct item *item,
			   const struct bytes *extra)
{
	struct arena *arena = &archive->arena;
	if (arena->total_bytes > MAX_DEFINITIONS_BYTES)
		return err_new(ERR_UNSUPPORTED, "it has more than 1 GiB of definitions");
	if (item->kind == ITEM_CLOCK) {
		archive->ticks_per_s = item->id;
		archive->first_tick = item->values[0];
		archive->date_ns = item->values[1];
		return NULL;
	}
	void *kept =
		item->kind == ITEM_TEXT
			? arena_copy(arena, extra->items, MIN(extra->count, WRITER_MAX_TEXT_BYTES))
			: arena_alloc(arena, 1,
				      item->kind == ITEM_PROCESS ? sizeof(struct otf2_process)
								 : sizeof(struct otf2_group));
	if (!kept)
		return err_no_memory();
	if (item->kind != ITEM_TEXT)
		memcpy(kept, item, sizeof(*item));
	if (item->kind == ITEM_GROUP)
		return define_group(archive, kept, extra);
	if (item->kind == ITEM_PROCESS) {
		struct otf2_process *process = kept;
		TRY(vec_push(&archive->processes, process));
		process->number = (int64_t)archive->processes.count;
		process->rank = NO_MPI_RANK;
	}
	return map_put_pointer(&archive->definitions[item->kind], item->id, kept);
}

struct err *archive_settle(struct archive *archive)
{
	if (!archive->ticks_per_s)
		return err_new(ERR_MALFORMED, "it does not say how fast its clock ticks");
	size_t size = archive->ranks ? archive->ranks->count : 0, position = 0;
	for (size_t rank = 0; rank < size; rank++) {
		const struct item *location =
			archive_find(archive, ITEM_LOCATION, archive->ranks->members[rank]);
		struct otf2_process *process =
			location ? archive_find(archive, ITEM_PROCESS, location->values[1]) : NULL;
		if (process)
			process->rank = (int64_t)rank;
	}
	/* The world is the first communicator of all ranks that has no parent. */
	for (const struct map_entry *entry;
	     (entry = map_next(&archive->definitions[ITEM_COMM], &position));) {
		const struct item *comm = archive_find(archive, ITEM_COMM, entry->key);
		const struct otf2_group *group = archive_find(archive, ITEM_GROUP, comm->values[0]);
		if (group && group->count == size && comm->values[1] == OTF2_UNDEFINED_COMM &&
		    !comm->values[2] && (!archive->world || comm->id < archive->world))
			archive->world = comm->id + 1;
	}
	return NULL;
}

void archive_deinit(struct archive *archive)
{
	for (size_t i = 0; i < COUNT_OF(archive->definitions); i++)
		map_deinit(&archive->definitions[i]);
	map_deinit(&archive->collectives);
	vec_deinit(&archive->processes);
	arena_deinit(&archive->arena);
}

const char *archive_text(const struct archive *archive, uint64_t id)
{
	const char *text = archive_find(archive, ITEM_TEXT, id);
	return text ? text : "";
}

bool archive_time(const struct archive *archive, uint64_t ticks, int64_t *time_ns_out)
{
	__int128 time_ns = (__int128)ticks - archive->first_tick;
	if (archive->ticks_per_s != NS_PER_S)
		time_ns = time_ns * NS_PER_S / archive->ticks_per_s;
	if (time_ns <= -FIRST_TICK_NS || time_ns >= TRACE_MAX_TIME_NS / 2)
		return false;
	*time_ns_out = (int64_t)time_ns + FIRST_TICK_NS;
	return true;
}

static bool has_member(const struct otf2_group *group, int64_t rank)
{
	for (size_t i = 0; i < group->count; i++)
		if (group->members[i] == (uint64_t)rank)
			return true;
	return false;
}

bool archive_comm(const struct archive *archive, uint64_t id, int64_t own, uint64_t peer,
		  struct otf2_comm *comm_out)
{
	const struct item *comm = archive_find(archive, ITEM_COMM, id);
	const struct otf2_group *group =
		comm ? archive_find(archive, ITEM_GROUP, comm->values[0]) : NULL;
	if (!group || !archive->ranks || own == NO_MPI_RANK)
		return false;
	*comm_out = (struct otf2_comm){
		id + 1 == archive->world ? MPI_COMMUNICATOR_WORLD : (int64_t)id + 2,
		(int64_t)group->count,
		NO_MPI_RANK,
	};
	if (group->item.values[0] == OTF2_GROUP_TYPE_COMM_SELF) {
		/* All ranks share the definition, but not the communicator. */
		*comm_out = (struct otf2_comm){ comm_out->number + ((own + 1) << 33), 1,
						peer ? NO_MPI_RANK : own };
		return true;
	}
	if (comm->values[2]) {
		const struct otf2_group *other = archive_find(archive, ITEM_GROUP, comm->values[3]);
		if (!other)
			return false;
		comm_out->size += (int64_t)other->count;
		group = has_member(group, own) ? other : group;
	}
	if (!(group->item.values[2] & OTF2_GROUP_FLAG_GLOBAL_MEMBERS))
		peer = peer < group->count ? group->members[peer] : UINT64_MAX;
	if (peer < archive->ranks->count)
		comm_out->peer = (int64_t)peer;
	return true;
}

int64_t archive_clock_row(const struct archive *archive, const struct otf2_process *process,
			  bool is_own)
{
	struct writer *writer = archive->import->writer;
	const struct item *node = archive_find(archive, ITEM_NODE, process->item.values[1]);
	char name[32] = "monotonic";
	if (is_own)
		snprintf(name, sizeof(name), "process %" PRId64, process->number);
	struct clock_row row = { writer_text(writer,
					     node ? archive_text(archive, node->values[0]) : ""),
				 writer_text(writer, name) };
	return writer_intern(writer, TABLE_CLOCKS, &row);
}

int64_t archive_process_row(const struct archive *archive, const struct otf2_process *process)
{
	struct process_row row = { archive_clock_row(archive, process, false), process->number,
				   .start_ns = process->start_ns };
	return writer_intern(archive->import->writer, TABLE_PROCESSES, &row);
}
