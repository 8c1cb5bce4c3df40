#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct err {
	enum err_code code;
	int number;
	const char *message;
};

static const struct err no_memory = { .code = ERR_NO_MEMORY, .message = "out of memory" };

struct err *err_no_memory(void)
{
	return (struct err *)&no_memory;
}

__attribute__((format(printf, 4, 0), returns_nonnull)) static struct err *
build(enum err_code code, int number, const char *cause, const char *format, va_list arguments)
{
	char *head = NULL;
	if (vasprintf(&head, format, arguments) < 0)
		return err_no_memory();

	size_t size = strlen(head) + (cause ? strlen(cause) + 2 : 0) + 1;
	struct err *err = malloc(sizeof(*err) + size);
	if (err) {
		char *message = (char *)(err + 1);
		snprintf(message, size, "%s%s%s", head, cause ? ": " : "", cause ? cause : "");
		*err = (struct err){ .code = code, .number = number, .message = message };
	}
	free(head);
	return err ? err : err_no_memory();
}

struct err *err_new(enum err_code code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct err *err = build(code, 0, NULL, format, arguments);
	va_end(arguments);
	return err;
}

struct err *err_os(int number, const char *format, ...)
{
	char space[128];
	const char *cause = strerror_r(number, space, sizeof(space));
	va_list arguments;
	va_start(arguments, format);
	struct err *err = build(ERR_OS, number, cause, format, arguments);
	va_end(arguments);
	return err;
}

struct err *err_wrap(struct err *cause, const char *format, ...)
{
	if (!cause || cause == &no_memory)
		return cause;
	va_list arguments;
	va_start(arguments, format);
	struct err *err = build(cause->code, cause->number, cause->message, format, arguments);
	va_end(arguments);
	err_free(cause);
	return err;
}

enum err_code err_code(const struct err *err)
{
	return err ? err->code : ERR_NONE;
}

int err_errno(const struct err *err)
{
	return err ? err->number : 0;
}

const char *err_message(const struct err *err)
{
	return err ? err->message : "no error";
}

void err_free(struct err *err)
{
	if (err && err->code != ERR_NO_MEMORY)
		free(err);
}

bool err_keep_first(struct err **first, struct err *err)
{
	if (*first)
		err_free(err);
	else
		*first = err;
	return err != NULL;
}
