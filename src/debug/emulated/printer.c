/* Prints values in gdb's shapes. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "debug/emulated/value.h"
#include "present/text.h"

enum { MAX_STRING_BYTES = 1 << 16, MAX_PARTS = 1 << 21 };

struct printer {
	FILE *out;
	struct viewpoint *view;
	struct print_options options;
	unsigned depth, indent, parts;
};

static void print_value(struct printer *printer, struct value value);

static void print_character(FILE *out, uint8_t code, uint8_t quote)
{
	static const char codes[] = "\a\b\f\n\r\t\v", letters[] = "abfnrtv";
	const char *known = code ? strchr(codes, code) : NULL;
	if (known)
		fprintf(out, "\\%c", letters[known - codes]);
	else if (code < ' ' || code > '~')
		fprintf(out, "\\%03o", code);
	else
		fprintf(out, code == '\\' || code == quote ? "\\%c" : "%c", code);
}

static void print_quoted(FILE *out, uint8_t code)
{
	fputc('\'', out);
	print_character(out, code, '\'');
	fputc('\'', out);
}

static size_t limit_of(unsigned setting)
{
	return setting ? setting : SIZE_MAX;
}

static void print_characters(FILE *out, const uint8_t *bytes, size_t count, bool has_more,
			     struct print_options options)
{
	bool is_open = false;
	size_t at = 0;
	for (size_t shown = 0, run; at < count && shown < limit_of(options.elements); at += run) {
		for (run = 1; at + run < count && bytes[at + run] == bytes[at];)
			run++;
		bool repeats = run > limit_of(options.repeats);
		fputs(is_open ? (repeats ? "\", " : "") : at ? ", " : "", out);
		fputs(!is_open && !repeats ? "\"" : "", out);
		is_open = !repeats;
		shown += run;
		for (size_t i = 0; i < run && !repeats; i++)
			print_character(out, bytes[at], '"');
		if (repeats) {
			print_quoted(out, bytes[at]);
			fprintf(out, " <repeats %zu times>", run);
		}
	}
	fputs(is_open ? "\"" : count ? "" : "\"\"", out);
	fputs(at < count || has_more ? "..." : "", out);
}

static bool print_error(FILE *out, struct viewpoint *view)
{
	if (!view->err)
		return false;
	fprintf(out, "<error: %s>", err_message(view->err));
	err_free(TAKE(view->err));
	return true;
}

size_t value_print_string(FILE *out, struct viewpoint *view, uint64_t address,
			  struct print_options options)
{
	size_t most = MIN(limit_of(options.elements), MAX_STRING_BYTES), count = 0;
	uint8_t *bytes = value_alloc(view, most + 1);
	while (bytes && count <= most &&
	       (bytes[count] =
			value_integer(view, value_at(&type_char, address + count, PTX_GENERIC))))
		count++;
	if (count || !view->err)
		print_characters(out, bytes, MIN(count, most), count > most, options);
	print_error(out, view);
	return count > most ? most : count + 1;
}

static void print_real(struct printer *printer, struct value value)
{
	double number = value_real(printer->view, value);
	size_t size_bytes = type_size(value.type);
	bool is_brief = type_half_kind(type_plain(value.type)) == PTX_BF16;
	if (!isnan(number)) {
		fprintf(printer->out, "%.*g",
			size_bytes == 2	  ? 5 - is_brief
			: size_bytes == 4 ? 9
					  : 17,
			number);
		return;
	}
	uint64_t bits = 0;
	unsigned width = size_bytes == 2 ? (is_brief ? 7 : 10) : size_bytes == 4 ? 23 : 52;
	memcpy(&bits, value.bytes, MIN(size_bytes, sizeof(bits)));
	fprintf(printer->out, "%snan(0x%" PRIx64 ")", signbit(number) ? "-" : "",
		bits & ((UINT64_C(1) << width) - 1));
}

static void print_decimal(FILE *out, unsigned __int128 number)
{
	if (number >= 10)
		print_decimal(out, number / 10);
	fputc('0' + (int)(number % 10), out);
}

static void print_digits(FILE *out, unsigned __int128 bits, unsigned digit_bits, unsigned least)
{
	if (bits >> digit_bits || least > 1)
		print_digits(out, bits >> digit_bits, digit_bits, least - (least > 0));
	fputc("0123456789abcdef"[bits & ((1u << digit_bits) - 1)], out);
}

static void print_integer(struct printer *printer, struct value value, char format)
{
	FILE *out = printer->out;
	unsigned __int128 bits = 0, one = 1;
	unsigned width = 8 * MAX(MIN(type_size(value.type), sizeof(bits)), 1);
	memcpy(&bits, value.bytes, width / 8);
	bool is_padded = format == 'z' || printer->options.is_padded;
	if (format == 'x' || format == 'z' || format == 'a') {
		fputs("0x", out);
		print_digits(out, bits, 4, is_padded && format != 'a' ? width / 4 : 0);
	} else if (format == 'o' || format == 't') {
		fputs(format == 'o' && bits ? "0" : "", out);
		print_digits(out, bits, format == 'o' ? 3 : 1,
			     is_padded && format == 't' ? width : 0);
	} else {
		bool is_negative = format != 'u' && bits >> (width - 1) &&
				   (format == 'd' || type_plain(value.type)->is_signed);
		fputs(is_negative ? "-" : "", out);
		print_decimal(out, is_negative ? (one << (width - 1) << 1) - bits : bits);
	}
}

static void print_enum(struct printer *printer, struct value value, const struct type *plain)
{
	uint64_t number = value_integer(printer->view, value), all = 0;
	uint64_t mask =
		plain->size_bytes < 8 ? (UINT64_C(1) << 8 * plain->size_bytes) - 1 : UINT64_MAX;
	bool has_flags = number;
	for (size_t i = 0; i < plain->count; i++) {
		uint64_t own = plain->members[i].value;
		if (!((own ^ number) & mask)) {
			text_put(printer->out, plain->members[i].name);
			return;
		}
		has_flags &= !(own & (own - 1));
		all |= own;
	}
	if (!has_flags) {
		print_integer(printer, value, 0);
		return;
	}
	const char *before = "(";
	for (size_t i = 0; i < plain->count; i++) {
		if (number & plain->members[i].value) {
			fputs(before, printer->out);
			text_put(printer->out, plain->members[i].name);
			before = " | ";
		}
	}
	if (number & ~all)
		fprintf(printer->out, "%sunknown: 0x%" PRIx64, before, number & ~all);
	fputc(')', printer->out);
}

static bool is_text(const struct printer *printer, const struct type *plain)
{
	return type_plain(plain->target)->kind == TYPE_CHAR &&
	       (!printer->options.format || printer->options.format == 's');
}

static void print_pointer(struct printer *printer, struct value value, const struct type *plain)
{
	struct viewpoint *view = printer->view;
	uint64_t address = value_pointer(view, value);
	print_integer(printer, value, 'a');
	struct spot spot = code_spot_at(&view->device->code, address);
	if (value.type == &type_code_pointer && spot.function) {
		fputs(" <", printer->out);
		text_put(printer->out, spot.function->name);
		fprintf(printer->out, "+%" PRIu64 ">",
			address - spot_address(spot_in(spot.function, 0)));
	} else if (address && is_text(printer, plain)) {
		fputc(' ', printer->out);
		value_print_string(printer->out, view, address, printer->options);
	}
}

static void print_scalar(struct printer *printer, struct value value)
{
	const struct type *plain = type_plain(value.type);
	char format = printer->options.format;
	bool is_real = value_is_real(value);
	if (format == 'c' || (plain->kind == TYPE_CHAR && (!format || format == 's'))) {
		value = value_cast(printer->view, value,
				   plain->is_signed || is_real ? &type_char
							       : type_builtin("unsigned char"));
		print_integer(printer, value, 0);
		fputc(' ', printer->out);
		print_quoted(printer->out, *value.bytes);
	} else if (format && !strchr("fs", format)) {
		/* Of a float, cuda-gdb shows the bits, unless a decimal number is asked for. */
		bool converts = is_real && strchr("du", format);
		print_integer(printer,
			      converts ? value_cast(printer->view, value, &type_long) : value,
			      format);
	} else if (is_real) {
		print_real(printer, value);
	} else if (plain->kind == TYPE_POINTER) {
		print_pointer(printer, value, plain);
	} else if (plain->kind == TYPE_ENUM) {
		print_enum(printer, value, plain);
	} else if (plain->kind == TYPE_BOOL && *value.bytes < 2) {
		fputs(*value.bytes ? "true" : "false", printer->out);
	} else {
		print_integer(printer, value, 0);
	}
}

static void print_array(struct printer *printer, struct value value, const struct type *plain)
{
	struct print_options options = printer->options;
	size_t stride = type_size(plain->target), count = plain->count, at = 0;
	if (!count || !stride) {
		fprintf(printer->out, "0x%" PRIx64, value.address);
		return;
	}
	if (is_text(printer, plain) && stride == 1) {
		print_characters(printer->out, value.bytes, count - !value.bytes[count - 1], false,
				 options);
		return;
	}
	fputc('{', printer->out);
	for (size_t shown = 0; at < count && shown < limit_of(options.elements);) {
		size_t run = 1;
		while (options.repeats && at + run < count &&
		       memcmp(value.bytes + at * stride, value.bytes + (at + run) * stride,
			      stride) == 0)
			run++;
		fputs(at ? ", " : "", printer->out);
		print_value(printer, value_element(printer->view, value, (int64_t)at));
		bool repeats = run > limit_of(options.repeats);
		if (repeats)
			fprintf(printer->out, " <repeats %zu times>", run);
		at += repeats ? run : 1;
		shown += repeats ? options.repeats : 1;
	}
	fputs(at < count ? "...}" : "}", printer->out);
}

static void break_line(const struct printer *printer)
{
	if (printer->options.is_pretty)
		fprintf(printer->out, "\n%*s", 2 * printer->indent, "");
}

static void print_record(struct printer *printer, struct value value, const struct type *plain)
{
	FILE *out = printer->out;
	if (!plain->count) {
		fputs("{<No data fields>}", out);
		return;
	}
	fputc('{', out);
	printer->indent++;
	for (const struct member *at = plain->members; at < plain->members + plain->count; at++) {
		fputs(at == plain->members ? "" : printer->options.is_pretty ? "," : ", ", out);
		break_line(printer);
		if (at->is_base) {
			fputc('<', out);
			type_print(out, at->type, NULL, "");
			fputs("> = ", out);
		} else if (*at->name) {
			text_put(out, at->name);
			fputs(" = ", out);
		}
		print_value(printer, value_field(printer->view, value, at));
	}
	printer->indent--;
	break_line(printer);
	fputc('}', out);
}

static void print_parts(struct printer *printer, struct value value)
{
	const struct type *plain = type_plain(value.type);
	if (plain->kind == TYPE_REFERENCE) {
		value = value_referred(printer->view, value);
		fprintf(printer->out, printer->indent ? "@0x%" PRIx64 : "@0x%" PRIx64 ": ",
			value.address);
		if (!printer->indent)
			print_value(printer, value);
	} else if (plain->kind == TYPE_ARRAY) {
		print_array(printer, value, plain);
	} else if (type_is_record(plain) && !type_half_kind(plain)) {
		print_record(printer, value, plain);
	} else {
		print_scalar(printer, value);
	}
}

static void print_value(struct printer *printer, struct value value)
{
	enum type_kind kind = type_plain(value.type)->kind;
	if (value.place == VALUE_OPTIMIZED_OUT) {
		fputs("<optimized out>", printer->out);
	} else if (kind == TYPE_VOID) {
		fputs("void", printer->out);
	} else if (printer->depth == 20 || ++printer->parts > MAX_PARTS || kind == TYPE_FUNCTION) {
		fputs("{...}", printer->out);
	} else if (value_bytes(printer->view, &value) && value.bytes) {
		printer->depth++;
		print_parts(printer, value);
		printer->depth--;
	} else if (!printer->view->err) {
		fprintf(printer->out, "0x%" PRIx64, value.address); /* an array of no size */
	}
	print_error(printer->out, printer->view);
}

void value_print(FILE *out, struct viewpoint *view, struct value value,
		 struct print_options options)
{
	struct printer printer = { .out = out, .view = view, .options = options };
	const struct type *plain = type_plain(value.type);
	bool is_named =
		plain->kind == TYPE_REFERENCE ||
		(plain->kind == TYPE_POINTER && type_plain(plain->target)->kind != TYPE_CHAR);
	if (print_error(out, view))
		return;
	if (options.names_pointer && is_named && !options.format &&
	    value.place != VALUE_OPTIMIZED_OUT) {
		fputc('(', out);
		type_print(out, value.type, NULL, "");
		fputs(") ", out);
	}
	print_value(&printer, value);
}

bool text_stream_open(struct text_stream *stream)
{
	*stream = (struct text_stream){ 0 };
	return (stream->out = open_memstream(&stream->text, &stream->size_bytes));
}

const char *text_stream_close(struct text_stream *stream, struct arena *arena)
{
	const char *text = fclose(stream->out) ? NULL : arena_strdup(arena, stream->text);
	free(stream->text);
	return text ? text : "";
}

const char *value_text(struct viewpoint *view, struct value value, struct print_options options)
{
	struct text_stream stream;
	if (!text_stream_open(&stream))
		return "";
	value_print(stream.out, view, value, options);
	return text_stream_close(&stream, view->arena);
}
