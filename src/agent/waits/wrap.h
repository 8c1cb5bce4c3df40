/* Intercepts a function of libc without its prototype, which differs between releases. */
#pragma once

#include "agent/core/system.h"

struct hidden_function {
	void *_Atomic address;
	const char *name;
};

/* Looks the function up. One that this libc lacks fails with ENOSYS. */
void *wrap_find(struct hidden_function *function);

/* Looks all up, as dlsym() is unsafe in a signal handler and would clear the program's dlerror().
 */
void wrap_find_all(void);

/* libc's own definition, past any sanitizer's; NULL if it has none of that version. */
void *wrap_find_in_libc(const char *name, const char *version);

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

#define HIDDEN(type, name, ...)                                                                    \
	type wrapped_##name(__VA_ARGS__) __asm__(#name);                                           \
	static struct hidden_function hidden_##name                                                \
		__attribute__((used, section("warpline_hidden"))) = { NULL, #name }

/* Starts the definition of a wrapper, in which REAL(name) is what it hides. */
#define WRAP(type, name, ...)                                                                      \
	HIDDEN(type, name, __VA_ARGS__);                                                           \
	EXPORT type wrapped_##name(__VA_ARGS__)

static inline void *wrap_address(struct hidden_function *function)
{
	void *address = atomic_load_explicit(&function->address, memory_order_relaxed);
	return __builtin_expect(address != NULL, 1) ? address : wrap_find(function);
}

#define REAL(name) ((__typeof__(&wrapped_##name))wrap_address(&hidden_##name))

/* For macros that take a parenthesised list. */
#define UNPACK(...) __VA_ARGS__
