/*
 * One program fuzzes every parser. To add one, put a file NAME.c in this folder that ends in
 *
 *	FUZZ_TARGET(NAME, .run = run, .seeds = "tests/fixtures/NAME/{*.a,*.b}");
 *
 * `./dev fuzz NAME` then drives it with libFuzzer, and ctest with seeded mutations and with the
 * inputs in tests/fixtures/fuzz/NAME/, which once made it fail.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

struct fuzz_target {
	const char *name;
	/* May refuse the input. A crash, a leak, a hang or abort() is a fault. */
	void (*run)(struct cursor input);
	const char *seeds; /* a pattern of files, with braces, from the top of the checkout */
	/* NULL, or what turns such a file into an input. It appends to `input`. */
	void (*prepare)(struct cursor file, struct bytes *input);
	struct fuzz_target *next;
};

void fuzz_register(struct fuzz_target *target);

#define FUZZ_TARGET(word, ...)                                                                     \
	static struct fuzz_target word##_target;                                                   \
	__attribute__((constructor)) static void register_##word(void)                             \
	{                                                                                          \
		fuzz_register(&word##_target);                                                     \
	}                                                                                          \
	static struct fuzz_target word##_target = { .name = #word, __VA_ARGS__ }

/* Aborts on an error: for what the target itself needs. */
void fuzz_need(struct err *err);

/* The path of a file with these bytes, until the next call. */
const char *fuzz_file(struct cursor content);

/* Runs `warpline WORDS…`, up to a NULL, in this process and without output. Gives its status. */
int fuzz_command(const char *const *words);
