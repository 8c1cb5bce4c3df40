/* The writer's shorthands for common rows. */
#include <string.h>

#include "format/writer.h"

int64_t writer_text(struct writer *writer, const char *text)
{
	return text ? writer_text_bytes(writer, text, strlen(text)) : 0;
}

int64_t writer_stack(struct writer *writer, int64_t parent, int64_t frame)
{
	return writer_intern(writer, TABLE_STACKS, &(struct stack_row){ parent, frame });
}

int64_t writer_marker_frame(struct writer *writer, const char *marker)
{
	struct function_row function = { .name = writer_text(writer, marker),
					 .flags = FUNCTION_MARKER };
	struct frame_row frame = { .function = writer_intern(writer, TABLE_FUNCTIONS, &function) };
	return writer_intern(writer, TABLE_FRAMES, &frame);
}

int64_t writer_attribute_number(struct writer *writer, int64_t previous, const char *key,
				int64_t number)
{
	struct attribute_row row = { previous, writer_text(writer, key), 0, number };
	return writer_intern(writer, TABLE_ATTRIBUTES, &row);
}

int64_t writer_attribute_text(struct writer *writer, int64_t previous, const char *key,
			      const char *text)
{
	struct attribute_row row = { previous, writer_text(writer, key), 0, 0 };
	row.text = writer_text(writer, text);
	return writer_intern(writer, TABLE_ATTRIBUTES, &row);
}

void writer_fact(struct writer *writer, int64_t process, const char *key, const char *text,
		 int64_t number)
{
	struct fact_row row = { .process = process, .number = number };
	row.key = writer_text(writer, key);
	row.text = writer_text(writer, text);
	writer_add(writer, TABLE_FACTS, &row);
}

void writer_note(struct writer *writer, enum note_kind kind, int64_t process, const char *subject,
		 const char *reason, const char *remedy)
{
	struct note_row row = { .kind = kind, .process = process };
	row.subject = writer_text(writer, subject);
	row.reason = writer_text(writer, reason);
	row.remedy = writer_text(writer, remedy);
	writer_add(writer, TABLE_NOTES, &row);
}

void writer_loss(struct writer *writer, int64_t process, const char *what, const char *reason,
		 int64_t count)
{
	if (!count)
		return;
	struct loss_row row = { .process = process, .count = count };
	row.what = writer_text(writer, what);
	row.reason = writer_text(writer, reason);
	writer_add(writer, TABLE_LOSSES, &row);
}
