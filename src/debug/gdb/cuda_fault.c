/*
 * For a bad access the GPU names the instruction and the warp, and runs on a little. If the
 * instruction's address register has not been written since, each lane's address can be tried.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "debug/gdb/gdb.h"

enum { INSTRUCTION_BYTES = 16, MOST_OVERRUN = 64 };

struct access {
	const char *space; /* as cuda-gdb qualifies a pointer */
	unsigned first_register, registers, size_bytes;
	int64_t offset;
};

static const char *opcode_of(const char *text)
{
	return *text == '@' ? strchrnul(text, ' ') + !!strchr(text, ' ') : text;
}

static unsigned size_of(const char *opcode)
{
	static const struct {
		const char *suffix;
		unsigned bytes;
	} sizes[] = { { ".128", 16 }, { "64", 8 },  { ".U16", 2 },
		      { ".S16", 2 },  { ".U8", 1 }, { ".S8", 1 } };
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		if (memmem(opcode, strcspn(opcode, " "), sizes[i].suffix, strlen(sizes[i].suffix)))
			return sizes[i].bytes;
	return 4;
}

/* "ST.E desc[UR4][R4.64+0x10], R0". One under a predicate is not made by every lane. */
static bool parse_access(const char *text, struct access *access_out)
{
	char *at = strstr(text, "[R");
	if (!at || *text == '@' || str_starts(text, "LDC"))
		return false;
	struct access access = { .space = "@generic", .size_bytes = size_of(text) };
	if (strncmp(text + 1, "DS", 2) == 0 || str_starts(text, "STS") || str_starts(text, "ATOMS"))
		access.space = "@shared";
	else if (str_starts(text, "LDL") || str_starts(text, "STL"))
		access.space = "@local";
	access.first_register = (unsigned)strtoul(at + 2, &at, 10);
	bool is_wide = str_starts(at, ".64");
	at += is_wide ? 3 : 0;
	access.registers = is_wide || strstr(text, ".E") ? 2 : 1;
	if (*at == '+')
		access.offset = strtoll(at + 1, &at, 16);
	*access_out = access;
	return *at == ']';
}

static bool may_overwrite(const char *text, const struct access *access)
{
	const char *opcode = opcode_of(text), *operand = strchrnul(opcode, ' ');
	if (str_starts(opcode, "CALL") || str_starts(opcode, "RET"))
		return true;
	operand += strspn(operand, " ");
	if (*operand == 'P' && strchr(operand, ','))
		operand = strchr(operand, ',') + 1 + strspn(strchr(operand, ',') + 1, " ");
	if (operand[0] != 'R' || operand[1] == 'Z')
		return false;
	unsigned first = (unsigned)strtoul(operand + 1, NULL, 10);
	unsigned count = strstr(opcode, ".WIDE") || *opcode == 'D' ? 2 : (size_of(opcode) + 3) / 4;
	return first < access->first_register + access->registers &&
	       access->first_register < first + count;
}

/* `faulting` is one of the instructions of `code`. */
static bool find_access(const struct debug_instructions *code,
			const struct debug_instruction *faulting, uint64_t reached,
			struct access *access_out)
{
	if (reached - faulting->address > (uint64_t)MOST_OVERRUN * INSTRUCTION_BYTES ||
	    !parse_access(faulting->text, access_out))
		return false;
	for (const struct debug_instruction *later = faulting + 1;
	     later < code->items + code->count && later->address < reached; later++)
		if (may_overwrite(later->text, access_out))
			return false;
	return true;
}

static struct err *address_in_focus(struct gdb *gdb, const struct access *access,
				    uint64_t *address_out)
{
	*address_out = (uint64_t)access->offset;
	for (unsigned i = 0; i < access->registers; i++) {
		AUTO(mi_release) json_t *result = NULL;
		TRY(channel_ask(&gdb->channel, &result, "-data-evaluate-expression $R%u",
				access->first_register + i));
		*address_out += (uint64_t)(uint32_t)mi_number(result, "value") << 32 * i;
	}
	return NULL;
}

static bool is_bad(struct gdb *gdb, const struct access *access, uint64_t address)
{
	if (address % access->size_bytes)
		return true;
	AUTO(err_release)
	struct err *err = channel_ask(&gdb->channel, NULL,
				      "-data-evaluate-expression \"*(%s char *)0x%" PRIx64 "\"",
				      access->space, address);
	return err_code(err) == ERR_NOT_FOUND;
}

/* Leaves the focus on the first lane with a bad address. */
static struct err *find_lane(struct gdb *gdb, const struct access *access, struct arena *arena,
			     struct debug_stop *stop, const char **text_out)
{
	struct gpu_block block;
	struct gpu_focus focus = stop->focus;
	unsigned bad = 0, tried = 0;
	uint64_t first_address = 0;
	TRY(gpu_block_read(&gdb->target, arena, &block));
	for (size_t i = 0; i < block.threads.count; i++) {
		const struct gpu_thread *thread = &block.threads.items[i];
		uint64_t address;
		if (gpu_block_warp(&block, thread->thread) !=
			    gpu_block_warp(&block, block.focus.thread) ||
		    thread->address != stop->frame.address)
			continue;
		focus.thread = thread->thread;
		TRY(gdb_set_gpu_focus(&gdb->target, &focus));
		TRY(address_in_focus(gdb, access, &address));
		tried++;
		if (is_bad(gdb, access, address) && !bad++) {
			stop->focus = focus;
			first_address = address;
		}
	}
	if (bad)
		*text_out = arena_printf(arena,
					 "This thread used %u bytes at 0x%" PRIx64
					 "; %u of the warp's %u active lanes had a bad address.",
					 access->size_bytes, first_address, bad, tried);
	return NULL;
}

struct err *gdb_trace_gpu_fault(struct gdb *gdb, struct arena *arena, struct debug_stop *stop)
{
	AUTO(mi_release) json_t *result = NULL;
	struct debug_instructions code = { 0 };
	const struct debug_instruction *faulting = NULL;
	const char *lane = NULL;
	struct access access = { 0 };
	if (!stop->focus.is_set)
		return NULL;
	err_free(channel_ask(&gdb->channel, &result, "-data-evaluate-expression $errorpc"));
	uint64_t address = mi_number(result, "value");
	if (address)
		err_free(gdb_disassemble(&gdb->target, address, arena, &code));
	for (size_t i = 0; i < code.count; i++)
		faulting = code.items[i].address == address ? &code.items[i] : faulting;
	/* A core file may leave memory out, which would make every address look bad. */
	if (faulting && !gdb->has_core &&
	    find_access(&code, faulting, stop->frame.address, &access)) {
		err_free(find_lane(gdb, &access, arena, stop, &lane));
		TRY(gdb_set_gpu_focus(&gdb->target, &stop->focus));
	}
	if (lane)
		stop->arguments.count = 0;
	stop->text = arena_printf(arena, "%s\n%s", stop->text ?: "",
				  lane
					  ?: "The GPU names only the warp, not the lane; --emulate "
					     "stops at the very thread.");
	if (faulting && faulting->path && faulting->line) {
		if (strcmp(faulting->path, stop->frame.path ?: "") != 0)
			stop->frame.file = stop->frame.path = faulting->path;
		stop->frame.line = faulting->line;
		stop->frame.address = address;
	}
	return NULL;
}
