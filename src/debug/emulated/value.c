/* Reading, writing and taking apart values. */
#include "debug/emulated/value.h"

#include <inttypes.h>
#include <math.h>

static const uint8_t zeroes[16];

static struct value harmless(void)
{
	return (struct value){ .type = &type_int, .bytes = zeroes };
}

struct value value_fail(struct viewpoint *view, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = view->err ? NULL : arena_vprintf(view->arena, format, arguments);
	va_end(arguments);
	if (!view->err)
		view->err = text ? err_new(ERR_NOT_FOUND, "%s", text) : err_no_memory();
	return harmless();
}

void *value_alloc(struct viewpoint *view, size_t size_bytes)
{
	if (size_bytes > VALUE_MAX_BYTES)
		value_fail(view, "value requires %zu bytes, which is more than the limit of %d",
			   size_bytes, VALUE_MAX_BYTES);
	/* A word can be read at any of its bytes. */
	void *bytes = view->err ? NULL : arena_alloc(view->arena, 1, size_bytes + sizeof(zeroes));
	if (!bytes)
		err_keep_first(&view->err, err_no_memory());
	return bytes;
}

const struct type *value_derive_type(struct viewpoint *view, enum type_kind kind,
				     const struct type *target, uint64_t count,
				     enum ptx_space space)
{
	struct type *type = value_alloc(view, sizeof(*type));
	if (!type)
		return &type_int;
	*type = (struct type){
		.kind = kind, .size_bytes = 8, .target = target, .count = count, .space = space
	};
	return type;
}

static struct value value_of_bits(struct viewpoint *view, const struct type *type, uint64_t bits,
				  bool is_negative)
{
	size_t size_bytes = type_size(type);
	uint8_t *bytes = value_alloc(view, size_bytes);
	if (!bytes)
		return harmless();
	memset(bytes, is_negative ? 0xff : 0, size_bytes);
	memcpy(bytes, &bits, MIN(size_bytes, sizeof(bits)));
	return (struct value){ .type = type, .bytes = bytes };
}

static enum ptx_type real_kind(const struct type *plain)
{
	return plain->kind != TYPE_FLOAT ? type_half_kind(plain)
	       : plain->size_bytes == 2	 ? PTX_F16
	       : plain->size_bytes == 4	 ? PTX_F32
					 : PTX_F64;
}

bool value_is_real(struct value value)
{
	return real_kind(type_plain(value.type));
}

static int fraction_bits(enum ptx_type kind)
{
	return kind == PTX_F16 ? 10 : 7;
}

static double real_of_half(uint16_t bits, enum ptx_type kind)
{
	int width = fraction_bits(kind), top = (1 << (15 - width)) - 1;
	int exponent = bits >> width & top, fraction = bits & ((1 << width) - 1);
	double size = exponent == top ? (fraction ? NAN : INFINITY)
				      : ldexp(fraction + (exponent ? 1 << width : 0),
					      MAX(exponent, 1) - top / 2 - width);
	return bits >> 15 ? -size : size;
}

/* Positive halves grow with their bits, so the nearest can be searched for. */
static uint16_t half_of_real(double number, enum ptx_type kind)
{
	uint16_t infinity = 0x7fff >> fraction_bits(kind) << fraction_bits(kind), bits = 0;
	double size = fabs(number);
	if (isnan(number))
		return 0x7fff;
	for (unsigned bit = 0x4000; bit; bit /= 2)
		if ((bits | bit) < infinity && real_of_half(bits | bit, kind) <= size)
			bits |= bit;
	double below = real_of_half(bits, kind);
	double step = bits + 1 < infinity ? real_of_half(bits + 1, kind) - below
					  : below - real_of_half(bits - 1, kind);
	bits += size - below > step / 2 || (size - below == step / 2 && bits % 2);
	return bits | (signbit(number) ? 0x8000 : 0);
}

struct value value_of_real(struct viewpoint *view, const struct type *type, double number)
{
	enum ptx_type kind = real_kind(type_plain(type));
	float narrow = (float)number;
	uint64_t bits = 0;
	if (kind == PTX_F64)
		memcpy(&bits, &number, sizeof(number));
	else if (kind == PTX_F32)
		memcpy(&bits, &narrow, sizeof(narrow));
	else if (kind)
		bits = half_of_real(number, kind);
	else if (type_plain(type)->kind == TYPE_BOOL)
		bits = number != 0;
	else if (number >= -0x1p63 && number < 0x1p64)
		bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
	return value_of_bits(view, type, bits, !kind && number <= -1);
}

struct value value_of_integer(struct viewpoint *view, const struct type *type, uint64_t number)
{
	const struct type *plain = type_plain(type);
	if (real_kind(plain))
		return value_of_real(view, type, (double)(int64_t)number);
	return value_of_bits(view, type, plain->kind == TYPE_BOOL ? number != 0 : number,
			     plain->is_signed && (int64_t)number < 0);
}

struct value value_at(const struct type *type, uint64_t address, enum ptx_space space)
{
	return (struct value){ type, VALUE_IN_MEMORY, space, address, 0, 0, NULL };
}

static uint64_t extended(uint64_t bits, unsigned count, bool is_signed)
{
	if (!count || count >= 64)
		return bits;
	bits <<= 64 - count;
	return is_signed ? (uint64_t)((int64_t)bits >> (64 - count)) : bits >> (64 - count);
}

static size_t stored_bytes(const struct value *value)
{
	return value->bit_count ? (value->bit_offset + value->bit_count + 7) / 8
				: type_size(value->type);
}

/* Its address in the process; 0 after an error. */
static uint64_t locate(struct viewpoint *view, const struct value *value)
{
	uint64_t host = value->address;
	if (value->place == VALUE_OPTIMIZED_OUT)
		value_fail(view, "value has been optimized out");
	if (value->place == VALUE_IN_MEMORY && !view->err)
		view->err = device_translate(view->device,
					     view->frame ? view->frame->thread
							 : (struct device_thread){ 0 },
					     value->address, stored_bytes(value), &host);
	view->depends_on_lane |=
		value->place == VALUE_IN_REGISTER || value->address - LOCAL_WINDOW < WINDOW_BYTES;
	return view->err ? 0 : host;
}

static const uint8_t *take_bits(struct viewpoint *view, const struct value *field,
				const uint8_t *stored)
{
	unsigned __int128 word = 0;
	memcpy(&word, stored, stored_bytes(field));
	return value_of_integer(view, field->type,
				extended((uint64_t)(word >> field->bit_offset), field->bit_count,
					 type_plain(field->type)->is_signed))
		.bytes;
}

const uint8_t *value_bytes(struct viewpoint *view, struct value *value)
{
	if (value->bytes || view->err)
		return view->err ? NULL : value->bytes;
	size_t size_bytes = stored_bytes(value);
	uint8_t *bytes = value_alloc(view, MAX(size_bytes, type_size(value->type)));
	if (!bytes || view->untaken || !size_bytes)
		return bytes;
	uint64_t host = locate(view, value);
	if (view->err || (view->err = device_peek(view->device, host, size_bytes, bytes)))
		return NULL;
	value->bytes = value->bit_count ? take_bits(view, value, bytes) : bytes;
	return view->err ? NULL : value->bytes;
}

static uint64_t bits_of(struct viewpoint *view, struct value value)
{
	const struct type *plain = type_plain(value.type);
	if ((plain->kind < TYPE_BOOL || plain->kind > TYPE_REFERENCE) && !real_kind(plain))
		value_fail(view, "Argument to arithmetic operation not a number or boolean.");
	const uint8_t *bytes = value_bytes(view, &value);
	uint64_t bits = 0, size_bytes = MIN(plain->size_bytes, sizeof(bits));
	if (bytes)
		memcpy(&bits, bytes, size_bytes);
	return extended(bits, 8 * size_bytes, plain->is_signed);
}

uint64_t value_integer(struct viewpoint *view, struct value value)
{
	value = value_decayed(view, value);
	if (value_is_real(value))
		value = value_of_real(view, &type_long, value_real(view, value));
	return bits_of(view, value);
}

double value_real(struct viewpoint *view, struct value value)
{
	value = value_decayed(view, value);
	const struct type *plain = type_plain(value.type);
	union {
		uint64_t bits;
		float narrow;
		double wide;
	} number = { bits_of(view, value) };
	switch (real_kind(plain)) {
	case PTX_NO_TYPE:
		return plain->is_signed ? (double)(int64_t)number.bits : (double)number.bits;
	case PTX_F32:
		return number.narrow;
	case PTX_F64:
		return number.wide;
	default:
		return real_of_half(number.bits, real_kind(plain));
	}
}

bool value_is_true(struct viewpoint *view, struct value value)
{
	return value_real(view, value) != 0;
}

static uint64_t window_of(enum ptx_space space)
{
	return space == PTX_SHARED ? SHARED_WINDOW : space == PTX_LOCAL ? LOCAL_WINDOW : 0;
}

uint64_t value_pointer(struct viewpoint *view, struct value value)
{
	value = value_decayed(view, value);
	return value_integer(view, value) + window_of(type_plain(value.type)->space);
}

struct value value_referred(struct viewpoint *view, struct value value)
{
	const struct type *plain = type_plain(value.type);
	if (plain->kind != TYPE_REFERENCE)
		return value;
	if (type_plain(plain->target)->kind == TYPE_REFERENCE)
		return value_fail(view, "a reference refers to a reference");
	return value_at(plain->target, bits_of(view, value), PTX_GENERIC);
}

struct value value_address(struct viewpoint *view, struct value value)
{
	value = value_referred(view, value);
	if (value.place == VALUE_IN_REGISTER)
		return value_fail(view, "Address requested for a value which is in a register.");
	if (value.place != VALUE_IN_MEMORY || value.bit_count)
		return value_fail(view, "Attempt to take address of value not located in memory.");
	/* A callee's parameters lie in its frame. */
	enum ptx_space space = value.space && value.address - LOCAL_WINDOW < WINDOW_BYTES
				       ? PTX_LOCAL
				       : value.space;
	return value_of_integer(view, value_derive_type(view, TYPE_POINTER, value.type, 0, space),
				value.address - window_of(space));
}

struct value value_decayed(struct viewpoint *view, struct value value)
{
	value = value_referred(view, value);
	const struct type *plain = type_plain(value.type);
	if (plain->kind != TYPE_ARRAY)
		return value;
	value.type = type_plain(plain->target)->kind == TYPE_REFERENCE ? &type_long : plain->target;
	return value_address(view, value);
}

struct value value_pointed(struct viewpoint *view, struct value pointer)
{
	pointer = value_decayed(view, pointer);
	const struct type *plain = type_plain(pointer.type);
	if (plain->kind == TYPE_INTEGER)
		return value_at(&type_int, value_integer(view, pointer), PTX_GENERIC);
	if (plain->kind != TYPE_POINTER || type_plain(plain->target)->kind == TYPE_VOID)
		return value_fail(view, "Attempt to take contents of a non-pointer value.");
	return value_at(plain->target, value_pointer(view, pointer), plain->space);
}

static struct value part_of(struct viewpoint *view, struct value whole, struct value part,
			    uint64_t offset)
{
	uint64_t size_bytes = type_size(whole.type);
	bool is_inside = offset <= size_bytes && stored_bytes(&part) <= size_bytes - offset;
	part.place = whole.place;
	part.space = whole.space;
	part.address = whole.address + offset;
	if (!is_inside && whole.place != VALUE_IN_MEMORY)
		return value_fail(view, "no such vector element");
	if (is_inside && whole.bytes)
		part.bytes = part.bit_count ? take_bits(view, &part, whole.bytes + offset)
					    : whole.bytes + offset;
	return view->err ? harmless() : part;
}

struct value value_element(struct viewpoint *view, struct value array, int64_t index)
{
	array = value_referred(view, array);
	const struct type *plain = type_plain(array.type);
	if (plain->kind != TYPE_ARRAY && plain->kind != TYPE_POINTER)
		return value_fail(view, "cannot subscript something that is no array or pointer");
	uint64_t offset = index * type_size(plain->target);
	if (plain->kind == TYPE_ARRAY)
		return part_of(view, array, (struct value){ .type = plain->target }, offset);
	struct value element = value_pointed(view, array);
	element.address += offset;
	return element;
}

struct value value_field(struct viewpoint *view, struct value record, const struct member *member)
{
	struct value field = { .type = member->type,
			       .bit_offset = member->bit_offset % 8,
			       .bit_count = member->bit_count };
	return part_of(view, record, field, member->bit_offset / 8);
}

/* `budget` ends the search in types that hold themselves. */
static bool find_member(struct viewpoint *view, struct value record, const char *name,
			unsigned *budget, struct value *member_out)
{
	const struct type *plain = type_plain(record.type);
	if (!type_is_record(plain) || !*budget)
		return false;
	--*budget;
	for (size_t i = 0; i < plain->count; i++) {
		if (strcmp(plain->members[i].name, name) == 0) {
			*member_out = value_field(view, record, &plain->members[i]);
			return true;
		}
	}
	for (size_t i = 0; i < plain->count; i++) {
		const struct member *member = &plain->members[i];
		/* nvcc describes a base class as a member with such a name. */
		if ((!*member->name || strncmp(member->name, "__b_", 4) == 0) &&
		    find_member(view, value_field(view, record, member), name, budget, member_out))
			return true;
	}
	return false;
}

bool value_member(struct viewpoint *view, struct value record, const char *name,
		  struct value *member_out)
{
	return find_member(view, record, name, &(unsigned){ 4 * TYPE_MAX_DEPTH }, member_out);
}

struct value value_cast(struct viewpoint *view, struct value value, const struct type *type)
{
	value = value_referred(view, value);
	const struct type *to = type_plain(type), *from = type_plain(value.type);
	bool is_scalar = (to->kind >= TYPE_BOOL && to->kind <= TYPE_POINTER) || real_kind(to);
	if (to->kind == TYPE_REFERENCE && value.place == VALUE_IN_MEMORY)
		return value_at(to->target, value.address, value.space);
	if (to == from ||
	    (!is_scalar && (to->kind == from->kind || value.place == VALUE_IN_MEMORY) &&
	     type_size(to) == type_size(from))) {
		value.type = type;
		return value;
	}
	if (!is_scalar)
		return value_fail(view, "Invalid cast.");
	value = value_decayed(view, value);
	from = type_plain(value.type);
	if (to->kind == TYPE_POINTER && from->kind == TYPE_POINTER && from->space && !to->space)
		type = value_derive_type(view, TYPE_POINTER, to->target, 0, from->space);
	uint64_t window = window_of(to->space);
	if (window && !window_of(from->space) && value_integer(view, value) - window < WINDOW_BYTES)
		return value_of_integer(view, type, value_integer(view, value) - window);
	return value_is_real(value) || real_kind(to)
		       ? value_of_real(view, type, value_real(view, value))
		       : value_of_integer(view, type, value_integer(view, value));
}

struct value value_assign(struct viewpoint *view, struct value to, struct value from)
{
	to = value_referred(view, to);
	if (to.place == VALUE_COMPUTED)
		return value_fail(view, "Left operand of assignment is not an lvalue.");
	from = type_plain(to.type)->kind == TYPE_POINTER
		       ? value_of_integer(view, to.type, value_pointer(view, from))
		       : value_cast(view, from, to.type);
	const void *bytes = value_bytes(view, &from);
	uint64_t host = view->untaken ? 0 : locate(view, &to);
	if (!bytes || !host)
		return from;
	view->depends_on_lane = true;
	unsigned __int128 word = 0, one = 1;
	if (to.bit_count) {
		unsigned __int128 mask = ((one << to.bit_count) - 1) << to.bit_offset;
		err_keep_first(&view->err,
			       device_peek(view->device, host, stored_bytes(&to), &word));
		word = (word & ~mask) | (one * value_integer(view, from) << to.bit_offset & mask);
		bytes = &word;
	}
	if (!view->err)
		view->err = device_poke(view->device, host, stored_bytes(&to), bytes);
	to.bytes = NULL;
	value_bytes(view, &to);
	return to;
}

const char *value_storage(struct value value)
{
	return value.place == VALUE_IN_MEMORY  ? type_space_word(value.space)
	       : value.place == VALUE_COMPUTED ? NULL
					       : "@register";
}
