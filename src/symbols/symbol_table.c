#include "symbols/symbol_table.h"

enum { VERSION_HIDDEN = 0x8000, SYMBOLS_BETWEEN_TRIMS = 1 << 18 };

static bool is_code(const struct elf_file *file, const GElf_Sym *symbol, const char *name)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info);
	if (symbol->st_shndx == SHN_UNDEF || !symbol->st_name)
		return false;
	if (type == STT_FUNC || type == STT_GNU_IFUNC)
		return true;
	/* Labels in assembly count, but not Arm's mapping symbols nor the marks of build notes. */
	return type == STT_NOTYPE && symbol->st_shndx < file->sections.count &&
	       file->sections.items[symbol->st_shndx].header.sh_flags & SHF_EXECINSTR &&
	       name[0] != '$' && name[0] != '.';
}

static struct err *add_section(struct symbol_table *table, const struct elf_file *file,
			       const struct elf_section *section)
{
	Elf_Data *data = elf_getdata(section->handle, NULL);
	if (!data || section->header.sh_link >= file->sections.count)
		return NULL;
	struct cursor names = elf_section_bytes(&file->sections.items[section->header.sh_link]);
	if (!cursor_left(&names) || names.end[-1])
		return NULL;
	bool is_dynamic = section->header.sh_type == SHT_DYNSYM;
	struct cursor versions =
		elf_section_bytes(is_dynamic ? elf_file_section(file, ".gnu.version") : NULL);

	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		bool is_old_version = cursor_u16(&versions) & VERSION_HIDDEN;
		if (i % SYMBOLS_BETWEEN_TRIMS == SYMBOLS_BETWEEN_TRIMS - 1)
			elf_file_trim(file);
		if (symbol.st_name >= cursor_left(&names))
			continue;
		const char *name = (const char *)names.at + symbol.st_name;
		if (!is_code(file, &symbol, name))
			continue;
		TRY(vec_push(
			&table->symbols,
			(struct symbol){
				.extent = { symbol.st_value, symbol.st_value + symbol.st_size },
				.name = name,
				.binding = GELF_ST_BIND(symbol.st_info),
				.has_size = symbol.st_size > 0,
				.is_old_version = is_old_version,
			}));
		table->is_complete |= !is_dynamic && GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
	}
	return NULL;
}

struct err *symbol_table_add(struct symbol_table *table, const struct elf_file *file, unsigned type)
{
	VEC_FOR(section, &file->sections)
		if (section->header.sh_type == type)
			TRY(add_section(table, file, section));
	elf_file_trim(file);
	return NULL;
}

/* The index after the symbols that start where symbol `first` does. */
static size_t group_end(const struct symbol_table *table, size_t first)
{
	const struct symbol *symbols = table->symbols.items;
	size_t end = first + 1;
	while (end < table->symbols.count &&
	       symbols[end].extent.start == symbols[first].extent.start)
		end++;
	return end;
}

void symbol_table_sort(struct symbol_table *table, const struct elf_file *program)
{
	vec_sort(&table->symbols, extent_compare);
	struct symbol *symbols = table->symbols.items;
	size_t kept = 0;
	uint64_t covered = 0; /* the end of the sized symbols so far */
	for (size_t first = 0, next; first < table->symbols.count; first = next) {
		next = group_end(table, first);
		uint64_t start = symbols[first].extent.start, end = start;
		for (size_t i = first; i < next; i++)
			end = MAX(end, symbols[i].extent.end);
		bool has_size = end > start;
		if (!has_size && start < covered)
			continue; /* a label inside a function */
		covered = MAX(covered, end);
		if (!has_size) {
			end = elf_file_code_end(program, start);
			if (next < table->symbols.count)
				end = MIN(end, symbols[next].extent.start);
		}
		for (size_t i = first; i < next; i++) {
			if (has_size && !symbols[i].has_size)
				continue;
			symbols[kept] = symbols[i];
			symbols[kept++].extent.end = end;
		}
	}
	table->symbols.count = kept;
}

static size_t reserved_underscores(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R') ? 0 : strspn(name, "_");
}

/* Lower is more public. */
static unsigned privacy(const struct symbol *symbol)
{
	const char *name = symbol->name, *version = strchr(name, '@');
	bool is_old = symbol->is_old_version || (version && version[1] != '@');
	unsigned binding = symbol->binding == STB_LOCAL ? 2 : symbol->binding == STB_WEAK;
	return (reserved_underscores(name) > 0) << 5 | !strncmp(name, "__GI_", 5) << 4 |
	       is_old << 3 | binding << 1 | (strchr(name, '.') != NULL);
}

static bool is_better(const struct symbol *symbol, const struct symbol *other)
{
	int order = COMPARE(privacy(symbol), privacy(other));
	if (!order)
		order = COMPARE(reserved_underscores(symbol->name),
				reserved_underscores(other->name));
	if (!order) {
		/* open before open64; but among internal names, the longer one says more. */
		size_t length = strcspn(symbol->name, "@"),
		       other_length = strcspn(other->name, "@");
		order = COMPARE(length, other_length) *
			(reserved_underscores(other->name) ? -1 : 1);
	}
	return (order ? order : strcmp(symbol->name, other->name)) < 0;
}

bool symbol_table_find(const struct symbol_table *table, uint64_t address,
		       struct symbol *symbol_out)
{
	const struct symbol *last = extent_find(&table->symbols, address), *best = last;
	if (!last)
		return false;
	for (const struct symbol *at = last;
	     at > table->symbols.items && at[-1].extent.start == last->extent.start; at--)
		if (is_better(at - 1, best))
			best = at - 1;
	*symbol_out = *best;
	return true;
}

static struct err *index_aliases(struct symbol_table *table)
{
	for (size_t first = 0, next; first < table->symbols.count; first = next) {
		next = group_end(table, first);
		for (size_t i = first; next - first > 1 && i < next; i++) {
			const struct symbol *symbol = &table->symbols.items[i];
			if (!reserved_underscores(symbol->name))
				continue;
			uint32_t id;
			TRY(pool_intern(&table->alias_names, symbol->name,
					strcspn(symbol->name, "@"), &id));
			TRY(map_put(&table->alias_addresses, id, symbol->extent.start));
		}
	}
	table->has_aliases = true;
	return NULL;
}

struct err *symbol_table_public_name(struct symbol_table *table, const char *name,
				     const char **public_name_out)
{
	*public_name_out = NULL;
	if (!reserved_underscores(name))
		return NULL;
	if (!table->has_aliases)
		TRY(index_aliases(table));
	uint32_t id = pool_find(&table->alias_names, name, strlen(name));
	struct symbol best;
	if (id && symbol_table_find(table, map_get(&table->alias_addresses, id), &best))
		*public_name_out = best.name;
	return NULL;
}

void symbol_table_deinit(struct symbol_table *table)
{
	vec_deinit(&table->symbols);
	pool_deinit(&table->alias_names);
	map_deinit(&table->alias_addresses);
}
