/* The lines that `perf script` prints. Parsing cuts a line into the texts that it gives. */
#pragma once

#include "base/macros.h"

/* "COMM PID/TID [CPU] TIME: PERIOD EVENT: REST", of which -F may leave out any. */
struct script_head {
	const char *comm, *event; /* "" if missing */
	int64_t pid, tid, period; /* SCRIPT_MISSING if so */
	int64_t time_ns;	  /* 0 if missing */
	char *rest;
};

enum { SCRIPT_MISSING = -2 };

/* Without a time or event a line is too vague, unless `is_sure`. False leaves it unchanged. */
bool script_parse_head(char *line, bool is_sure, struct script_head *head_out);

/* "ADDRESS SYMBOL+OFFSET (FILE)". Unknown texts are empty. */
struct script_frame {
	uint64_t address;
	const char *symbol, *module;
	bool is_inlined;
};

/* False leaves the text unchanged. */
bool script_parse_frame(char *text, struct script_frame *frame_out);

/* "  FILE:LINE", which `-F +srcline` puts below a frame. */
bool script_parse_source(char *line, const char **file_out, int64_t *line_out);
