/*
 * The program's standard output and error, sent on as output events. A thread does that, so the
 * program never waits for a request that waits for the program.
 */
#pragma once

#include "debug/dap/wire.h"

struct dap_streams {
	struct dap_writer *writer;
	struct dap_stream {
		int program_fd, fd;
		char held[4]; /* the start of a character whose end has not come */
		size_t held_bytes;
	} out, errors;
	int stop_fd;
	pthread_mutex_t lock;
	pthread_t thread;
	bool has_thread;
};

/* Call dap_streams_close() even if it fails. */
MUST_USE struct err *dap_streams_open(struct dap_streams *streams, struct dap_writer *writer);
void dap_streams_close(struct dap_streams *streams);

/* Sends what has been written so far, so that it comes before the next event. */
void dap_streams_flush(struct dap_streams *streams);
