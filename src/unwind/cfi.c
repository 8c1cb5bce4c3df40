#include "unwind/cfi.h"

/* Call frame instructions (DW_CFA_). The last three carry an operand in their low six bits. */
enum {
	OP_NOP,
	OP_SET_LOC,
	OP_ADVANCE_LOC1,
	OP_ADVANCE_LOC2,
	OP_ADVANCE_LOC4,
	OP_OFFSET_EXTENDED,
	OP_RESTORE_EXTENDED,
	OP_UNDEFINED,
	OP_SAME_VALUE,
	OP_REGISTER,
	OP_REMEMBER_STATE,
	OP_RESTORE_STATE,
	OP_DEF_CFA,
	OP_DEF_CFA_REGISTER,
	OP_DEF_CFA_OFFSET,
	OP_DEF_CFA_EXPRESSION,
	OP_EXPRESSION,
	OP_OFFSET_EXTENDED_SF,
	OP_DEF_CFA_SF,
	OP_DEF_CFA_OFFSET_SF,
	OP_VAL_OFFSET,
	OP_VAL_OFFSET_SF,
	OP_VAL_EXPRESSION,
	OP_NEGATE_RA_STATE_WITH_PC = 0x2c,
	OP_NEGATE_RA_STATE,
	OP_GNU_ARGS_SIZE,
	OP_GNU_NEGATIVE_OFFSET_EXTENDED,
	OP_ADVANCE_LOC = 0x40,
	OP_OFFSET = 0x80,
	OP_RESTORE = 0xc0,
};

enum { MAX_REMEMBERED_ROWS = 8 };

/* An FDE, with what its CIE adds. */
struct description {
	uint64_t start, size_bytes;
	uint64_t code_factor, data_factor;
	uint64_t return_column;
	uint8_t encoding;
	bool has_augmentation, is_signal_frame;
	struct cursor common_program, program;
};

struct machine {
	const struct unwind_table *table;
	const struct description *description;
	uint64_t location;
	struct cfi_row row, initial, remembered[MAX_REMEMBERED_ROWS];
	unsigned remembered_count;
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case CFI_ABSOLUTE:
	case CFI_U64:
	case CFI_S64:
		return cursor_u64(cursor);
	case CFI_ULEB:
		return cursor_uleb(cursor);
	case CFI_SLEB:
		return cursor_sleb(cursor);
	case CFI_U16:
		return cursor_u16(cursor);
	case CFI_S16:
		return (int16_t)cursor_u16(cursor);
	case CFI_U32:
		return cursor_u32(cursor);
	case CFI_S32:
		return (int32_t)cursor_u32(cursor);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* `section` is the start of the bytes that the cursor reads, and lies at `section_vaddr`. */
static uint64_t read_address(struct cursor *cursor, uint8_t encoding, const uint8_t *section,
			     uint64_t section_vaddr)
{
	uint64_t here = section_vaddr + ((uintptr_t)cursor->at - (uintptr_t)section);
	uint64_t number = read_number(cursor, encoding);
	if ((encoding & 0xf0) == CFI_FROM_HERE)
		return here + number;
	if (encoding & 0xf0)
		cursor_fail(cursor);
	return number;
}

/* The body of the CIE or FDE at `offset`. */
static struct cursor open_entry(const struct unwind_table *table, uint64_t offset)
{
	struct cursor cursor = cursor_over(table->frames, table->frames_bytes);
	cursor_take(&cursor, offset);
	uint64_t size_bytes = cursor_u32(&cursor);
	if (size_bytes == UINT32_MAX)
		size_bytes = cursor_u64(&cursor);
	return cursor_slice(&cursor, size_bytes);
}

static bool read_augmentation(const char *letters, struct cursor data,
			      struct description *description)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			description->encoding = cursor_u8(&data);
		else if (*letters == 'P')
			read_number(&data, cursor_u8(&data));
		else if (*letters == 'L')
			cursor_u8(&data);
		else if (*letters == 'S')
			description->is_signal_frame = true;
		else if (*letters != 'B' && *letters != 'G') /* AArch64's keys and tags */
			return false;
	}
	return !data.failed;
}

static bool read_common(struct cursor cursor, struct description *description)
{
	uint32_t id = cursor_u32(&cursor);
	uint8_t version = cursor_u8(&cursor);
	if (id != 0 || (version != 1 && version != 3 && version != 4))
		return false;
	const char *letters = cursor_text(&cursor);
	if (version == 4)
		cursor_u16(&cursor); /* the sizes of an address and of a segment */
	description->code_factor = cursor_uleb(&cursor);
	description->data_factor = cursor_sleb(&cursor);
	description->return_column = version == 1 ? cursor_u8(&cursor) : cursor_uleb(&cursor);
	description->has_augmentation = letters[0] == 'z';
	if (description->has_augmentation) {
		struct cursor data = cursor_slice(&cursor, cursor_uleb(&cursor));
		if (!read_augmentation(letters + 1, data, description))
			return false;
	} else if (letters[0]) {
		return false;
	}
	description->common_program = cursor;
	return !cursor.failed && description->return_column < CFI_COLUMNS;
}

static bool read_description(const struct unwind_table *table, uint64_t offset,
			     struct description *description)
{
	*description = (struct description){ 0 };
	struct cursor cursor = open_entry(table, offset);
	uint64_t here = (uintptr_t)cursor.at - (uintptr_t)table->frames;
	uint32_t distance = cursor_u32(&cursor);
	if (distance == 0 || !read_common(open_entry(table, here - distance), description))
		return false;
	description->start =
		read_address(&cursor, description->encoding, table->frames, table->frames_vaddr);
	description->size_bytes = read_number(&cursor, description->encoding);
	if (description->has_augmentation)
		cursor_take(&cursor, cursor_uleb(&cursor));
	description->program = cursor;
	return !cursor.failed;
}

/* Offsets that do not fit are damage: no frame is 2 GB long. */
static int32_t narrow(struct cursor *program, uint64_t number)
{
	if ((int64_t)number != (int32_t)number)
		cursor_fail(program);
	return (int32_t)number;
}

/* Rules for vector registers are read and dropped. */
static void set_rule(struct machine *machine, uint64_t column, enum cfi_how how, int32_t number)
{
	if (column < CFI_COLUMNS)
		machine->row.columns[column] = (struct cfi_rule){ how, number };
}

static void restore_rule(struct machine *machine, uint64_t column)
{
	if (column < CFI_COLUMNS)
		machine->row.columns[column] = machine->initial.columns[column];
}

static int32_t factored(const struct machine *machine, struct cursor *program, bool is_signed)
{
	return narrow(program, cursor_leb(program, is_signed) * machine->description->data_factor);
}

static int32_t skip_expression(const struct machine *machine, struct cursor *program)
{
	int32_t offset =
		narrow(program, (uintptr_t)program->at - (uintptr_t)machine->table->frames);
	cursor_take(program, cursor_uleb(program));
	return offset;
}

static int32_t read_register(struct cursor *program)
{
	uint64_t number = cursor_uleb(program);
	return (int32_t)MIN(number, CFI_COLUMNS);
}

static void run_column_op(struct machine *machine, uint8_t op, struct cursor *program)
{
	uint64_t column = cursor_uleb(program);
	switch (op) {
	case OP_OFFSET_EXTENDED:
	case OP_OFFSET_EXTENDED_SF:
		set_rule(machine, column, CFI_AT_OFFSET,
			 factored(machine, program, op == OP_OFFSET_EXTENDED_SF));
		break;
	case OP_GNU_NEGATIVE_OFFSET_EXTENDED:
		set_rule(machine, column, CFI_AT_OFFSET,
			 narrow(program, -(int64_t)factored(machine, program, false)));
		break;
	case OP_VAL_OFFSET:
	case OP_VAL_OFFSET_SF:
		set_rule(machine, column, CFI_IS_OFFSET,
			 factored(machine, program, op == OP_VAL_OFFSET_SF));
		break;
	case OP_RESTORE_EXTENDED:
		restore_rule(machine, column);
		break;
	case OP_UNDEFINED:
		set_rule(machine, column, CFI_UNDEFINED, 0);
		break;
	case OP_SAME_VALUE:
		set_rule(machine, column, CFI_SAME, 0);
		break;
	case OP_REGISTER:
		set_rule(machine, column, CFI_IN_REGISTER, read_register(program));
		break;
	case OP_EXPRESSION:
		set_rule(machine, column, CFI_AT_EXPRESSION, skip_expression(machine, program));
		break;
	case OP_VAL_EXPRESSION:
		set_rule(machine, column, CFI_IS_EXPRESSION, skip_expression(machine, program));
		break;
	default:
		cursor_fail(program);
	}
}

static void run_op(struct machine *machine, uint8_t op, struct cursor *program)
{
	struct cfi_row *row = &machine->row;
	uint64_t code_factor = machine->description->code_factor;
	switch (op >= OP_ADVANCE_LOC ? op & 0xc0 : op) {
	case OP_ADVANCE_LOC:
		machine->location += (op & 0x3f) * code_factor;
		break;
	case OP_OFFSET:
		set_rule(machine, op & 0x3f, CFI_AT_OFFSET, factored(machine, program, false));
		break;
	case OP_RESTORE:
		restore_rule(machine, op & 0x3f);
		break;
	case OP_SET_LOC:
		machine->location =
			read_address(program, machine->description->encoding,
				     machine->table->frames, machine->table->frames_vaddr);
		break;
	case OP_ADVANCE_LOC1:
		machine->location += cursor_u8(program) * code_factor;
		break;
	case OP_ADVANCE_LOC2:
		machine->location += cursor_u16(program) * code_factor;
		break;
	case OP_ADVANCE_LOC4:
		machine->location += cursor_u32(program) * code_factor;
		break;
	case OP_REMEMBER_STATE:
		if (machine->remembered_count == MAX_REMEMBERED_ROWS)
			cursor_fail(program);
		else
			machine->remembered[machine->remembered_count++] = *row;
		break;
	case OP_RESTORE_STATE:
		if (machine->remembered_count == 0)
			cursor_fail(program);
		else
			*row = machine->remembered[--machine->remembered_count];
		break;
	case OP_DEF_CFA:
		row->cfa_register = read_register(program);
		row->cfa_offset = narrow(program, cursor_uleb(program));
		break;
	case OP_DEF_CFA_SF:
		row->cfa_register = read_register(program);
		row->cfa_offset = factored(machine, program, true);
		break;
	case OP_DEF_CFA_REGISTER:
		row->cfa_register = read_register(program);
		break;
	case OP_DEF_CFA_OFFSET:
		row->cfa_offset = narrow(program, cursor_uleb(program));
		break;
	case OP_DEF_CFA_OFFSET_SF:
		row->cfa_offset = factored(machine, program, true);
		break;
	case OP_DEF_CFA_EXPRESSION:
		row->cfa_register = -1;
		row->cfa_expression = skip_expression(machine, program);
		break;
	case OP_GNU_ARGS_SIZE:
		cursor_uleb(program);
		break;
	case OP_NOP:
	case OP_NEGATE_RA_STATE: /* the walker strips the signature from every return address */
	case OP_NEGATE_RA_STATE_WITH_PC:
		break;
	default:
		run_column_op(machine, op, program);
	}
}

static bool run_until(struct machine *machine, struct cursor program, uint64_t vaddr)
{
	while (cursor_left(&program) && machine->location <= vaddr)
		run_op(machine, cursor_u8(&program), &program);
	return !program.failed;
}

/* Gives a cursor over the index, which has failed if there is none. */
static struct cursor open_index(const struct unwind_table *table, uint64_t *frames_vaddr_out)
{
	struct cursor cursor = cursor_over(table->header, table->header_bytes);
	uint8_t version = cursor_u8(&cursor);
	uint8_t address_encoding = cursor_u8(&cursor);
	uint8_t count_encoding = cursor_u8(&cursor);
	uint8_t index_encoding = cursor_u8(&cursor);
	*frames_vaddr_out =
		read_address(&cursor, address_encoding, table->header, table->header_vaddr);
	uint64_t count = read_number(&cursor, count_encoding);
	if (version != 1 || index_encoding != (CFI_FROM_HEADER | CFI_S32) || count > UINT32_MAX)
		cursor_fail(&cursor);
	return cursor_slice(&cursor, count * sizeof(struct cfi_index_entry));
}

bool cfi_frames_vaddr(const struct unwind_table *table, uint64_t *vaddr_out)
{
	return !open_index(table, vaddr_out).failed;
}

/* The offset of the last description that starts at or before `vaddr`. */
static bool search_index(const struct unwind_table *table, uint64_t vaddr, uint64_t *offset_out)
{
	uint64_t frames_vaddr;
	struct cursor index = open_index(table, &frames_vaddr);
	int64_t wanted = (int64_t)(vaddr - table->header_vaddr);
	struct cfi_index_entry entry;
	size_t low = 0, high = cursor_left(&index) / sizeof(entry);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		memcpy(&entry, index.at + middle * sizeof(entry), sizeof(entry));
		if (entry.start <= wanted)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0)
		return false;
	memcpy(&entry, index.at + (low - 1) * sizeof(entry), sizeof(entry));
	*offset_out = table->header_vaddr + entry.description - table->frames_vaddr;
	return true;
}

enum cfi_result cfi_find_row(const struct unwind_table *table, uint64_t vaddr,
			     struct cfi_row *row_out)
{
	uint64_t offset;
	if (!search_index(table, vaddr, &offset))
		return CFI_ABSENT;
	struct description description;
	if (!read_description(table, offset, &description))
		return CFI_DAMAGED;
	if (vaddr - description.start >= description.size_bytes)
		return CFI_ABSENT;

	struct machine machine; /* `remembered` is large, and is written before it is read */
	machine.table = table;
	machine.description = &description;
	machine.location = description.start;
	machine.remembered_count = 0;
	machine.initial = machine.row = (struct cfi_row){
		.cfa_register = CFI_COLUMNS,
		.return_column = description.return_column,
		.is_signal_frame = description.is_signal_frame,
	};
	if (!run_until(&machine, description.common_program, vaddr))
		return CFI_DAMAGED;
	machine.initial = machine.row;
	if (!run_until(&machine, description.program, vaddr))
		return CFI_DAMAGED;
	*row_out = machine.row;
	return CFI_FOUND;
}

bool cfi_next_function(const struct unwind_table *table, size_t *offset, uint64_t *start_out,
		       size_t *description_offset_out)
{
	for (;;) {
		size_t here = *offset;
		struct cursor entry = open_entry(table, here);
		if (entry.failed)
			return false;
		*offset = entry.end - table->frames;
		struct description description;
		if (read_description(table, here, &description) && description.size_bytes) {
			*start_out = description.start;
			*description_offset_out = here;
			return true;
		}
	}
}

struct cursor cfi_expression(const struct unwind_table *table, int32_t offset)
{
	struct cursor cursor = cursor_over(table->frames, table->frames_bytes);
	cursor_take(&cursor, offset);
	return cursor_slice(&cursor, cursor_uleb(&cursor));
}
