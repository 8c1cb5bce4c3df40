/* Values of device code: finding, reading, changing, computing and printing them, as gdb does. */
#pragma once

#include "debug/emulated/device.h"

enum { VALUE_MAX_BYTES = 1 << 22 };

enum value_place {
	VALUE_COMPUTED,
	VALUE_IN_MEMORY,   /* `address` is generic */
	VALUE_IN_REGISTER, /* `address` is the process's */
	VALUE_OPTIMIZED_OUT,
};

struct value {
	const struct type *type;
	enum value_place place;
	enum ptx_space space; /* as far as it is known */
	uint64_t address;
	unsigned bit_offset, bit_count; /* of a bit field or a predicate */
	const uint8_t *bytes;		/* NULL until it is read */
};

/*
 * What an expression is about. The first error stays in `err`; all calls after it give harmless
 * values. Values live in `arena`.
 */
struct viewpoint {
	struct device *device;
	const struct device_frame *frame; /* NULL on the host, which sees only global variables */
	struct arena *arena;
	struct err *err;
	/* Gives $NAME, $N, $ and $$; may be NULL. */
	struct value (*recall)(struct viewpoint *view, const char *name);
	void *context;

	unsigned untaken;     /* above 0, only types are worked out */
	bool depends_on_lane; /* something was used in which a warp's threads can differ */
};

PRINTF_LIKE(2) struct value value_fail(struct viewpoint *view, const char *format, ...);

/* Zeroed; NULL after an error. */
void *value_alloc(struct viewpoint *view, size_t size_bytes);

/* Each converts to the type, which is a scalar. */
struct value value_of_integer(struct viewpoint *view, const struct type *type, uint64_t number);
struct value value_of_real(struct viewpoint *view, const struct type *type, double number);

struct value value_at(const struct type *type, uint64_t address, enum ptx_space space);
struct value value_of_variable(struct viewpoint *view, const struct module *module,
			       const struct variable *variable);
struct value value_of_register(struct viewpoint *view, uint32_t index);

/* A variable, a member of `this`, an enumerator or threadIdx and its kin. False if there is none.
 */
bool value_named(struct viewpoint *view, const char *name, struct value *value_out);

/* NULL if there is none. */
const struct type *value_type_named(const struct viewpoint *view, const char *name);

/* Reads it. NULL after an error. */
const uint8_t *value_bytes(struct viewpoint *view, struct value *value);
uint64_t value_integer(struct viewpoint *view, struct value value);
double value_real(struct viewpoint *view, struct value value);
bool value_is_true(struct viewpoint *view, struct value value);

/* The generic address that a pointer holds, that an array has, or that a number is. */
uint64_t value_pointer(struct viewpoint *view, struct value value);

/* Whether it is a float, a double or a half. */
bool value_is_real(struct value value);

/* What a reference refers to; any other value as it is. */
struct value value_referred(struct viewpoint *view, struct value value);

/* The same, and an array becomes a pointer. */
struct value value_decayed(struct viewpoint *view, struct value value);

struct value value_address(struct viewpoint *view, struct value value);
struct value value_pointed(struct viewpoint *view, struct value pointer);
struct value value_element(struct viewpoint *view, struct value array, int64_t index);
struct value value_field(struct viewpoint *view, struct value record, const struct member *member);

/* Also looks in bases and nameless members. False if there is none. */
bool value_member(struct viewpoint *view, struct value record, const char *name,
		  struct value *member_out);

struct value value_cast(struct viewpoint *view, struct value value, const struct type *type);
struct value value_assign(struct viewpoint *view, struct value to, struct value from);

/* `sign` is C's: "+", "<<", "==", and so on. */
struct value value_binary(struct viewpoint *view, const char *sign, struct value left,
			  struct value right);

/* `count` is for an array. */
const struct type *value_derive_type(struct viewpoint *view, enum type_kind kind,
				     const struct type *target, uint64_t count,
				     enum ptx_space space);

/* With `end_out` it stops before a comma, and says where; without, the whole text must be used. */
struct value value_evaluate(struct viewpoint *view, const char *text, const char **end_out);

/* NULL if the whole text is not the name of a type. */
const struct type *value_parse_type(struct viewpoint *view, const char *text);

/* Takes what follows a backslash, which is not the end, and gives its character. */
char value_unescape(const char **at);

struct print_options {
	char format;		    /* gdb's letter, or 0 */
	unsigned elements, repeats; /* gdb's settings; 0 for no limit */
	bool is_pretty, is_padded;
	bool names_pointer; /* "(float *) 0x10", as `print` does */
};

/* What cannot be read appears as <error: ...>. */
void value_print(FILE *out, struct viewpoint *view, struct value value,
		 struct print_options options);

/* The same in the arena; "" if memory ran out. */
const char *value_text(struct viewpoint *view, struct value value, struct print_options options);

/* In quotes, as far as its zero byte. Returns how many bytes it has. */
size_t value_print_string(FILE *out, struct viewpoint *view, uint64_t address,
			  struct print_options options);

/* "@shared" and so on; NULL for a computed value. */
const char *value_storage(struct value value);

/* Collects what is printed. text_stream_close() gives it in the arena, or "". */
struct text_stream {
	FILE *out;
	char *text;
	size_t size_bytes;
};
MUST_USE bool text_stream_open(struct text_stream *stream);
const char *text_stream_close(struct text_stream *stream, struct arena *arena);
