#include "debug/parallel/slice.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "base/str.h"
#include "debug/parallel/draft.h"
#include "debug/parallel/peek.h"

enum { MOST_RANGES = 8, PIECE_BYTES = 1 << 20, WIDEST_STRIDE_BYTES = 1024 };

struct range {
	const char *start, *end; /* of its text */
	int64_t first, step, count;
	int64_t at; /* from 0 */
};

struct reader {
	struct target *target;
	struct arena arena;
	const char *text;
	struct range ranges[MOST_RANGES];
	size_t range_count;
	bool is_fortran, is_float, is_unsigned;
	size_t element_bytes;
	uint8_t *buffer;
	struct slice slice;
};

static void reader_deinit(struct reader *reader)
{
	arena_deinit(&reader->arena);
	mem_free(reader->buffer);
}

/* The first of `stops` that is outside all brackets, or the end. "::" is C++'s. */
static const char *skip_to(const char *at, const char *stops)
{
	for (int depth = 0; *at && (depth || !strchr(stops, *at) || str_starts(at, "::")); at++) {
		depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
		at += str_starts(at, "::");
	}
	return at;
}

static struct err *read_range(struct reader *reader, const char *start, const char *end)
{
	int64_t bounds[3] = { !!reader->is_fortran, 0, 1 };
	size_t count = 0;
	for (const char *at = start; at <= end; count++) {
		const char *stop = MIN(skip_to(at, ":])"), end);
		const char *bound = arena_copy(&reader->arena, at, stop - at);
		if (!bound)
			return err_no_memory();
		bool is_empty = !bound[strspn(bound, " ")];
		if (count == 3 || (is_empty && (count == 1 || reader->is_fortran)))
			return err_new(ERR_USAGE, "a range is FIRST:END or FIRST:END:STEP");
		/* The sum makes a number of an enumerator. */
		const char *sum = arena_printf(&reader->arena, "0+(%s)", bound);
		if (!is_empty)
			TRY(sum ? peek_number(reader->target, sum, &bounds[count])
				: err_no_memory());
		at = stop + 1;
	}
	int64_t length = bounds[1] - bounds[0] + reader->is_fortran;
	if (bounds[2] <= 0 || length <= 0)
		return err_new(ERR_USAGE, "the range %" PRId64 ":%" PRId64 ":%" PRId64 " is empty",
			       bounds[0], bounds[1], bounds[2]);
	if (reader->range_count == MOST_RANGES)
		return err_new(ERR_UNSUPPORTED, "a slice has at most %d ranges", MOST_RANGES);
	reader->ranges[reader->range_count++] =
		(struct range){ start, end, bounds[0], bounds[2], (length - 1) / bounds[2] + 1, 0 };
	return NULL;
}

static struct err *read_ranges(struct reader *reader)
{
	for (const char *at = reader->text; *at; at++) {
		if (!strchr("[(,", *at))
			continue;
		const char *end = skip_to(at + 1, ",])");
		if (*skip_to(at + 1, ":,])") != ':')
			continue;
		if (!*end)
			return err_new(ERR_USAGE, "a bracket is not closed");
		reader->is_fortran = *end != ']';
		TRY(read_range(reader, at + 1, end));
		at = end - 1;
	}
	return NULL;
}

/* From its type: "double [4][8]", or "real(kind=8), allocatable (0:3,8)". */
static struct err *add_whole_ranges(struct reader *reader)
{
	const char *line = arena_printf(&reader->arena, "ptype %s", reader->text), *type = NULL;
	if (!line)
		return err_no_memory();
	TRY(peek_console(reader->target, line, &reader->arena, &type));
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	fputs(reader->text, draft.out);
	const char *square = strchr(type, '['), *round = strrchr(type, '(');
	if (square && !strpbrk(type, "{*")) {
		for (; *square; square++)
			fprintf(draft.out, *square == '[' ? "[0:" : "%c", *square);
	} else if (!square && round && (isdigit((unsigned char)round[1]) || round[1] == '-')) {
		for (const char *at = round; *at && *at != ')'; at += 1 + strcspn(at + 1, ",)"))
			fprintf(draft.out, "%c%s%.*s", *at,
				at[1 + strcspn(at + 1, ":,)")] == ':' ? "" : "1:",
				(int)strcspn(at + 1, ",)"), at + 1);
		fputc(')', draft.out);
	} else {
		return err_new(ERR_USAGE,
			       "%s is not an array of numbers; give a range, as in %s[0:n]",
			       reader->text, reader->text);
	}
	TRY(draft_keep(&draft, &reader->arena, &reader->text));
	return read_ranges(reader);
}

/* `before`, the element that the ranges are at, and `after`. */
static struct err *name_element(struct reader *reader, const char *before, const char *after,
				const char **text_out)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	const char *at = reader->text;
	fputs(before, draft.out);
	for (const struct range *range = reader->ranges;
	     range < reader->ranges + reader->range_count; at = range++->end)
		fprintf(draft.out, "%.*s%" PRId64, (int)(range->start - at), at,
			range->first + range->at * range->step);
	fprintf(draft.out, "%s%s", at, after);
	return draft_keep(&draft, &reader->arena, text_out);
}

static struct err *ask_about_element(struct reader *reader, const char *before, int64_t *number_out)
{
	const char *expression = NULL;
	TRY(name_element(reader, before, ")", &expression));
	return peek_number(reader->target, expression, number_out);
}

static struct err *read_type(struct reader *reader)
{
	const char *line = NULL, *type = NULL;
	int64_t size_bytes = 0;
	TRY(name_element(reader, "ptype ", "", &line));
	TRY(peek_console(reader->target, line, &reader->arena, &type));
	TRY(ask_about_element(reader, "sizeof(", &size_bytes));
	static const char *const wholes[] = { "int", "long", "short", "char", "bool", "logical" };
	bool is_number = reader->is_float =
		strstr(type, "float") || strstr(type, "double") || strstr(type, "real");
	for (size_t i = 0; i < COUNT_OF(wholes); i++)
		is_number |= strstr(type, wholes[i]) != NULL;
	reader->is_unsigned = strstr(type, "unsigned");
	reader->element_bytes = size_bytes;
	if (!is_number || strpbrk(type, "{[") || type[strlen(type) - 1] == '*' ||
	    strstr(type, "omplex") || size_bytes < (reader->is_float ? 4 : 1) || size_bytes > 8 ||
	    size_bytes & (size_bytes - 1))
		return err_new(ERR_USAGE, "%s is not an integer, float or double",
			       line + strlen("ptype "));
	reader->slice.is_whole_numbers = !reader->is_float;
	reader->slice.digits = !reader->is_float ? 20 : size_bytes == 4 ? 7 : 15;
	return NULL;
}

static long double decode(const struct reader *reader, const uint8_t *bytes)
{
	union {
		uint64_t bits;
		float single;
		double twice;
	} value = { 0 };
	memcpy(&value, bytes, reader->element_bytes);
	if (reader->is_float)
		return reader->element_bytes == sizeof(float) ? value.single : value.twice;
	unsigned unused = 64 - 8 * reader->element_bytes;
	return reader->is_unsigned ? (long double)value.bits
				   : (long double)((int64_t)(value.bits << unused) >> unused);
}

/* Where the extremes are is kept as an element's number, and put in words at the end. */
struct marks {
	uint64_t least, most, first_nan;
};

static void take_in(struct slice *slice, struct marks *marks, long double value)
{
	struct slice_statistics *all = &slice->statistics;
	uint64_t number = all->count++;
	if (number < SLICE_SHOWN)
		slice->first[number] = value;
	if (isnan(value) && !all->nans++)
		marks->first_nan = number;
	all->infinities += isinf(value) != 0;
	if (!isfinite(value))
		return;
	if (!all->finite || value < all->least) {
		all->least = value;
		marks->least = number;
	}
	if (!all->finite || value > all->most) {
		all->most = value;
		marks->most = number;
	}
	long double step = value - all->mean;
	all->mean += step / ++all->finite;
	all->squares += step * (value - all->mean);
	all->zeroes += value == 0;
}

void slice_statistics_merge(struct slice_statistics *into, const struct slice_statistics *other)
{
	if (other->finite) {
		long double step = other->mean - into->mean, finite = into->finite + other->finite;
		into->least = into->finite ? MIN(into->least, other->least) : other->least;
		into->most = into->finite ? MAX(into->most, other->most) : other->most;
		into->squares +=
			other->squares + step * step * into->finite * other->finite / finite;
		into->mean += step * other->finite / finite;
	}
	into->count += other->count;
	into->nans += other->nans;
	into->infinities += other->infinities;
	into->finite += other->finite;
	into->zeroes += other->zeroes;
}

/* The range whose elements lie closest in memory comes first. */
static struct range *nth_fastest(struct reader *reader, size_t n)
{
	return &reader->ranges[reader->is_fortran ? n : reader->range_count - 1 - n];
}

static void move_to(struct reader *reader, uint64_t number)
{
	for (size_t i = 0; i < reader->range_count; i++) {
		struct range *range = nth_fastest(reader, i);
		range->at = (int64_t)(number % range->count);
		number /= range->count;
	}
}

/* The distance between the elements of a row; 0 unless they are close and evenly spaced. */
static struct err *find_stride(struct reader *reader, int64_t *stride_bytes_out)
{
	int64_t last = nth_fastest(reader, 0)->count - 1, numbers[] = { 0, MIN(last, 1), last },
		addresses[3];
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		move_to(reader, numbers[i]);
		TRY(ask_about_element(reader, "&(", &addresses[i]));
	}
	int64_t stride_bytes = addresses[1] - addresses[0];
	bool is_even = addresses[2] - addresses[0] == last * stride_bytes;
	*stride_bytes_out = is_even && stride_bytes > 0 && stride_bytes <= WIDEST_STRIDE_BYTES
				    ? stride_bytes
				    : 0;
	return NULL;
}

static struct err *read_elements(struct reader *reader, uint64_t total, struct marks *marks)
{
	int64_t stride_bytes = 0;
	TRY(find_stride(reader, &stride_bytes));
	const struct range *row = nth_fastest(reader, 0);
	if (total / (stride_bytes ? row->count : 1) > SLICE_MOST_PIECES)
		return err_new(ERR_UNSUPPORTED, "the slice lies in over %d pieces",
			       SLICE_MOST_PIECES);
	for (uint64_t number = 0; number < total;) {
		move_to(reader, number);
		size_t count =
			stride_bytes ? MIN(row->count - row->at, PIECE_BYTES / stride_bytes) : 1;
		const char *address = NULL;
		TRY(name_element(reader, "&(", ")", &address));
		TRY(TARGET(reader->target, read_memory, address,
			   (count - 1) * stride_bytes + reader->element_bytes, reader->buffer));
		for (size_t i = 0; i < count; i++)
			take_in(&reader->slice, marks,
				decode(reader, reader->buffer + i * stride_bytes));
		number += count;
	}
	return NULL;
}

static struct err *name_place(struct reader *reader, uint64_t number, char place_out[64])
{
	const char *text = NULL;
	move_to(reader, number);
	TRY(name_element(reader, "", "", &text));
	const char *start = text + (reader->ranges[0].start - reader->text);
	while (start > text && *start != '[' && *start != '(')
		start--;
	snprintf(place_out, 64, "%s", start);
	return NULL;
}

struct err *slice_read(struct target *target, const char *text, struct slice *slice_out)
{
	AUTO(reader_deinit)
	struct reader reader = { target, .text = text, .buffer = mem_alloc(PIECE_BYTES + 8, 1) };
	TRY(reader.buffer ? read_ranges(&reader) : err_no_memory());
	if (!reader.range_count)
		TRY(add_whole_ranges(&reader));
	if (!reader.range_count)
		return err_new(ERR_USAGE, "give a range, as in a[0:n]");
	uint64_t total = 1;
	for (size_t i = 0; i < reader.range_count; i++)
		if (__builtin_mul_overflow(total, reader.ranges[i].count, &total) ||
		    total > SLICE_MOST_ELEMENTS)
			return err_new(ERR_UNSUPPORTED,
				       "a slice has at most %d elements; give a step",
				       SLICE_MOST_ELEMENTS);
	struct marks marks = { 0 };
	TRY(read_type(&reader));
	TRY(read_elements(&reader, total, &marks));
	TRY(name_place(&reader, marks.least, reader.slice.least_at));
	TRY(name_place(&reader, marks.most, reader.slice.most_at));
	TRY(name_place(&reader, marks.first_nan, reader.slice.first_nan_at));
	*slice_out = reader.slice;
	return NULL;
}
