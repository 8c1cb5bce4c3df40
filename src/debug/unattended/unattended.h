/* Running a program or a job to its end with nobody at the prompt, and saying what went wrong. */
#pragma once

#include "debug/session.h"

enum { UNATTENDED_TIMEOUT_STATUS = 124 };

struct unattended_options {
	int64_t timeout_ns;  /* 0 for none */
	char *const *traces; /* as session_trace() takes them; ends with NULL */
	FILE *text, *json;   /* where the report goes in each form; any may be NULL */
	FILE *html;
	FILE *log;     /* for tracepoints */
	int signal_fd; /* the numbers of our own signals, a byte each; one ends the run */
};

/* Takes a session that has not been started. The status is what Warpline should exit with. */
MUST_USE struct err *unattended_run(struct session *session,
				    const struct unattended_options *options, int *status_out);
