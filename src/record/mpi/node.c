#include "record/mpi/node.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "record/mpi/clocks.h"
#include "record/mpi/tickets.h"

#define FIRST_RANK_NS (20 * NS_PER_S)

enum { LISTENER = -1, PATIENCE_S = 5, EVENTS_A_ROUND = 64 };

struct member {
	int fd, watcher_pid, rank;
	char name[16];
	struct process *process; /* held */
};

struct node {
	struct job job;
	const char *folder;
	struct run *run;
	struct guests *guests;
	struct perf_events *events;
	int listening_fd, epoll_fd;
	VEC(struct member) members;
	int present, started;
	struct clocks *clocks;

	int64_t end_ns, user_ns, system_ns;
	int endings, status; /* that of the first to fail */
};

static struct err *watch_fd(struct node *node, int fd, int position)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = position };
	return epoll_ctl(node->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0
		       ? NULL
		       : err_os(errno, "cannot wait for the ranks");
}

struct err *node_new(const struct job *job, int listening_fd, struct node **node_out)
{
	struct node *node = mem_alloc(1, sizeof(*node));
	if (!node)
		return err_no_memory();
	*node = (struct node){ .job = *job,
			       .listening_fd = listening_fd,
			       .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	fcntl(listening_fd, F_SETFL, O_NONBLOCK);
	struct err *err = watch_fd(node, listening_fd, LISTENER);
	if (err)
		node_leave(node, NULL);
	else
		*node_out = node;
	return err;
}

void node_set_folder(struct node *node, const char *folder)
{
	node->folder = folder;
}

int node_fd(const struct node *node)
{
	return node ? node->epoll_fd : -1;
}

double node_share(const struct node *node)
{
	return node && node->job.size > node->started ? (double)node->started / node->job.size : 1;
}

int node_yielding_ranks(const struct node *node)
{
	cpu_set_t allowed[8];
	if (!node || sched_getaffinity(0, sizeof(allowed), allowed) != 0)
		return 0;
	int ranks = node->job.yielding_ranks;
	return ranks > CPU_COUNT_S(sizeof(allowed), allowed) ? ranks : 0;
}

static struct err *admit(struct node *node)
{
	TRY(vec_reserve(&node->members, node->members.count + 1));
	struct member member = { .fd = accept4(node->listening_fd, NULL, NULL, SOCK_CLOEXEC) };
	if (member.fd < 0 || !(member.watcher_pid = wire_peer(member.fd))) {
		fd_release(&member.fd);
		return NULL;
	}
	const struct timeval patience = { .tv_sec = PATIENCE_S };
	setsockopt(member.fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(member.fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	node->members.items[node->members.count++] = member;
	node->present++;
	return watch_fd(node, member.fd, (int)node->members.count - 1);
}

/* The events wait in the watcher, and begin with its child's `exec`. */
static struct err *welcome(struct node *node, struct member *member, struct cursor body)
{
	struct wire_join request;
	cursor_read(&body, sizeof(request), &request);
	request.program[sizeof(request.program) - 1] = 0;
	member->rank = request.rank;
	snprintf(member->name, sizeof(member->name), "%s", io_base_name(request.program));
	AUTO(err_release)
	struct err *err = node->events ? perf_events_add(node->events, member->watcher_pid) : NULL;
	if (err)
		writer_note(node->run->writer, NOTE_NOT_MEASURED, 0,
			    "The CPU samples of some ranks", err_message(err),
			    "raise `ulimit -n`, or use --sampler=agent");

	AUTO(vec_deinit) struct wire_texts environment = { 0 };
	TRY(wire_read_texts(&body, &environment));
	char **edited = NULL;
	TRY(guests_environment(node->guests, request.program, environment.items, &edited));
	return wire_send(member->fd, WIRE_WELCOME, NULL, 0, edited);
}

static void note_start(struct node *node, struct member *member, struct cursor body)
{
	struct run *run = node->run;
	struct wire_started started;
	if (!cursor_read(&body, sizeof(started), &started) || member->process)
		return;
	/* Its first records may have been drained already. */
	struct process *process = run_find_process(run, (int)started.pid, INT64_MAX);
	while (process && process->previous && process->previous->start_ns >= started.time_ns)
		process = process->previous;
	if (!process || process->start_ns < started.time_ns) {
		if ((process = run_exec(run, (int)started.pid, member->name, started.time_ns)))
			process->is_starting = true;
	}
	member->process = process_hold(process);
	node->started++;
	if (member->rank < 0)
		return;
	int64_t id = run_process_id(run, process);
	writer_fact(run->writer, id, FACT_JOB_RANK, NULL, member->rank);
	writer_fact(run->writer, id, FACT_JOB_SIZE, NULL, node->job.size);
	writer_fact(run->writer, id, FACT_JOB_LAUNCHER, node->job.launcher, 0);
	writer_fact(run->writer, id, FACT_JOB_TICKET, NULL, ticket_of(&node->job, member->rank));
	writer_flush(run->writer);
}

static void write_status(struct run *run, int64_t process, const char *code_key,
			 const char *signal_key, int status)
{
	if (WIFSIGNALED(status))
		writer_fact(run->writer, process, signal_key, strsignal(WTERMSIG(status)),
			    WTERMSIG(status));
	else
		writer_fact(run->writer, process, code_key, NULL, WEXITSTATUS(status));
}

static void note_end(struct node *node, struct member *member, struct cursor body)
{
	struct run *run = node->run;
	struct wire_ended ended;
	if (!cursor_read(&body, sizeof(ended), &ended) || !member->process)
		return;
	write_status(run, run_process_id(run, member->process), FACT_JOB_EXIT_CODE, FACT_JOB_SIGNAL,
		     (int)ended.status);
	/* The launcher may be about to kill everything. */
	if (ended.status)
		writer_flush(run->writer);
	node->endings++;
	node->status = node->status ? node->status : (int)ended.status;
	node->user_ns += ended.user_ns;
	node->system_ns += ended.system_ns;
	node->end_ns = MAX(node->end_ns, ended.time_ns);
}

/* The last watcher is kept waiting, so that the launcher ends only when the recording is whole. */
static void dismiss(struct node *node, struct member *member)
{
	epoll_ctl(node->epoll_fd, EPOLL_CTL_DEL, member->fd, NULL);
	if (--node->present)
		fd_release(&member->fd);
}

static void hear(struct node *node, struct member *member)
{
	AUTO(vec_deinit) struct bytes bytes = { 0 };
	enum wire_type type = wire_receive(member->fd, &bytes);
	struct cursor body = cursor_over(bytes.items, bytes.count);
	AUTO(err_release) struct err *err = NULL;
	if (type == WIRE_JOIN)
		err = welcome(node, member, body);
	else if (type == WIRE_STARTED)
		note_start(node, member, body);
	else if (type == WIRE_ENDED)
		note_end(node, member, body);
	else
		node->end_ns = run_now_ns(node->run);
	if (err || (type != WIRE_JOIN && type != WIRE_STARTED))
		dismiss(node, member);
}

bool node_serve(struct node *node)
{
	struct run *run = node->run;
	clocks_write(node->clocks, run);

	struct epoll_event ready[EVENTS_A_ROUND];
	int count = epoll_wait(node->epoll_fd, ready, COUNT_OF(ready), 0);
	for (int i = 0; i < count; i++)
		if ((int)ready[i].data.u32 != LISTENER)
			hear(node, &node->members.items[ready[i].data.u32]);
	bool has_all_left = node->members.count && !node->present;
	for (int i = 0; i < count && !has_all_left; i++)
		if ((int)ready[i].data.u32 == LISTENER)
			run_check(run, admit(node));
	if (!node->members.count && run_now_ns(run) - run->start_ns > FIRST_RANK_NS)
		has_all_left = true;
	if (has_all_left)
		fd_release(&node->listening_fd);
	return !has_all_left;
}

struct process *node_start(struct node *node, struct run *run, struct guests *guests,
			   struct perf_events *events)
{
	node->run = run;
	node->guests = guests;
	node->events = events;
	node->clocks = clocks_start(node->folder, run);
	run->start_ns = run_now_ns(run);
	while (node_serve(node) && !node->started)
		poll(&(struct pollfd){ node->epoll_fd, POLLIN, 0 }, 1, PATIENCE_S * 1000);
	VEC_FOR(member, &node->members)
		if (member->process)
			return member->process;
	return NULL;
}

int64_t node_end_ns(const struct node *node, int64_t now_ns)
{
	return node->present || !node->end_ns ? now_ns : node->end_ns;
}

void node_finish(struct node *node)
{
	struct run *run = node->run;
	fd_release(&node->listening_fd);
	clocks_finish(TAKE(node->clocks), run);
	if (node->endings == node->started) {
		writer_fact(run->writer, 0, FACT_USER_NS, NULL, node->user_ns);
		writer_fact(run->writer, 0, FACT_SYSTEM_NS, NULL, node->system_ns);
	}
	if (node->status || node->endings == node->started)
		write_status(run, 0, FACT_EXIT_CODE, FACT_SIGNAL, node->status);
}

void node_leave(struct node *node, const struct wire_farewell *farewell)
{
	/* If the recorder could not start, its own watcher is still to be let in and told. */
	if (farewell && node->listening_fd >= 0 &&
	    epoll_wait(node->epoll_fd, &(struct epoll_event){ 0 }, 1, PATIENCE_S * 1000) > 0)
		for (size_t before = SIZE_MAX; before != node->members.count;) {
			before = node->members.count;
			err_free(admit(node));
		}
	VEC_FOR(member, &node->members) {
		if (member->fd >= 0 && farewell)
			err_free(wire_send(member->fd, WIRE_FAREWELL, farewell, sizeof(*farewell),
					   NULL));
		/* Of a recording that ended early, one watcher is to tell. */
		if (member->fd >= 0 && member->process)
			farewell = NULL;
		fd_release(&member->fd);
		process_drop(member->process);
	}
	fd_release(&node->listening_fd);
	fd_release(&node->epoll_fd);
	vec_deinit(&node->members);
	mem_free(node);
}
