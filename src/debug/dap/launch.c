/* From a launch or attach configuration to a session, and its end. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "debug/dap/adapter.h"

/* Editors add members of their own, so unknown ones pass. */
static struct err *check_types(const json_t *configuration)
{
	static const struct {
		const char *key;
		json_type type;
	} members[] = { { "program", JSON_STRING }, { "args", JSON_ARRAY },
			{ "launcher", JSON_ARRAY }, { "cwd", JSON_STRING },
			{ "env", JSON_OBJECT },	    { "stdin", JSON_STRING },
			{ "core", JSON_STRING },    { "gdb", JSON_STRING },
			{ "emulate", JSON_TRUE },   { "stopOnEntry", JSON_TRUE },
			{ "noInit", JSON_TRUE },    { "opencl", JSON_TRUE },
			{ "memory", JSON_STRING },  { "sourceMap", JSON_OBJECT } };
	static const char *const names[] = { [JSON_STRING] = "a string",
					     [JSON_ARRAY] = "an array of strings",
					     [JSON_OBJECT] = "an object of strings",
					     [JSON_TRUE] = "true or false" };
	for (size_t i = 0; i < COUNT_OF(members); i++) {
		json_t *member = json_object_get(configuration, members[i].key), *item = NULL;
		if (!member || json_is_null(member))
			continue;
		bool fits = json_is_false(member) ? members[i].type == JSON_TRUE
						  : members[i].type == json_typeof(member);
		/* Lua has one kind of empty table. */
		fits |= members[i].type == JSON_OBJECT && json_is_array(member) &&
			!json_array_size(member);
		for (size_t at = 0; (item = json_array_get(member, at)); at++)
			fits &= json_is_string(item);
		for (void *at = json_object_iter(member); at;
		     at = json_object_iter_next(member, at))
			fits &= json_typeof(json_object_iter_value(at)) == JSON_STRING;
		if (!fits)
			return err_new(ERR_USAGE, "\"%s\" must be %s", members[i].key,
				       names[members[i].type]);
	}
	return NULL;
}

/* NAME=VALUE for each member of an object, then `others`, which may be NULL, then NULL. */
static char *const *pairs_of(struct adapter *adapter, const char *key, char *const *others)
{
	json_t *object = json_object_get(adapter->configuration, key);
	size_t count = 0;
	while (others && others[count])
		count++;
	char **pairs =
		arena_alloc(&adapter->arena, json_object_size(object) + count + 1, sizeof(*pairs));
	char **next = pairs;
	for (void *at = json_object_iter(object); pairs && at;
	     at = json_object_iter_next(object, at))
		if (!(*next++ = arena_printf(&adapter->arena, "%s=%s", json_object_iter_key(at),
					     json_string_value(json_object_iter_value(at)))))
			return NULL;
	if (pairs && count)
		memcpy(next, others, count * sizeof(*others));
	return pairs;
}

/* Only under --host are the program's own files elsewhere than the editor says. */
static struct err *path_of(struct adapter *adapter, const char *key, const char **path_out)
{
	const char *path = dap_string(adapter->configuration, key);
	if (!path || !*path)
		return NULL;
	path = adapter->options->sends_sources ? dap_path_there(adapter, path) : path;
	*path_out = path ? arena_strdup(&adapter->arena, path) : NULL;
	return *path_out ? NULL : err_no_memory();
}

static struct err *make_command(struct adapter *adapter, struct debug_options *options)
{
	const json_t *launcher = json_object_get(adapter->configuration, "launcher");
	const json_t *arguments = json_object_get(adapter->configuration, "args");
	const char *program = NULL;
	TRY(path_of(adapter, "program", &program));
	const char **words = arena_alloc(&adapter->arena,
					 json_array_size(launcher) + json_array_size(arguments) + 2,
					 sizeof(*words));
	if (!(options->arguments = (char *const *)words))
		return err_no_memory();
	if (!program)
		return options->pid || options->core
			       ? NULL
			       : err_new(ERR_USAGE, adapter->is_attach
							    ? "attaching needs \"pid\" or \"core\""
							    : "launching needs \"program\"");
	for (size_t i = 0; i < json_array_size(launcher); i++)
		*words++ = json_string_value(json_array_get(launcher, i));
	*words++ = program;
	for (size_t i = 0; i < json_array_size(arguments); i++)
		*words++ = json_string_value(json_array_get(arguments, i));
	return NULL;
}

/* An editor's process picker gives a string. */
static struct err *read_pid(const json_t *configuration, int *pid_out)
{
	if (!json_object_get(configuration, "pid"))
		return NULL;
	const char *text = dap_string(configuration, "pid");
	char *end = NULL;
	int64_t pid = text ? strtoll(text, &end, 10) : dap_number(configuration, "pid", 0);
	if (pid < 1 || pid > INT32_MAX || (end && *end))
		return err_new(ERR_USAGE, "\"pid\" must be the number of a process");
	*pid_out = (int)pid;
	return NULL;
}

static struct err *make_options(struct adapter *adapter, struct debug_options *options)
{
	json_t *configuration = adapter->configuration;
	TRY(check_types(configuration));
	adapter->source_maps = pairs_of(adapter, "sourceMap", adapter->options->source_maps);
	*options = (struct debug_options){ .environment = pairs_of(adapter, "env", NULL),
					   .heap_guard = dap_string(configuration, "memory"),
					   .steps_opencl = dap_flag(configuration, "opencl"),
					   .gdb = dap_string(configuration, "gdb"),
					   .skips_init_files = dap_flag(configuration, "noInit"),
					   .emulates = dap_flag(configuration, "emulate"),
					   .library_folder = adapter->options->library_folder };
	if (!options->environment || !adapter->source_maps)
		return err_no_memory();
	if (adapter->is_attach)
		TRY(read_pid(configuration, &options->pid));
	const char *folder = NULL, *input = "/dev/null";
	TRY(path_of(adapter, "core", &options->core));
	TRY(path_of(adapter, "cwd", &folder));
	TRY(path_of(adapter, "stdin", &input));
	if (options->pid && options->core)
		return err_new(ERR_USAGE, "\"pid\" does not go with \"core\"");
	if ((options->emulates || options->heap_guard) && (options->pid || options->core))
		return err_new(ERR_USAGE, "\"emulate\" and \"memory\" need a program to launch");
	const char *guard = options->heap_guard ?: "after";
	if (strcmp(guard, "after") != 0 && strcmp(guard, "before") != 0 &&
	    strcmp(guard, "aligned") != 0)
		return err_new(ERR_USAGE, "\"memory\" must be after, before or aligned");
	TRY(make_command(adapter, options));

	/* Then each relative path means the same to the adapter, the engine and the program. */
	if (fchdir(adapter->folder_fd) < 0 || (folder && chdir(folder) < 0))
		return err_os(errno, "cannot enter %s", folder ? folder : "the adapter's folder");
	if ((adapter->input_fd = io_open(input, O_RDONLY | O_NOCTTY)) < 0)
		return err_os(errno, "cannot open %s", input);
	options->streams[0] = adapter->input_fd;
	options->streams[1] = adapter->streams.out.program_fd;
	options->streams[2] = adapter->streams.errors.program_fd;
	return NULL;
}

static struct err *open_session(struct adapter *adapter)
{
	struct debug_options options;
	TRY(make_options(adapter, &options));
	adapter->has_session = true;
	TRY(session_init(&adapter->session, &options));
	TRY(prompt_init(&adapter->prompt, &adapter->session, stderr));
	adapter->prompt.waits = false;
	adapter->processes = arena_alloc(&adapter->arena, adapter->session.processes.count,
					 sizeof(*adapter->processes));
	if (!adapter->processes)
		return err_no_memory();
	dap_marks_apply(adapter);
	return NULL;
}

void dap_close_session(struct adapter *adapter)
{
	if (adapter->has_session) {
		prompt_deinit(&adapter->prompt);
		session_deinit(&adapter->session);
		dap_streams_flush(&adapter->streams);
	}
	adapter->prompt = (struct prompt){ 0 };
	adapter->session = (struct session){ 0 };
	adapter->has_session = adapter->was_started = false;
	fd_release(&adapter->input_fd);
	adapter->input_fd = -1;
	adapter->spent_handles += adapter->handles.count;
	adapter->console_frame = (struct dap_place){ 0 };
	adapter->own_rank = 0;
	adapter->interrupted = (struct ranks){ 0 };
	vec_deinit(&adapter->threads);
	vec_deinit(&adapter->handles);
	arena_deinit(&adapter->handle_arena);
	VEC_FOR(mark, &adapter->marks)
		mark->number = 0;
}

static struct err *start_if_ready(struct adapter *adapter)
{
	if (!adapter->has_session || !adapter->is_configured || adapter->was_started)
		return NULL;
	const struct debug_options *options = &adapter->session.options;
	bool stops = dap_flag(adapter->configuration, "stopOnEntry") &&
		     !dap_flag(adapter->configuration, "noDebug");
	adapter->was_started = true;
	adapter->awaits_entry = stops || options->pid || options->core;
	struct err *err = options->pid || options->core
				  ? NULL
				  : session_start(&adapter->session, NULL, stops);
	if (err) {
		/* Editors show little of a failed configurationDone. */
		dap_say(adapter, "%s\n", err_message(err));
		dap_close_session(adapter);
		adapter->next_event = "terminated";
	}
	return err;
}

static struct err *load(struct adapter *adapter, json_t *configuration)
{
	if (configuration && configuration != adapter->configuration) {
		json_decref(adapter->configuration);
		adapter->configuration = json_incref(configuration);
	}
	struct err *err = open_session(adapter);
	if (err) {
		dap_close_session(adapter);
		return err;
	}
	return start_if_ready(adapter);
}

static struct err *begin(struct adapter *adapter, json_t *configuration, bool is_attach)
{
	if (adapter->has_session)
		return err_new(ERR_USAGE, "a program is being debugged already");
	adapter->is_attach = is_attach;
	TRY(load(adapter, configuration));
	if (!adapter->is_configured)
		adapter->next_event = "initialized";
	return NULL;
}

DAP_REQUEST(dap_launch)
{
	return begin(adapter, arguments, false);
}

DAP_REQUEST(dap_attach)
{
	return begin(adapter, arguments, true);
}

DAP_REQUEST(dap_configuration_done)
{
	adapter->is_configured = true;
	return start_if_ready(adapter);
}

/* With a new session, so that a program that was built anew is loaded anew. */
DAP_REQUEST(dap_restart)
{
	dap_write_event(&adapter->writer, "continued",
			json_pack("{si sb}", "threadId", 1, "allThreadsContinued", true));
	dap_close_session(adapter);
	struct err *err = load(adapter, json_object_get(arguments, "arguments"));
	if (err)
		adapter->next_event = "terminated";
	return err;
}

static void kill_all(struct adapter *adapter)
{
	struct ranks all = ranks_all(adapter->session.processes.count);
	if (adapter->has_session && adapter->session.options.pid)
		err_free(session_kill(&adapter->session, &all));
}

DAP_REQUEST(dap_terminate)
{
	kill_all(adapter);
	dap_close_session(adapter);
	adapter->next_event = "terminated";
	return NULL;
}

DAP_REQUEST(dap_disconnect)
{
	if (dap_flag(arguments, "terminateDebuggee"))
		kill_all(adapter);
	dap_close_session(adapter);
	adapter->is_done = true;
	return NULL;
}
