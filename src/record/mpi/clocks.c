#include "record/mpi/clocks.h"

#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

/* In the job's folder: a link whose target is the first host's name, a request, and its answer. */
#define FIRST_HOST ".clock-host"
#define WANTED ".clock-wanted"
#define ADDRESS ".clock-address"

enum {
	MAX_ADDRESSES = 16,
	PINGS = 12,
	ANSWER_MS = 50,
	FIRST_PAUSE_MS = 10,
	LONGEST_PAUSE_MS = 3000,
	LINGER_MS = 100, /* for the other hosts' last syncs */
};

struct address {
	uint64_t token; /* known only to those who may read the folder */
	struct sockaddr_in candidates[MAX_ADDRESSES];
};

struct ping {
	uint64_t token;
	int64_t sent_ns, answered_ns;
};

struct clocks {
	int folder_fd, stop_fd, socket_fd;
	int64_t namespace_offset_ns;
	char first_host[HOST_NAME_MAX + 1];
	bool is_first;
	struct address address;
	pthread_t thread;

	pthread_mutex_t lock;
	VEC(struct clock_sync_row) ready; /* without their clocks */
	size_t written;
};

static int64_t now_ns(const struct clocks *clocks)
{
	return clock_read_ns(CLOCK_MONOTONIC) - clocks->namespace_offset_ns;
}

/* Sleeps for ever longer. False if it is time to stop. */
static bool pause_on(const struct clocks *clocks, int *pause_ms)
{
	int waited_ms = *pause_ms;
	*pause_ms = MIN(waited_ms + waited_ms / 4, LONGEST_PAUSE_MS);
	return poll(&(struct pollfd){ clocks->stop_fd, POLLIN, 0 }, 1, waited_ms) <= 0;
}

/* Opening the folder anew makes a network file system forget what it took to be missing. */
static int open_in_folder(const struct clocks *clocks, const char *name, int flags)
{
	AUTO(fd_release) int folder = openat(clocks->folder_fd, ".", O_RDONLY | O_CLOEXEC);
	return openat(folder, name, flags | O_CLOEXEC, 0600);
}

static bool publish_address(struct clocks *clocks)
{
	struct sockaddr_in own = { .sin_family = AF_INET };
	socklen_t size_bytes = sizeof(own);
	struct address *address = &clocks->address;
	struct ifaddrs *interfaces = NULL;
	clocks->socket_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (bind(clocks->socket_fd, (struct sockaddr *)&own, sizeof(own)) != 0 ||
	    getsockname(clocks->socket_fd, (struct sockaddr *)&own, &size_bytes) != 0 ||
	    getrandom(&address->token, sizeof(address->token), 0) < 0 ||
	    getifaddrs(&interfaces) != 0)
		return false;
	size_t count = 0;
	for (const struct ifaddrs *at = interfaces; at && count < MAX_ADDRESSES;
	     at = at->ifa_next) {
		if (!at->ifa_addr || at->ifa_addr->sa_family != AF_INET)
			continue;
		own.sin_addr = ((const struct sockaddr_in *)at->ifa_addr)->sin_addr;
		address->candidates[count++] = own;
	}
	freeifaddrs(interfaces);
	AUTO(fd_release) int fd = open_in_folder(clocks, ADDRESS, O_WRONLY | O_CREAT);
	AUTO(err_release) struct err *err = io_write(fd, address, sizeof(*address));
	return !err;
}

static void answer(const struct clocks *clocks)
{
	struct ping ping;
	struct sockaddr_in asker;
	socklen_t size_bytes = sizeof(asker);
	ssize_t got = recvfrom(clocks->socket_fd, &ping, sizeof(ping), MSG_DONTWAIT,
			       (struct sockaddr *)&asker, &size_bytes);
	if (got != sizeof(ping) || ping.token != clocks->address.token)
		return;
	ping.answered_ns = now_ns(clocks);
	sendto(clocks->socket_fd, &ping, sizeof(ping), 0, (struct sockaddr *)&asker, size_bytes);
}

static void serve(struct clocks *clocks)
{
	for (int pause_ms = FIRST_PAUSE_MS;;) {
		AUTO(fd_release) int request = open_in_folder(clocks, WANTED, O_RDONLY);
		if (request >= 0)
			break;
		if (!pause_on(clocks, &pause_ms))
			return;
	}
	if (!publish_address(clocks))
		return;
	struct pollfd waits[] = { { clocks->socket_fd, POLLIN, 0 },
				  { clocks->stop_fd, POLLIN, 0 } };
	while (poll(waits, COUNT_OF(waits), -1) < 0 || !waits[1].revents)
		answer(clocks);
	for (int64_t end_ns = now_ns(clocks) + LINGER_MS * NS_PER_MS; now_ns(clocks) < end_ns;)
		if (poll(waits, 1, LINGER_MS) > 0)
			answer(clocks);
}

/* Asks at every address until one has answered, and from then on only there. */
static bool ask(struct clocks *clocks, struct clock_sync_row *sync_out)
{
	struct sockaddr_in *candidates = clocks->address.candidates, answerer;
	const struct ping question = { clocks->address.token, now_ns(clocks), 0 };
	for (size_t i = 0; i < MAX_ADDRESSES && candidates[i].sin_port; i++)
		sendto(clocks->socket_fd, &question, sizeof(question), MSG_DONTWAIT,
		       (struct sockaddr *)&candidates[i], sizeof(*candidates));
	while (now_ns(clocks) - question.sent_ns < ANSWER_MS * NS_PER_MS &&
	       poll(&(struct pollfd){ clocks->socket_fd, POLLIN, 0 }, 1, ANSWER_MS) > 0) {
		struct ping ping;
		socklen_t size_bytes = sizeof(answerer);
		ssize_t got = recvfrom(clocks->socket_fd, &ping, sizeof(ping), MSG_DONTWAIT,
				       (struct sockaddr *)&answerer, &size_bytes);
		int64_t half_ns = (now_ns(clocks) - question.sent_ns + 1) / 2;
		if (got != sizeof(ping) || ping.token != question.token ||
		    ping.sent_ns != question.sent_ns)
			continue;
		candidates[0] = answerer;
		candidates[1].sin_port = 0;
		*sync_out = (struct clock_sync_row){ .time_ns = question.sent_ns + half_ns,
						     .reference_ns = ping.answered_ns,
						     .error_ns = half_ns };
		return true;
	}
	return false;
}

/* The quickest round trip bounds the error best. One far worse than those before is left out. */
static void take_sync(struct clocks *clocks, int64_t *tolerance_ns)
{
	struct clock_sync_row best = { .error_ns = INT64_MAX }, sync;
	for (int i = 0; i < PINGS && ask(clocks, &sync); i++)
		best = sync.error_ns < best.error_ns ? sync : best;
	if (best.error_ns == INT64_MAX)
		return;
	if (*tolerance_ns && best.error_ns > *tolerance_ns) {
		*tolerance_ns *= 2;
		return;
	}
	*tolerance_ns = 4 * best.error_ns;
	pthread_mutex_lock(&clocks->lock);
	err_free(vec_push(&clocks->ready, best));
	pthread_mutex_unlock(&clocks->lock);
}

static bool is_own(struct sockaddr_in address)
{
	AUTO(fd_release) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	address.sin_port = 0;
	return bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

void clocks_drop_own(struct sockaddr_in *candidates, size_t capacity)
{
	size_t kept = 0;
	for (size_t i = 0; i < capacity && candidates[i].sin_port; i++)
		if (!is_own(candidates[i]))
			candidates[kept++] = candidates[i];
	if (kept && kept < capacity)
		candidates[kept].sin_port = 0;
}

static bool read_address(struct clocks *clocks)
{
	AUTO(fd_release) int fd = open_in_folder(clocks, ADDRESS, O_RDONLY);
	return fd >= 0 &&
	       read(fd, &clocks->address, sizeof(clocks->address)) == sizeof(clocks->address);
}

static void follow(struct clocks *clocks)
{
	int request = open_in_folder(clocks, WANTED, O_WRONLY | O_CREAT);
	fd_release(&request);
	int pause_ms = FIRST_PAUSE_MS;
	while (!read_address(clocks))
		if (!pause_on(clocks, &pause_ms))
			return;
	clocks_drop_own(clocks->address.candidates, MAX_ADDRESSES);
	clocks->socket_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int64_t tolerance_ns = 0;
	pause_ms = 10 * FIRST_PAUSE_MS;
	do
		take_sync(clocks, &tolerance_ns);
	while (pause_on(clocks, &pause_ms));
	take_sync(clocks, &tolerance_ns);
}

static void *work(void *argument)
{
	struct clocks *clocks = argument;
	if (clocks->is_first)
		serve(clocks);
	else
		follow(clocks);
	return NULL;
}

static void free_clocks(struct clocks *clocks)
{
	fd_release(&clocks->folder_fd);
	fd_release(&clocks->stop_fd);
	fd_release(&clocks->socket_fd);
	vec_deinit(&clocks->ready);
	mem_free(clocks);
}

struct clocks *clocks_start(const char *folder, const struct run *run)
{
	struct clocks *clocks = mem_alloc(1, sizeof(*clocks));
	if (!clocks)
		return NULL;
	*clocks = (struct clocks){ .folder_fd = io_open(folder, O_RDONLY | O_DIRECTORY),
				   .stop_fd = eventfd(0, EFD_CLOEXEC),
				   .socket_fd = -1,
				   .namespace_offset_ns = run->namespace_offset_ns,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	clocks->is_first = symlinkat(run->host, clocks->folder_fd, FIRST_HOST) == 0;
	bool is_elsewhere =
		readlinkat(clocks->folder_fd, FIRST_HOST, clocks->first_host, HOST_NAME_MAX) > 0 &&
		strcmp(clocks->first_host, run->host) != 0;
	if ((clocks->is_first || is_elsewhere) && clocks->stop_fd >= 0 &&
	    pthread_create(&clocks->thread, NULL, work, clocks) == 0)
		return clocks;
	free_clocks(clocks);
	return NULL;
}

void clocks_write(struct clocks *clocks, struct run *run)
{
	if (!clocks)
		return;
	pthread_mutex_lock(&clocks->lock);
	VEC_FOR(sync, &clocks->ready) {
		struct clock_row first = { .host = writer_text(run->writer, clocks->first_host) };
		first.name = writer_text(run->writer, "monotonic");
		sync->reference = writer_intern(run->writer, TABLE_CLOCKS, &first);
		sync->clock = run_clock(run);
		writer_add(run->writer, TABLE_CLOCK_SYNCS, sync);
		clocks->written++;
	}
	clocks->ready.count = 0;
	pthread_mutex_unlock(&clocks->lock);
}

void clocks_finish(struct clocks *clocks, struct run *run)
{
	if (!clocks)
		return;
	eventfd_write(clocks->stop_fd, 1);
	pthread_join(clocks->thread, NULL);
	clocks_write(clocks, run);
	if (!clocks->is_first && !clocks->written)
		writer_note(
			run->writer, NOTE_NOT_MEASURED, 0, "The offsets between some hosts' clocks",
			"the first host did not answer over UDP, so dates and messages align them",
			"allow UDP between the job's hosts");
	free_clocks(clocks);
}
