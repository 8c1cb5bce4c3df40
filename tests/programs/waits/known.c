/* Waits in every way, and prints how long each took by its own clock: "function nanoseconds". */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "timed.h"

enum { HOLD_MS = 60 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t ready, semaphore;
static int is_set;

/* So that a loaded machine cannot make the other side late. */
static void outlast(pid_t pid, pid_t tid)
{
	char path[64], state = 0;
	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, tid);
	while (state != 'S') {
		usleep(2000);
		FILE *file = fopen(path, "r");
		CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
		fclose(file);
	}
	usleep(HOLD_MS * 1000);
}

static void outlast_main(void)
{
	outlast(getpid(), getpid());
}

/* Its release is a tail call, so no stack at that moment has this function. */
KEPT void hold_mutex(void)
{
	pthread_mutex_lock(&mutex); /* HOLDER */
	sem_post(&ready);
	outlast_main();
	usleep(2 * HOLD_MS * 1000); /* so that a table of the longest waits has this one */
	pthread_mutex_unlock(&mutex);
}

KEPT void hold_rwlock(void)
{
	pthread_rwlock_wrlock(&rwlock);
	sem_post(&ready);
	outlast_main();
	CHECK(pthread_rwlock_unlock(&rwlock) == 0);
}

KEPT void set_condition(void)
{
	outlast_main();
	pthread_mutex_lock(&mutex);
	is_set = 1;
	pthread_mutex_unlock(&mutex);
	CHECK(pthread_cond_signal(&condition) == 0);
}

KEPT void post_semaphore(void)
{
	outlast_main();
	CHECK(sem_post(&semaphore) == 0);
}

KEPT void arrive_late(void)
{
	outlast_main();
	CHECK(pthread_barrier_wait(&barrier) <= 0);
}

static void *run(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

static pthread_t start(void (*function)(void))
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, run, function) == 0);
	return thread;
}

KEPT void await_ready(void)
{
	CHECK(sem_wait(&ready) == 0);
}

KEPT void finish(pthread_t thread)
{
	CHECK(pthread_join(thread, NULL) == 0);
}

KEPT void on_mutex(void)
{
	pthread_t thread = start(hold_mutex);
	await_ready();
	TIMED(pthread_mutex_lock(&mutex)); /* WAITER */
	pthread_mutex_unlock(&mutex);
	finish(thread);
}

KEPT void on_rwlock(void)
{
	pthread_t thread = start(hold_rwlock);
	await_ready();
	TIMED(pthread_rwlock_rdlock(&rwlock));
	pthread_rwlock_unlock(&rwlock);
	finish(thread);
}

KEPT void on_condition(void)
{
	pthread_mutex_lock(&mutex);
	pthread_t thread = start(set_condition);
	TIMED(while (!is_set) pthread_cond_wait(&condition, &mutex));
	pthread_mutex_unlock(&mutex);
	finish(thread);
}

KEPT void on_semaphore(void)
{
	pthread_t thread = start(post_semaphore);
	TIMED(sem_wait(&semaphore));
	finish(thread);
}

KEPT void on_barrier(void)
{
	pthread_t thread = start(arrive_late);
	TIMED(pthread_barrier_wait(&barrier));
	finish(thread);
}

KEPT void on_join(void)
{
	pthread_t thread = start(outlast_main);
	TIMED(pthread_join(thread, NULL));
}

KEPT void on_sleep(void)
{
	TIMED(nanosleep(&(struct timespec){ .tv_nsec = 100000000 }, NULL));
}

KEPT void reap(pid_t child)
{
	CHECK(waitpid(child, NULL, 0) == child);
}

KEPT pid_t write_late(int fd)
{
	pid_t child = fork();
	if (child)
		return child;
	outlast(getppid(), getppid());
	CHECK(write(fd, "x\n", 2) == 2);
	usleep(20000);
	_exit(0);
}

KEPT void on_pipe(void)
{
	int fds[2];
	char text[4];
	CHECK(pipe(fds) == 0);
	pid_t child = write_late(fds[1]);
	TIMED(CHECK(read(fds[0], text, sizeof(text)) == 2));
	reap(child);
}

KEPT void on_stream(void)
{
	int fds[2];
	char text[4];
	CHECK(pipe(fds) == 0);
	FILE *stream = fdopen(fds[0], "r");
	pid_t child = write_late(fds[1]);
	TIMED(CHECK(fgets(text, sizeof(text), stream)));
	reap(child);
}

KEPT void on_poll(void)
{
	int fds[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
	pid_t child = write_late(fds[1]);
	TIMED(poll(&(struct pollfd){ fds[0], POLLIN, 0 }, 1, -1));
	reap(child);
}

KEPT void on_select(void)
{
	int fds[2];
	CHECK(pipe(fds) == 0);
	fd_set set;
	FD_ZERO(&set);
	FD_SET(fds[0], &set);
	pid_t child = write_late(fds[1]);
	TIMED(select(fds[0] + 1, &set, NULL, NULL, NULL));
	reap(child);
}

/* Makes both ends of a connection to a listener of its own. */
static void connect_pair(void *address, socklen_t size, int *fds)
{
	int family = ((struct sockaddr *)address)->sa_family,
	    listener = socket(family, SOCK_STREAM, 0);
	CHECK(bind(listener, address, size) == 0 && listen(listener, 1) == 0);
	CHECK(getsockname(listener, address, &size) == 0);
	fds[1] = socket(family, SOCK_STREAM, 0);
	CHECK(connect(fds[1], address, size) == 0);
	fds[0] = accept(listener, NULL, NULL);
}

KEPT void on_epoll(void)
{
	int fds[2], set = epoll_create1(0);
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	connect_pair(&address, sizeof(address), fds);
	struct epoll_event event = { EPOLLIN, .data.ptr = &address };
	CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fds[0], &event) == 0);
	pid_t child = write_late(fds[1]);
	TIMED(epoll_wait(set, &event, 1, -1));
	reap(child);
}

KEPT void on_local_socket(void)
{
	int fds[2];
	char text[4];
	struct sockaddr_un address = { AF_UNIX, "known.socket" };
	unlink(address.sun_path);
	connect_pair(&address, sizeof(address), fds);
	pid_t child = write_late(fds[1]);
	TIMED(recv(fds[0], text, sizeof(text), 0));
	reap(child);
}

KEPT void connect_late(const struct sockaddr_un *address)
{
	outlast(getppid(), getppid());
	CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (const void *)address, sizeof(*address)) ==
	      0);
}

KEPT void on_accept(void)
{
	struct sockaddr_un address = { AF_UNIX, "known.listener" };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	unlink(address.sun_path);
	CHECK(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
	pid_t child = fork();
	if (!child) {
		connect_late(&address);
		_exit(0);
	}
	TIMED(accept(listener, NULL, NULL));
	reap(child);
}

KEPT void on_child(void)
{
	pid_t child = fork();
	if (!child) {
		outlast(getppid(), getppid());
		_exit(0);
	}
	TIMED(waitpid(child, NULL, 0));
}

struct shared {
	pthread_mutex_t mutex;
	sem_t ready;
};

KEPT void hold_shared(struct shared *shared)
{
	pthread_mutex_lock(&shared->mutex);
	sem_post(&shared->ready);
	outlast(getppid(), getppid());
	CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
}

KEPT void await_shared(struct shared *shared)
{
	CHECK(sem_wait(&shared->ready) == 0);
}

/* The two processes have the lock at different addresses. */
KEPT void on_shared_mutex(void)
{
	int fd = memfd_create("shared", 0), both = PROT_READ | PROT_WRITE;
	CHECK(ftruncate(fd, sizeof(struct shared)) == 0);
	struct shared *shared = mmap(NULL, sizeof(*shared), both, MAP_SHARED, fd, 0);
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&shared->mutex, &attributes);
	sem_init(&shared->ready, 1, 0);
	pid_t child = fork();
	if (!child) {
		hold_shared(mmap(NULL, sizeof(*shared), both, MAP_SHARED, fd, 0));
		_exit(0);
	}
	await_shared(shared);
	TIMED(pthread_mutex_lock(&shared->mutex));
	reap(child);
}

int main(void)
{
	sem_init(&ready, 0, 0);
	sem_init(&semaphore, 0, 0);
	pthread_barrier_init(&barrier, NULL, 2);
	void (*const scenes[])(void) = {
		on_mutex,	 on_rwlock, on_condition, on_semaphore,	  on_barrier, on_join,
		on_sleep,	 on_pipe,   on_stream,	  on_poll,	  on_select,  on_epoll,
		on_local_socket, on_accept, on_child,	  on_shared_mutex
	};
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
		scenes[i]();
	return 0;
}
