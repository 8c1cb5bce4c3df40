/* `debug --batch` without commands. */
#pragma once

#include "debug/unattended/unattended.h"

enum { OPTION_TIMEOUT = 0x200, OPTION_TRACE, OPTION_HTML, OPTION_REPORT_JSON };

/* clang-format off */
#define UNATTENDED_OPTIONS \
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT }, \
	{ "trace", required_argument, NULL, OPTION_TRACE }, \
	{ "html", required_argument, NULL, OPTION_HTML }, \
	{ "json", no_argument, NULL, OPTION_REPORT_JSON }
/* clang-format on */

struct unattended {
	struct unattended_options options;
	VEC(char *) traces;
	const char *html_path;
	bool as_json;
	bool is_asked_for; /* by one of those options */
};

MUST_USE struct err *unattended_take_option(struct unattended *unattended, int option);

/* Before the program starts, so that a file that cannot be written costs no run. */
MUST_USE struct err *unattended_prepare(struct unattended *unattended,
					struct debug_options *options);

MUST_USE struct err *unattended_follow(struct unattended *unattended, struct session *session,
				       int signal_fd, int *status_out);
void unattended_deinit(struct unattended *unattended);
