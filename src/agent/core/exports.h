/* Looks up what a loaded library exports, without the loader's locks, errors or initialisers. */
#pragma once

#include <link.h>
#include <string.h>

#include "base/macros.h"

/* The value of a tag in the library's dynamic section; 0 if it has none. */
static inline uint64_t exports_tag(const struct dl_phdr_info *loaded, int64_t tag)
{
	for (int i = 0; i < loaded->dlpi_phnum; i++) {
		if (loaded->dlpi_phdr[i].p_type != PT_DYNAMIC)
			continue;
		const Elf64_Dyn *entry = (void *)(loaded->dlpi_addr + loaded->dlpi_phdr[i].p_vaddr);
		for (; entry->d_tag; entry++)
			if (entry->d_tag == tag)
				return entry->d_un.d_val;
	}
	return 0;
}

/* The loader relocates such a tag, unless the section is read-only, as the vDSO's is. */
static inline void *exports_table(const struct dl_phdr_info *loaded, int64_t tag)
{
	uint64_t address = exports_tag(loaded, tag);
	return (void *)(address && address < loaded->dlpi_addr ? address + loaded->dlpi_addr
							       : address);
}

/* The symbols from `first` up to `end` include any that has this name. */
static inline void exports_candidates(const struct dl_phdr_info *loaded, const char *name,
				      uint32_t *first_out, uint32_t *end_out)
{
	const uint32_t *table = exports_table(loaded, DT_GNU_HASH);
	*first_out = *end_out = 0;
	if (!table) {
		table = exports_table(loaded, DT_HASH);
		*end_out = table ? table[1] : 0;
		return;
	}
	uint32_t hash = 5381;
	for (; *name; name++)
		hash = hash * 33 + (uint8_t)*name;
	const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chains = buckets + table[0];
	uint32_t last = table[0] ? buckets[hash % table[0]] : 0;
	if (!last)
		return;
	*first_out = last;
	while (!(chains[last - table[1]] & 1))
		last++;
	*end_out = last + 1;
}

/* NULL unless the library defines it. */
static inline Elf64_Sym *exports_find(const struct dl_phdr_info *loaded, const char *name)
{
	Elf64_Sym *symbols = exports_table(loaded, DT_SYMTAB);
	const char *names = exports_table(loaded, DT_STRTAB);
	uint32_t index, end;
	exports_candidates(loaded, name, &index, &end);
	for (size_t length = strlen(name); symbols && names && index < end; index++) {
		const char *other = names + symbols[index].st_name;
		if (symbols[index].st_shndx != SHN_UNDEF && strlen(other) == length &&
		    memcmp(other, name, length) == 0)
			return &symbols[index];
	}
	return NULL;
}
