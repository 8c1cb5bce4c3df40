#include "model/sql_messages.h"

static const struct match *next_match(struct sql_cursor *cursor)
{
	cursor->matcher.model = cursor->model;
	cursor->match = matcher_next(&cursor->matcher);
	err_keep_first(&cursor->scan.err, TAKE(cursor->matcher.err));
	return cursor->match;
}

static bool is_selected(const struct model *model, const struct match *match)
{
	const struct operation *first = match->items, *last = &match->items[match->count - 1];
	return (model_selects(model, model_track_process(model, first->track)) ||
		model_selects(model, model_track_process(model, last->track))) &&
	       (!model->is_narrowed_in_time || intervals_contain(&model->window, first->begin_ns));
}

const void *sql_next_message(struct sql_cursor *cursor)
{
	for (const struct match *match; (match = next_match(cursor));)
		if ((match->kind == MATCH_MESSAGE || match->kind == MATCH_UNMATCHED) &&
		    is_selected(cursor->model, match))
			return match;
	return NULL;
}

void sql_message_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const struct operation none = { 0 };
	const struct match *match = cursor->row;
	const struct operation *first = match->items, *last = &match->items[match->count - 1];
	bool has_send = first->kind == OPERATION_SEND;
	const struct operation *send = has_send ? first : &none;
	const struct operation *receive = last->kind == OPERATION_RECEIVE ? last : &none;
	const struct {
		bool is_known;
		int64_t number;
	} cells[] = {
		{ has_send || first->peer != NO_RANK, has_send ? first->rank : first->peer },
		{ !has_send || first->peer != NO_RANK, has_send ? first->peer : first->rank },
		{ has_send || receive->span, first->bytes },
		{ has_send, send->begin_ns },
		{ receive->span != 0,
		  match->kind == MATCH_MESSAGE ? match_received_ns(match) : receive->end_ns },
		{ first->tag >= 0, first->tag },
		{ true, first->communicator },
		{ send->begin_span != 0, send->begin_span },
		{ receive->span != 0, receive->span },
		{ send->begin_stack != 0, send->begin_stack },
		{ receive->stack != 0, receive->stack },
		{ true, match->kind == MATCH_MESSAGE },
	};
	if (cells[column].is_known)
		sqlite3_result_int64(result, cells[column].number);
}

const void *sql_next_link(struct sql_cursor *cursor)
{
	const void *stored = scan_next(&cursor->scan);
	while (!stored && !cursor->scan.err) {
		if (!cursor->match || cursor->place == cursor->match->count) {
			cursor->place = 0;
			if (!next_match(cursor))
				return NULL;
		}
		if (match_link(cursor->match, cursor->place++, &cursor->link))
			return &cursor->link;
	}
	return stored;
}
