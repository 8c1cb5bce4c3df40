#include "model/sql_waits.h"

const void *sql_next_wait(struct sql_cursor *cursor)
{
	cursor->waits.model = cursor->model;
	const struct wait *wait = wait_scan_next(&cursor->waits);
	err_keep_first(&cursor->scan.err, TAKE(cursor->waits.rows.err));
	return wait;
}

static const struct attribute_row *find(const struct sql_cursor *cursor, const char *key)
{
	static const struct attribute_row none = { 0 };
	const struct wait *wait = cursor->row;
	const struct attribute_row *row = model_attribute(cursor->model, wait->attributes, key);
	return row ? row : &none;
}

void sql_wait_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	enum { TEXTS = 3, NUMBERS = 6, IDS = 2, THREADS = 3 };
	static const char *const keys[] = { ATTRIBUTE_HOLDER, ATTRIBUTE_WAKER_PID,
					    ATTRIBUTE_WAKER_TID, ATTRIBUTE_TIMED_OUT,
					    ATTRIBUTE_UNFINISHED };
	const struct model *model = cursor->model;
	const struct wait *wait = cursor->row;
	if (column < TEXTS) {
		const char *text = column == 0 ? cause_word(wait->cause)
				   : column == 1
					   ? model_text(model, wait->object)
					   : model_text(model, find(cursor, ATTRIBUTE_CALL)->text);
		if (*text)
			sqlite3_result_text(result, text, -1, SQLITE_STATIC);
		return;
	}
	const int64_t own[NUMBERS + IDS] = { wait->start_ns,
					     wait->end_ns,
					     wait->time_ns,
					     wait->count,
					     model_track_process(model, wait->track)->pid,
					     model_track(model, wait->track)->tid,
					     wait->stack,
					     wait->id };
	size_t at = column - TEXTS, key = at - COUNT_OF(own);
	int64_t number = at < COUNT_OF(own)	 ? own[at]
			 : key < COUNT_OF(keys)	 ? find(cursor, keys[key])->number
			 : key == COUNT_OF(keys) ? wait->is_spinning
						 : wait->is_folded;
	if (number || at < NUMBERS || at >= NUMBERS + IDS + THREADS)
		sqlite3_result_int64(result, number);
}
