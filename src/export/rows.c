#include "export/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

enum { LINUX_MAX_PID = 1 << 22, FIRST_MADE_ID = 10000000 };

/* What tells rows apart, in the order in which they are listed. */
struct row_key {
	int64_t is_counter, rank, process, kind, is_later, tid, device, stream, name, unit;
};

struct maker {
	struct model *model;
	struct rows *rows;
	bool has_hosts;
	VEC(uint32_t) process_of_image;
	struct pool keys;
	struct map owners; /* by pid or tid: 1 + the position of the process that has it */
};

static void maker_deinit(struct maker *maker)
{
	vec_deinit(&maker->process_of_image);
	pool_deinit(&maker->keys);
	map_deinit(&maker->owners);
}

static PRINTF_LIKE(3) struct err *name(struct model *model, uint32_t *id_out, const char *format,
				       ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&model->arena, format, arguments);
	va_end(arguments);
	return text ? model_add_text(model, text, id_out) : err_no_memory();
}

static struct err *claim(struct maker *maker, uint32_t process, int64_t wanted, int32_t *id_out)
{
	uint64_t owner = map_get(&maker->owners, wanted);
	bool is_free = wanted > 0 && wanted <= LINUX_MAX_PID && (!owner || owner == process + 1);
	*id_out = is_free ? (int32_t)wanted : rows_new_id(maker->rows);
	return is_free ? map_put(&maker->owners, wanted, process + 1) : NULL;
}

static struct err *name_process(struct maker *maker, struct row_process *process)
{
	const struct process_info *info = process->info;
	char rank[24] = "";
	if (info->rank != NO_RANK)
		snprintf(rank, sizeof(rank), "rank %d: ", info->rank);
	const char *host = maker->has_hosts ? model_text(maker->model, info->host) : "";
	return name(maker->model, &process->name, "%s%s%s%s", rank,
		    info->name ? model_text(maker->model, info->name) : "process",
		    *host ? " on " : "", host);
}

static struct err *find_processes(struct maker *maker)
{
	const struct model *model = maker->model;
	struct rows *rows = maker->rows;
	AUTO(pool_deinit) struct pool seen = { 0 };
	TRY(vec_reserve(&rows->processes, model->processes.count));
	TRY(vec_reserve(&maker->process_of_image, model->processes.count));
	VEC_FOR(info, &model->processes) {
		int64_t key[] = { info->host, info->pid };
		uint32_t number = 0;
		TRY(pool_intern(&seen, key, sizeof(key), &number));
		if (number > rows->processes.count)
			TRY(vec_push(&rows->processes, (struct row_process){ .info = info }));
		const struct process_info **shown = &rows->processes.items[number - 1].info;
		if ((*shown)->rank == NO_RANK &&
		    (info->rank != NO_RANK || info->start_ns >= (*shown)->start_ns))
			*shown = info;
		TRY(vec_push(&maker->process_of_image, number - 1));
		maker->has_hosts |= info->pid && info->host != model->processes.items[1].host;
	}
	VEC_FOR(process, &rows->processes) {
		TRY(claim(maker, process - rows->processes.items, process->info->pid,
			  &process->pid));
		TRY(name_process(maker, process));
	}
	return NULL;
}

static struct row_key key_of(const struct maker *maker, const struct track_row *track)
{
	uint32_t process = maker->process_of_image.items[track->process];
	const struct process_info *info = maker->rows->processes.items[process].info;
	struct row_key key = { .rank = (uint32_t)info->rank, .process = process };
	key.is_counter = track->kind == TRACK_COUNTER;
	key.kind = key.is_counter						   ? ROW_COUNTER
		   : track->kind == TRACK_STREAM				   ? ROW_STREAM
		   : track->kind == TRACK_RANGES && (!track->tid || track->device) ? ROW_RANGES
										   : ROW_THREAD;
	if (key.kind == ROW_THREAD) {
		key.is_later = track->tid != info->pid;
		key.tid = track->tid;
	} else {
		key.tid = key.is_counter ? track->tid : 0;
		key.device = track->device;
		key.stream = track->stream;
		key.name = track->name;
		key.unit = track->unit;
	}
	return key;
}

static struct err *add_key(struct maker *maker, struct row_key key, uint32_t *number_out)
{
	return pool_intern(&maker->keys, &key, sizeof(key), number_out);
}

/* Leaves the numbers of keys in `of_track`, `of_thread` and `of_run`. */
static struct err *find_keys(struct maker *maker)
{
	const struct model *model = maker->model;
	struct rows *rows = maker->rows;
	TRY(vec_resize(&rows->of_track, model_count(model, TABLE_TRACKS) + 1));
	TRY(vec_resize(&rows->of_thread, model->threads.count));
	for (size_t id = 0; id < rows->of_track.count; id++)
		TRY(add_key(maker, key_of(maker, model_track(model, (int64_t)id)),
			    &rows->of_track.items[id]));
	VEC_FOR(thread, &model->threads) {
		struct track_row track = { TRACK_THREAD, thread->process, .tid = thread->tid };
		TRY(add_key(maker, key_of(maker, &track),
			    &rows->of_thread.items[thread - model->threads.items]));
	}
	return add_key(maker, (struct row_key){ .rank = UINT32_MAX, .kind = ROW_RUN },
		       &rows->of_run);
}

static int compare_keys(const void *left, const void *right, void *keys)
{
	const int64_t *a = pool_get(keys, *(const uint32_t *)left);
	const int64_t *b = pool_get(keys, *(const uint32_t *)right);
	for (size_t i = 0; i < sizeof(struct row_key) / sizeof(int64_t); i++)
		if (a[i] != b[i])
			return COMPARE(a[i], b[i]);
	return 0;
}

static struct err *name_row(struct model *model, struct row *row)
{
	static const char *const words[] = { [ROW_THREAD] = "thread",
					     [ROW_STREAM] = "queue",
					     [ROW_RANGES] = "ranges",
					     [ROW_RUN] = "whole run",
					     [ROW_COUNTER] = "counter" };
	const struct track_row *track = &row->track;
	char device[32] = "", stream[32] = "";
	if (track->device)
		snprintf(device, sizeof(device), "GPU %" PRId64 " ", track->device - 1);
	if (row->kind == ROW_STREAM || (row->kind == ROW_RANGES && track->device))
		snprintf(stream, sizeof(stream), "stream %" PRId64, track->stream);
	const char *word = track->name		     ? model_text(model, track->name)
			   : row->kind == ROW_STREAM ? ""
						     : words[row->kind];
	return name(model, &row->name, "%s%s%s%s", device, stream, *stream && *word ? " " : "",
		    word);
}

static struct err *add_row(struct maker *maker, const struct row_key *key)
{
	struct row row = { (enum row_kind)key->kind, key->process,
			   .is_main = key->kind == ROW_THREAD && !key->is_later,
			   .track = { .tid = key->tid,
				      .device = key->device,
				      .stream = key->stream,
				      .name = key->name,
				      .unit = key->unit } };
	if (row.is_main)
		row.tid = maker->rows->processes.items[row.process].pid;
	else if (row.kind == ROW_THREAD)
		TRY(claim(maker, row.process, key->tid, &row.tid));
	TRY(name_row(maker->model, &row));
	return vec_push(&maker->rows->list, row);
}

struct err *rows_make(struct model *model, struct rows *rows)
{
	AUTO(maker_deinit) struct maker maker = { .model = model, .rows = rows };
	rows->last_made_id = FIRST_MADE_ID;
	TRY(find_processes(&maker));
	TRY(find_keys(&maker));

	size_t count = pool_count(&maker.keys);
	AUTO(mem_release) uint32_t *order = mem_alloc(count, sizeof(*order));
	AUTO(mem_release) uint32_t *positions = mem_alloc(count + 1, sizeof(*positions));
	if (!order || !positions)
		return err_no_memory();
	for (size_t i = 0; i < count; i++)
		order[i] = i + 1;
	qsort_r(order, count, sizeof(*order), compare_keys, &maker.keys);
	for (size_t i = 0; i < count; i++) {
		positions[order[i]] = i;
		TRY(add_row(&maker, pool_get(&maker.keys, order[i])));
	}
	VEC_FOR(row, &rows->of_track)
		*row = positions[*row];
	rows->of_run = positions[rows->of_run];
	VEC_FOR(row, &rows->of_thread) {
		const struct thread_info *thread =
			&model->threads.items[row - rows->of_thread.items];
		struct row *item = &rows->list.items[ *row = positions[*row]];
		int64_t process_name = rows->processes.items[item->process].info->name;
		if (thread->name || (item->is_main && process_name))
			item->name = thread->name ? thread->name : process_name;
	}
	return NULL;
}

void rows_deinit(struct rows *rows)
{
	vec_deinit(&rows->processes);
	vec_deinit(&rows->list);
	vec_deinit(&rows->of_track);
	vec_deinit(&rows->of_thread);
}
