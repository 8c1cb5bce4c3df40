#include "debug/parallel/traffic.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/io.h"
#include "format/mpi_keys.h"
#include "format/schema.h"
#include "present/json.h"
#include "present/sheet.h"

enum { MOST_ROWS = 200 };

static uint64_t key_of(int64_t communicator, size_t sender, size_t receiver, int tag)
{
	return hash_u64(communicator) ^ map_key_pair(sender * RANKS_MAX + receiver, tag);
}

static int64_t backlog_of(const struct traffic *traffic, uint64_t key)
{
	return MAX((int64_t)map_get(&traffic->backlog, key) - 1, 0);
}

static bool is_known(const struct snapshots *snapshots, int rank)
{
	return rank >= 0 && ranks_has(&snapshots->taken, rank) &&
	       snapshots->ranks[rank].probe.stage >= PROBE_MPI &&
	       !snapshots->ranks[rank].probe.channels.dropped;
}

static struct err *count_backlog(struct traffic *traffic)
{
	const struct snapshots *snapshots = traffic->snapshots;
	for (int pass = 0; pass < 2; pass++)
		RANKS_FOR(rank, &snapshots->taken) {
			const struct snapshot *snapshot = &snapshots->ranks[rank];
			for (size_t i = 0; i < snapshot->channels.count; i++) {
				const struct probe_channel *row = &snapshot->channels.items[i];
				if (!is_known(snapshots, row->peer))
					continue;
				uint64_t key =
					pass ? key_of(row->communicator, row->peer, rank, row->tag)
					     : key_of(row->communicator, rank, row->peer, row->tag);
				int64_t left =
					pass ? backlog_of(traffic, key) - row->received : row->sent;
				TRY(map_put(&traffic->backlog, key, MAX(left, 0) + 1));
			}
		}
	return NULL;
}

/* The key of a channel with a message that the receive would take, or 0. */
static uint64_t find_message(const struct traffic *traffic, size_t rank,
			     const struct probe_operation *receive)
{
	if (receive->peer != PROBE_ANY && receive->tag != PROBE_ANY) {
		uint64_t key = key_of(receive->communicator, receive->peer, rank, receive->tag);
		return backlog_of(traffic, key) ? key : 0;
	}
	RANKS_FOR(sender, &traffic->snapshots->taken) {
		const struct snapshot *snapshot = &traffic->snapshots->ranks[sender];
		bool may_send = receive->peer == PROBE_ANY || receive->peer == (int)sender;
		for (size_t i = 0; may_send && i < snapshot->channels.count; i++) {
			const struct probe_channel *row = &snapshot->channels.items[i];
			uint64_t key = key_of(receive->communicator, sender, rank, row->tag);
			if (row->peer == (int)rank && row->communicator == receive->communicator &&
			    (receive->tag == PROBE_ANY || receive->tag == row->tag) &&
			    backlog_of(traffic, key))
				return key;
		}
	}
	return 0;
}

static int compare_operations(const void *left, const void *right)
{
	const struct probe_operation *a = left, *b = right;
	return COMPARE(a->kind, b->kind) ?: COMPARE(a->order, b->order) ?: COMPARE(a->peer, b->peer);
}

struct err *traffic_match(struct traffic *traffic, struct snapshots *snapshots)
{
	traffic->snapshots = snapshots;
	TRY(count_backlog(traffic));
	RANKS_FOR(rank, &snapshots->taken) {
		struct snapshot *snapshot = &snapshots->ranks[rank];
		if (snapshot->operations.count)
			qsort(snapshot->operations.items, snapshot->operations.count,
			      sizeof(struct probe_operation), compare_operations);
		for (size_t i = 0; i < snapshot->operations.count; i++) {
			const struct probe_operation *row = &snapshot->operations.items[i];
			uint64_t key = row->kind == OPERATION_RECEIVE
					       ? find_message(traffic, rank, row)
					       : 0;
			if (!key)
				continue;
			TRY(map_put(&traffic->backlog, key, backlog_of(traffic, key)));
			TRY(map_put(&traffic->answered, (uintptr_t)row, true));
		}
	}
	return NULL;
}

void traffic_deinit(struct traffic *traffic)
{
	map_deinit(&traffic->backlog);
	map_deinit(&traffic->answered);
}

bool traffic_is_matched(const struct traffic *traffic, size_t rank,
			const struct probe_operation *operation)
{
	if (operation->kind == OPERATION_RECEIVE)
		return map_get(&traffic->answered, (uintptr_t)operation);
	if (operation->is_done || !is_known(traffic->snapshots, operation->peer))
		return operation->is_done;
	const struct snapshot *snapshot = &traffic->snapshots->ranks[rank];
	uint64_t key = key_of(operation->communicator, rank, operation->peer, operation->tag);
	for (size_t i = 0; i < snapshot->channels.count; i++) {
		const struct probe_channel *row = &snapshot->channels.items[i];
		if (key_of(row->communicator, rank, row->peer, row->tag) == key)
			return operation->order <= row->sent - backlog_of(traffic, key);
	}
	return false;
}

enum state { STATE_UNRECEIVED, STATE_UNSENT, STATE_MATCHED, STATE_UNKNOWN };

static const struct {
	const char *key, *text;
} states[] = {
	{ "unreceived", "no receive matches" },
	{ "unsent", "no send matches" },
	{ "matched", "matched; not completed" },
	{ "unknown", "the peer cannot be asked" },
};

struct row {
	size_t rank;
	struct probe_operation operation;
	enum state state;
	int64_t count;
	struct debug_frame place;
};

struct rows {
	struct row *items; /* a vector */
	size_t count, capacity;
};

static struct err *add_row(struct rows *rows, struct row row)
{
	struct row *last = rows->count ? &rows->items[rows->count - 1] : NULL;
	const struct probe_operation *a = last ? &last->operation : NULL, *b = &row.operation;
	if (!last || last->rank != row.rank || last->state != row.state || a->kind != b->kind ||
	    a->peer != b->peer || a->tag != b->tag || a->bytes != b->bytes ||
	    a->communicator != b->communicator || a->stack.returns[0] != b->stack.returns[0])
		return vec_push(rows, row);
	last->count += row.count;
	return NULL;
}

/* A send that nothing matches is counted by its channel, since MPI may have buffered it. */
static struct err *list_rank(const struct traffic *traffic, size_t rank, struct rows *rows)
{
	const struct snapshot *snapshot = &traffic->snapshots->ranks[rank];
	for (size_t i = 0; i < snapshot->channels.count; i++) {
		const struct probe_channel *row = &snapshot->channels.items[i];
		int64_t count =
			backlog_of(traffic, key_of(row->communicator, rank, row->peer, row->tag));
		struct probe_operation send = {
			row->communicator,	row->last_bytes,	0, row->peer, row->tag,
			.kind = OPERATION_SEND, .stack = row->last_send
		};
		if (count)
			TRY(add_row(rows,
				    (struct row){ rank, send, STATE_UNRECEIVED, .count = count }));
	}
	for (size_t i = 0; i < snapshot->operations.count; i++) {
		const struct probe_operation *row = &snapshot->operations.items[i];
		if ((row->kind != OPERATION_SEND && row->kind != OPERATION_RECEIVE) || row->is_done)
			continue;
		enum state state =
			traffic_is_matched(traffic, rank, row) ? STATE_MATCHED
			: row->peer != PROBE_ANY && !is_known(traffic->snapshots, row->peer)
				? STATE_UNKNOWN
			: row->kind == OPERATION_SEND ? STATE_UNRECEIVED
						      : STATE_UNSENT;
		if (state != STATE_UNRECEIVED)
			TRY(add_row(rows, (struct row){ rank, *row, state, .count = 1 }));
	}
	return NULL;
}

static struct err *list_rows(const struct traffic *traffic, const struct ranks *ranks, size_t most,
			     struct rows *rows)
{
	RANKS_FOR(rank, &traffic->snapshots->taken)
		if (ranks_has(ranks, rank))
			TRY(list_rank(traffic, rank, rows));
	for (size_t i = 0; i < MIN(rows->count, most); i++) {
		struct row *row = &rows->items[i];
		struct debug_frames frames;
		TRY(places_resolve(&traffic->snapshots->ranks[row->rank].places,
				   &row->operation.stack, 1, &frames));
		if (frames.count)
			row->place = frames.items[0];
	}
	return NULL;
}

static void put_number(struct sheet *sheet, int number)
{
	if (number == PROBE_ANY)
		sheet_cell(sheet, "any");
	else
		sheet_cell(sheet, "%d", number);
}

struct err *traffic_put(FILE *out, const struct traffic *traffic, const struct ranks *ranks,
			size_t *count_out)
{
	AUTO(vec_deinit) struct rows rows = { 0 };
	TRY(list_rows(traffic, ranks, MOST_ROWS, &rows));
	if (!(*count_out = rows.count))
		return NULL;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	static const char *const titles[] = { "Message", "from",	 "to",	  "tag",  "bytes",
					      "count",	 "communicator", "where", "state" };
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(&sheet, i >= 1 && i <= 5 ? SHEET_NUMBER : SHEET_TEXT, titles[i]);
	for (const struct row *row = rows.items; row < rows.items + MIN(rows.count, MOST_ROWS);
	     row++) {
		const struct probe_operation *operation = &row->operation;
		bool is_send = operation->kind == OPERATION_SEND;
		sheet_cell(&sheet, is_send ? "send" : "receive");
		put_number(&sheet, is_send ? (int)row->rank : operation->peer);
		put_number(&sheet, is_send ? operation->peer : (int)row->rank);
		put_number(&sheet, operation->tag);
		sheet_brief(&sheet, text_count(operation->bytes));
		sheet_brief(&sheet, text_count(row->count));
		if (operation->communicator == MPI_COMMUNICATOR_WORLD)
			sheet_cell(&sheet, "world");
		else
			sheet_cell(&sheet, "%" PRIx64, operation->communicator);
		if (row->place.line && row->place.file)
			sheet_cell(&sheet, "%s:%u", io_base_name(row->place.file), row->place.line);
		else
			sheet_cell(&sheet, "%s", row->place.function ?: "");
		sheet_cell(&sheet, "%s", states[row->state].text);
	}
	TRY(sheet_print(&sheet, true));
	if (rows.count > MOST_ROWS)
		fprintf(out, "  and %zu more\n", rows.count - MOST_ROWS);
	return NULL;
}

json_t *traffic_json(const struct traffic *traffic)
{
	AUTO(vec_deinit) struct rows rows = { 0 };
	AUTO(err_release)
	struct err *err = list_rows(traffic, &traffic->snapshots->taken, SIZE_MAX, &rows);
	json_t *array = err ? NULL : json_array();
	VEC_FOR(row, &rows) {
		const struct probe_operation *operation = &row->operation;
		json_push(&array,
			  json_pack("{sI ss so so sI sI sI ss so}", "rank", (json_int_t)row->rank,
				    "kind", operation->kind == OPERATION_SEND ? "send" : "receive",
				    "peer", json_if(operation->peer != PROBE_ANY, operation->peer),
				    "tag", json_if(operation->tag != PROBE_ANY, operation->tag),
				    "bytes", (json_int_t)operation->bytes, "count",
				    (json_int_t)row->count, "communicator",
				    (json_int_t)operation->communicator, "state",
				    states[row->state].key, "frame", frame_json(&row->place)));
	}
	return array;
}

void traffic_put_gaps(FILE *out, const struct snapshots *snapshots)
{
	struct ranks unwatched = { 0 }, overflowed = { 0 };
	RANKS_FOR(rank, &snapshots->taken) {
		const struct snapshot *snapshot = &snapshots->ranks[rank];
		const struct probe *probe = &snapshot->probe;
		if (probe->stage == PROBE_UNKNOWN_MPI ||
		    (!snapshot->has_probe && snapshots->session->is_job))
			ranks_add(&unwatched, rank);
		if (probe->threads.dropped || probe->operations.dropped ||
		    probe->channels.dropped || probe->teams.dropped)
			ranks_add(&overflowed, rank);
	}
	if (ranks_count(&unwatched)) {
		fputs("Not known: the messages of ", out);
		if (snapshots->session->is_job)
			ranks_put_named(out, &unwatched);
		else
			fputs("this rank", out);
		fputs(" (that needs the job's own launcher after `warpline debug`, and Open MPI or "
		      "MPICH's family as a shared library)\n",
		      out);
	}
	if (ranks_count(&overflowed)) {
		fputs("Not known: some messages of ", out);
		ranks_put_named(out, &overflowed);
		fputs(" (too many requests, communicators or tags)\n", out);
	}
}
