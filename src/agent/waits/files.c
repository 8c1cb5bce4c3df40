#include "agent/waits/files.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "agent/waits/wrap.h"

enum {
	BURST = 512,
	DENSE_CALLS = 16,
	STREAK_NS = 8000,
	SLOW_STREAM_NS = 4000,
	SLOW_FILE_NS = 30000
};

/* An entry of the table. Its number is for the recorder: the slot, and a few bits of `changes`. */
union entry {
	uint64_t word;
	struct {
		uint64_t changes : 24;
		uint64_t guest : 12; /* the low bits of the image that described it */
		uint64_t slot : 16;
		uint64_t high_fd : 4;
		uint64_t cause : 5;
		uint64_t is_known : 1;
		uint64_t is_stream : 1; /* may block for ever */
		uint64_t has_peer : 1;
	};
};

atomic_ullong files_table[FILES_SLOTS];
static atomic_uint highest_slot;
static int connectors[1024]; /* by descriptor: the pid that connected a local socket */

static atomic_ullong *slot_of(int fd)
{
	return &files_table[(unsigned)fd % FILES_SLOTS];
}

static union entry entry_of(int fd)
{
	return (union entry){ atomic_load_explicit(slot_of(fd), memory_order_relaxed) };
}

static uint32_t number_of(union entry entry)
{
	return (uint32_t)entry.slot << 4 | (uint32_t)(entry.changes >> 1 & 15);
}

static bool describes(union entry entry, const struct tracker *tracker, int fd)
{
	return entry.is_known && entry.guest == (tracker->guest & 0xfff) &&
	       entry.high_fd == ((unsigned)fd / FILES_SLOTS & 15);
}

void files_forget(int fd)
{
	union entry old = entry_of(fd);
	if (old.is_known)
		atomic_store_explicit(slot_of(fd), (union entry){ .changes = old.changes + 1 }.word,
				      memory_order_relaxed);
}

void files_forget_range(unsigned first, unsigned last)
{
	last = MIN(last, atomic_load_explicit(&highest_slot, memory_order_relaxed));
	for (unsigned fd = first; fd <= last; fd++)
		files_forget((int)fd);
}

union address {
	struct sockaddr any;
	struct sockaddr_in four;
	struct sockaddr_in6 six;
	struct sockaddr_un local;
	char bytes[sizeof(struct sockaddr_un) + 1];
};

/* Its size; 0 if there is none. That of a local socket without a name is just its family's. */
static socklen_t read_address(long call, int fd, union address *address)
{
	socklen_t size = sizeof(address->local);
	*address = (union address){ .bytes = { 0 } };
	return syscall(call, fd, address, &size) == 0 ? size : 0;
}

static unsigned port_of(const union address *address)
{
	return __builtin_bswap16(address->four.sin_port);
}

static void append_address(char *end, const char *limit, const union address *address)
{
	static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };
	const uint8_t *bytes = address->six.sin6_addr.s6_addr;
	bool is_four = address->any.sa_family == AF_INET;
	if (is_four || memcmp(bytes, mapped, sizeof(mapped)) == 0) {
		bytes = is_four ? (const uint8_t *)&address->four.sin_addr : bytes + sizeof(mapped);
		for (int i = 0; i < 4; i++)
			end = system_append_number(system_append(end, limit, i ? "." : ""), limit,
						   bytes[i], 10);
	} else {
		for (int i = 0; i < 16; i += 2)
			end = system_append_number(system_append(end, limit, i ? ":" : "["), limit,
						   bytes[i] << 8 | bytes[i + 1], 16);
		end = system_append(end, limit, "]");
	}
	system_append_number(system_append(end, limit, ":"), limit, port_of(address), 10);
}

/* What a listener and those who connect to it both know: its path or its port. */
static uint64_t listener_key(const union address *address)
{
	if (address->any.sa_family != AF_UNIX)
		return hash_u64(port_of(address));
	uint64_t key = 1;
	for (const char *at = address->local.sun_path + !*address->local.sun_path; *at; at++)
		key = hash_u64(key ^ (uint8_t)*at);
	return key;
}

void files_connected(const void *to, size_t size_bytes, int64_t start_ns)
{
	union address address = { .bytes = { 0 } };
	memcpy(&address, to, MIN(size_bytes, sizeof(address.local)));
	wait_woke(
		(struct message_wake){ start_ns, listener_key(&address), .kind = OBJECT_LISTENER });
}

/* The two ends of a connection know the same path, and the same client. */
static void describe_local_socket(int fd, const union address *named, bool is_client, char *name,
				  struct message_file *message)
{
	const char *limit = name + TRACKER_TEXT_BYTES, *path = named->local.sun_path;
	system_append(system_append(name, limit, *path ? "unix " : "unix @"), limit, path + !*path);
	int *connector = &connectors[(unsigned)fd % COUNT_OF(connectors)];
	if (!entry_of(fd).is_known || !*connector) /* else a fork has inherited it */
		*connector = session.image->pid;
	struct ucred client = { .pid = *connector };
	socklen_t size = sizeof(client);
	if (!is_client)
		syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &client, &size);
	uint64_t key = hash_u64(listener_key(named) + (unsigned)client.pid);
	message->own_key = key + is_client;
	message->peer_key = key + !is_client;
}

static enum cause describe_socket(int fd, char *name, struct message_file *message)
{
	union address own, peer;
	bool has_own = read_address(SYS_getsockname, fd, &own) > sizeof(sa_family_t);
	socklen_t peer_bytes = read_address(SYS_getpeername, fd, &peer);
	bool has_peer = peer_bytes > sizeof(sa_family_t);
	if (own.any.sa_family == AF_UNIX) {
		if (has_own || has_peer)
			describe_local_socket(fd, has_peer ? &peer : &own, has_peer, name, message);
		if (has_own && !peer_bytes)
			*message = (struct message_file){ message->time_ns, listener_key(&own),
							  .number = message->number };
		return WAIT_PIPE;
	}
	if (own.any.sa_family != AF_INET && own.any.sa_family != AF_INET6)
		return WAIT_NETWORK;
	int type = 0;
	socklen_t size = sizeof(type);
	syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &size);
	const char *limit = name + TRACKER_TEXT_BYTES;
	char *end = system_append(name, limit, type == SOCK_STREAM ? "tcp " : "udp ");
	append_address(has_peer ? end : system_append(end, limit, "at "), limit,
		       has_peer ? &peer : &own);
	if (has_peer) {
		message->own_key = hash_u64((uint64_t)port_of(&own) << 48 | port_of(&peer));
		message->peer_key = hash_u64((uint64_t)port_of(&peer) << 48 | port_of(&own));
	} else {
		message->own_key = listener_key(&own);
	}
	return WAIT_NETWORK;
}

static bool is_named(const char *name, const char *wanted)
{
	return memcmp(name, wanted, strlen(wanted) + 1) == 0;
}

static uint64_t key_of(const struct stat *status)
{
	return hash_u64((uint64_t)status->st_dev << 48 ^ status->st_ino);
}

static bool stat_of(int fd, struct stat *status_out)
{
	return syscall(SYS_fstat, fd, status_out) == 0;
}

static void read_name(int fd, char *name)
{
	/* The first is quicker, but empty once the first thread has ended. */
	static const char *const folders[] = { "/proc/self/fd/", "/proc/thread-self/fd/" };
	char path[40], *limit = path + sizeof(path);
	long length = 0;
	for (size_t i = 0; i < COUNT_OF(folders) && length <= 0; i++) {
		system_append_number(system_append(path, limit, folders[i]), limit, (unsigned)fd,
				     10);
		length = syscall(SYS_readlinkat, AT_FDCWD, path, name, TRACKER_TEXT_BYTES - 1);
	}
	name[MAX(length, 0)] = 0;
	limit = name + TRACKER_TEXT_BYTES;
	if (length <= 0)
		system_append_number(system_append(name, limit, "descriptor "), limit, (unsigned)fd,
				     10);
}

/* Not known if it is closed, or if this is the child of a `vfork`, whose descriptors differ. */
static union entry describe(struct tracker *tracker, int fd)
{
	union entry entry = entry_of(fd);
	if (describes(entry, tracker, fd))
		return entry;
	struct stat status;
	if (!stat_of(fd, &status) || !session_owns_memory())
		return (union entry){ 0 };
	entry = (union entry){ .changes = (entry.changes + 1) | 1,
			       .guest = tracker->guest,
			       .slot = (unsigned)fd,
			       .high_fd = (unsigned)fd / FILES_SLOTS,
			       .cause = WAIT_FILE,
			       .is_known = true,
			       .is_stream = !S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode) };
	char *name = tracker->text;
	read_name(fd, name);
	struct message_file message = { tracker_now_ns(), .number = number_of(entry) };
	if (S_ISFIFO(status.st_mode)) {
		entry.cause = WAIT_PIPE;
		message.own_key = message.peer_key = key_of(&status);
	} else if (S_ISSOCK(status.st_mode)) {
		message.own_key = key_of(&status);
		entry.cause = describe_socket(fd, name, &message);
	} else if (is_named(name, "anon_inode:[eventfd]")) {
		entry.cause = WAIT_CONDITION;
		message.own_key = message.peer_key = hash_u64((uint64_t)tracker->guest << 32 | fd);
	} else if (is_named(name, "anon_inode:[timerfd]")) {
		entry.cause = WAIT_SLEEP;
	} else if (is_named(name, "anon_inode:[pidfd]")) {
		entry.cause = WAIT_CHILD;
	}
	entry.has_peer = message.own_key != 0;
	tracker_send(MESSAGE_FILE, &message, sizeof(message), name);
	unsigned highest = atomic_load(&highest_slot);
	while (highest < entry.slot &&
	       !atomic_compare_exchange_weak(&highest_slot, &highest, (unsigned)entry.slot))
		;
	atomic_store_explicit(slot_of(fd), entry.word, memory_order_relaxed);
	return entry;
}

static struct object object_of(union entry entry, enum way way)
{
	return (struct object){ way == WAY_READ ? OBJECT_INPUT : OBJECT_OUTPUT, number_of(entry) };
}

bool files_name_wait(struct wait *wait, int fd, enum way way)
{
	SENDING(tracker);
	union entry entry = tracker ? describe(tracker, fd) : (union entry){ 0 };
	if (entry.is_known) {
		wait->cause = entry.cause;
		wait->object = object_of(entry, way);
	}
	return entry.is_known;
}

void files_closing(int fd)
{
	union entry entry = entry_of(fd);
	const struct tracker *tracker = tracker_current;
	if (tracker && entry.has_peer &&
	    tracker->transfers[((unsigned)fd * 2 + WAY_WRITE) % TRACKER_FILES].file == entry.word)
		wait_wake(object_of(entry, WAY_WRITE));
	files_forget(fd);
}

static void send_sums(struct transfers *sums, enum way way, int64_t now_ns)
{
	if (!sums->calls)
		return;
	struct message_transfers message = { .time_ns = now_ns,
					     .bytes = sums->bytes,
					     .inside_ns = tracker_ticks_ns(sums->inside_ticks),
					     .calls = sums->calls,
					     .file = number_of((union entry){ sums->file }),
					     .stack = sums->stack,
					     .is_write = way == WAY_WRITE };
	sums->calls = 0;
	sums->bytes = 0;
	sums->inside_ticks = 0;
	tracker_send(MESSAGE_TRANSFERS, &message, sizeof(message), NULL);
}

/* Calls that were left over happened soon after the last that was sampled. */
static void send_rest(struct transfers *sums, enum way way)
{
	send_sums(sums, way, sums->sampled_ns);
}

void files_flush(struct tracker *tracker)
{
	for (unsigned i = 0; i < TRACKER_FILES; i++) {
		send_rest(&tracker->transfers[i], i % 2);
		tracker->transfers[i].due_ticks = 0;
	}
}

static void switch_file(struct transfers *sums, enum way way, union entry entry)
{
	if (sums->file == entry.word)
		return;
	send_rest(sums, way);
	sums->file = entry.word;
	sums->stack = sums->streak = 0;
	sums->due_ticks = 0;
}

static void send_wake(union entry entry, enum way way, uint32_t stack, int64_t time_ns)
{
	struct object object = object_of(entry, way);
	struct message_wake wake = { time_ns, object.number, .stack = stack, .kind = object.kind };
	tracker_send(MESSAGE_WAKE, &wake, sizeof(wake), NULL);
}

void files_begin_slowly(struct transfer *transfer, const char *call, int fd, enum way way,
			size_t size_bytes)
{
	SENDING(tracker);
	union entry entry = tracker ? describe(tracker, fd) : (union entry){ 0 };
	if (!entry.is_known)
		return;
	struct transfers *sums = &tracker->transfers[((unsigned)fd * 2 + way) % TRACKER_FILES];
	switch_file(sums, way, entry);
	int64_t now_ns = tracker_now_ns();
	sums->streak = now_ns - sums->sampled_ns < STREAK_NS ? sums->streak + 1 : 0;
	bool is_dense = sums->calls + sums->streak >= DENSE_CALLS;
	if (now_ns - sums->sampled_ns > 10 * TRACKER_PERIOD_NS)
		send_rest(sums, way);
	sums->sampled_ns = now_ns;
	tracker_time_ticks();
	sums->slow_ticks = tracker_ns_ticks(entry.is_stream ? SLOW_STREAM_NS : SLOW_FILE_NS);

	bool is_admitted = tracker_admits(&tracker->transfers_spent_ns, now_ns, BURST);
	if (is_admitted)
		sums->stack = transfer->stack =
			tracker_charged_stack(tracker, &tracker->transfers_spent_ns);
	/* Where calls follow each other closely, nobody waits long for the next. */
	int periods = is_dense ? 6 : tracker->transfers_spent_ns > now_ns;
	sums->due_ticks =
		periods ? tracker_ticks() + tracker_ns_ticks(periods * TRACKER_PERIOD_NS) : 0;
	if (size_bytes >= FILES_LARGE_BYTES)
		wait_mark(tracker);
	else if (tracker->has_waited)
		wait_mark_switches(tracker);
	if (entry.has_peer && way == WAY_WRITE)
		send_wake(entry, way, sums->stack, tracker_now_ns());
	if (is_admitted && (entry.is_stream || size_bytes >= FILES_LARGE_BYTES)) {
		struct wait wait = { call, entry.cause, object_of(entry, way), .stack = sums->stack,
				     .start_ns = tracker_now_ns() };
		wait_announce(&wait);
		transfer->is_announced = true;
	}
	transfer->sums = sums;
	transfer->file = entry.word;
	transfer->is_sampled = true;
	transfer->start_ticks = tracker_ticks();
}

void files_end_slowly(const struct transfer *transfer, const char *call, enum way way,
		      ssize_t result, uint64_t ticks)
{
	SENDING(tracker);
	if (!tracker)
		return;
	tracker_time_ticks();
	union entry entry = { transfer->file };
	struct transfers *sums = transfer->sums;
	int64_t now_ns = tracker_now_ns(), duration_ns = tracker_ticks_ns(ticks);
	switch_file(sums, way, entry); /* back, if a signal's handler used another */
	struct wait wait = { call,
			     entry.cause,
			     object_of(entry, way),
			     .is_announced = transfer->is_announced,
			     .stack = transfer->stack,
			     .start_ns = now_ns - duration_ns };
	int64_t blocked_ns =
		ticks >= sums->slow_ticks ? wait_blocked_ns(tracker, now_ns, duration_ns) : 0;
	wait_finish(tracker, &wait, now_ns, blocked_ns);
	if (result < 0)
		return;
	sums->calls++;
	sums->bytes += result;
	sums->inside_ticks += (int64_t)ticks < 0 ? 0 : ticks;
	if (!transfer->is_sampled && duration_ns < TRACKER_PERIOD_NS)
		return;
	/* A read makes room when it gets data: at once, or at the end of its own wait. */
	if (entry.has_peer && way == WAY_READ && result > 0 && entry.cause != WAIT_CONDITION)
		send_wake(entry, way, sums->stack, blocked_ns ? now_ns : wait.start_ns);
	send_sums(sums, way, now_ns);
}

WRAP(int, socketpair, int family, int type, int protocol, int *fds)
{
	int result = REAL(socketpair)(family, type, protocol, fds);
	SENDING(tracker);
	struct stat first, second;
	if (tracker && result == 0 && stat_of(fds[0], &first) && stat_of(fds[1], &second)) {
		struct message_socket_pair pair = { tracker_now_ns(),
						    { key_of(&first), key_of(&second) } };
		tracker_send(MESSAGE_SOCKET_PAIR, &pair, sizeof(pair), NULL);
	}
	return result;
}
