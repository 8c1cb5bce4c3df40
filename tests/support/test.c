#include "support/test.h"

#include <string.h>

void test_check(struct err *err, const char *file, int line)
{
	if (!err)
		return;
	print_error("unexpected error: %s\n", err_message(err));
	err_free(err);
	_fail(file, line);
}

void test_check_failure(struct err *err, enum err_code code, const char *text, const char *file,
			int line)
{
	bool matches = err_code(err) == code && strstr(err_message(err), text);
	if (!matches)
		print_error("expected code %d with \"%s\"; got code %d: %s\n", code, text,
			    err_code(err), err_message(err));
	err_free(err);
	if (!matches)
		_fail(file, line);
}
