/* Makes an ELF file of the DWARF that PTX spells out as numbers and labels, for libdw to read. */
#include <elf.h>

#include "debug/emulated/code.h"
#include "emulate/ptx/lexer.h"

enum { MAX_SECTIONS = 32 };

struct assembler {
	struct pool names;
	struct map values; /* by name: 1 + its value */
	struct bytes *image, section_names;
};

static void assembler_deinit(struct assembler *assembler)
{
	pool_deinit(&assembler->names);
	map_deinit(&assembler->values);
	vec_deinit(&assembler->section_names);
}

static struct err *define(struct assembler *assembler, const char *name, size_t length,
			  uint64_t value)
{
	uint32_t id;
	TRY(pool_intern(&assembler->names, name, length, &id));
	return map_put(&assembler->values, id, value + 1);
}

static struct err *define_module(struct assembler *assembler, const struct ptx_module *module)
{
	VEC_FOR(function, &module->functions)
		VEC_FOR(label, &(*function)->labels)
			TRY(define(assembler, label->name, strlen(label->name),
				   IMAGE_CODE +
					   map_key_pair((*function)->index, label->instruction)));
	VEC_FOR(variable, &module->all_variables)
		TRY(define(assembler, (*variable)->name, strlen((*variable)->name),
			   IMAGE_VARIABLE + map_key_pair((*variable)->index, 0)));
	return NULL;
}

/* A sum of numbers and names. A section's name, like any that is not known, is 0. */
static uint64_t read_value(const struct assembler *assembler, struct lexer *lexer)
{
	const struct token *token = &lexer->token;
	uint64_t sum = 0;
	do {
		bool is_negative = token->kind == '-';
		if (is_negative || token->kind == '+')
			lexer_advance(lexer);
		uint64_t value = token->value;
		if (token->kind != TOKEN_INTEGER) {
			value = map_get(&assembler->values,
					pool_find(&assembler->names, token->text, token->length));
			value -= value > 0;
		}
		sum += is_negative ? -value : value;
		lexer_advance(lexer);
	} while (token->kind == '+' || token->kind == '-');
	return sum;
}

static struct err *assemble_body(struct assembler *assembler, struct lexer *lexer)
{
	const struct token *token = &lexer->token;
	size_t start = assembler->image->count;
	while (token->kind != '}') {
		struct token first = *token;
		unsigned bits =
			first.kind == TOKEN_DIRECTIVE
				? ptx_type_bits(ptx_type_named(first.text + 1, first.length - 1))
				: 0;
		lexer_advance(lexer);
		if (first.kind == TOKEN_NAME && token->kind == ':') {
			TRY(define(assembler, first.text, first.length,
				   assembler->image->count - start));
			lexer_advance(lexer);
			continue;
		}
		if (bits < 8 || bits > 64)
			return err_new(ERR_MALFORMED,
				       "a section of its PTX holds more than numbers");
		for (bool has_more = true; has_more;) {
			uint64_t value = read_value(assembler, lexer);
			TRY(vec_append(assembler->image, &value, bits / 8));
			if ((has_more = token->kind == ','))
				lexer_advance(lexer);
		}
	}
	return NULL;
}

static struct err *assemble_section(struct assembler *assembler, const char *text,
				    Elf64_Shdr *header_out)
{
	struct lexer lexer = { .at = text };
	lexer_advance(&lexer);
	*header_out = (Elf64_Shdr){ .sh_name = assembler->section_names.count,
				    .sh_type = SHT_PROGBITS,
				    .sh_offset = assembler->image->count };
	TRY(vec_append(&assembler->section_names, lexer.token.text, lexer.token.length));
	TRY(vec_push(&assembler->section_names, 0));
	lexer_advance(&lexer);
	lexer_advance(&lexer);
	TRY(assemble_body(assembler, &lexer));
	header_out->sh_size = assembler->image->count - header_out->sh_offset;
	return NULL;
}

struct err *image_assemble(const struct ptx_module *module, struct bytes *image)
{
	AUTO(assembler_deinit) struct assembler assembler = { .image = image };
	size_t count = module->sections.count;
	if (count > MAX_SECTIONS)
		return err_new(ERR_UNSUPPORTED, "its PTX has more than %d sections", MAX_SECTIONS);
	TRY(define_module(&assembler, module));
	Elf64_Shdr headers[MAX_SECTIONS + 2] = { 0 };
	/* The first round learns the labels that are used before they stand. */
	for (int round = 0; round < 2; round++) {
		image->count = assembler.section_names.count = 0;
		TRY(vec_resize(image, sizeof(Elf64_Ehdr)));
		TRY(vec_push(&assembler.section_names, 0));
		for (size_t i = 0; i < count; i++)
			TRY(assemble_section(&assembler, module->sections.items[i],
					     &headers[i + 1]));
	}
	headers[count + 1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					   .sh_offset = image->count,
					   .sh_size = assembler.section_names.count };
	TRY(vec_append(image, assembler.section_names.items, assembler.section_names.count));
	TRY(vec_resize(image, align_up(image->count, 8)));
	Elf64_Ehdr head = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_EXEC,
			    .e_machine = EM_CUDA,
			    .e_version = EV_CURRENT,
			    .e_shoff = image->count,
			    .e_ehsize = sizeof(head),
			    .e_shentsize = sizeof(*headers),
			    .e_shnum = count + 2,
			    .e_shstrndx = count + 1 };
	memcpy(image->items, &head, sizeof(head));
	return vec_append(image, headers, (count + 2) * sizeof(*headers));
}
