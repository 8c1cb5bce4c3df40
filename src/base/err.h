/*
 * Errors. A function that can fail returns NULL or an error that the caller owns: it passes it
 * on, wraps it or frees it. A message is one line: the thing, the cause and, if known, the fix.
 */
#pragma once

#include "base/macros.h"

enum err_code {
	ERR_NONE,
	ERR_NO_MEMORY,
	ERR_OS,		 /* err_errno() has the number */
	ERR_MALFORMED,	 /* outside bytes or text break their format */
	ERR_UNSUPPORTED, /* well formed, but past a limit or unknown to this version */
	ERR_NOT_FOUND,
	ERR_USAGE,     /* the command line is wrong */
	ERR_ELSEWHERE, /* another process of a team failed, and says why */
};

struct err;

MUST_USE PRINTF_LIKE(2) struct err *err_new(enum err_code code, const char *format, ...)
	__attribute__((returns_nonnull));

/* Appends ": " and the system's text for `number`. */
MUST_USE PRINTF_LIKE(2) struct err *err_os(int number, const char *format, ...)
	__attribute__((returns_nonnull));

/* Puts context before the message of `cause`, which it consumes. NULL stays NULL. */
MUST_USE PRINTF_LIKE(2) struct err *err_wrap(struct err *cause, const char *format, ...);

/* A static error; freeing it is allowed and does nothing. */
MUST_USE struct err *err_no_memory(void) __attribute__((returns_nonnull));

/* These accept NULL. */
enum err_code err_code(const struct err *err);
int err_errno(const struct err *err);
const char *err_message(const struct err *err);
void err_free(struct err *err);

static inline void err_release(struct err **err)
{
	err_free(*err);
}

/* Stores `err` in `*first` if that is empty, else frees it. Returns whether `err` was an error. */
bool err_keep_first(struct err **first, struct err *err);

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct err *try_err_ = (call);                                                     \
		if (try_err_)                                                                      \
			return try_err_;                                                           \
	} while (0)
