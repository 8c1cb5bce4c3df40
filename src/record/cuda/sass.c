#include "record/cuda/sass.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "record/launch.h"

#define SECTION "\t.section\t"

struct labels {
	struct pool names;
	struct map offsets; /* by the number of the name: 1 + the offset */
};

static void labels_release(struct labels *labels)
{
	pool_deinit(&labels->names);
	map_deinit(&labels->offsets);
}

char *sass_find_program(void)
{
	static const char triton[] =
		"lib/python3*/site-packages/triton/backends/nvidia/bin/nvdisasm";
	const char *const places[][2] = {
		{ getenv("CUDA_HOME"), "bin/nvdisasm" }, { getenv("CUDA_PATH"), "bin/nvdisasm" },
		{ "/usr/local", "cuda*/bin/nvdisasm" },	 { "/opt", "cuda*/bin/nvdisasm" },
		{ getenv("VIRTUAL_ENV"), triton },	 { getenv("CONDA_PREFIX"), triton },
	};
	char *path = NULL;
	err_free(launch_find_program("nvdisasm", &path));
	for (size_t i = 0; i < COUNT_OF(places) && !path; i++) {
		AUTO(mem_release)
		char *pattern =
			places[i][0] ? mem_printf("%s/%s", places[i][0], places[i][1]) : NULL;
		glob_t found = { 0 };
		if (pattern && !glob(pattern, 0, NULL, &found))
			path = mem_strdup(found.gl_pathv[0]);
		globfree(&found);
	}
	return path;
}

struct err *sass_start(struct tool *tool, const char *program, struct cursor cubin,
		       const char *indexes)
{
	AUTO(fd_release) int fd = memfd_create("cubin", MFD_CLOEXEC);
	if (fd < 0)
		return err_os(errno, "cannot copy a cubin");
	TRY(io_write(fd, cubin.at, cursor_left(&cubin)));
	const char *arguments[] = { program, "--print-code", "--no-dataflow",
				    "-fun",  indexes,	     "/proc/self/fd/0",
				    NULL };
	return tool_start(tool, arguments, fd);
}

static const char *next_line(const char *line)
{
	line = strchrnul(line, '\n');
	return *line ? line + 1 : line;
}

static bool is_in_section(const char *line)
{
	return *line && !str_starts(line, SECTION);
}

/* The text after the offset, which is in a comment; NULL if the line is no instruction. */
static const char *read_offset(const char *line, uint32_t *offset_out)
{
	line += strspn(line, " \t");
	if (!str_starts(line, "/*"))
		return NULL;
	char *end;
	*offset_out = strtoul(line + 2, &end, 16);
	return str_starts(end, "*/") ? end + 2 + strspn(end + 2, " \t{") : NULL;
}

static struct err *read_labels(const char *line, struct labels *labels)
{
	for (uint32_t next = 0, offset; is_in_section(line); line = next_line(line)) {
		size_t length = strcspn(line, " \t\n");
		if (read_offset(line, &offset)) {
			next = offset + SASS_INSTRUCTION_BYTES;
		} else if (length && line[length - 1] == ':') {
			uint32_t number = 0;
			TRY(pool_intern(&labels->names, line, length - 1, &number));
			TRY(map_put(&labels->offsets, number, (uint64_t)next + 1));
		}
	}
	return NULL;
}

static enum flow flow_of(const char *opcode, bool is_conditional)
{
	if (str_starts(opcode, "CALL"))
		return FLOW_CALL;
	if (str_starts(opcode, "RET") || str_starts(opcode, "EXIT"))
		return FLOW_RETURN;
	if (str_starts(opcode, "BRA") || str_starts(opcode, "JMP"))
		return is_conditional ? FLOW_BRANCH : FLOW_JUMP;
	return str_starts(opcode, "BRX") || str_starts(opcode, "JMX") ? FLOW_JUMP : FLOW_NEXT;
}

/* `text` is such as "@P0 BRA `(.L_x_3) ;". */
static void read_instruction(const char *text, const struct labels *labels,
			     struct sass_instruction *instruction)
{
	const char *end = text + strcspn(text, ";\n");
	const char *remark = memmem(text, end - text, "(*", 2);
	for (end = remark ? remark : end; end > text && end[-1] == ' ';)
		end--;
	const char *opcode = text, *operands;
	if (*text == '@' && (operands = memchr(text, ' ', end - text)))
		opcode = operands + 1;
	operands = memchr(opcode, ' ', end - opcode);
	snprintf(instruction->mnemonic, sizeof(instruction->mnemonic), "%.*s",
		 (int)((operands ? operands : end) - text), text);
	operands = operands ? operands + strspn(operands, " ") : end;

	const char *quote = memmem(operands, end - operands, "`(", 2);
	const char *close = quote ? memchr(quote, ')', end - quote) : NULL;
	uint32_t label = close ? pool_find(&labels->names, quote + 2, close - quote - 2) : 0;
	instruction->flow =
		flow_of(opcode, opcode != text || memchr(operands, ',', end - operands));
	if (!label) {
		snprintf(instruction->operands, sizeof(instruction->operands), "%.*s",
			 (int)(end - operands), operands);
		return;
	}
	uint32_t target = map_get(&labels->offsets, label) - 1;
	snprintf(instruction->operands, sizeof(instruction->operands), "%.*s0x%x%.*s",
		 (int)(quote - operands), operands, target, (int)(end - close - 1), close + 1);
	if (instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP)
		instruction->distance = (int64_t)target - instruction->offset;
}

struct err *sass_parse(const char *output, const char *symbol, struct sass_listing *listing)
{
	listing->count = 0;
	AUTO(mem_release) char *heading = mem_printf(SECTION ".text.%s,", symbol);
	if (!heading)
		return err_no_memory();
	const char *line = strstr(output, heading);
	if (!line)
		return NULL;
	line = next_line(line);
	AUTO(labels_release) struct labels labels = { 0 };
	TRY(read_labels(line, &labels));
	for (; is_in_section(line); line = next_line(line)) {
		struct sass_instruction instruction = { 0 };
		const char *text = read_offset(line, &instruction.offset);
		if (!text)
			continue;
		read_instruction(text, &labels, &instruction);
		TRY(vec_push(listing, instruction));
	}
	while (listing->count && !strcmp(listing->items[listing->count - 1].mnemonic, "NOP"))
		listing->count--;
	return NULL;
}
