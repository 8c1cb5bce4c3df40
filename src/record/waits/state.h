/*
 * What the files of this folder share. Events wait in a queue until all that came before them must
 * have arrived, from any thread or process, and are then handled in the order of their times.
 */
#pragma once

#include "base/clock.h"
#include "base/pool.h"
#include "format/wait_messages.h"
#include "record/waits/energy.h"
#include "record/waits/waits.h"

struct open_file {
	uint64_t own_key, peer_key;
	uint32_t name; /* in `names` */
	bool was_written;
};

/* One program image. It stays for a while after its end, as do its tasks. */
struct owner {
	struct process *process; /* held */
	int64_t end_ns;		 /* 0 while it lives */
	size_t task_count;
	bool was_adopted;

	VEC(struct open_file) files;
	struct map file_positions; /* by the agent's number, from 1 */

	int64_t resident_bytes, resident_pages, peak_bytes, read_ns;
	int64_t faults[2];	      /* minor and major, over all its images */
	struct message_faults polled; /* its time is 0 once it is counted */
	uint32_t switches;	      /* how often it has paused or resumed the recording */

	struct map blocks; /* sampled allocations that are live, by address */
	int64_t heap_bytes, heap_peak_bytes, heap_shown_bytes, heap_written_ns, heap_changed_ns;
};

/* Time off the CPU that no call has claimed yet. */
struct absence {
	int64_t start_ns, end_ns;
	bool was_preempted;
	bool is_spawning; /* until a child of vfork() or posix_spawn() has its own program */
	int64_t stack;
};

/* One thread. */
struct task {
	struct owner *owner;
	int tid;
	int64_t end_ns, touched_ns;
	size_t queued_events;
	int64_t track;
	struct absence away; /* from the last switch, if that was away; ahead of the queue */
	int64_t queued_ns;
	bool has_queued;

	int64_t spawned_ns, spawned_stack; /* its last start of a process, until it blocks */
	int64_t covered_ns;		   /* its spans reach to here */
	VEC(struct absence) absences;
	int64_t folds_from_ns, folds_until_ns; /* when the agent was summing short waits */

	struct message_wait open; /* announced, if its start is not 0 */
	int64_t open_stack;
	int64_t ran_from_ns, ran_ns, ran_samples; /* since then */
};

enum event_kind {
	EVENT_BEGIN,
	EVENT_END,
	EVENT_FOLDED,
	EVENT_WAKE,
	EVENT_FILE,
	EVENT_PAIR,
	EVENT_TRANSFERS,
	EVENT_ABSENCE,
	EVENT_SAMPLE,
	EVENT_THREAD_BEGAN,
	EVENT_THREAD_ENDED,
	EVENT_PROCESS_BEGAN,
	EVENT_PROCESS_ENDING,
	EVENT_ALLOCATION,
};

struct event {
	int64_t time_ns;
	uint32_t serial;
	enum event_kind kind;
	struct task *task;
	int64_t stack;
	union {
		struct message_wait wait;
		struct {
			enum object_kind kind;
			uint64_t number;
		} object;
		struct {
			struct open_file file;
			uint32_t number;
		} opened;
		uint64_t pair[2];
		struct message_transfers transfers;
		struct absence absence;
		int64_t weight_ns;
		struct message_allocation allocation;
	};
};

/* Totals that go together. Folded waits have one for each cause. */
enum sum_kind {
	SUM_READ,
	SUM_WRITE,
	SUM_HELD,
	SUM_PREEMPTED,
	SUM_QUEUED,
	SUM_FAULTS,
	SUM_HEAP,
	SUM_FREED,
	SUM_FOLDED
};

enum { SUM_VALUES = 3 };

struct sum {
	struct task *task;
	int64_t stack;
	uint32_t subject; /* in `names` */
	uint32_t kind;	  /* enum sum_kind */
	int64_t time_ns;
	int64_t values[SUM_VALUES];
};

enum { SPAN_TIERS = 3 };

struct waits {
	struct run *run;
	struct waits_options options;
	int64_t now_ns, end_ns, segment_probe;
	struct map owners, tasks;
	struct task *last_task;

	VEC(struct event) queue;
	uint32_t serial;

	struct pool names;	 /* of files and objects */
	struct map object_names; /* by key */
	size_t file_name_count;
	struct map objects; /* their last releases, by key */
	struct map socket_pairs;
	int64_t spent_ns[2][SPAN_TIERS]; /* budgets of spans: waits, and preemptions */
	int64_t folded_count, blocked_ns;
	bool has_agent, has_switches, has_runnable, has_capped_names;

	VEC(struct sum) sums;
	struct map sum_positions;
	int64_t summed_ns;

	bool has_own_proc; /* /proc shows the recorder's PID namespace */
	int64_t watched_ns, watch_due_ns;
	struct bytes text;
	struct process *command; /* held */
	struct energy energy;
};

/* waits.c. NULL if memory ran out. */
struct task *waits_task(struct waits *waits, struct process *process, int tid);
void waits_queue(struct waits *waits, struct event *event);
int64_t waits_track(struct waits *waits, struct task *task);
void waits_count(struct waits *waits, struct owner *owner, const char *name, int64_t time_ns,
		 int64_t bytes);

/* sums.c */
void sums_add(struct waits *waits, struct sum sum);
void sums_flush(struct waits *waits);
uint32_t sums_name_file(struct waits *waits, const char *name);
void sums_write_notes(struct waits *waits);

/* objects.c */
struct release {
	int64_t time_ns, stack, id;
	struct process *process; /* held */
	int tid;
};

struct open_file *objects_file(const struct owner *owner, uint64_t number);
void objects_open(struct waits *waits, const struct event *event);
/* What the task waits for, or else releases; 0 if that has no other end. */
uint64_t objects_key(const struct waits *waits, const struct owner *owner, enum object_kind kind,
		     uint64_t number, bool is_release);
void objects_release(struct waits *waits, uint64_t key, struct task *task, int64_t stack,
		     int64_t time_ns);
void objects_release_all(struct waits *waits, struct task *task, int64_t time_ns);
/* The last by another thread in that time, or NULL. Valid until the next release. */
struct release *objects_last(const struct waits *waits, uint64_t key, const struct task *task,
			     int64_t start_ns, int64_t end_ns);
/* Divides a wait for a lock among those who held it. */
void objects_blame(struct waits *waits, const struct task *task, const struct message_wait *wait,
		   bool is_folded);
/* In `names`; 0 if it has none. */
uint32_t objects_name(struct waits *waits, const struct task *task,
		      const struct message_wait *wait);
void objects_forget(struct waits *waits, int64_t before_ns);

/* spans.c */
void spans_take(struct waits *waits, const struct event *event);
/* Writes the absences that ended before this time. */
void spans_age(struct waits *waits, struct task *task, int64_t before_ns);
void spans_close(struct waits *waits, struct task *task, int64_t end_ns);

/* usage.c */
void usage_watch(struct waits *waits);
void usage_read_owner(struct waits *waits, struct owner *owner);
void usage_take(struct waits *waits, struct task *task, const struct message_last_usage *usage);
void usage_count_polled(struct waits *waits, struct owner *owner, int64_t before_ns);
void usage_take_faults(struct waits *waits, struct owner *owner,
		       const struct message_faults *faults);
void usage_take_queued(struct waits *waits, struct task *task, int64_t queued_ns, int64_t time_ns);
void usage_close(struct waits *waits, struct owner *owner, int64_t end_ns);

/* heap.c */
void heap_take(struct waits *waits, const struct event *event);
void heap_settle(struct waits *waits, struct owner *owner, bool is_new_segment);
void heap_close(struct waits *waits, struct owner *owner, int64_t end_ns);
