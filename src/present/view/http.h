/*
 * The HTTP server. It is a library of its own, loaded by `view` alone, because libmicrohttpd
 * brings a dozen others that would slow the start of every command. It runs on the calling thread.
 */
#pragma once

#include <stdio.h>

#include "base/macros.h"

#define HTTP_LIBRARY "view/libwarpline-http.so"

struct http_request {
	const char *path; /* after "/TOKEN/" */
	/* The value of a query parameter, or NULL. */
	const char *(*parameter)(const struct http_request *request, const char *name);
	const void *source;
};

struct http_reply {
	unsigned status;
	const char *type; /* a constant */
};

struct http_service {
	int listening_fd; /* taken over */
	int stop_fd;	  /* serving ends when this is readable */
	const char *token;
	/* A slow request is answered by a forked process, which dies if the client hangs up. */
	bool (*is_slow)(const struct http_request *request);
	struct http_reply (*answer)(void *context, const struct http_request *request, FILE *body);
	void *context;
};

/* Gives 0, or an errno. */
int http_serve(const struct http_service *service);
