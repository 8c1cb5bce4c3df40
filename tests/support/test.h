/* cmocka, with the headers that it needs first, and helpers that many unit tests use. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/err.h"

/* Fails the test with the error's message. */
#define assert_ok(call) test_check((call), __FILE__, __LINE__)
void test_check(struct err *err, const char *file, int line);

/* Fails the test unless the error has this code and its message holds `text`. */
#define assert_fails(call, code, text)                                                             \
	test_check_failure((call), (code), (text), __FILE__, __LINE__)
void test_check_failure(struct err *err, enum err_code code, const char *text, const char *file,
			int line);

/* The next number of a seeded, repeatable sequence. */
static inline uint64_t test_random(uint64_t *seed)
{
	return hash_u64(++*seed);
}
