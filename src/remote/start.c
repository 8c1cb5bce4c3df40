/*
 * The talk with /bin/sh on the other host. A shell may read ahead, so nothing is sent until it has
 * answered what came before, and each request is one compound command.
 */
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "remote/bundle.h"
#include "remote/near.h"

#define MARK "warpline: "
#define REMEDY                                                                                     \
	"install Warpline there, and set WARPLINE_REMOTE here to the path of its bin/warpline"

struct start {
	struct remote *remote;
	const struct remote_options *options;
	struct bundle bundle;
	struct arena arena;
};

static void start_deinit(struct start *start)
{
	bundle_deinit(&start->bundle);
	arena_deinit(&start->arena);
}

PRINTF_LIKE(2) static struct err *tell(struct start *start, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&start->arena, format, arguments);
	va_end(arguments);
	return text ? link_send_raw(&start->remote->link, text, strlen(text)) : err_no_memory();
}

static struct err *tell_quoted(struct start *start, const char *word)
{
	TRY(tell(start, "'"));
	for (; *word; word++)
		TRY(*word == '\'' ? tell(start, "'\\''") : tell(start, "%c", *word));
	return tell(start, "'");
}

/* Other lines are the login scripts' chatter. */
static struct err *hear(struct start *start, const char **answer_out)
{
	for (;;) {
		for (const char *line; (line = link_next_line(&start->remote->link));) {
			if (strncmp(line, MARK, strlen(MARK)) != 0)
				continue;
			*answer_out = arena_strdup(&start->arena, line + strlen(MARK));
			return *answer_out ? NULL : err_no_memory();
		}
		TRY(near_wait(start->remote));
	}
}

/* Each piece is cut from one pack, so the whole copy takes two round trips. */
static struct err *copy(struct start *start)
{
	const struct bundle *bundle = &start->bundle;
	start->options->say("copying Warpline to %s (%zu MB)", start->remote->host,
			    bundle->content.count / 1000000 + 1);
	TRY(tell(
		start,
		"{ t=$d.$$; say send; e=$(exec 2>&1; umask 077; mkdir -p \"$t\"; "
		"head -c %zu | { cat >\"$t/pack\" || cat >/dev/null; } || exit; cd \"$t\" || exit\n"
		"[ $(wc -c <pack) = %zu ] || exit\n"
		"put() { mkdir -p \"${3%%/*}\" && tail -c +$1 pack | head -c $2 >\"$3\" && "
		"chmod +x \"$3\" || exit; }\n",
		bundle->content.count, bundle->content.count));
	size_t offset = 1;
	VEC_FOR(file, &bundle->files) {
		TRY(tell(start, "put %zu %zu ", offset, file->size_bytes));
		TRY(tell_quoted(start, file->name));
		TRY(tell(start, "\n"));
		offset += file->size_bytes;
	}
	/* Another session may have got there first. */
	TRY(tell(start, "rm pack; mv -T \"$t\" \"$d\" || [ -f \"$w\" ]\n"
			") && e=copied; rm -rf \"$t\"; say \"$e\"; }\n"));
	const char *answer = "";
	TRY(hear(start, &answer));
	TRY(link_send_raw(&start->remote->link, bundle->content.items, bundle->content.count));
	TRY(hear(start, &answer));
	if (strcmp(answer, "copied") == 0)
		return NULL;
	return err_new(ERR_OS,
		       "cannot copy Warpline to the cache on %s (%s); make room, or " REMEDY,
		       start->remote->host, answer);
}

/* Sets the shell's `w` to a copy of this Warpline. */
static struct err *provide(struct start *start, const char *system)
{
	struct utsname here = { 0 };
	uname(&here);
	const char *own = arena_printf(&start->arena, "%s %s", here.sysname, here.machine);
	if (!own)
		return err_no_memory();
	if (strncmp(system, "Linux ", strlen("Linux ")) != 0)
		return err_new(ERR_UNSUPPORTED, "%s runs %s, and Warpline needs Linux",
			       start->remote->host, system);
	if (strcmp(system, own) != 0)
		return err_new(ERR_UNSUPPORTED, "%s is %s, but this Warpline is for %s; " REMEDY,
			       start->remote->host, system, own);
	TRY(bundle_gather(&start->bundle, start->options->library_folder));
	TRY(tell(start,
		 "{ d=${XDG_CACHE_HOME:-$HOME/.cache}/warpline/copies/%s; w=$d/bin/warpline\n"
		 "if [ -f \"$w\" ]; then say present; else say absent; fi; }\n",
		 start->bundle.digest));
	const char *answer = "";
	TRY(hear(start, &answer));
	return strcmp(answer, "present") == 0 ? NULL : copy(start);
}

static struct err *refuse(const struct start *start, bool is_own, const char *answer)
{
	const char *host = start->remote->host;
	if (!is_own)
		return err_new(ERR_UNSUPPORTED,
			       "the program that WARPLINE_REMOTE names on %s is not this version "
			       "of Warpline (%s)",
			       host, answer);
	const char *version = strstr(answer, "GLIBC_");
	if (!version)
		return err_new(ERR_UNSUPPORTED, "this Warpline does not run on %s (%s); " REMEDY,
			       host, answer);
	version += strlen("GLIBC_");
	return err_new(ERR_UNSUPPORTED,
		       "this Warpline needs glibc %.*s, and %s has an older one; use the tarball "
		       "here, or " REMEDY,
		       (int)strspn(version, "0123456789."), version, host);
}

struct err *near_start_server(struct remote *remote, const struct remote_options *options)
{
	AUTO(start_deinit) struct start start = { remote, options, { .digest = "" }, { 0 } };
	TRY(tell(&start,
		 "{ say() { printf '\\n" MARK "%%s\\n' \"$1\"; }; say \"$(uname -sm)\"; }\n"));
	const char *answer = "";
	struct err *err = hear(&start, &answer);
	if (err && remote->link.is_ended) {
		err_free(err);
		return err_new(ERR_OS, "cannot start a shell on %s; does `ssh %s` work?",
			       remote->host, remote->host);
	}
	TRY(err);
	/* Until now the user may have been typing a password. */
	remote->link.patience_ns = options->patience_s * NS_PER_S;

	const char *installed = getenv("WARPLINE_REMOTE");
	bool is_own = !installed || !*installed;
	if (is_own) {
		TRY(provide(&start, answer));
	} else {
		bool is_in_home = strncmp(installed, "~/", 2) == 0;
		TRY(tell(&start, "w=%s", is_in_home ? "$HOME" : ""));
		TRY(tell_quoted(&start, installed + is_in_home));
		TRY(tell(&start, "\n"));
	}
	TRY(tell(&start, "if e=$(\"$w\" " REMOTE_SERVE_OPTION " 2>&1 </dev/null)\n"
			 "[ \"$e\" = '" LINK_GREETING "' ]\n"
			 "then exec \"$w\" " REMOTE_SERVE_OPTION "; else say \"$e\"; fi\n"));
	TRY(hear(&start, &answer));
	if (strcmp(answer, &LINK_GREETING[strlen(MARK)]) != 0)
		return refuse(&start, is_own, answer);
	remote->link.beats = true;
	return NULL;
}
