#include "record/trace/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/io.h"
#include "base/ldd.h"
#include "base/mem.h"
#include "base/suggest.h"
#include "symbols/bodies.h"

enum { MAX_PROBES = 4096, MAX_LIST_BYTES = 16 << 20 };

struct paths {
	const char **items; /* a vector */
	size_t count, capacity;
};

struct match {
	uint32_t function;
	struct extent extent;
	struct body_shape shape;
};

/* The search for one pattern. */
struct search {
	struct trace_plan *plan;
	const char *pattern;
	bool has_agent;
	bool has_exceptions; /* in any file that was looked at, the program first */
	struct suggestions suggestions;
	bool is_found;
	VEC(struct match) matches; /* in the file at hand */
};

static void forget_matches(struct search *search)
{
	VEC_FOR(match, &search->matches)
		vec_deinit(&match->shape.returns);
	vec_deinit(&search->matches);
}

/* A C++ or Rust function also answers to its last names, and a template to its bare name. */
static bool is_match(const char *pattern, const char *name)
{
	size_t length = strlen(pattern);
	for (const char *at = name; at; at = strstr(at, "::"), at += at ? 2 : 0) {
		if (at != name && memchr(name, '<', at - name) && !memchr(name, '>', at - name))
			continue;
		if (strncmp(at, pattern, length) == 0 &&
		    (!at[length] || (at[length] == '<' && name[strlen(name) - 1] == '>')))
			return true;
	}
	return strpbrk(pattern, "*?") && fnmatch(pattern, name, 0) == 0;
}

static struct err *find_function(struct trace_plan *plan, const char *name, uint32_t *number_out)
{
	for (*number_out = 0; *number_out < plan->functions.count; ++*number_out)
		if (strcmp(plan->functions.items[*number_out].name, name) == 0)
			return NULL;
	const char *copy = arena_strdup(&plan->arena, name);
	return copy ? vec_push(&plan->functions, (struct trace_function){ copy, false })
		    : err_no_memory();
}

static struct err *take_body(void *context, const char *name, struct extent extent)
{
	struct search *search = context;
	struct suggestions *suggestions = &search->suggestions;
	if (!is_match(search->pattern, name)) {
		suggestions_offer(suggestions, name);
		for (size_t i = 0; i < suggestions->count; i++)
			if (suggestions->names[i] == name &&
			    !(suggestions->names[i] = arena_strdup(&search->plan->arena, name)))
				return err_no_memory();
		return NULL;
	}
	VEC_FOR(match, &search->matches)
		if (match->extent.start == extent.start)
			return NULL;
	if (search->plan->bodies.count + search->matches.count >= TRACE_MAX_BODIES)
		return err_new(ERR_USAGE, "--trace takes at most %d functions, and %s names more",
			       TRACE_MAX_BODIES, search->pattern);
	struct match match = { .extent = extent };
	TRY(find_function(search->plan, name, &match.function));
	return vec_push(&search->matches, match);
}

static struct err *add_probe(struct trace_plan *plan, struct trace_probe probe)
{
	VEC_FOR(other, &plan->probes)
		if (other->kind == probe.kind && other->file == probe.file &&
		    other->file_offset == probe.file_offset)
			return NULL;
	if (plan->probes.count == MAX_PROBES)
		return err_new(ERR_USAGE, "those functions need more than %d uprobes; name fewer",
			       MAX_PROBES);
	return vec_push(&plan->probes, probe);
}

/*
 * The kernel's return probe swaps the return address, and an exception that meets that ends the
 * program. So return instructions are probed, unless the function may also leave by other ways.
 */
static struct err *add_probes(struct search *search, struct symbols *symbols,
			      const struct match *match, struct trace_body *body)
{
	struct trace_plan *plan = search->plan;
	uint64_t entry = bodies_file_offset(symbols, body->vaddr);
	TRY(add_probe(plan, (struct trace_probe){ PROBE_ENTER, body->file, entry }));
	if (match->shape.escapes && !search->has_exceptions)
		return add_probe(plan, (struct trace_probe){ PROBE_RETURN, body->file, entry });
	VEC_FOR(address, &match->shape.returns) {
		body->is_empty |= *address == body->vaddr;
		if (*address != body->vaddr)
			TRY(add_probe(plan, (struct trace_probe){
						    PROBE_LEAVE, body->file,
						    bodies_file_offset(symbols, *address) }));
	}
	return NULL;
}

static struct err *add_matches(struct search *search, struct symbols *symbols, uint32_t file)
{
	struct trace_plan *plan = search->plan;
	VEC_FOR(match, &search->matches) {
		struct trace_function *function = &plan->functions.items[match->function];
		TRY(bodies_examine(symbols, match->extent, &match->shape));
		function->is_instrumented |= match->shape.is_instrumented && search->has_agent;
		if (match->shape.is_chooser)
			return err_new(ERR_UNSUPPORTED,
				       "%s only chooses code for this CPU; trace that code, by the "
				       "name that a report shows",
				       function->name);
	}
	VEC_FOR(match, &search->matches) {
		struct trace_body body = { match->function, file, match->extent.start, false };
		bool is_known = false;
		VEC_FOR(other, &plan->bodies)
			is_known |= other->file == file && other->vaddr == body.vaddr;
		if (is_known)
			continue;
		if (!plan->functions.items[body.function].is_instrumented)
			TRY(add_probes(search, symbols, match, &body));
		TRY(vec_push(&plan->bodies, body));
	}
	return NULL;
}

/* Takes over `*fd` if the plan does not have that file yet. */
static struct err *find_file(struct trace_plan *plan, int *fd, uint32_t *number_out)
{
	struct stat status, other;
	if (fstat(*fd, &status) < 0)
		return err_os(errno, "cannot read it");
	for (*number_out = 0; *number_out < plan->files.count; ++*number_out)
		if (fstat(plan->files.items[*number_out].fd, &other) == 0 &&
		    other.st_ino == status.st_ino && other.st_dev == status.st_dev)
			return NULL;
	TRY(vec_push(&plan->files, (struct trace_file){ *fd, status.st_ino }));
	*fd = -1;
	return NULL;
}

static void symbols_release(struct symbols **symbols)
{
	symbols_close(*symbols);
}

/* A file that is no ELF file, such as a script, holds nothing. */
static struct err *search_file(struct search *search, const char *path)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return err_os(errno, "cannot open %s", path);
	AUTO(symbols_release) struct symbols *symbols = NULL;
	AUTO(err_release)
	struct err *err =
		symbols_open(fd, &(struct debug_search){ .path = path, .root = "" }, &symbols);
	if (err)
		return err_code(err) == ERR_NO_MEMORY ? TAKE(err) : NULL;
	search->has_exceptions |= bodies_has_exceptions(symbols);
	forget_matches(search);
	TRY(bodies_each(symbols, take_body, search));
	if (!search->matches.count)
		return NULL;
	if (bodies_is_go(symbols))
		return err_new(
			ERR_UNSUPPORTED,
			"--trace cannot follow Go, whose stacks move; use its runtime/trace");
	search->is_found = true;
	uint32_t file = 0;
	TRY(find_file(search->plan, &fd, &file));
	return add_matches(search, symbols, file);
}

/* Adds the path in each line of `text` that has `mark`; it starts at the line's first slash. */
static struct err *add_paths(struct trace_plan *plan, char *text, const char *mark,
			     const char *root, struct paths *paths)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		char *path = strchr(line, '/'), *end = path ? strstr(path, " (0x") : NULL;
		if (!path || !strstr(line, mark))
			continue;
		if (end)
			*end = 0;
		const char *copy = arena_printf(&plan->arena, "%s%s", root, path);
		if (!copy)
			return err_no_memory();
		if (access(copy, R_OK) == 0)
			TRY(vec_push(paths, copy));
	}
	return NULL;
}

/* Without ldd, the program alone is searched. */
static struct err *add_libraries(struct trace_plan *plan, const char *program, struct paths *paths)
{
	AUTO(vec_deinit) struct bytes list = { 0 };
	AUTO(err_release) struct err *err = ldd_list(&program, 1, &list);
	if (err)
		return err_errno(err) == ENOENT || err_errno(err) == EACCES ? NULL : TAKE(err);
	return add_paths(plan, (char *)list.items, " => /", "", paths);
}

static struct err *add_mapped(struct trace_plan *plan, int pid, struct paths *paths)
{
	char path[32], root[32];
	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	AUTO(vec_deinit) struct bytes maps = { 0 };
	TRY(io_load(path, MAX_LIST_BYTES, &maps));
	return add_paths(plan, (char *)maps.items, " r-xp ", root, paths);
}

struct err *trace_plan_add(struct trace_plan *plan, const char *text, const char *program,
			   const struct attach_target *target)
{
	AUTO(mem_release) char *pattern = mem_strdup(text);
	if (!pattern)
		return err_no_memory();
	char *file = strchr(pattern, '@');
	if (file)
		*file++ = 0;
	if (!*pattern || (file && !*file))
		return err_new(ERR_USAGE, "--trace takes FUNCTION or FUNCTION@FILE, not \"%s\"",
			       text);
	/* What loads a named file is not known, so it may throw. */
	AUTO(forget_matches)
	struct search search = { plan, pattern, program != NULL, file != NULL,
				 .suggestions.typed = pattern };
	AUTO(vec_deinit) struct paths paths = { 0 };
	if (file || program)
		TRY(search_file(&search, file ? file : program));
	for (size_t i = 0; !file && i < target->pid_count; i++) {
		const char *path = arena_printf(&plan->arena, "/proc/%d/exe", target->pids[i]);
		TRY(path ? search_file(&search, path) : err_no_memory());
		TRY(add_mapped(plan, target->pids[i], &paths));
	}
	if (!file && program && !search.is_found)
		TRY(add_libraries(plan, program, &paths));
	for (size_t i = 0; i < paths.count && !search.is_found; i++)
		TRY(search_file(&search, paths.items[i]));
	if (search.is_found)
		return NULL;
	return err_new(ERR_NOT_FOUND,
		       "%s%s no function \"%s\"%s (it may be inlined or stripped; FUNCTION@FILE "
		       "looks in another file)",
		       file	 ? file
		       : program ? program
				 : "the process",
		       file ? " has" : " and its libraries have", pattern,
		       suggestions_text(&search.suggestions));
}

void trace_plan_share(const struct trace_plan *plan, struct ring_trace *trace_out)
{
	VEC_FOR(body, &plan->bodies) {
		if (!plan->functions.items[body->function].is_instrumented)
			continue;
		unsigned bit = body->vaddr % TRACE_FILTER_BITS, at = trace_out->count++;
		trace_out->filter[bit / 64] |= UINT64_C(1) << bit % 64;
		trace_out->bodies[at].inode = plan->files.items[body->file].inode;
		trace_out->bodies[at].vaddr = body->vaddr;
		trace_out->bodies[at].function = body->function;
	}
}

void trace_plan_deinit(struct trace_plan *plan)
{
	VEC_FOR(file, &plan->files)
		close(file->fd);
	vec_deinit(&plan->functions);
	vec_deinit(&plan->files);
	vec_deinit(&plan->bodies);
	vec_deinit(&plan->probes);
	arena_deinit(&plan->arena);
}
