#include "simulate/dumps.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "convert/callgrind/totals.h"
#include "format/keys.h"
#include "record/attach.h"
#include "record/launch.h"

/* The symbolizer stores more of code with more samples. It is told of this many, in proportion. */
enum { SAMPLES_IN_ALL = 200000 };

/* What the dumps so far say about one pid. */
struct task {
	struct process *process;
	enum dump_cause last_cause;
	int64_t first_thread; /* after `fork`, the one that called it; 0 until known */
	bool is_forked;	      /* and has not called `exec` since */
	bool has_forked, starts_threads;
};

struct code {
	const struct image *image;
	uint64_t address;
};

struct dumps {
	struct valgrind *valgrind;
	struct run *run;
	struct arena arena;
	struct map tasks;  /* by pid */
	struct map tracks; /* by process and thread: whether it has its facts */
	struct pool codes;
	VEC(int64_t) executed; /* by code, from 0 */
	int64_t all_executed;
	bool has_facts;

	/* Of the dump at hand. */
	struct map images; /* by the file's number of an object; 1 if it cannot be used */
	int64_t written_ns;
};

static void dumps_deinit(struct dumps *dumps)
{
	arena_deinit(&dumps->arena);
	map_deinit(&dumps->tasks);
	map_deinit(&dumps->tracks);
	map_deinit(&dumps->images);
	pool_deinit(&dumps->codes);
	vec_deinit(&dumps->executed);
}

/* NULL if the file is gone, or is newer than the dump and so may not be the one that ran. */
static struct image *find_image(struct dumps *dumps, const struct callgrind *file, uint32_t object)
{
	uint64_t known = map_get(&dumps->images, object);
	if (known)
		return known == 1 ? NULL : (struct image *)known;
	struct image_identity identity = { .path = callgrind_text(file, object) };
	struct image *image = NULL;
	struct stat status;
	if (*identity.path == '/' && stat(identity.path, &status) == 0 &&
	    clock_timespec_ns(status.st_ctim) <= dumps->written_ns)
		run_check(dumps->run, image_find(&dumps->run->images, 0, &identity, &image));
	image = image && image->kind == MODULE_ELF ? image : NULL;
	run_check(dumps->run, map_put(&dumps->images, object, image ? (uintptr_t)image : 1));
	return image;
}

static struct err *count_code(struct dumps *dumps, struct code code, int64_t executed)
{
	uint32_t id = 0;
	TRY(pool_intern(&dumps->codes, &code, sizeof(code), &id));
	TRY(vec_resize(&dumps->executed, pool_count(&dumps->codes)));
	dumps->executed.items[id - 1] += executed;
	dumps->all_executed += executed;
	return NULL;
}

static int64_t find_frame(void *context, const struct callgrind *file,
			  const struct callgrind_cost *cost)
{
	struct dumps *dumps = context;
	struct writer *writer = dumps->run->writer;
	uint32_t object = callgrind_function(file, cost->function)->object;
	struct image *image = find_image(dumps, file, object);
	if (!image)
		return callgrind_named_frame(writer, file, cost);
	run_check(dumps->run,
		  count_code(dumps, (struct code){ image, cost->address },
			     cost->callee ? 0 : file->part.values.items[cost->first_value]));
	if (!writer_is_current(writer, image->module))
		image->module = image_module(image, writer);
	struct frame_row frame = { .module = image->module, .address = (int64_t)cost->address };
	return writer_intern(writer, TABLE_FRAMES, &frame);
}

static void request_symbols(struct dumps *dumps)
{
	for (uint32_t id = 1; id <= pool_count(&dumps->codes); id++) {
		const struct code *code = pool_get(&dumps->codes, id);
		int64_t executed = dumps->executed.items[id - 1];
		int64_t samples = executed / (dumps->all_executed / SAMPLES_IN_ALL + 1);
		for (int64_t i = 0; i <= samples; i++)
			symbolizer_request(dumps->run->symbolizer, code->image, code->address,
					   true);
	}
}

/* Whether the part has a function whose name starts with one of these, which end with NULL. */
static bool mentions(const struct callgrind *file, const char *const *names)
{
	for (uint32_t id = 1; id <= pool_count(&file->part.functions); id++) {
		const char *name = callgrind_text(file, callgrind_function(file, id)->name);
		name += strspn(name, "_");
		for (size_t i = 0; names[i]; i++)
			if (str_starts(name, names[i]))
				return true;
	}
	return false;
}

/* The dump before `fork` empties only the calling thread. The child reports the others again. */
static bool is_inherited(const struct task *task, const struct callgrind *file)
{
	static const char *const forks[] = { "Fork",  "fork",	     "libc_fork",
					     "vfork", "posix_spawn", NULL };
	if (!task->is_forked || task->starts_threads || task->last_cause != DUMP_AT_EXIT)
		return false;
	return task->first_thread ? file->part.thread != task->first_thread
				  : !mentions(file, forks);
}

static void note_doubts(struct dumps *dumps, const struct task *task)
{
	struct writer *writer = dumps->run->writer;
	const struct task *parent = map_get_pointer(&dumps->tasks, task->process->parent_pid);
	if (task->starts_threads && task->last_cause == DUMP_AT_EXEC)
		writer_note(writer, NOTE_NOT_MEASURED, 0,
			    "the other threads of a process that called exec",
			    "Valgrind drops their counts there", NULL);
	if (task->is_forked && task->starts_threads && parent && parent->starts_threads)
		writer_note(writer, NOTE_METHOD, 0,
			    "The threads of a forked process may count too much",
			    "Valgrind starts them with the counts of the parent's threads", NULL);
}

/* Each image numbers its dumps from 1, so a failed `exec` is told by the next number. */
static struct err *find_task(struct dumps *dumps, const struct callgrind *file,
			     struct task **task_out)
{
	const struct callgrind_part *part = &file->part;
	struct run *run = dumps->run;
	int pid = (int)part->pid;
	struct task *task = *task_out = map_get_pointer(&dumps->tasks, pid);
	bool is_new = !task;
	if (task && (task->last_cause != DUMP_AT_EXEC || part->number != 1))
		return NULL;
	if (is_new) {
		if (!(task = *task_out = arena_alloc(&dumps->arena, 1, sizeof(*task))))
			return err_no_memory();
		TRY(map_put_pointer(&dumps->tasks, pid, task));
	}
	*task = (struct task){ 0 };
	const char *command = callgrind_text(file, part->command);
	AUTO(mem_release) char *program = mem_printf("%.*s", (int)strcspn(command, " "), command);
	if (!program)
		return err_no_memory();
	int parent_pid = is_new ? valgrind_read_log(dumps->valgrind, pid).parent_pid : 0;
	const struct task *parent = map_get_pointer(&dumps->tasks, parent_pid);
	if (parent) {
		task->process = run_fork(run, pid, parent_pid, 0);
		task->is_forked = parent->has_forked;
	} else {
		task->process = run_exec(run, pid, io_base_name(program), 0);
	}
	writer_fact(run->writer, run_process_id(run, task->process), FACT_COMMAND, command, 0);
	return task->process ? NULL : err_no_memory();
}

/* Valgrind numbers threads from 1 in each process, and uses a number again once it is free. */
static struct err *find_track(struct dumps *dumps, const struct task *task, int64_t thread,
			      int64_t *track_out)
{
	struct process *process = task->process;
	int tid = thread == task->first_thread ? process->pid : (int)thread;
	*track_out = run_track(dumps->run, process,
			       (struct track_row){ .kind = TRACK_THREAD, .tid = tid });
	uint64_t key = hash_u64((uintptr_t)process) + tid;
	if (tid == process->pid || map_get(&dumps->tracks, key))
		return NULL;
	char name[32];
	snprintf(name, sizeof(name), "thread %d", tid);
	run_name_thread(dumps->run, process, tid, name);
	return map_put(&dumps->tracks, key, 1);
}

static struct err *write_part(struct dumps *dumps, struct callgrind *file)
{
	const struct callgrind_part *part = &file->part;
	struct writer *writer = dumps->run->writer;
	struct task *task = NULL;
	TRY(find_task(dumps, file, &task));
	task->last_cause = valgrind_dump_cause(callgrind_text(file, part->trigger));
	task->has_forked |= task->last_cause == DUMP_AT_FORK;
	if (is_inherited(task, file))
		return NULL;
	if (!task->first_thread)
		task->first_thread = task->is_forked ? part->thread : 1;
	task->starts_threads |= mentions(file, (const char *[]){ "pthread_create", NULL });
	note_doubts(dumps, task);

	if (!dumps->has_facts) {
		writer_fact(writer, 0, FACT_SIMULATOR, callgrind_text(file, file->creator), 0);
		TRY(callgrind_write_facts(file, writer));
		dumps->has_facts = true;
	}
	struct callgrind_target target = { .writer = writer,
					   .frame = find_frame,
					   .context = dumps };
	TRY(find_track(dumps, task, part->thread, &target.track));
	return callgrind_write_totals(file, &target);
}

static struct err *write_dump(struct dumps *dumps, int64_t number)
{
	int fd = valgrind_open_dump(dumps->valgrind, number);
	if (fd < 0)
		return err_os(errno, "cannot open a dump in %s", dumps->valgrind->folder);
	struct stat status;
	dumps->written_ns = fstat(fd, &status) == 0 ? clock_timespec_ns(status.st_mtim) : 0;
	map_deinit(&dumps->images);
	AUTO(input_deinit) struct input input = { 0 };
	AUTO(callgrind_deinit) struct callgrind file = { .input = &input };
	TRY(input_open(&input, fd));
	bool has_part = false;
	AUTO(err_release) struct err *damage = callgrind_next(&file, &has_part);
	if (err_code(damage) == ERR_NO_MEMORY)
		return TAKE(damage);
	if (damage || !has_part || !file.part.has_totals)
		writer_loss(dumps->run->writer, 0, "dumps of counts",
			    "cut short: the process was killed, or the temporary folder is full",
			    1);
	if (!damage && has_part)
		TRY(write_part(dumps, &file));
	writer_flush(dumps->run->writer);
	return NULL;
}

static struct err *account_for_processes(struct dumps *dumps, const char **problem_out)
{
	struct run *run = dumps->run;
	AUTO(vec_deinit) struct pids pids = { 0 };
	TRY(valgrind_list_processes(dumps->valgrind, &pids));
	VEC_FOR(pid, &pids) {
		const struct task *task = map_get_pointer(&dumps->tasks, *pid);
		const char *problem = valgrind_read_log(dumps->valgrind, *pid).problem;
		if (problem) {
			writer_note(run->writer, NOTE_NOT_MEASURED, 0, "the rest of a process",
				    problem, "`warpline record` runs it natively");
			*problem_out = problem;
		}
		if (task && task->last_cause == DUMP_AT_EXIT)
			continue;
		bool is_alive = attach_is_alive(*pid);
		dumps->valgrind->is_in_use |= is_alive;
		writer_loss(run->writer, 0, "processes' final counts",
			    is_alive  ? "still running when the command ended"
			    : problem ? problem
				      : "killed by SIGKILL before Valgrind could write them",
			    1);
	}
	return NULL;
}

struct err *dumps_write(struct valgrind *valgrind, struct run *run, const char **problem_out)
{
	AUTO(dumps_deinit) struct dumps dumps = { .valgrind = valgrind, .run = run };
	struct err *err = NULL;
	for (int64_t number = 0; number < valgrind->dump_count && !err; number++)
		err = write_dump(&dumps, number);
	if (valgrind->lost_dumps)
		writer_loss(run->writer, 0, "dumps of counts",
			    "Valgrind overwrote them before they were collected",
			    valgrind->lost_dumps);
	err_keep_first(&err, account_for_processes(&dumps, problem_out));
	request_symbols(&dumps);
	if (!err && !dumps.has_facts)
		return err_new(ERR_NOT_FOUND, "Valgrind wrote no counts");
	return err;
}
