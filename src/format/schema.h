/*
 * The tables of a recording. A row is a struct of 64-bit integers; a field's position is its column
 * number in the file. Tables, columns and enum values are only ever added at the end, and a column
 * that a file lacks reads as 0. docs/format.md describes the bytes.
 *
 * A dictionary holds each distinct row once and numbers it from 1. A field marked "→ TABLE" holds
 * such a number, or 0 for none. All other tables are logs.
 */
#pragma once

#include "base/macros.h"

enum table {
	TABLE_NONE,
	/* Dictionaries. Each refers only to those before it, or to earlier rows of its own. */
	TABLE_STRINGS,
	TABLE_CLOCKS,
	TABLE_PROCESSES,
	TABLE_TRACKS,
	TABLE_MODULES,
	TABLE_FUNCTIONS,
	TABLE_FRAMES,
	TABLE_STACKS,
	TABLE_ATTRIBUTES,
	/* Logs whose rows start with `struct event_head`, and whose chunks have a zoom summary. */
	TABLE_SAMPLES,
	TABLE_SPANS,
	TABLE_COUNTERS,
	/* Other logs. */
	TABLE_LINKS,
	TABLE_COSTS,
	TABLE_CLOCK_SYNCS,
	TABLE_LOSSES,
	TABLE_FACTS,
	TABLE_NOTES,
	TABLE_LOCATIONS,
	TABLE_INSTRUCTIONS,
	TABLE_SOURCE_LINES,
	/* Never a chunk of its own: the rows of a zoom summary. */
	TABLE_ZOOM,
	/* Further logs. */
	TABLE_TOTALS,
	TABLE_OPERATIONS,
	TABLE_SURPLUSES,
	TABLE_COUNT
};

/* A clock domain. Each host has one named "monotonic"; clock syncs tie the others to it. */
struct clock_row {
	int64_t host; /* → STRINGS */
	int64_t name; /* → STRINGS */
};

/* One program image in one process: `exec` starts a new row. */
struct process_row {
	int64_t clock; /* → CLOCKS: its host's monotonic clock */
	int64_t pid;
	int64_t start_ns; /* when this image began */
	int64_t exec_count;
	int64_t parent_pid;
};

enum track_kind {
	TRACK_THREAD = 1, /* a thread's samples */
	TRACK_CALLS,	 /* a thread's calls into a runtime; `name` is the runtime: "CUDA", "MPI" */
	TRACK_RANGES,	 /* a thread's named ranges; `name` is their domain, if any */
	TRACK_STREAM,	 /* work on one queue of a device */
	TRACK_COUNTER,	 /* one quantity over time; `name` and `unit` say which */
	TRACK_WAITS,	 /* the times at which a thread could not go on, and those it ended */
	TRACK_FUNCTIONS, /* a thread's calls of traced functions */
};

struct track_row {
	int64_t kind;	 /* enum track_kind */
	int64_t process; /* → PROCESSES */
	int64_t clock;	 /* → CLOCKS: the domain of its times; 0 for the process's clock */
	int64_t tid;	 /* 0 unless it belongs to a thread */
	int64_t device;	 /* 1 + the GPU's number on its host; 0 unless it belongs to a GPU */
	int64_t stream;
	int64_t name; /* → STRINGS */
	int64_t unit; /* → STRINGS */
};

enum module_kind {
	MODULE_ELF = 1,	  /* addresses are the file's virtual addresses */
	MODULE_UNREAD,	  /* the file could not be read; addresses are file offsets */
	MODULE_ANONYMOUS, /* generated code; addresses are the process's own */
	MODULE_GPU,	  /* device code; addresses are offsets in their function */
	MODULE_PYTHON,	  /* a source file; its frames have functions and lines, and no address */
	MODULE_KERNEL,	  /* the operating system; addresses count from the start of its code */
};

struct module_row {
	int64_t kind;	  /* enum module_kind */
	int64_t path;	  /* → STRINGS */
	int64_t build_id; /* → STRINGS: lower-case hexadecimal */
	/* With no build id, these two tell one build from the next; otherwise they are 0. */
	int64_t size_bytes;
	int64_t modified_ns;
};

enum function_flag {
	FUNCTION_UNNAMED = 1 << 0,     /* stripped: bounds come from the unwind tables */
	FUNCTION_UNOPTIMIZED = 1 << 1, /* built with -O0, or nvcc's -G */
	FUNCTION_GPU = 1 << 2,
	FUNCTION_MARKER = 1 << 3, /* not code: one of the MARKER_ names below */
	FUNCTION_PYTHON = 1 << 4,
};

/* Leaves. */
#define MARKER_KERNEL "[kernel]"	   /* time in the operating system */
#define MARKER_NOT_SAMPLED "[not sampled]" /* CPU time that no sample covers */
/* Roots of stacks that do not reach the start of their thread. */
#define MARKER_CUT_PREFIX "[stack cut short"
#define MARKER_CUT_TOO_DEEP MARKER_CUT_PREFIX ": too deep]"
#define MARKER_CUT_NO_RULES MARKER_CUT_PREFIX ": no unwind table]"
#define MARKER_CUT_BAD_FRAME MARKER_CUT_PREFIX ": unreadable frame]"

/* One body of code, or, with a size of 0, a function that is only known inlined or by name. */
struct function_row {
	int64_t name;	/* → STRINGS: as in the source, with scopes, without parameters */
	int64_t symbol; /* → STRINGS: the linker's name, if that differs */
	int64_t module; /* → MODULES */
	int64_t file;	/* → STRINGS: where it is defined */
	int64_t line;
	int64_t address;
	int64_t size_bytes;
	int64_t flags;	  /* enum function_flag */
	int64_t compiler; /* → STRINGS: the compiler and its flags */
};

/* Either an address, which LOCATIONS explains, or a `function` and `line` that need no lookup.
 * Beside an address of generated code, `line` is the pid, which keeps processes apart. */
struct frame_row {
	int64_t module;	  /* → MODULES */
	int64_t address;  /* in a caller: the return address less 1, inside the call */
	int64_t function; /* → FUNCTIONS */
	int64_t line;
};

struct stack_row {
	int64_t parent; /* → STACKS: the callers */
	int64_t frame;	/* → FRAMES */
};

/* A list of named values, last first. A value is `text` if that is not 0, else `number`. */
struct attribute_row {
	int64_t previous; /* → ATTRIBUTES */
	int64_t key;	  /* → STRINGS */
	int64_t text;	  /* → STRINGS */
	int64_t number;
};

struct event_head {
	int64_t time_ns; /* on the track's clock */
	int64_t track;
};

/* Stands for the `weight_ns` of CPU time that the thread used up to `time_ns`. */
struct sample_row {
	int64_t time_ns;
	int64_t track; /* → TRACKS */
	int64_t stack; /* → STACKS */
	int64_t weight_ns;
};

enum span_kind {
	SPAN_RANGE = 1, /* named by the program */
	/* Calls into a runtime, on a thread. */
	SPAN_CALL,	 /* none of the following */
	SPAN_LAUNCH,	 /* queues a kernel or graph */
	SPAN_TRANSFER,	 /* queues a copy or fill, and may wait for it */
	SPAN_ALLOCATION, /* allocates or frees; `bytes` is negative for a free */
	SPAN_SYNC,	 /* waits for the device */
	/* Work on a device. */
	SPAN_KERNEL,
	SPAN_COPY,
	SPAN_MEMSET,
	SPAN_MIGRATION, /* managed memory moving between host and device */
	/* On TRACK_WAITS. */
	SPAN_WAIT,     /* blocked or spinning; `name` is one of the CAUSE_ words of format/keys.h */
	SPAN_RUNNABLE, /* ready to run, but without a core */
	SPAN_WAKE,     /* an instant at which this thread ended another's wait, or started it */
	/* On TRACK_FUNCTIONS. */
	SPAN_FUNCTION,
	/* On the TRACK_CALLS of a parallel runtime. */
	SPAN_MPI,    /* one call; format/mpi_keys.h has its attributes */
	SPAN_REGION, /* an OpenMP or OpenACC construct, on the thread that met it */
	SPAN_SHARE,  /* one thread's part in a parallel region */
	SPAN_TASK,   /* an OpenMP task, while it runs */
};

struct span_row {
	int64_t time_ns; /* its start */
	int64_t track;	 /* → TRACKS */
	int64_t duration_ns;
	int64_t depth; /* nesting on its track, from 0 */
	int64_t kind;  /* enum span_kind */
	int64_t name;  /* → STRINGS */
	int64_t stack; /* → STACKS: the CPU code that made the call, or queued the work */
	int64_t id;    /* unique in the recording; 0 if no link names it */
	int64_t bytes;
	int64_t attributes; /* → ATTRIBUTES: keys are in format/keys.h */
	int64_t function;   /* → FUNCTIONS: the kernel that ran */
	int64_t cause_ns;   /* when the queueing call began, on the process's clock; 0 if unseen */
	int64_t repeats;    /* further calls that are folded into this one */
	int64_t peer; /* 1 + the rank that an MPI call sends to, receives from or has as root */
};

struct counter_row {
	int64_t time_ns;
	int64_t track; /* → TRACKS */
	int64_t value; /* holds until the track's next row */
};

enum link_kind {
	LINK_LAUNCH = 1,  /* from a call to the device work that it queued */
	LINK_EVENT,	  /* from device work to the call that recorded an event after it */
	LINK_STREAM_WAIT, /* from device work to work on another stream that waited for it */
	LINK_SYNC,	  /* from device work to the call that waited for it */
	LINK_FLOW,	  /* an arrow that an imported trace drew between two spans */
	LINK_WAKE,	  /* from a SPAN_WAKE to the SPAN_WAIT that it ended */
	LINK_START,	  /* from a SPAN_WAKE to the first span of the thread that it made */
	LINK_MESSAGE,	  /* from the call that began a send to the call that ended its receive */
	LINK_COLLECTIVE,  /* from the last rank's call to each call that it held back */
	LINK_FORK,	  /* from a SPAN_REGION to each SPAN_SHARE, or a task's maker to it */
};

/* NULL for a kind that this version does not know. */
static inline const char *link_kind_word(int64_t kind)
{
	static const char *const words[] = { NULL,	"launch",     "event", "stream_wait",
					     "sync",	"flow",	      "wake",  "start",
					     "message", "collective", "fork" };
	return (uint64_t)kind < COUNT_OF(words) ? words[kind] : NULL;
}

/* `from` happens before `to`. Both are span ids, and may name spans later in the file. */
struct link_row {
	int64_t from, to;
	int64_t kind;	  /* enum link_kind */
	int64_t inferred; /* 0 if the runtime reported it */
};

/* Rows with the same frame and metric add up. */
struct cost_row {
	int64_t frame;	/* → FRAMES */
	int64_t metric; /* → STRINGS */
	int64_t value;
};

/*
 * What a thread added to a quantity up to `time_ns`, since its last such row: hardware events,
 * bytes of a file, allocations. Rows that agree in all but time and value add up.
 */
struct total_row {
	int64_t time_ns;
	int64_t track;	 /* → TRACKS */
	int64_t stack;	 /* → STACKS; 0 if the quantity has no place */
	int64_t metric;	 /* → STRINGS */
	int64_t subject; /* → STRINGS: what it is about, such as a file; or 0 */
	int64_t value;
};

enum operation_kind {
	OPERATION_SEND = 1,
	OPERATION_RECEIVE,
	/* Collectives, by who needs whom. */
	OPERATION_ALL_TO_ALL, /* also barriers, fences and making communicators */
	OPERATION_ONE_TO_ALL,
	OPERATION_ALL_TO_ONE,
	OPERATION_PARTIAL, /* each needs only some others: scans, neighbours, collective file access
			    */
	/* One-sided. */
	OPERATION_PUT, /* also accumulates */
	OPERATION_GET, /* also those that fetch and update */
	/* MPI-IO. */
	OPERATION_READ,
	OPERATION_WRITE,
};

/*
 * One rank's part in a communication; see format/mpi_keys.h. The first five fields are those of the
 * call that ended it, which for a blocking one is the call that began it. If none did, they are
 * the beginning call's with a `span` and a duration of 0. In the file a blocking one has zeroes for
 * the next three, which the model fills in.
 */
struct operation_row {
	int64_t time_ns;
	int64_t track; /* → TRACKS */
	int64_t duration_ns;
	int64_t stack; /* → STACKS */
	int64_t span;
	int64_t begin_ns;    /* when the beginning call started; converted as `time_ns` is */
	int64_t begin_stack; /* → STACKS */
	int64_t begin_span;
	int64_t name; /* → STRINGS: of the beginning call */
	int64_t kind; /* enum operation_kind */
	int64_t communicator;
	int64_t peer;  /* the other rank, or the root; -1 for none */
	int64_t tag;   /* of a message; of a collective, how many ranks take part */
	int64_t order; /* of a message, rises as its process begins them; else the collective's
			  number */
	int64_t bytes; /* of a collective: what this rank gives or, if nothing, what it gets */
};

/*
 * Of the messages on one channel whose operations were dropped from the start of the recording:
 * how many more sends than receives. Rows of one channel add up.
 */
struct surplus_row {
	int64_t communicator, sender, receiver, tag;
	int64_t sends;
};

/* `time_ns` on `clock` is `reference_ns` on `reference`. Offsets between rows are interpolated. */
struct clock_sync_row {
	int64_t clock; /* → CLOCKS */
	int64_t time_ns;
	int64_t reference; /* → CLOCKS */
	int64_t reference_ns;
	int64_t error_ns;
};

struct loss_row {
	int64_t process; /* → PROCESSES */
	int64_t what;	 /* → STRINGS: plural, such as "CPU samples" */
	int64_t reason;	 /* → STRINGS */
	int64_t count;
};

/* Provenance: a value about the run, or about the process, thread or module that is named. */
struct fact_row {
	int64_t process; /* → PROCESSES */
	int64_t tid;
	int64_t module; /* → MODULES */
	int64_t key;	/* → STRINGS: see format/keys.h */
	int64_t text;	/* → STRINGS */
	int64_t number;
};

enum note_kind {
	NOTE_NOT_MEASURED = 1, /* `subject` is missing from the recording */
	NOTE_METHOD,	       /* `subject` was measured, in a way that the reader should know */
};

/* Shown as "subject (reason; remedy)". */
struct note_row {
	int64_t kind;	 /* enum note_kind */
	int64_t process; /* → PROCESSES */
	int64_t subject; /* → STRINGS */
	int64_t reason;	 /* → STRINGS */
	int64_t remedy;	 /* → STRINGS */
};

/* What an address means: depth 0 is the body of code, and each further row is inlined in the last.
 */
struct location_row {
	int64_t frame; /* → FRAMES */
	int64_t depth;
	int64_t function; /* → FUNCTIONS; 0 if the address was looked up in vain */
	int64_t file;	  /* → STRINGS: the place in `function` */
	int64_t line;
};

enum flow { FLOW_NEXT, FLOW_BRANCH, FLOW_JUMP, FLOW_CALL, FLOW_RETURN };

/* A function may be listed in part, and an address more than once. */
struct instruction_row {
	int64_t function; /* → FUNCTIONS: the body of code */
	int64_t address;
	int64_t size_bytes;
	int64_t mnemonic; /* → STRINGS: with its prefixes */
	int64_t operands; /* → STRINGS */
	int64_t flow;	  /* enum flow */
	int64_t distance; /* a direct branch's or jump's target, less `address` */
	int64_t file;	  /* → STRINGS: the innermost place */
	int64_t line;
};

struct source_line_row {
	int64_t module; /* → MODULES: the build that this text belongs to */
	int64_t file;	/* → STRINGS */
	int64_t line;
	int64_t text; /* → STRINGS: without its line ending */
};

/* Summarises a run of at most ZOOM_ROWS rows of one chunk that share a track and depth. */
struct zoom_row {
	int64_t time_ns; /* of the first row */
	int64_t track;	 /* → TRACKS */
	int64_t duration_ns;
	int64_t depth;
	int64_t rows;
	int64_t total; /* summed durations or weights; for a counter, the least value */
	int64_t peak;  /* the greatest duration, weight or value */
	int64_t kind;  /* of the longest span */
	int64_t name;  /* → STRINGS: of the longest span */
	int64_t stack; /* → STACKS: of the longest span or heaviest sample */
};

enum { ZOOM_ROWS = 256, SCHEMA_MAX_COLUMNS = 64 };

struct column {
	const char *name;
	enum table refers_to; /* TABLE_NONE for a plain number */
};

struct table_schema {
	const char *name;
	const struct column *columns;
	unsigned column_count;
	bool is_dictionary;
	bool is_timed; /* rows start with `struct event_head` */
};

/* `table` is above TABLE_NONE and below TABLE_COUNT. STRINGS has no columns: its rows are text. */
const struct table_schema *schema_of(enum table table);

static inline size_t schema_row_bytes(enum table table)
{
	return schema_of(table)->column_count * sizeof(int64_t);
}

/* Whether its rows grow with the run. `table` is as in a chunk's header. */
static inline bool table_holds_events(unsigned table)
{
	return table == TABLE_LINKS || (table && table < TABLE_COUNT && schema_of(table)->is_timed);
}

static inline bool span_is_on_device(int64_t kind)
{
	return kind >= SPAN_KERNEL && kind <= SPAN_MIGRATION;
}

static inline bool span_is_runtime_call(int64_t kind)
{
	return kind >= SPAN_CALL && kind <= SPAN_SYNC;
}
