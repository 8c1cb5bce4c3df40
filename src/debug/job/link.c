#include "debug/job/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/socket.h"

enum {
	MAX_ADDRESSES = 16,
	MAX_CALLERS = 512,
	MAX_TEXT_BYTES = 16 << 20,
	/* If no rank has come through the Unix socket by then, they may all be elsewhere. */
	LOCAL_WAIT_S = 3,
	DIAL_S = 3,
	ANSWER_S = 120,
	PATIENCE_S = 60,
};

struct invitation {
	uint64_t secret[4];
	uint64_t name; /* of the Unix socket */
	unsigned port;
	struct in_addr addresses[MAX_ADDRESSES];
	size_t address_count;
};

struct digest {
	uint8_t bytes[SHA256_DIGEST_SIZE];
};

/* The rank's answer to the front end's challenge, with a challenge of its own. */
struct greeting {
	struct link_identity identity;
	struct digest challenge, proof;
};

struct caller {
	int fd;
	struct digest challenge;
	struct greeting greeting;
	size_t received_bytes;
};

struct link_door {
	struct invitation invitation;
	char text[128 + MAX_ADDRESSES * INET_ADDRSTRLEN];
	int local_fd, network_fd; /* the second is bound from the start, but may never listen */
	bool is_listening, has_local_rank;
	int64_t opened_ns;
	struct caller callers[MAX_CALLERS];
	size_t caller_count;
};

/* It covers the address that was dialled, so whoever else has that address cannot relay it. */
static struct digest prove(const struct invitation *invitation, char side, struct in_addr dialled,
			   const struct digest *challenge, const struct greeting *greeting)
{
	struct hmac_sha256_ctx mac;
	struct digest proof;
	hmac_sha256_set_key(&mac, sizeof(invitation->secret), (const void *)invitation->secret);
	hmac_sha256_update(&mac, 1, (const void *)&side);
	hmac_sha256_update(&mac, sizeof(dialled), (const void *)&dialled);
	hmac_sha256_update(&mac, sizeof(*challenge), challenge->bytes);
	hmac_sha256_update(&mac, offsetof(struct greeting, proof), (const void *)greeting);
	hmac_sha256_digest(&mac, sizeof(proof), proof.bytes);
	return proof;
}

static bool randomise(void *bytes, size_t size_bytes)
{
	return getrandom(bytes, size_bytes, 0) == (ssize_t)size_bytes;
}

/* An abstract name, which leaves no file behind. */
static socklen_t name_socket(const struct invitation *invitation, struct sockaddr_un *address_out)
{
	*address_out = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address_out->sun_path + 1, sizeof(address_out->sun_path) - 1,
			"warpline-debug-%" PRIx64, invitation->name);
}

static void set_timeout(int fd, int option, int seconds)
{
	struct timeval time = { .tv_sec = seconds };
	setsockopt(fd, SOL_SOCKET, option, &time, sizeof(time));
}

/* A host that vanishes is noticed within about half a minute. */
static void tune_network_link(int fd)
{
	static const int options[][3] = {
		{ IPPROTO_TCP, TCP_NODELAY, 1 },	  { SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, 10 },	  { IPPROTO_TCP, TCP_KEEPINTVL, 5 },
		{ IPPROTO_TCP, TCP_USER_TIMEOUT, 30000 },
	};
	for (size_t i = 0; i < COUNT_OF(options); i++)
		setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

static void write_invitation(struct link_door *door)
{
	const struct invitation *invitation = &door->invitation;
	const uint64_t *secret = invitation->secret;
	char *at = door->text;
	at += sprintf(at, "%" PRIx64 ",%" PRIx64 ",%" PRIx64 ",%" PRIx64 ",%" PRIx64 ",%x",
		      secret[0], secret[1], secret[2], secret[3], invitation->name,
		      invitation->port);
	struct ifaddrs *list = NULL;
	if (!invitation->port || getifaddrs(&list) != 0)
		return;
	size_t count = 0;
	for (const struct ifaddrs *item = list; item; item = item->ifa_next)
		if (item->ifa_addr && item->ifa_addr->sa_family == AF_INET &&
		    (item->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP &&
		    count++ < MAX_ADDRESSES)
			at += sprintf(at, ",%x",
				      ((struct sockaddr_in *)item->ifa_addr)->sin_addr.s_addr);
	freeifaddrs(list);
}

static bool read_invitation(const char *text, struct invitation *invitation_out)
{
	uint64_t numbers[6 + MAX_ADDRESSES];
	size_t count = 0;
	for (char *end = NULL; *text && count < COUNT_OF(numbers); text = end + (*end == ',')) {
		numbers[count++] = strtoull(text, &end, 16);
		if (end == text)
			return false;
	}
	if (count < 6 || *text)
		return false;
	*invitation_out = (struct invitation){ .name = numbers[4], .port = numbers[5] };
	memcpy(invitation_out->secret, numbers, sizeof(invitation_out->secret));
	for (size_t i = 6; i < count; i++)
		invitation_out->addresses[invitation_out->address_count++].s_addr = numbers[i];
	return true;
}

struct err *link_door_open(struct link_door **door_out)
{
	AUTO(link_door_release) struct link_door *door = mem_alloc(1, sizeof(*door));
	if (!door)
		return err_no_memory();
	door->local_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	door->network_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	door->opened_ns = clock_read_ns(CLOCK_MONOTONIC);
	struct invitation *invitation = &door->invitation;
	if (!randomise(invitation, offsetof(struct invitation, port)))
		return err_os(errno, "cannot make a secret for the job");

	struct sockaddr_un local;
	socklen_t size_bytes = name_socket(invitation, &local);
	if (bind(door->local_fd, (struct sockaddr *)&local, size_bytes) != 0 ||
	    listen(door->local_fd, SOMAXCONN) != 0)
		return err_os(errno, "cannot make a socket for the ranks");

	struct sockaddr_in network = { .sin_family = AF_INET };
	size_bytes = sizeof(network);
	if (bind(door->network_fd, (struct sockaddr *)&network, size_bytes) == 0 &&
	    getsockname(door->network_fd, (struct sockaddr *)&network, &size_bytes) == 0)
		invitation->port = ntohs(network.sin_port);
	write_invitation(door);
	*door_out = TAKE(door);
	return NULL;
}

void link_door_close(struct link_door *door)
{
	if (!door)
		return;
	for (size_t i = 0; i < door->caller_count; i++)
		close(door->callers[i].fd);
	fd_release(&door->local_fd);
	fd_release(&door->network_fd);
	mem_free(door);
}

const char *link_door_invitation(const struct link_door *door)
{
	return door->text;
}

static void listen_to_network(struct link_door *door)
{
	if (!door->is_listening && door->invitation.port && door->network_fd >= 0)
		door->is_listening = listen(door->network_fd, SOMAXCONN) == 0;
}

static int take_caller(struct link_door *door, size_t index)
{
	int fd = door->callers[index].fd;
	door->caller_count--;
	memmove(&door->callers[index], &door->callers[index + 1],
		(door->caller_count - index) * sizeof(*door->callers));
	return fd;
}

static bool is_own_user(int fd)
{
	struct ucred peer;
	socklen_t size_bytes = sizeof(peer);
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) == 0 &&
	       peer.uid == geteuid();
}

/* With too many callers the oldest goes; if it was a rank, it dials again. */
static struct err *challenge_caller(struct link_door *door, int listening_fd)
{
	struct caller caller = { .fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC) };
	if (caller.fd < 0)
		return errno != EMFILE
			       ? NULL
			       : err_os(errno, "each rank needs two descriptors (ulimit -n)");
	if ((listening_fd == door->local_fd && !is_own_user(caller.fd)) ||
	    !randomise(&caller.challenge, sizeof(caller.challenge)) ||
	    !socket_send(caller.fd, &caller.challenge, sizeof(caller.challenge))) {
		close(caller.fd);
		return NULL;
	}
	if (door->caller_count == MAX_CALLERS)
		close(take_caller(door, 0));
	door->callers[door->caller_count++] = caller;
	return NULL;
}

static bool check_greeting(struct link_door *door, const struct caller *caller)
{
	struct sockaddr_in own = { 0 };
	socklen_t size_bytes = sizeof(own);
	getsockname(caller->fd, (struct sockaddr *)&own, &size_bytes);
	bool is_local = own.sin_family != AF_INET;
	struct in_addr dialled = { is_local ? 0 : own.sin_addr.s_addr };
	const struct greeting *greeting = &caller->greeting;
	struct digest proof = prove(&door->invitation, 'R', dialled, &caller->challenge, greeting);
	if (!memeql_sec(&proof, &greeting->proof, sizeof(proof)))
		return false;

	door->has_local_rank |= is_local;
	if (!is_local) {
		tune_network_link(caller->fd);
	} else if (!greeting->identity.is_job_on_one_host) {
		listen_to_network(door);
	} else if (door->network_fd >= 0) {
		close(door->network_fd);
		door->network_fd = -1;
		door->is_listening = false;
	}
	proof = prove(&door->invitation, 'F', dialled, &caller->challenge, greeting);
	return socket_send(caller->fd, &proof, sizeof(proof));
}

/* The caller's descriptor once it has proved itself, else -1. */
static int hear_caller(struct link_door *door, size_t index, struct link_identity *identity_out)
{
	struct caller *caller = &door->callers[index];
	ssize_t got = recv(caller->fd, (char *)&caller->greeting + caller->received_bytes,
			   sizeof(caller->greeting) - caller->received_bytes, MSG_DONTWAIT);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return -1;
	if (got > 0 && (caller->received_bytes += got) < sizeof(caller->greeting))
		return -1;
	if (got > 0 && check_greeting(door, caller)) {
		*identity_out = caller->greeting.identity;
		return take_caller(door, index);
	}
	close(take_caller(door, index));
	return -1;
}

struct err *link_door_admit(struct link_door *door, int timeout_ms,
			    struct link_identity *identity_out, int *fd_out)
{
	if (!door->has_local_rank &&
	    clock_read_ns(CLOCK_MONOTONIC) - door->opened_ns > LOCAL_WAIT_S * NS_PER_S)
		listen_to_network(door);

	enum { DOORS = 2 };
	struct pollfd polled[DOORS + MAX_CALLERS] = {
		{ door->local_fd, POLLIN, 0 },
		{ door->is_listening ? door->network_fd : -1, POLLIN, 0 },
	};
	for (size_t i = 0; i < door->caller_count; i++)
		polled[DOORS + i] = (struct pollfd){ door->callers[i].fd, POLLIN, 0 };
	if (poll(polled, DOORS + door->caller_count, timeout_ms) < 0)
		return err_os(errno, "gave up waiting for the ranks");

	*fd_out = -1;
	for (size_t i = door->caller_count; i-- && *fd_out < 0;)
		if (polled[DOORS + i].revents)
			*fd_out = hear_caller(door, i, identity_out);
	for (size_t i = 0; i < DOORS && *fd_out < 0; i++)
		if (polled[i].revents)
			TRY(challenge_caller(door, polled[i].fd));
	return NULL;
}

enum attempt { ATTEMPT_JOINED, ATTEMPT_UNANSWERED, ATTEMPT_REFUSED };

static enum attempt dial(const struct invitation *invitation, const void *address,
			 socklen_t size_bytes, const struct link_identity *identity, int *fd_out)
{
	const struct sockaddr_in *network = address;
	bool is_local = network->sin_family != AF_INET;
	struct in_addr dialled = { is_local ? 0 : network->sin_addr.s_addr };
	AUTO(fd_release) int fd = socket(network->sin_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	set_timeout(fd, SO_SNDTIMEO, is_local ? ANSWER_S : DIAL_S);
	set_timeout(fd, SO_RCVTIMEO, is_local ? ANSWER_S : PATIENCE_S / 4);
	if (connect(fd, (const struct sockaddr *)address, size_bytes) != 0)
		return ATTEMPT_UNANSWERED;

	struct digest challenge, proof;
	struct greeting greeting = { .identity = *identity };
	if (!randomise(&greeting.challenge, sizeof(greeting.challenge)) ||
	    !socket_receive(fd, &challenge, sizeof(challenge)))
		return ATTEMPT_REFUSED;
	greeting.proof = prove(invitation, 'R', dialled, &challenge, &greeting);
	struct digest expected = prove(invitation, 'F', dialled, &challenge, &greeting);
	if (!socket_send(fd, &greeting, sizeof(greeting)) ||
	    !socket_receive(fd, &proof, sizeof(proof)) ||
	    !memeql_sec(&proof, &expected, sizeof(proof)))
		return ATTEMPT_REFUSED;

	set_timeout(fd, SO_SNDTIMEO, 0);
	set_timeout(fd, SO_RCVTIMEO, 0);
	if (!is_local)
		tune_network_link(fd);
	*fd_out = fd;
	fd = -1;
	return ATTEMPT_JOINED;
}

struct err *link_join(const char *text, const struct link_identity *identity, int *fd_out)
{
	struct invitation invitation;
	if (!read_invitation(text, &invitation))
		return err_new(ERR_MALFORMED, "%s is damaged", LINK_VARIABLE);
	struct sockaddr_un local;
	socklen_t local_bytes = name_socket(&invitation, &local);
	int64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + PATIENCE_S * NS_PER_S;
	enum { MAX_REFUSALS = 5 };
	for (int refusals = 0; clock_read_ns(CLOCK_MONOTONIC) < deadline_ns; usleep(100000)) {
		enum attempt attempt = dial(&invitation, &local, local_bytes, identity, fd_out);
		bool was_refused = attempt == ATTEMPT_REFUSED,
		     is_elsewhere = attempt == ATTEMPT_UNANSWERED;
		for (size_t i = 0;
		     is_elsewhere && attempt != ATTEMPT_JOINED && i < invitation.address_count;
		     i++) {
			struct sockaddr_in network = { AF_INET, htons(invitation.port),
						       .sin_addr = invitation.addresses[i] };
			attempt = dial(&invitation, &network, sizeof(network), identity, fd_out);
			was_refused |= attempt == ATTEMPT_REFUSED;
		}
		if (attempt == ATTEMPT_JOINED)
			return NULL;
		if (was_refused && ++refusals == MAX_REFUSALS)
			return err_new(ERR_ELSEWHERE, "the front end did not accept this rank");
	}
	return err_new(ERR_ELSEWHERE,
		       "cannot reach the front end on its TCP port %u; start Warpline on one of "
		       "the job's own hosts",
		       invitation.port);
}

struct err *link_put_text(int fd, const char *text)
{
	uint32_t size_bytes = strlen(text);
	if (!socket_send(fd, &size_bytes, sizeof(size_bytes)) || !socket_send(fd, text, size_bytes))
		return err_os(errno, "the link broke");
	return NULL;
}

struct err *link_get_text(int fd, struct arena *arena, char **text_out)
{
	uint32_t size_bytes = 0;
	if (!socket_receive(fd, &size_bytes, sizeof(size_bytes)))
		return err_os(errno, "the link broke");
	if (size_bytes > MAX_TEXT_BYTES)
		return err_new(ERR_MALFORMED, "the link carries nonsense");
	char *text = arena_alloc(arena, size_bytes + 1, 1);
	if (!text)
		return err_no_memory();
	if (!socket_receive(fd, text, size_bytes))
		return err_os(errno, "the link broke");
	*text_out = text;
	return NULL;
}
