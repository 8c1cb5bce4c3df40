/* Choosing and starting the engine, gdb or cuda-gdb, so that it speaks GDB/MI on two descriptors.
 */
#pragma once

#include "debug/target.h"

struct debug_options {
	char *const
		*arguments; /* the program and its arguments; may be empty with `pid` or `core` */
	int pid;	    /* attach to this process */
	const char *core;   /* or read this core file */
	const char *folder; /* where the program starts; NULL for here */
	/* These three end with NULL, or are NULL. The first two reach the program, not its engine.
	 */
	char *const *environment; /* NAME=VALUE, on top of ours */
	char *const *preloads;	  /* libraries to load before the user's own */
	char *const *source_maps; /* OLD=NEW */
	int streams[3];		  /* the program's standard input, output and error */
	const char *gdb;	  /* NULL: cuda-gdb for a CUDA program and a GPU, else gdb */
	bool skips_init_files;	  /* ~/.gdbinit */
	bool emulates;
	bool shares_input;	    /* the prompt reads the same standard input */
	bool steps_opencl;	    /* through PoCL */
	bool follows_launches;	    /* as a job always does */
	const char *heap_guard;	    /* "after", "before" or "aligned"; NULL leaves the heap alone */
	bool takes_terminal;	    /* the session sets it: the program starts in the foreground */
	const char *library_folder; /* where Warpline's own libraries are */
};

struct engine_link {
	int to_fd, from_fd; /* sockets; may be the same one */
	int pid;	    /* of the engine if it is our child, else 0 */
};

/* `arguments[0]` as a shell in `folder` would find it; errors are launch_find_program()'s. */
MUST_USE struct err *engine_find_program(const struct debug_options *options, char **path_out);

bool engine_is_gpu_core(const char *path);

/* Fails with the remedy if there is none. `*remark_out` is NULL, or says what will not work. */
MUST_USE struct err *engine_find(const struct debug_options *options, struct arena *arena,
				 const char **path_out, const char **remark_out);

/*
 * Starts the engine at `path` in a process group of its own, with the program loaded and not yet
 * started, and with `fd` as its standard input, output and error. The program will get `streams`,
 * and the other descriptors that survive exec here. The engine ends when `fd`'s peer closes.
 */
MUST_USE struct err *engine_start(const struct debug_options *options, const char *path, int fd,
				  int *pid_out);

/*
 * The engine starts the program through `warpline debug ENGINE_BECOME ...`, which calls this with
 * the words that follow. It hands over the streams and the environment, and returns only on
 * failure.
 */
#define ENGINE_BECOME "--become"
MUST_USE struct err *engine_become(char **words);

/*
 * A target over an engine that engine_start() started, here or on another host. It owns the link,
 * also on failure. With `pid` or `core` in the options, the first event is a stop.
 */
MUST_USE struct err *gdb_target_open(const struct debug_options *options, struct engine_link link,
				     struct target **target_out);

/* All three in turn. A remark becomes the first event. */
MUST_USE struct err *gdb_target_launch(const struct debug_options *options,
				       struct target **target_out);
