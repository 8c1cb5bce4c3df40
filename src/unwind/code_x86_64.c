#include "unwind/code.h"

#include "unwind/cfi.h"

#ifdef __x86_64__

/* As instructions number them, which is not as DWARF does. */
enum { RSP = 4, RBP = 5 };

enum { MAX_INSTRUCTION_BYTES = 15, MAX_STEPS = 2000, MAX_BRANCHES = 64, WINDOW_BYTES = 256 };

/*
 * What follows each opcode: `.` nothing, `m` a ModRM byte, `b` an 8-bit and `z` a 16- or 32-bit
 * immediate, `B` and `Z` a ModRM byte and such an immediate. `?` is not understood.
 */
static const char one_byte_forms[] = "mmmmbz??mmmmbz??"
				     "mmmmbz??mmmmbz??"
				     "mmmmbz??mmmmbz??"
				     "mmmmbz??mmmmbz??"
				     "????????????????"
				     "................"
				     "???m????zZbB????"
				     "bbbbbbbbbbbbbbbb"
				     "BZ?Bmmmmmmmm?m??"
				     "....?.....?.??.."
				     "????....bz......"
				     "bbbbbbbbzzzzzzzz"
				     "BB?.??BZ?.??????"
				     "mmmm????mmmmmmmm"
				     "bbbb????zz?b????"
				     "?????.mm..??..mm";
static const char two_byte_forms[] = "?????.???????m??"
				     "mmmmmmmmmmmmmmmm"
				     "????????mmmmmmmm"
				     "?.??????????????"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "BBBBmmm.????mmmm"
				     "zzzzzzzzzzzzzzzz"
				     "mmmmmmmmmmmmmmmm"
				     "??.mBm?????mBmmm"
				     "mm?m??mmm?Bmmmmm"
				     "mmBmBBBm........"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmm?";

struct instruction {
	unsigned map, opcode, size_bytes; /* map 1 is behind 0f, 2 behind 0f 38, 3 behind 0f 3a */
	uint8_t rex;
	bool is_short, has_modrm;
	unsigned mode, reg, rm;
	int base; /* the register of a plain `displacement(base)` operand; else -1 */
	bool is_pc_relative;
	int64_t displacement, immediate;
};

/* A place on the stack, counted from a register's value where the search began. */
struct place {
	enum { NOWHERE, FROM_SP, FROM_FP } origin;
	int64_t offset;
};

struct path {
	uint64_t vaddr;
	struct place sp, fp;
	struct place pushed_fp; /* where this path itself pushed the frame pointer */
	struct place saved_fp;	/* where it found the caller's */
	struct place called_at; /* the stack pointer at its first call */
};

struct search {
	const struct unwind_table *table;
	uint8_t window[WINDOW_BYTES];
	uint64_t window_vaddr;
	size_t window_bytes;
	struct path branches[MAX_BRANCHES]; /* each target once, so that loops end */
	unsigned branch_count, steps;
};

static int64_t read_signed(struct cursor *code, unsigned size_bytes)
{
	uint64_t value = 0;
	cursor_read(code, size_bytes, &value);
	unsigned spare_bits = 64 - 8 * size_bytes;
	return (int64_t)(value << spare_bits) >> spare_bits;
}

static void decode_modrm(struct cursor *code, struct instruction *it)
{
	uint8_t modrm = cursor_u8(code);
	unsigned low = modrm & 7;
	it->has_modrm = true;
	it->mode = modrm >> 6;
	it->reg = (modrm >> 3 & 7) | (it->rex & 4) << 1;
	it->rm = low | (it->rex & 1) << 3;
	if (it->mode == 3)
		return;
	it->is_pc_relative = it->mode == 0 && low == RBP;
	bool has_index = false;
	if (low == RSP) {
		uint8_t sib = cursor_u8(code);
		has_index = (sib >> 3 & 7) != RSP || (it->rex & 2);
		low = sib & 7;
	}
	bool has_base = it->mode != 0 || low != RBP;
	if (it->mode != 0 || !has_base)
		it->displacement = read_signed(code, it->mode == 1 ? 1 : 4);
	if (has_base && !has_index)
		it->base = (int)(low | (it->rex & 1) << 3);
}

static void decode_opcode(struct cursor *code, struct instruction *it)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	uint8_t byte = cursor_u8(code);
	for (; memchr(prefixes, byte, sizeof(prefixes)); byte = cursor_u8(code))
		it->is_short |= byte == 0x66;
	if ((byte & 0xf0) == 0x40) {
		it->rex = byte;
		byte = cursor_u8(code);
	}
	if (byte == 0xc4 || byte == 0xc5) { /* VEX */
		uint8_t first = cursor_u8(code);
		it->rex = (~first >> 5 & 7) & (byte == 0xc4 ? 7 : 4);
		it->map = byte == 0xc4 ? first & 0x1f : 1;
		cursor_take(code, byte == 0xc4);
		byte = cursor_u8(code);
	} else if (byte == 0x0f) {
		byte = cursor_u8(code);
		it->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		if (it->map > 1)
			byte = cursor_u8(code);
	}
	it->opcode = byte;
}

static bool decode(struct cursor code, struct instruction *it)
{
	const uint8_t *start = code.at;
	*it = (struct instruction){ .base = -1 };
	decode_opcode(&code, it);
	if (it->map > 3)
		return false;
	const char forms[] = { one_byte_forms[it->opcode], two_byte_forms[it->opcode], 'm', 'B' };
	char form = forms[it->map];
	if (form == 'm' || form == 'B' || form == 'Z')
		decode_modrm(&code, it);
	if (it->map == 0 && (it->opcode & 0xfe) == 0xf6 && (it->reg & 7) < 2) /* test */
		form = it->opcode & 1 ? 'z' : 'b';
	bool is_wide = it->rex & 8;
	if (it->map == 0 && (it->opcode & 0xf8) == 0xb8 && is_wide)
		it->immediate = read_signed(&code, 8);
	else if (form == 'z' || form == 'Z')
		it->immediate = read_signed(&code, it->is_short && !is_wide ? 2 : 4);
	else if (form == 'b' || form == 'B')
		it->immediate = read_signed(&code, 1);
	it->size_bytes = code.at - start;
	return form != '?' && !code.failed;
}

static bool fetch(struct search *search, uint64_t vaddr, struct instruction *it)
{
	uint64_t offset = vaddr - search->window_vaddr;
	if (offset >= search->window_bytes || offset > WINDOW_BYTES - MAX_INSTRUCTION_BYTES) {
		search->window_vaddr = vaddr;
		search->window_bytes =
			code_read(search->table, vaddr, WINDOW_BYTES, search->window);
		offset = 0;
	}
	return decode(cursor_over(search->window + offset, search->window_bytes - offset), it);
}

static struct place moved(struct place place, int64_t distance)
{
	return (struct place){ place.origin, place.offset + distance };
}

static struct place value_of(const struct path *path, int64_t reg)
{
	return reg == RSP ? path->sp : reg == RBP ? path->fp : (struct place){ NOWHERE, 0 };
}

static void load_fp(struct path *path, struct place from)
{
	path->fp.origin = NOWHERE;
	if (from.origin != path->pushed_fp.origin || from.offset != path->pushed_fp.offset)
		path->saved_fp = from;
}

static void assign(struct path *path, unsigned reg, struct place value)
{
	if (reg == RSP)
		path->sp = value;
	else if (reg == RBP)
		path->fp = value;
}

/* Whether the register operands can be general registers rather than vectors. */
static bool is_integer(const struct instruction *it)
{
	if (it->map == 0)
		return it->opcode < 0xd8 || it->opcode > 0xdf;
	if (it->map == 1)
		return (it->opcode & 0xf0) == 0x40 || (it->opcode >= 0xa3 && it->opcode <= 0xc1);
	return it->opcode >= 0xf0;
}

/* Whether the `reg` field selects the operation and names no register. */
static bool is_group(const struct instruction *it)
{
	unsigned op = it->opcode;
	return it->map == 0 ? (op >= 0x80 && op <= 0x83) || op >= 0xc0 : op == 0xba || op == 0xae;
}

/* Applies an instruction that does not jump. A value that it cannot follow becomes NOWHERE. */
static void track(struct path *path, const struct instruction *it)
{
	const struct place lost = { NOWHERE, 0 };
	unsigned op = it->map == 0 ? it->opcode : 0x100;
	unsigned named = (op & 7) | (it->rex & 1) << 3, group = it->reg & 7;
	if ((op & 0xf8) == 0x50 || op == 0x68 || op == 0x6a || (op == 0xff && group == 6)) {
		path->sp.offset -= 8;
		if (op == 0x55 && named == RBP && path->pushed_fp.origin == NOWHERE)
			path->pushed_fp = path->sp;
	} else if ((op & 0xf8) == 0x58 || op == 0xc9) { /* pop, leave */
		if (op == 0xc9)
			path->sp = path->fp;
		if (op == 0xc9 || named == RBP)
			load_fp(path, path->sp);
		path->sp = op != 0xc9 && named == RSP ? lost : moved(path->sp, 8);
	} else if ((op == 0x81 || op == 0x83) && it->mode == 3 && (group == 0 || group == 5)) {
		assign(path, it->rm,
		       moved(value_of(path, it->rm), group ? -it->immediate : it->immediate));
	} else if (op == 0x89) {
		if (it->mode == 3)
			assign(path, it->rm, value_of(path, it->reg));
	} else if (op == 0x8b && it->mode == 3) {
		assign(path, it->reg, value_of(path, it->rm));
	} else if (op == 0x8b && it->reg == RBP && it->base == RSP) {
		load_fp(path, moved(path->sp, it->displacement));
	} else if (op == 0x8d) {
		assign(path, it->reg, moved(value_of(path, it->base), it->displacement));
	} else if ((op & 0xf8) == 0xb8) {
		assign(path, named, lost);
	} else if (it->has_modrm && is_integer(it)) {
		if (it->mode == 3)
			assign(path, it->rm, lost);
		if (!is_group(it))
			assign(path, it->reg, lost);
	}
}

static void add_branch(struct search *search, const struct path *path, uint64_t vaddr)
{
	for (unsigned i = 0; i < search->branch_count; i++)
		if (search->branches[i].vaddr == vaddr)
			return;
	if (search->branch_count < MAX_BRANCHES) {
		search->branches[search->branch_count] = *path;
		search->branches[search->branch_count++].vaddr = vaddr;
	}
}

/* The return address is on top of the stack. */
static bool describe(const struct path *path, struct code_frame *frame_out)
{
	if (path->sp.origin == NOWHERE || path->sp.offset < 0 || path->sp.offset > 1 << 24)
		return false;
	*frame_out = (struct code_frame){ .is_from_fp = path->sp.origin == FROM_FP,
					  .cfa_offset = (int32_t)path->sp.offset + 8 };
	/* Calls need an aligned stack. One without ran on into the next function, and its return.
	 */
	if (path->called_at.origin == path->sp.origin &&
	    (frame_out->cfa_offset - path->called_at.offset) % 16)
		return false;
	/* A slot below the stack pointer is one that the path has filled itself. */
	if (path->saved_fp.origin == NOWHERE ||
	    (path->saved_fp.origin == FROM_SP && path->saved_fp.offset < 0))
		return true;
	frame_out->fp_offset = (int32_t)(path->saved_fp.offset - frame_out->cfa_offset);
	return path->saved_fp.origin == path->sp.origin && frame_out->fp_offset < 0;
}

static bool follow(struct search *search, struct path path, struct code_frame *frame_out)
{
	struct cfi_row row;
	if (cfi_find_row(search->table, path.vaddr, &row) == CFI_FOUND) /* a tail call */
		return row.cfa_register == UNWIND_SP && row.cfa_offset == 8 &&
		       row.columns[row.return_column].how == CFI_AT_OFFSET &&
		       describe(&path, frame_out);

	struct instruction it;
	while (++search->steps < MAX_STEPS && fetch(search, path.vaddr, &it)) {
		path.vaddr += it.size_bytes;
		unsigned op = it.map << 8 | it.opcode, group = it.reg & 7;
		if (op == 0xc3)
			return describe(&path, frame_out);
		if (op == 0xff && (group == 4 || group == 5)) /* through the GOT, or a switch */
			return it.is_pc_relative && describe(&path, frame_out);
		if (op == 0xe9 || op == 0xeb) {
			add_branch(search, &path, path.vaddr + it.immediate);
			return false;
		}
		if ((op & ~0xfu) == 0x70 || (op & ~0xfu) == 0x180 || (op & ~3u) == 0xe0) {
			add_branch(search, &path, path.vaddr + it.immediate);
		} else if (op == 0xe8 || (op == 0xff && group == 2)) {
			/* A call that never returns is followed by another function. */
			if (cfi_find_row(search->table, path.vaddr, &row) != CFI_ABSENT)
				return false;
			if (path.called_at.origin == NOWHERE)
				path.called_at = path.sp;
		} else {
			track(&path, &it);
		}
	}
	return false;
}

bool code_find_frame(const struct unwind_table *table, uint64_t vaddr, bool is_after_call,
		     struct code_frame *frame_out)
{
	struct cfi_row row;
	if (cfi_find_row(table, vaddr, &row) != CFI_ABSENT)
		return false;
	struct search search = { .table = table };
	struct path first = { .sp = { FROM_SP, 0 }, .fp = { FROM_FP, 0 } };
	if (is_after_call)
		first.called_at = first.sp;
	add_branch(&search, &first, vaddr);

	/* Two ways out that disagree show that one of them ran into other code. */
	bool is_found = false;
	for (unsigned i = 0; i < search.branch_count; i++) {
		struct code_frame frame;
		if (!follow(&search, search.branches[i], &frame))
			continue;
		if (!is_found)
			*frame_out = frame;
		else if (frame.is_from_fp == frame_out->is_from_fp &&
			 frame.cfa_offset != frame_out->cfa_offset)
			return false;
		is_found = true;
	}
	return is_found;
}

static bool starts_with(const uint8_t *code, const char *bytes)
{
	return memcmp(code, bytes, strlen(bytes)) == 0;
}

bool code_find_leaf_row(const struct unwind_table *table, uint64_t vaddr, struct cfi_row *row_out)
{
	(void)table;
	(void)vaddr;
	(void)row_out;
	return false;
}

/* A library's entry address is often just its first function, so the code must look the part. */
bool code_is_start(const struct unwind_table *table, uint64_t vaddr)
{
	uint8_t bytes[128];
	uint64_t offset = vaddr - table->entry_vaddr;
	if (offset >= sizeof(bytes))
		return false;
	struct cursor code =
		cursor_over(bytes, code_read(table, table->entry_vaddr, sizeof(bytes), bytes));
	if (cursor_left(&code) < 8)
		return false;
	const uint8_t *first = bytes + (starts_with(bytes, "\xf3\x0f\x1e\xfa") ? 4 : 0);
	if (!starts_with(first, "\x48\x89\xe7\xe8") && /* mov %rsp, %rdi; call */
	    !starts_with(first, "\x31\xed") && !starts_with(first, "\x48\x31\xed")) /* clear %rbp */
		return false;

	for (struct instruction it; decode(code, &it);) {
		cursor_take(&code, it.size_bytes);
		if ((uint64_t)(code.at - bytes) > offset)
			return true;
		unsigned op = it.map << 8 | it.opcode;
		if (op == 0xc3 || op == 0xe9 || op == 0xeb || (op == 0xff && (it.reg & 7) == 4))
			break;
	}
	return false;
}

bool code_is_signal_return(const struct unwind_table *table, uint64_t vaddr)
{
	static const uint8_t expected[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	uint8_t code[sizeof(expected)];
	return code_read(table, vaddr, sizeof(code), code) == sizeof(code) &&
	       memcmp(code, expected, sizeof(code)) == 0;
}

bool code_follows_call(const struct unwind_table *table, uint64_t vaddr)
{
	uint8_t code[7];
	if (code_read(table, vaddr - sizeof(code), sizeof(code), code) != sizeof(code))
		return true;
	for (size_t size_bytes = 2; size_bytes <= sizeof(code); size_bytes++) {
		struct instruction it;
		if (decode(cursor_over(code + sizeof(code) - size_bytes, size_bytes), &it) &&
		    it.size_bytes == size_bytes && it.map == 0 &&
		    (it.opcode == 0xe8 || (it.opcode == 0xff && (it.reg & 7) == 2)))
			return true;
	}
	return false;
}

unsigned code_signal_offset(unsigned register_number)
{
	enum { TO_MCONTEXT = 40 };
	static const uint8_t slots[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16 };
	return TO_MCONTEXT + 8 * slots[register_number];
}

#endif
