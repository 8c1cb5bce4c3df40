/*
 * What the addresses of one ELF file mean: function, chain of inlined calls, file, line and
 * instruction. Addresses are the file's own. Everything is read when it is first needed.
 *
 * Missing or damaged information gives a poorer answer, not an error. Lookups fail only when
 * memory runs out, or with ERR_MALFORMED, from then on, when a file is rewritten while in use.
 * For one thread at a time, which must not block SIGBUS. Results last until symbols_trim().
 */
#pragma once

#include "symbols/debug_file.h"
#include "symbols/disassemble.h"

/* Longer chains lose their outermost inlined calls. Larger compressed DWARF is not read. */
enum { SYMBOLS_MAX_DEPTH = 128, SYMBOLS_MAX_INFLATED_BYTES = 96 << 20 };

struct symbols;

/* A text is NULL, and a number 0, if it is unknown. */
struct symbols_function {
	const char *name;   /* as in the source; never NULL */
	const char *symbol; /* the linker's name, if that differs */
	const char *file;
	uint32_t line;
	/* The rest is left out for an inlined function. */
	uint64_t address, size_bytes;
	const char *compiler;
	bool is_unnamed;
	bool is_unoptimized;
	bool lacks_split_file; /* its .dwo was not found */
};

struct symbols_place {
	struct symbols_function function;
	const char *file;
	uint32_t line;
};

/* The body of code first; each further place is inlined in the one before. */
struct symbols_chain {
	size_t count; /* 0 if no function holds the address */
	struct symbols_place places[SYMBOLS_MAX_DEPTH];
};

/* An instruction, whose operands name the function that it calls or leaves for. */
struct symbols_instruction {
	struct instruction decoded; /* its size is 0 if there is no code at the address */
	const char *file;
	uint32_t line;
};

struct symbols_summary {
	char build_id[BUILD_ID_TEXT_BYTES];
	int64_t size_bytes, modified_ns;
	const char *debug_path; /* NULL unless a separate debug file is used */
	bool has_dwarf;
	uint64_t inflated_bytes;   /* what symbols_load_dwarf() has to decompress */
	const char *dwarf_problem; /* why DWARF that is there is not used, or only in part */
	const char *comments;	   /* the tools that built it, a line each; may be "" */
};

/* Reads the symbol tables, and finds the debug file. Borrows `fd` for the call alone. */
MUST_USE struct err *symbols_open(int fd, const struct debug_search *search,
				  struct symbols **symbols_out);

/* Without this, only symbol tables are used. Call it at most once, before any lookup. */
MUST_USE struct err *symbols_load_dwarf(struct symbols *symbols);

/* Accepts NULL. */
void symbols_close(struct symbols *symbols);

/* Lasts as long as `symbols`. */
const struct symbols_summary *symbols_summary(const struct symbols *symbols);

/* Every address of one body of code gives the same first function. */
MUST_USE struct err *symbols_locate(struct symbols *symbols, uint64_t address,
				    struct symbols_chain *chain_out);

/* Takes several addresses, as each call first makes sure that the files have not changed. */
MUST_USE struct err *symbols_decode(struct symbols *symbols, const uint64_t *addresses,
				    size_t count, struct symbols_instruction *instructions_out);

struct addresses {
	uint64_t *items; /* a vector */
	size_t count, capacity;
};

/* Appends where each instruction starts, from `start` to before `end`. Far cheaper than decoding.
 */
MUST_USE struct err *symbols_find_instructions(struct symbols *symbols, uint64_t start,
					       uint64_t end, struct addresses *starts);

/* Gives back mapped pages, and caches that have grown large. Returns the memory still held. */
size_t symbols_trim(struct symbols *symbols);
