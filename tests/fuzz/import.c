/* Every importer of a single file, and then a reader of what it made. */
#include <sqlite3.h>
#include <zlib.h>

#include "base/mem.h"
#include "fuzz/fuzz.h"

enum { MAX_UNPACKED_BYTES = 1 << 16 };

static void run(struct cursor input)
{
	const char *path = fuzz_file(input);
	if (fuzz_command((const char *[]){ "report", path, NULL }) == 0 &&
	    cursor_left(&input) % 4 == 0)
		fuzz_command((const char *[]){ "export", path, "--format=folded", NULL });
}

/* Mutations of a gzipped file would get no further than its checksum. */
static void unpack(struct cursor file, struct bytes *input)
{
	gzFile packed = gzopen(fuzz_file(file), "rb");
	fuzz_need(vec_reserve(input, MAX_UNPACKED_BYTES));
	input->count = gzfread(input->items, 1, MAX_UNPACKED_BYTES, packed);
	gzclose(packed);
}

/* Reading the symbols of the C library and the kernel would take nearly all the time. */
static void hide_system(struct cursor file, struct bytes *input)
{
	static const char *const names[] = { "/lib/", "kallsyms]" };
	fuzz_need(vec_append(input, file.at, cursor_left(&file)));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		for (char *at;
		     (at = memmem(input->items, input->count, names[i], strlen(names[i])));)
			at[1] = '_';
}

static void make_database(struct cursor file, struct bytes *input)
{
	AUTO(mem_release) char *sql = mem_printf("%.*s", (int)cursor_left(&file), file.at);
	sqlite3 *database = NULL;
	sqlite3_int64 size_bytes = 0;
	if (sqlite3_open(":memory:", &database) || sqlite3_exec(database, sql, NULL, NULL, NULL))
		fuzz_need(err_new(ERR_MALFORMED, "%s", sqlite3_errmsg(database)));
	void *bytes = sqlite3_serialize(database, "main", &size_bytes, 0);
	fuzz_need(vec_append(input, bytes, size_bytes));
	sqlite3_free(bytes);
	sqlite3_close(database);
}

#define SEEDS "tests/fixtures/import/"

FUZZ_TARGET(perf_data, .run = run, .seeds = SEEDS "*.data", .prepare = hide_system);
FUZZ_TARGET(perf_script, .run = run, .seeds = SEEDS "*.txt");
FUZZ_TARGET(pprof, .run = run, .seeds = SEEDS "*.pprof", .prepare = unpack);
FUZZ_TARGET(folded, .run = run, .seeds = SEEDS "*.folded");
FUZZ_TARGET(callgrind, .run = run, .seeds = SEEDS "*.callgrind");
FUZZ_TARGET(chrome, .run = run, .seeds = SEEDS "*.json");
FUZZ_TARGET(nsys, .run = run, .seeds = SEEDS "*.sql", .prepare = make_database);
