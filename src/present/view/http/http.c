#include "present/view/http.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_CONNECTIONS = 128, MAX_WORKERS = 3, IDLE_SECONDS = 120, WORKER_NICENESS = 10 };

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* A slow request, from its arrival until its connection is done with it. */
struct job {
	enum { JOB_FREE, JOB_WAITING, JOB_RUNNING, JOB_ENDED } state;
	struct MHD_Connection *connection;
	struct http_request request;
	pid_t worker;
	int reply_fd, body_fd;
	struct http_reply reply; /* a status of 0 if the worker gave none */
};

struct server {
	const struct http_service *service;
	struct job jobs[MAX_CONNECTIONS];
	unsigned workers;
};

static enum MHD_Result send_response(struct MHD_Connection *connection, struct http_reply reply,
				     struct MHD_Response *response)
{
	const char *const headers[][2] = {
		{ "Content-Type", reply.type },
		{ "Content-Security-Policy",
		  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
		  "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" },
		{ "X-Content-Type-Options", "nosniff" },
		{ "Referrer-Policy", "no-referrer" },
		{ "Cross-Origin-Resource-Policy", "same-origin" },
		{ "Cache-Control", "no-store" },
		{ "Allow", "GET, HEAD" },
	};
	if (!response)
		return MHD_NO;
	enum MHD_Result result = MHD_YES;
	for (size_t i = 0; result == MHD_YES && i < COUNT_OF(headers); i++)
		result = MHD_add_response_header(response, headers[i][0], headers[i][1]);
	if (result == MHD_YES)
		result = MHD_queue_response(connection, reply.status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *text)
{
	return send_response(connection, (struct http_reply){ status, PLAIN_TEXT },
			     MHD_create_response_from_buffer(strlen(text), (void *)text,
							     MHD_RESPMEM_PERSISTENT));
}

/* Any port will do, as ssh may forward from another. A rebound DNS name will not. */
static bool is_local_host(const char *host)
{
	static const char *const names[] = { "127.0.0.1", "localhost", "[::1]" };
	for (size_t i = 0; host && i < COUNT_OF(names); i++) {
		size_t length = strlen(names[i]);
		if (strncasecmp(host, names[i], length) != 0)
			continue;
		const char *rest = host + length;
		return !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
	}
	return false;
}

/* What follows "/TOKEN/", or NULL. Takes the same time wherever a guess is wrong. */
static const char *after_token(const char *url, const char *token)
{
	size_t length = strlen(token);
	if (strlen(url) < length + 2 || url[0] != '/' || url[length + 1] != '/')
		return NULL;
	unsigned difference = 0;
	for (size_t i = 0; i < length; i++)
		difference |= (unsigned char)(url[i + 1] ^ token[i]);
	return difference ? NULL : url + length + 2;
}

static const char *find_parameter(const struct http_request *request, const char *name)
{
	return MHD_lookup_connection_value((struct MHD_Connection *)request->source,
					   MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result answer_now(const struct http_service *service,
				  struct MHD_Connection *connection,
				  const struct http_request *request)
{
	char *bytes = NULL;
	size_t size_bytes = 0;
	FILE *body = open_memstream(&bytes, &size_bytes);
	if (!body)
		return MHD_NO;
	struct http_reply reply = service->answer(service->context, request, body);
	struct MHD_Response *response = NULL;
	if (fclose(body) == 0)
		response =
			MHD_create_response_from_buffer(size_bytes, bytes, MHD_RESPMEM_MUST_FREE);
	if (!response)
		free(bytes);
	return send_response(connection, reply, response);
}

static enum MHD_Result answer_from_job(struct job *job)
{
	struct stat status;
	if (!job->reply.status || fstat(job->body_fd, &status) < 0)
		return refuse(job->connection, MHD_HTTP_SERVICE_UNAVAILABLE,
			      "The analysis was stopped, perhaps for lack of memory.\n");
	struct MHD_Response *response = MHD_create_response_from_fd(status.st_size, job->body_fd);
	if (response)
		job->body_fd = -1;
	return send_response(job->connection, job->reply, response);
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state)
{
	(void)version;
	(void)upload;
	struct server *server = context;
	if (*state && *state != server)
		return answer_from_job(*state);
	if (!is_local_host(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
		return refuse(connection, MHD_HTTP_FORBIDDEN,
			      "Ask for this page at localhost or 127.0.0.1.\n");
	const struct http_request request = { after_token(url, server->service->token),
					      find_parameter, connection };
	if (!request.path)
		return refuse(connection, MHD_HTTP_FORBIDDEN,
			      "Open the whole address that `warpline view` printed.\n");
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is served.\n");
	/* An answer to the first call, which only brings the headers, would end the connection. */
	if (!*state || *upload_bytes) {
		*state = server;
		*upload_bytes = 0;
		return MHD_YES;
	}
	if (!server->service->is_slow(&request))
		return answer_now(server->service, connection, &request);

	for (struct job *job = server->jobs; job < server->jobs + MAX_CONNECTIONS; job++) {
		if (job->state != JOB_FREE)
			continue;
		*job = (struct job){ JOB_WAITING, connection, request, 0, -1, -1, { 0, NULL } };
		*state = job;
		MHD_suspend_connection(connection);
		return MHD_YES;
	}
	return MHD_NO;
}

static void forget_request(void *context, struct MHD_Connection *connection, void **state,
			   enum MHD_RequestTerminationCode code)
{
	(void)connection;
	(void)code;
	if (!*state || *state == context)
		return;
	struct job *job = *state;
	if (job->body_fd >= 0)
		close(job->body_fd);
	job->state = JOB_FREE;
}

static void end_job(struct server *server, struct job *job)
{
	if (job->state == JOB_RUNNING) {
		kill(job->worker, SIGKILL);
		waitpid(job->worker, NULL, 0);
		server->workers--;
	}
	if (job->reply_fd >= 0)
		close(job->reply_fd);
	job->state = JOB_ENDED;
	MHD_resume_connection(job->connection);
}

static _Noreturn void work(const struct http_service *service, struct job *job, int reply_fd)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setpriority(PRIO_PROCESS, 0, WORKER_NICENESS);
	FILE *body = fdopen(job->body_fd, "w");
	if (!body)
		_exit(1);
	struct http_reply reply = service->answer(service->context, &job->request, body);
	_exit(fclose(body) != 0 || write(reply_fd, &reply, sizeof(reply)) < 0);
}

static void start_job(struct server *server, struct job *job)
{
	int ends[2];
	job->body_fd = memfd_create("answer", MFD_CLOEXEC);
	if (job->body_fd < 0 || pipe2(ends, O_CLOEXEC) < 0) {
		end_job(server, job);
		return;
	}
	job->reply_fd = ends[0];
	job->worker = fork();
	if (job->worker == 0)
		work(server->service, job, ends[1]);
	close(ends[1]);
	if (job->worker < 0) {
		end_job(server, job);
		return;
	}
	job->state = JOB_RUNNING;
	server->workers++;
}

static bool is_pending(const struct job *job)
{
	return job->state == JOB_WAITING || job->state == JOB_RUNNING;
}

/* Waits for the daemon, a worker, a client that hangs up, or the end. False at the end. */
static bool wait_for_news(struct server *server, struct MHD_Daemon *daemon)
{
	struct pollfd fds[2 + 2 * MAX_CONNECTIONS] = {
		{ server->service->stop_fd, POLLIN, 0 },
		{ MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN, 0 },
	};
	struct job *pending[MAX_CONNECTIONS];
	size_t count = 0;
	for (struct job *job = server->jobs; job < server->jobs + MAX_CONNECTIONS; job++) {
		if (job->state == JOB_WAITING && server->workers < MAX_WORKERS)
			start_job(server, job);
		if (!is_pending(job))
			continue;
		int client_fd =
			MHD_get_connection_info(job->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd;
		fds[2 + 2 * count] = (struct pollfd){ job->reply_fd, POLLIN, 0 };
		fds[3 + 2 * count] = (struct pollfd){ client_fd, POLLRDHUP, 0 };
		pending[count++] = job;
	}
	MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
	if (MHD_get_timeout(daemon, &timeout_ms) != MHD_YES || timeout_ms > 1000)
		timeout_ms = 1000;
	poll(fds, 2 + 2 * count, (int)timeout_ms);

	bool is_over = fds[0].revents != 0;
	for (size_t i = 0; i < count; i++) {
		struct job *job = pending[i];
		bool has_replied = fds[2 + 2 * i].revents != 0;
		if (has_replied &&
		    read(job->reply_fd, &job->reply, sizeof(job->reply)) != sizeof(job->reply))
			job->reply.status = 0;
		if (has_replied || fds[3 + 2 * i].revents || is_over)
			end_job(server, job);
	}
	return !is_over;
}

int http_serve(const struct http_service *service)
{
	struct server server = { .service = service };
	errno = 0;
	struct MHD_Daemon *daemon = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle, &server,
		MHD_OPTION_LISTEN_SOCKET, service->listening_fd, MHD_OPTION_NOTIFY_COMPLETED,
		forget_request, &server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
	if (!daemon)
		return errno ? errno : EINVAL;
	while (wait_for_news(&server, daemon))
		MHD_run(daemon);
	MHD_stop_daemon(daemon);
	return 0;
}
