/*
 * fuzzer                              lists the targets
 * fuzzer NAME seeds FOLDER [FILE…]    writes its first inputs, and those made of the files
 * fuzzer NAME mutate COUNT [FILE…]    runs those, and COUNT seeded mutations of them
 * fuzzer NAME run INPUT…              runs these inputs
 *
 * In a build with WARPLINE_FUZZ, it is libFuzzer if WARPLINE_FUZZ_TARGET holds a NAME.
 */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/io.h"
#include "base/mem.h"
#include "fuzz/fuzz.h"

enum { MAX_WORDS = 16, MAX_FILE_BYTES = 1 << 20, MAX_SEED_BYTES = 256 << 10, PATIENCE_S = 60 };

/* The linker puts these in place of the program's main(), and keeps that under another name. */
int real_main(int argc, char **argv) __asm__("__real_main");
int driver_main(int argc, char **argv) __asm__("__wrap_main");
int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8_t *, size_t));

struct inputs {
	struct bytes *items; /* a vector */
	size_t count, capacity;
};

static struct fuzz_target *targets;
static const struct fuzz_target *chosen;

void fuzz_register(struct fuzz_target *target)
{
	target->next = targets;
	targets = target;
}

void fuzz_need(struct err *err)
{
	if (!err)
		return;
	fprintf(stderr, "fuzz: %s\n", err_message(err));
	abort();
}

const char *fuzz_file(struct cursor content)
{
	static char path[32];
	static int fd = -1;
	if (fd < 0)
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd = memfd_create("input", 0));
	if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		fuzz_need(err_os(errno, "cannot make a file"));
	fuzz_need(io_write(fd, content.at, cursor_left(&content)));
	return path;
}

int fuzz_command(const char *const *words)
{
	static FILE *nowhere;
	nowhere = nowhere ? nowhere : fopen("/dev/null", "we");
	AUTO(arena_deinit) struct arena copies = { 0 };
	char *argv[MAX_WORDS + 2] = { "warpline" };
	int argc = 1;
	for (; *words && argc <= MAX_WORDS; words++)
		argv[argc++] = arena_strdup(&copies, *words);
	FILE *output = stdout, *errors = stderr;
	stdout = stderr = nowhere;
	optind = 0;
	int status = real_main(argc, argv);
	stdout = output;
	stderr = errors;
	return status;
}

/* On a copy of the exact size, so that ASan sees a read past the end. */
static int run(const uint8_t *bytes, size_t size_bytes)
{
	AUTO(mem_release) uint8_t *copy = mem_alloc(size_bytes, 1);
	if (copy && size_bytes)
		memcpy(copy, bytes, size_bytes);
	chosen->run(cursor_over(copy, size_bytes));
	return 0;
}

static void inputs_deinit(struct inputs *inputs)
{
	VEC_FOR(input, inputs)
		vec_deinit(input);
	vec_deinit(inputs);
}

static void add_file(struct inputs *inputs, const char *path, bool is_seed)
{
	AUTO(vec_deinit) struct bytes file = { 0 };
	AUTO(err_release) struct err *err = io_load(path, MAX_FILE_BYTES, &file);
	if (!is_seed)
		fuzz_need(TAKE(err));
	struct bytes input = { 0 };
	if (!err && is_seed && chosen->prepare)
		chosen->prepare(cursor_over(file.items, file.count), &input);
	else if (!err)
		fuzz_need(vec_append(&input, file.items, file.count));
	if (input.count && (!is_seed || input.count <= MAX_SEED_BYTES))
		fuzz_need(vec_push(inputs, input));
	else
		vec_deinit(&input);
}

static void add_matches(struct inputs *inputs, const char *pattern, bool are_seeds)
{
	AUTO(globfree) glob_t found = { 0 };
	AUTO(mem_release) char *whole = mem_printf(SOURCE_DIR "/%s", pattern);
	glob(whole ? whole : "", GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		add_file(inputs, found.gl_pathv[i], are_seeds);
}

static void add_own(struct inputs *inputs)
{
	add_matches(inputs, chosen->seeds, true);
	if (!inputs->count)
		fuzz_need(err_new(ERR_NOT_FOUND, "%s matches no seed", chosen->seeds));
	char kept[64];
	snprintf(kept, sizeof(kept), "tests/fixtures/fuzz/%s/*", chosen->name);
	add_matches(inputs, kept, false);
}

static void save(const char *folder, size_t number, const struct bytes *input)
{
	AUTO(mem_release) char *path = mem_printf("%s/%s-%zu", folder, chosen->name, number);
	AUTO(fd_release) int fd = path ? io_open(path, O_WRONLY | O_CREAT | O_TRUNC) : -1;
	fuzz_need(fd < 0 ? err_os(errno, "cannot create a file in %s", folder)
			 : io_write(fd, input->items, input->count));
}

static void mutate(struct bytes *input, uint64_t seed)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff, '\n', '"', '-', '9' };
	for (uint64_t left = 1 + hash_u64(++seed) % 6; left-- && input->count;) {
		size_t at = hash_u64(++seed) % input->count, from = hash_u64(++seed) % input->count;
		uint64_t choice = hash_u64(++seed), value = choice >> 8;
		size_t length = MIN(1 + value % 12, input->count - MAX(at, from));
		if (choice % 64 == 0)
			input->count = at;
		else if (choice % 4 == 0)
			memmove(input->items + at, input->items + from, length);
		else
			input->items[at] = choice % 4 == 1 ? edges[value % sizeof(edges)] : value;
	}
}

/* The input of a failure stays behind as NAME-PID. */
static void run_mutations(const struct inputs *inputs, size_t count)
{
	AUTO(vec_deinit) struct bytes input = { 0 };
	for (size_t i = 0; inputs->count && i < inputs->count + count; i++) {
		const struct bytes *seed = &inputs->items[i % inputs->count];
		input.count = 0;
		fuzz_need(vec_append(&input, seed->items, seed->count));
		if (i >= inputs->count)
			mutate(&input, (uint64_t)i << 32);
		save(".", getpid(), &input);
		alarm(PATIENCE_S);
		run(input.items, input.count);
	}
	char last[64];
	snprintf(last, sizeof(last), "%s-%d", chosen->name, getpid());
	unlink(last);
}

int driver_main(int argc, char **argv)
{
	/* libFuzzer starts its jobs with nothing but its own words. */
	const char *name = getenv("WARPLINE_FUZZ_TARGET");
	bool is_job = name != NULL;
	name = name ? name : argv[1];
	for (const struct fuzz_target *target = targets; target; target = target->next) {
		if (!name)
			puts(target->name);
		else if (strcmp(name, target->name) == 0)
			chosen = target;
	}
	if (!name)
		return 0;
	if (!chosen || (!is_job && argc < 4)) {
		fprintf(stderr, "usage: fuzzer [NAME seeds|mutate|run WORD...]\n");
		return 2;
	}
#ifdef WARPLINE_FUZZ
	if (is_job)
		return LLVMFuzzerRunDriver(&argc, &argv, run);
#endif
	AUTO(inputs_deinit) struct inputs inputs = { 0 };
	bool only_runs = is_job || strcmp(argv[2], "run") == 0;
	if (!only_runs)
		add_own(&inputs);
	for (int i = only_runs ? 3 : 4; i < argc; i++)
		add_file(&inputs, argv[i], !only_runs);
	if (only_runs || strcmp(argv[2], "mutate") == 0)
		run_mutations(&inputs, only_runs ? 0 : strtoul(argv[3], NULL, 10));
	else
		VEC_FOR(input, &inputs)
			save(argv[3], input - inputs.items, input);
	return 0;
}
