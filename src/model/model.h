/*
 * An open recording. Its dictionaries, symbols and provenance are in memory, joined across
 * segments under one numbering; its events stay in the file until a scan asks for them. All times
 * are nanoseconds since the run began, on one axis. For one thread at a time.
 */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "format/reader.h"
#include "model/intervals.h"

/* A position in source code. */
struct place {
	uint32_t function; /* never 0: code without a symbol is named after its module */
	uint32_t file, line;
};

/* What a frame means: the body of code first, then each function inlined in the last. Never empty.
 */
struct places {
	const struct place *items;
	size_t count;
};

struct process_info {
	int64_t pid, parent_pid, exec_count;
	int64_t name, command; /* → STRINGS */
	int64_t start_ns, end_ns;
	bool outlived;
	int64_t host;  /* → STRINGS */
	uint32_t part; /* the recorder that saw it: a position in `model.parts` */
	int32_t rank;  /* in MPI_COMM_WORLD, or NO_RANK */
};

enum { NO_RANK = -1, MAX_RANKS = 1 << 20 };

/* What one recorder wrote. A parallel job has several. */
struct part_info {
	const char *name, *fault; /* as in struct reader_part */
	int64_t clock;		  /* → CLOCKS: its host's; 0 if it saw no process */
	int64_t start_ns, end_ns;
	int64_t kept_from_ns, full_ns, idle_ns; /* as their facts have them, or 0 */
	bool has_start, has_end;
	int64_t exit_code, signal, cpu_count;
	int64_t date_ns, date_clock_ns; /* a time since 1970, and the same on `clock` */
};

struct thread_info {
	int64_t process, tid;
	int64_t name; /* → STRINGS */
	int64_t start_ns, end_ns;
	int64_t rebirths; /* further threads that the system gave the same number */
};

struct model_chunk {
	struct reader *reader;
	const struct chunk *chunk;
	struct segment *segment;
	/* Of a timed table: its summary in `model.zoom`, and the time that it covers. */
	size_t first_zoom, zoom_count;
	struct interval bounds;
	bool has_begin;	      /* of operations: whether the matcher has found `begin_ns` */
	int64_t begin_ns;     /* the earliest that one began */
	unsigned track_kinds; /* a bit for each enum track_kind among its rows */
	/* The cache. */
	struct cells cells;
	unsigned users;
	uint64_t last_use;
};

enum { SHIFT_STRETCHES = 64 };

/* Corrections of hosts' clocks; see causality.c. A zeroed struct corrects nothing. */
struct shifts {
	struct map by_host; /* an array of shifts, one for each boundary of a stretch */
	int64_t origin_ns, stretch_ns;
	struct arena arena;
};

struct model {
	const char *path;
	bool is_complete, is_growing;
	int64_t wall_ns;
	int64_t lost_events;

	VEC(struct model_chunk) chunks; /* of the logs, in file order */
	VEC(struct zoom_row) zoom;
	VEC(struct fact_row) facts;
	VEC(struct note_row) notes;
	VEC(struct loss_row) losses;
	VEC(struct process_info) processes; /* by id; the first is empty */
	VEC(struct thread_info) threads;
	VEC(struct part_info) parts;

	struct intervals paused; /* when nothing was measured; never part of the window */
	int64_t kept_from_ns;	 /* the start up to here was dropped, and is part of `paused` */
	bool has_pauses;	 /* that the program or its user asked for */

	/* What model_narrow() chose. */
	struct intervals window;
	bool is_narrowed_in_time, follows_launches;
	int64_t pid;  /* 0 for all; model_selects() tells whether a process is meant */
	int64_t host; /* → STRINGS: where that pid is */

	/* The rest is the model's own. */
	struct arena arena;
	struct reader readers[2];
	struct pool dictionaries[TABLE_COUNT];
	struct map segments, renamed_files, thread_positions;
	const char *const *source_maps;
	VEC(struct clock_sync_row) syncs; /* by clock, then time */
	int64_t origin_ns;
	struct shifts shifts;
	VEC(struct place) places;
	VEC(uint32_t) first_place; /* by frame */
	VEC(bool) was_looked_up;   /* by frame */
	VEC(uint32_t) routines;	   /* by function */
	size_t cached_bytes;
	size_t extra_cache_bytes; /* a reader may allow that much more for a while */
	const struct model_chunk *last_decoded;
	uint64_t uses;
};

struct model_options {
	/* NULL, or "OLD=NEW" prefixes of source paths up to a NULL; they must outlive the model. */
	const char *const *source_maps;
	/* If above 0, a second recording to read with the first, such as symbols added later.
	 * Borrowed. */
	int supplement_fd;
	int fd;	    /* if above 0, the recording, which the path then only names. Borrowed. */
	size_t run; /* of a repeated recording, from 1; 0 for the one of median wall time */
};

/* `path` is a recording, or a folder with the files of one job. */
MUST_USE struct err *model_open(const char *path, const struct model_options *options,
				struct model **model_out);

/* Opens it anew with other options, but with the same chunks, even if the file has changed. */
MUST_USE struct err *model_reopen(struct model **model, const struct model_options *options);

/* Accepts NULL. */
void model_close(struct model *model);

static inline void model_release(struct model **model)
{
	model_close(*model);
}

/* Ids of a dictionary run from 1 to this. */
static inline uint32_t model_count(const struct model *model, enum table table)
{
	return pool_count(&model->dictionaries[table]);
}

/* Id 0 gives a row of zeroes, and the empty text. */
const void *model_row(const struct model *model, enum table table, int64_t id);

#define MODEL_GETTER(name, table)                                                                  \
	static inline const struct name##_row *model_##name(const struct model *model, int64_t id) \
	{                                                                                          \
		return model_row(model, table, id);                                                \
	}
MODEL_GETTER(track, TABLE_TRACKS)
MODEL_GETTER(module, TABLE_MODULES)
MODEL_GETTER(function, TABLE_FUNCTIONS)
MODEL_GETTER(frame, TABLE_FRAMES)
MODEL_GETTER(stack, TABLE_STACKS)
#undef MODEL_GETTER

static inline const char *model_text(const struct model *model, int64_t id)
{
	return model_row(model, TABLE_STRINGS, id);
}

static inline const char *model_function_name(const struct model *model, int64_t function)
{
	return model_text(model, model_function(model, function)->name);
}

static inline const char *model_module_path(const struct model *model, int64_t module)
{
	return model_text(model, model_module(model, module)->path);
}

static inline const struct process_info *model_track_process(const struct model *model,
							     int64_t track)
{
	return &model->processes.items[model_track(model, track)->process];
}

/* Whether model_narrow() left this process in. A pid alone may name one on each host. */
static inline bool model_selects(const struct model *model, const struct process_info *process)
{
	return !model->pid || (process->pid == model->pid && process->host == model->host);
}

/* 0 if the recording lacks this text. */
int64_t model_find_text(const struct model *model, const char *text);

/* NULL if the list lacks the key. */
const struct attribute_row *model_attribute(const struct model *model, int64_t attributes,
					    const char *key);

/* The last fact with this key, or NULL. */
const struct fact_row *model_fact(const struct model *model, const char *key);

/* The text or number of that fact; "" or 0 if there is none. */
const char *model_fact_text(const struct model *model, const char *key);
int64_t model_fact_number(const struct model *model, const char *key);

/* True of a simulation and of some imports: counts of events stand in for time. */
bool model_is_counted(const struct model *model);

/* Whether its kernels ran in the emulator. It then has counts of PTX, and no times. */
bool model_is_emulated(const struct model *model);

/* True of those, and of an imported trace without samples: CPU time is unknown, rather than 0. */
bool model_lacks_cpu_time(const struct model *model);

/* How many runs the file holds. The model is of one: `readers[0].run`, from 0. */
static inline size_t model_run_count(const struct model *model)
{
	return MAX(model->readers[0].runs.count, 1);
}

/* Whether any process has a queue on a device. */
bool model_has_streams(const struct model *model);

/* The place on the axis of a time on a process's clock, such as a fact's. */
int64_t model_process_time(const struct model *model, int64_t process, int64_t time_ns);

/* NULL if the process has no such thread. */
struct thread_info *model_thread(const struct model *model, int64_t process, int64_t tid);

struct places model_places(const struct model *model, int64_t frame);

/* The id of this text; it is added if the recording lacks it. */
MUST_USE struct err *model_add_text(struct model *model, const char *text, uint32_t *id_out);

/* A frame for something that is not code, such as "[off CPU]". It moves all places in memory. */
MUST_USE struct err *model_add_label(struct model *model, uint32_t name, int64_t *frame_out);

/* The stack of `parent` and one more frame; it is added if the recording lacks it. */
MUST_USE struct err *model_add_stack(struct model *model, int64_t parent, int64_t frame,
				     int64_t *stack_out);

/* One function that stands for all bodies, clones and inlined copies of the same source function.
 */
static inline uint32_t model_routine(const struct model *model, int64_t function)
{
	return model->routines.items[function];
}

struct narrowing {
	bool has_time;
	struct interval time;
	const char *range; /* NULL, or the name of the ranges whose time counts */
	int64_t pid;	   /* 0 for all */
	const char *host;  /* NULL, or where that pid is */
	bool has_rank;
	int64_t rank;
};

/* Limits later scans. Fails with ERR_NOT_FOUND if the recording has no such time, range or pid. */
MUST_USE struct err *model_narrow(struct model *model, const struct narrowing *narrowing);
