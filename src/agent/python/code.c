#include "agent/python/code.h"

#include <string.h>

#include "base/cursor.h"
#include "format/ring_messages.h"

enum { HASHED_END_BYTES = 128, MAX_SCANNED_TABLE_BYTES = 4096 };

/* A `str`, as CPython keeps it: each character takes 1, 2 or 4 bytes. */
struct text {
	const uint8_t *data;
	size_t length, width;
};

static struct text text_of(const struct python_layout *layout, uint64_t object)
{
	enum { WIDTH_SHIFT = 2, IS_COMPACT = 1 << 5, IS_ASCII = 1 << 6 };
	uint8_t state = python_byte(object + PYTHON_TEXT_STATE);
	/* An instance of a subclass keeps its characters apart, behind the same head. */
	uint64_t data = !(state & IS_COMPACT) ? python_word(object + layout->wide_text)
			: state & IS_ASCII    ? object + layout->ascii_text
					      : object + layout->wide_text;
	return (struct text){ (const uint8_t *)data, data ? python_word(object + PYTHON_SIZE) : 0,
			      state >> WIDTH_SHIFT & 7 };
}

static struct cursor line_table_of(const struct python_layout *layout, uint64_t code)
{
	uint64_t table = python_word(code + layout->code_lines);
	return cursor_over((const void *)(table + PYTHON_BYTES_DATA),
			   python_word(table + PYTHON_SIZE));
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

static uint64_t mix_bytes(uint64_t hash, const uint8_t *bytes, size_t size_bytes)
{
	size_t i = 0;
	for (uint64_t word; i + sizeof(word) <= size_bytes; i += sizeof(word)) {
		memcpy(&word, bytes + i, sizeof(word));
		hash = mix(hash, word);
	}
	uint64_t rest = 0;
	for (; i < size_bytes; i++)
		rest = rest << 8 | bytes[i];
	return mix(hash, rest);
}

static uint64_t mix_ends(uint64_t hash, const uint8_t *bytes, size_t size_bytes)
{
	size_t head_bytes = MIN(size_bytes, HASHED_END_BYTES);
	size_t tail_bytes = MIN(size_bytes - head_bytes, HASHED_END_BYTES);
	hash = mix_bytes(hash + size_bytes, bytes, head_bytes);
	return tail_bytes ? mix_bytes(hash, bytes + size_bytes - tail_bytes, tail_bytes) : hash;
}

uint64_t python_code_key(const struct python_layout *layout, uint64_t code)
{
	uint64_t name = python_word(code + layout->code_name);
	uint64_t file = python_word(code + layout->code_file);
	uint64_t key = mix(mix(mix(0, code), name), file);
	uint32_t version = layout->code_version ? python_int(code + layout->code_version) : 0;
	if (version)
		return mix(key, version);

	/* Code that is compiled in a loop gets the same addresses each time, texts and all. */
	const struct text texts[] = { text_of(layout, name), text_of(layout, file) };
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		key = mix_ends(key, texts[i].data, texts[i].length * texts[i].width);
	struct cursor table = line_table_of(layout, code);
	key = mix(key, python_int(code + layout->code_first_line));
	return mix_ends(key, table.at, cursor_left(&table));
}

/* Six bits a byte, lowest first; the number's own lowest bit is its sign. */
static int32_t read_line_change(struct cursor *table)
{
	uint32_t value = 0;
	for (unsigned shift = 0; shift < 32; shift += 6) {
		uint8_t byte = cursor_u8(table);
		value |= (uint32_t)(byte & 63) << shift;
		if (!(byte & 64))
			break;
	}
	return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

/*
 * Each entry starts with the only byte that has its top bit set. That holds its form and how many
 * instructions it covers. An instruction without a line gets the one before.
 */
static void find_lines(struct cursor table, uint32_t instruction,
		       struct message_python_frame *message)
{
	enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14 };
	bool finds_last = cursor_left(&table) <= MAX_SCANNED_TABLE_BYTES;
	int64_t line = message->first_line, last = line;
	message->line = message->first_line;
	for (uint32_t at = 0; cursor_left(&table) && (finds_last || at <= instruction);) {
		uint8_t head = cursor_u8(&table);
		if (!(head & 128))
			continue;
		unsigned form = head >> 3 & 15;
		if (form == NO_COLUMNS || form == LONG)
			line += read_line_change(&table);
		else if (form > SAME_LINE && form < NO_COLUMNS)
			line += form - SAME_LINE;
		if (at <= instruction && line > 0)
			message->line = line;
		last = MAX(last, line);
		at += (head & 7) + 1;
	}
	message->last_line = finds_last ? last : 0;
}

/* Returns the size of the UTF-8, with its zero byte. */
static size_t encode(struct text text, size_t room_bytes, uint8_t *bytes_out)
{
	enum { LONGEST_CHARACTER_BYTES = 4 };
	uint8_t *end = bytes_out;
	for (size_t i = 0; i < text.length; i++) {
		uint32_t point = text.width == 1   ? text.data[i]
				 : text.width == 2 ? ((const uint16_t *)text.data)[i]
						   : ((const uint32_t *)text.data)[i];
		if (!point || end + LONGEST_CHARACTER_BYTES >= bytes_out + room_bytes)
			break;
		/* Those from U+DC80 stand for the bytes of a file's name that were not UTF-8. */
		if (point < 0x80 || point - 0xdc80 < 0x80) {
			*end++ = (uint8_t)point;
			continue;
		}
		unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
		*end++ = (uint8_t)(0xff80 >> more | point >> 6 * more);
		while (more--)
			*end++ = 0x80 | (point >> 6 * more & 63);
	}
	*end = 0;
	return end + 1 - bytes_out;
}

static size_t room_for(struct text text, size_t limit_bytes)
{
	return MIN((text.length + 2) * 4, limit_bytes);
}

bool python_code_send(const struct python_layout *layout, uint64_t code, uint32_t instruction,
		      uint32_t slot, struct ring_writer *writer)
{
	struct text name = text_of(layout, python_word(code + layout->code_name));
	struct text file = text_of(layout, python_word(code + layout->code_file));
	size_t name_bytes = room_for(name, PYTHON_MAX_NAME_BYTES);
	size_t file_bytes = room_for(file, PYTHON_MAX_PATH_BYTES);
	struct message_python_frame *message = ring_reserve(
		writer, MESSAGE_PYTHON_FRAME, sizeof(*message) + name_bytes + file_bytes, false);
	if (!message)
		return false;
	message->slot = slot;
	message->first_line = python_int(code + layout->code_first_line);
	find_lines(line_table_of(layout, code), instruction, message);
	uint8_t *texts = (uint8_t *)(message + 1);
	encode(file, file_bytes, texts + encode(name, name_bytes, texts));
	ring_commit(writer);
	return true;
}
