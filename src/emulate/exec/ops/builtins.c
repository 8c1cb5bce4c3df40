/* printf, assert, malloc and free in a kernel. */
#include <stdio.h>

#include "base/mem.h"
#include "emulate/exec/access.h"
#include "emulate/exec/ops/ops.h"

enum { MAX_TEXT_BYTES = 1 << 15, HEAP_GRAIN = 16 };

static void *slot_of(struct warp *warp, unsigned lane, const struct slot *slot)
{
	return warp_local(warp, lane) + warp->frame->local_start + slot->offset;
}

static uint64_t argument(struct warp *warp, const struct op *op, unsigned lane, unsigned index)
{
	const struct slot *slot = &((const struct call *)op->detail)->arguments[index];
	uint64_t value = 0;
	memcpy(&value, slot_of(warp, lane, slot), MIN(slot->size_bytes, sizeof(value)));
	return value;
}

static void give(struct warp *warp, const struct op *op, unsigned lane, uint64_t value)
{
	const struct call *call = op->detail;
	if (call->result_count)
		memcpy(slot_of(warp, lane, call->results), &value,
		       MIN(call->results->size_bytes, sizeof(value)));
}

static const char *text_at(struct warp *warp, const struct op *op, unsigned lane, uint64_t address)
{
	size_t left;
	const char *text = address ? access_resolve(warp, lane, address, &left) : "(null)";
	if (address && (!text || !memchr(text, 0, left)))
		warp_stop(warp, op, FAULT_OUT_OF_BOUNDS,
			  "it prints a text that is not in the GPU's memory, or has no end");
	return text;
}

struct printer {
	struct warp *warp;
	const struct op *op;
	unsigned lane, used;
	uint64_t next; /* the address of the next argument */
	size_t length;
	char text[MAX_TEXT_BYTES];
};

static uint64_t take(struct printer *printer, size_t bytes)
{
	size_t left = 0;
	uint64_t value = 0, address = align_up(printer->next, bytes);
	const char *at = access_resolve(printer->warp, printer->lane, address, &left);
	if (at && left >= bytes)
		memcpy(&value, at, bytes);
	printer->next = address + bytes;
	printer->used++;
	return value;
}

#define APPEND(printer, ...)                                                                       \
	do {                                                                                       \
		size_t room = MAX_TEXT_BYTES - (printer)->length;                                  \
		int wanted = snprintf((printer)->text + (printer)->length, room, __VA_ARGS__);     \
		(printer)->length += MIN((size_t)MAX(wanted, 0), room - 1);                        \
	} while (0)

/* `at` follows a percent sign. Returns what follows the conversion. */
static const char *convert(struct printer *printer, const char *at)
{
	char format[64] = "%";
	size_t length = 1;
	for (; *at && strchr("-+ #0123456789.*", *at) && length < 40; at++)
		length += *at == '*' ? sprintf(format + length, "%d", (int)take(printer, 4))
				     : sprintf(format + length, "%c", *at);
	size_t size_length = strspn(at, "hlzjt"), halves = strspn(at, "h");
	bool is_long = size_length > halves;
	char letter = at[size_length];
	if (letter && strchr("diouxX", letter)) {
		sprintf(format + length, "%s%c",
			is_long	     ? "ll"
			: halves > 1 ? "hh"
			: halves     ? "h"
				     : "",
			letter);
		if (is_long)
			APPEND(printer, format, (long long)take(printer, 8));
		else
			APPEND(printer, format, (int)take(printer, 4));
		return at + size_length + 1;
	}
	sprintf(format + length, "%c", letter);
	if (letter && strchr("eEfFgGaA", letter))
		APPEND(printer, format, double_of_bits(take(printer, 8)));
	else if (letter == 'c')
		APPEND(printer, format, (int)take(printer, 4));
	else if (letter == 'p')
		APPEND(printer, format, (void *)take(printer, 8));
	else if (letter == 's')
		APPEND(printer, format,
		       text_at(printer->warp, printer->op, printer->lane, take(printer, 8)));
	else
		APPEND(printer, "%s", letter == '%' ? "%" : format);
	return at + size_length + !!letter;
}

static HANDLER(print)
{
	struct launch *launch = warp->launch;
	struct printer printer;
	LANES_OF(lane, warp->mask) {
		printer.warp = warp;
		printer.op = op;
		printer.lane = lane;
		printer.used = printer.length = 0;
		printer.next = argument(warp, op, lane, 1);
		for (const char *at = text_at(warp, op, lane, argument(warp, op, lane, 0)); *at;) {
			int plain = (int)strcspn(at, "%");
			APPEND(&printer, "%.*s", plain, at);
			at = at[plain] ? convert(&printer, at + plain + 1) : at + plain;
		}
		pthread_mutex_lock(&launch->lock);
		struct err *err =
			vec_append(&launch->machine->output, printer.text, printer.length);
		pthread_mutex_unlock(&launch->lock);
		err_free(err);
		if (err)
			warp_stop(warp, op, FAULT_NO_MEMORY,
				  "no memory is left for what it prints");
		give(warp, op, lane, printer.used);
	}
	warp->has_changed_memory = true;
}

/* The line on standard error is the program's own output, in the words of the driver. */
static HANDLER(fail_assertion)
{
	const uint32_t *block = warp->block->ids;
	const char *condition = "";
	LANES_OF(lane, warp->mask) {
		condition = text_at(warp, op, lane, argument(warp, op, lane, 0));
		fprintf(stderr,
			"%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
			text_at(warp, op, lane, argument(warp, op, lane, 1)),
			(unsigned)argument(warp, op, lane, 2),
			text_at(warp, op, lane, argument(warp, op, lane, 3)), block[0], block[1],
			block[2], warp->thread_ids[0][lane], warp->thread_ids[1][lane],
			warp->thread_ids[2][lane], condition);
	}
	warp_stop(warp, op, FAULT_ASSERTION, "`%s` is false", condition);
}

static HANDLER(allocate)
{
	struct machine *machine = warp->launch->machine;
	pthread_mutex_lock(&warp->launch->lock);
	LANES_OF(lane, warp->mask) {
		uint64_t size_bytes = argument(warp, op, lane, 0);
		struct allocation *allocation = NULL;
		if (size_bytes <= machine->heap_bytes -
					  MIN(machine->heap_used_bytes, machine->heap_bytes) &&
		    (allocation =
			     memory_allocate(&machine->memory, ALLOCATION_HEAP, size_bytes, NULL)))
			machine->heap_used_bytes += align_up(size_bytes, HEAP_GRAIN);
		give(warp, op, lane, allocation ? allocation->address : 0);
	}
	pthread_mutex_unlock(&warp->launch->lock);
	warp->has_changed_memory = true;
}

static HANDLER(release)
{
	struct machine *machine = warp->launch->machine;
	LANES_OF(lane, warp->mask) {
		uint64_t address = argument(warp, op, lane, 0);
		pthread_mutex_lock(&warp->launch->lock);
		struct allocation *allocation = memory_before(&machine->memory, address);
		bool is_at = allocation && allocation->address == address;
		bool is_valid =
			is_at && allocation->kind == ALLOCATION_HEAP && !allocation->is_freed;
		if (is_valid) {
			machine->heap_used_bytes -= align_up(allocation->size_bytes, HEAP_GRAIN);
			memory_free(&machine->memory, allocation);
		}
		pthread_mutex_unlock(&warp->launch->lock);
		if (is_valid || !address)
			continue;
		struct fault fault = { .kind = FAULT_INVALID_FREE,
				       .actor = warp_actor(warp, warp->frame, op, 1u << lane,
							   "frees"),
				       .threads = 1,
				       .address = address };
		snprintf(fault.detail, sizeof(fault.detail), "%s",
			 is_at && allocation->is_freed ? "it was freed before"
						       : "no kernel's malloc() gave this pointer");
		warp_report(warp, &fault);
	}
	warp->has_changed_memory = true;
}

op_handler *ops_builtin(const char *name, unsigned argument_count, unsigned result_count)
{
	static const struct {
		const char *name;
		op_handler *run;
		unsigned arguments;
	} builtins[] = {
		{ "vprintf", print, 2 },   { "__assertfail", fail_assertion, 5 },
		{ "malloc", allocate, 1 }, { "__nv_aligned_device_malloc", allocate, 2 },
		{ "free", release, 1 },
	};
	for (size_t i = 0; i < COUNT_OF(builtins); i++)
		if (strcmp(name, builtins[i].name) == 0 &&
		    argument_count == builtins[i].arguments && result_count <= 1)
			return builtins[i].run;
	return NULL;
}
