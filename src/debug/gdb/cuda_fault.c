/*
 * For a bad access the GPU names the instruction and the warp, and runs on a little. If the
 * instruction's address register has not been written since, each lane's address can be tried.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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
	if (!at || *text == '@' || strncmp(text, "LDC", 3) == 0)
		return false;
	struct access access = { .space = "@generic", .size_bytes = size_of(text) };
	if (strncmp(text + 1, "DS", 2) == 0 || strncmp(text, "STS", 3) == 0 ||
	    strncmp(text, "ATOMS", 5) == 0)
		access.space = "@shared";
	else if (strncmp(text, "LDL", 3) == 0 || strncmp(text, "STL", 3) == 0)
		access.space = "@local";
	access.first_register = (unsigned)strtoul(at + 2, &at, 10);
	bool is_wide = strncmp(at, ".64", 3) == 0;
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
	if (strncmp(opcode, "CALL", 4) == 0 || strncmp(opcode, "RET", 3) == 0)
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

static bool find_access(struct gdb *gdb, uint64_t address, uint64_t reached, struct arena *arena,
			struct access *access_out)
{
	struct debug_instructions code;
	AUTO(err_release) struct err *err = gdb_disassemble(&gdb->target, address, arena, &code);
	bool is_found = false;
	if (err || reached < address ||
	    reached - address > (uint64_t)MOST_OVERRUN * INSTRUCTION_BYTES)
		return false;
	for (size_t i = 0; i < code.count; i++) {
		const struct debug_instruction *instruction = &code.items[i];
		if (instruction->address == address)
			is_found = parse_access(instruction->text, access_out);
		else if (is_found && instruction->address < reached &&
			 may_overwrite(instruction->text, access_out))
			return false;
	}
	return is_found;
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

struct err *gdb_trace_gpu_fault(struct gdb *gdb, const json_t *results, struct arena *arena,
				struct debug_stop *stop)
{
	const char *lane = NULL;
	struct access access = { 0 };
	uint64_t address = mi_number(results, "pc");
	if (!address || !stop->focus.is_set)
		return NULL;
	if (find_access(gdb, address, stop->frame.address, arena, &access)) {
		err_free(find_lane(gdb, &access, arena, stop, &lane));
		TRY(gdb_set_gpu_focus(&gdb->target, &stop->focus));
	}
	stop->text = arena_printf(
		arena, "%s\n%s", stop->text ?: "",
		lane
			?: "The GPU names only the warp, and the focus is on its first "
			   "lane; --emulate stops at the very thread.");
	if (mi_text(results, "filename") && stop->frame.file &&
	    strcmp(mi_text(results, "filename"), stop->frame.file) == 0) {
		stop->frame.line = (unsigned)mi_number(results, "line");
		stop->frame.address = address;
	} else if (mi_text(results, "filename") && stop->text)
		stop->text =
			arena_printf(arena, "%s\nThe instruction is at %s:%s.", stop->text,
				     mi_text(results, "filename"), mi_text(results, "line") ?: "");
	if (lane)
		stop->arguments.count = 0;
	return NULL;
}
