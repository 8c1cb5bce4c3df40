#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "cli/comparing.h"
#include "cli/host.h"
#include "present/diff/diff.h"
#include "present/view/view.h"

enum { OPTION_NO_OPEN = OPTION_OWN, OPTION_PORT, OPTION_AGAINST, OPTION_HOST };
enum { COMPARED_ROWS = 100 };

/* If it gives NULL, dlerror() says why. */
static struct err *load_server(__typeof__(http_serve) **serve_out)
{
	AUTO(mem_release) char *folder = NULL;
	TRY(cli_library_folder(&folder));
	AUTO(mem_release) char *path = mem_printf("%s/" HTTP_LIBRARY, folder);
	if (!path)
		return err_no_memory();
	void *library = dlopen(path, RTLD_NOW);
	*serve_out = library ? dlsym(library, "http_serve") : NULL;
	return NULL;
}

/* A `*port` of 0 becomes any free one. */
static struct err *listen_locally(int64_t *port, int *fd)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(*port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size_bytes = sizeof(address);
	*fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(*fd, (struct sockaddr *)&address, size_bytes) < 0 || listen(*fd, SOMAXCONN) < 0 ||
	    getsockname(*fd, (struct sockaddr *)&address, &size_bytes) < 0)
		return err_os(errno, "cannot listen on port %" PRId64, *port);
	*port = ntohs(address.sin_port);
	return NULL;
}

/* Without a display, xdg-open would start a text browser in this terminal. */
static void open_browser(char *url)
{
	char *browser = getenv("BROWSER");
	if (!browser || !*browser) {
		if (!getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
			return;
		browser = "xdg-open";
	}
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	/* In a session of its own, so that Ctrl-C here leaves it open. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	pid_t pid = 0;
	int number = posix_spawnp(&pid, browser, &actions, &attributes,
				  (char *[]){ browser, url, NULL }, environ);
	if (number)
		cli_say("cannot start %s (%s); open the address yourself", browser,
			strerror(number));
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
}

/* What is served. `reading` is NULL for a comparison. */
struct shown {
	struct view *view;
	struct reading *reading;
};

/* The page asks for the tracks once, as it loads. If the file no longer opens, the old view stays.
 */
static struct http_reply answer(void *context, const struct http_request *request, FILE *body)
{
	const struct shown *shown = context;
	if (shown->reading && shown->view->model->is_growing &&
	    strcmp(request->path, "api/tracks") == 0) {
		struct model *old = TAKE(shown->reading->model);
		struct view fresh = { 0 };
		shown->reading->path = old->path;
		AUTO(err_release) struct err *err = reading_open(shown->reading);
		err = err ? err : view_init(&fresh, shown->reading->model);
		view_deinit(err ? &fresh : shown->view);
		model_close(err ? shown->reading->model : old);
		*shown->view = err ? *shown->view : fresh;
		shown->reading->model = shown->view->model;
	}
	return view_answer(shown->view, request, body);
}

static struct err *serve_view(struct shown shown, int64_t port, bool opens_browser)
{
	__typeof__(http_serve) *serve = NULL;
	TRY(load_server(&serve));
	if (!serve)
		return err_new(ERR_NOT_FOUND, "cannot load the server: %s", dlerror());
	uint64_t secret[2];
	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		return err_os(errno, "cannot make a token");
	char token[33], url[80];
	snprintf(token, sizeof(token), "%016" PRIx64 "%016" PRIx64, secret[0], secret[1]);

	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	AUTO(fd_release) int stop_fd = signalfd(-1, &stops, SFD_CLOEXEC);
	if (stop_fd < 0)
		return err_os(errno, "cannot watch for signals");
	AUTO(fd_release) int listening_fd = -1;
	TRY(listen_locally(&port, &listening_fd));

	snprintf(url, sizeof(url), "http://127.0.0.1:%" PRId64 "/%s/", port, token);
	puts(url);
	fflush(stdout);
	cli_say("showing %s until Ctrl-C", shown.view->model->path);
	if (getenv("SSH_CONNECTION"))
		cli_say("to reach it from your own machine: ssh -L %" PRId64 ":127.0.0.1:%" PRId64
			" THIS_HOST",
			port, port);
	if (opens_browser)
		open_browser(url);

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	const struct http_service service = { listening_fd, stop_fd, token,
					      view_is_slow, answer,  &shown };
	listening_fd = -1;
	int number = serve(&service);
	return number ? err_os(number, "cannot start the server") : NULL;
}

static struct err *serve_comparison(const struct reading *options, const char *against,
				    int64_t port, bool opens_browser)
{
	AUTO(comparing_deinit) struct comparing comparing = { 0 };
	TRY(comparing_open(&comparing, options, against, options->path));
	json_auto_t *comparison =
		diff_json(&comparing.diff, &(struct diff_options){ .limit = COMPARED_ROWS });
	if (!comparison)
		return err_no_memory();
	AUTO(view_deinit) struct view before = { 0 };
	AUTO(view_deinit) struct view after = { .against = &before, .comparison = comparison };
	TRY(view_init(&before, comparing.readings[BEFORE].model));
	TRY(view_init(&after, comparing.readings[AFTER].model));
	return serve_view((struct shown){ &after, NULL }, port, opens_browser);
}

static struct err *run_view(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "no-open", no_argument, NULL, OPTION_NO_OPEN },
		{ "port", required_argument, NULL, OPTION_PORT },
		{ "against", required_argument, NULL, OPTION_AGAINST },
		{ "host", required_argument, NULL, OPTION_HOST },
		{ "run", required_argument, NULL, OPTION_RUN },
		{ "source-map", required_argument, NULL, OPTION_SOURCE_MAP },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	AUTO(host_copies_deinit) struct host_copies copies = { 0 };
	AUTO(reading_deinit) struct reading reading = { 0 };
	struct host_option host = { 0 };
	bool opens_browser = true;
	int64_t port = 0;
	const char *against = NULL;
	struct err *err = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;) {
		if (option == OPTION_NO_OPEN)
			opens_browser = false;
		else if (option == OPTION_AGAINST)
			against = optarg;
		else if (option == OPTION_HOST)
			err = host_take_option(&host, optarg);
		else if (option == OPTION_PORT)
			err = cli_parse_number("--port", optarg, 0, UINT16_MAX, &port);
		else
			err = reading_option(&reading, option, optarg);
	}
	TRY(err);
	TRY(reading_operands(&reading, argc, argv, NULL));
	if (host.place)
		TRY(host_fetch(&host, &reading, &against, &copies));
	if (against)
		return serve_comparison(&reading, against, port, opens_browser);
	TRY(reading_open(&reading));
	AUTO(view_deinit) struct view view = { 0 };
	TRY(view_init(&view, reading.model));
	return serve_view((struct shown){ &view, &reading }, port, opens_browser);
}

const struct command command_view = {
	.name = "view",
	.summary = "Shows a recording in the browser: timeline, flame graph, source and kernels",
	.help = "Usage: warpline view [FILE] [--against A] [--no-open] [--port N]\n\n"
		"Serves the recording to this machine alone, prints the address, and runs until "
		"Ctrl-C.\n"
		"FILE defaults to the newest recording in this folder.\n\n"
		"  --against A           compare with the recording A, also in the flame graph\n"
		"  --host HOST[:FOLDER]  fetch the recordings from [USER@]HOST, through ssh\n"
		"  --run N               this run of a repeated recording, not the median one\n"
		"  --no-open             do not start a browser ($BROWSER, else xdg-open)\n"
		"  --port N              listen on this port, not on any free one\n"
		"  --source-map OLD=NEW  read source paths that start with OLD as starting with "
		"NEW\n\n"
		"Example: warpline view --no-open --port 8000\n",
	.run = run_view,
};
