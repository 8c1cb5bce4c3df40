/* The causes that lie in the code: other files, and other builds of them. */
#include "analysis/diff/parts.h"
#include "base/io.h"
#include "base/str.h"
#include "format/keys.h"

/* A program decides what all other code does, so it is a suspect wherever the time moved. */
#define LEAST_PROGRAM_SHARE 0.3
#define LEAST_SHARE 0.01

/* A file of code that one side ran. */
struct build {
	const struct model *model;
	const struct module_row *module;
	const char *path, *name;
	int64_t id;
	double weight, unoptimized; /* of its own code */
	const char *compiler;	    /* of its hottest body; "" if unknown */
	int64_t compiler_weight;
	bool is_library, is_matched;
};

struct builds {
	struct build *items; /* a vector */
	size_t count, capacity;
};

struct comparer {
	struct diff *diff;
	struct builds sides[SIDES];
	double moved;
	size_t compared, unknown;
	/* Libraries that differ, and in which the time did not move. */
	const char *minor;
	size_t minor_count;
};

static void comparer_deinit(struct comparer *comparer)
{
	vec_deinit(&comparer->sides[BEFORE]);
	vec_deinit(&comparer->sides[AFTER]);
}

static bool is_part_of_measuring(const char *path)
{
	static const char *const starts[] = { "[", "libwarpline", "libcupti", "libnvperf",
					      "vgpreload" };
	return str_starts_any(io_base_name(path), starts, COUNT_OF(starts)) || !*path;
}

static void weigh_body(struct build *build, const struct function_row *body, int64_t weight)
{
	build->weight += (double)weight;
	build->unoptimized += body->flags & FUNCTION_UNOPTIMIZED ? (double)weight : 0;
	if (body->compiler && weight > build->compiler_weight) {
		build->compiler = model_text(build->model, body->compiler);
		build->compiler_weight = weight;
	}
}

static int compare_builds(const void *left, const void *right)
{
	const struct build *a = left, *b = right;
	return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->id, b->id);
}

static struct err *list_builds(struct diff *diff, const struct summary *summary,
			       struct builds *builds)
{
	const struct model *model = summary->model;
	AUTO(map_deinit) struct map positions = { 0 };
	AUTO(map_deinit) struct map bodies = { 0 };
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++) {
		const struct module_row *module = model_module(model, id);
		const char *path = model_text(model, module->path),
			   *name = names_module(diff, model, id);
		if ((module->kind != MODULE_ELF && module->kind != MODULE_UNREAD) ||
		    is_part_of_measuring(path))
			continue;
		if (!name)
			return err_no_memory();
		TRY(vec_push(builds, (struct build){ model, module, path, name, id, .compiler = "",
						     .is_library = names_is_library(path) }));
		TRY(map_put(&positions, id, builds->count));
	}
	/* Inlined code is as well optimised as the body that holds it. A caller counts a little. */
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++)
		TRY(map_add(&bodies,
			    model_places(model, model_stack(model, id)->frame).items->function,
			    summary_weights(summary)->cpu_ns[id] + 1));
	size_t at = 0;
	for (const struct map_entry *entry; (entry = map_next(&bodies, &at));) {
		const struct function_row *body = model_function(model, (int64_t)entry->key);
		size_t position = map_get(&positions, body->module);
		if (position && builds->items)
			weigh_body(&builds->items[position - 1], body, (int64_t)entry->value);
	}
	vec_sort(builds, compare_builds);
	return NULL;
}

static const char *build_id(const struct build *build)
{
	return model_text(build->model, build->module->build_id);
}

static bool is_identified(const struct build *build)
{
	return *build_id(build) || build->module->size_bytes;
}

static bool is_same_build(const struct build *a, const struct build *b)
{
	return is_identified(a) && strcmp(build_id(a), build_id(b)) == 0 &&
	       a->module->size_bytes == b->module->size_bytes &&
	       a->module->modified_ns == b->module->modified_ns;
}

/* The part of the change that is in these two's own code. One may be NULL. */
static double share_of(const struct comparer *comparer, const struct build *a,
		       const struct build *b)
{
	const struct diff_row *before = a ? diff_find(comparer->diff, DIFF_MODULES, a->name) : NULL;
	const struct diff_row *after = b ? diff_find(comparer->diff, DIFF_MODULES, b->name) : NULL;
	double moved =
		fabs((after ? after->contrast.after : 0) - (before ? before->contrast.before : 0));
	return comparer->moved ? moved / fmax(comparer->moved, moved) : 0;
}

static bool was_compiled_by(const struct build *build, const char *compiler)
{
	int64_t text = model_find_text(build->model, compiler);
	for (uint32_t id = 1; text && id <= model_count(build->model, TABLE_FUNCTIONS); id++) {
		const struct function_row *function = model_function(build->model, id);
		if (function->module == build->id && function->compiler == text)
			return true;
	}
	return false;
}

static bool is_debug(const struct build *build)
{
	return build->unoptimized > build->weight / 2;
}

static struct err *compare_making(struct diff *diff, const struct build *a, const struct build *b,
				  double share)
{
	if (!a->weight || !b->weight)
		return NULL;
	if (is_debug(a) != is_debug(b)) {
		enum side side = is_debug(a) ? BEFORE : AFTER;
		const struct build *debug = is_debug(a) ? a : b, *other = is_debug(a) ? b : a;
		if (*other->compiler)
			return diff_cause(
				diff, "debug_build", diff_score(WEIGHT_DEBUG, share), share,
				"%c is a debug build: its %s was compiled with -O0, and %c's is "
				"optimised",
				diff_letter(side), io_base_name(debug->path), diff_letter(!side));
		return diff_cause(diff, "debug_build", diff_score(WEIGHT_DEBUG, share), share,
				  "%c is a debug build: its %s was compiled with -O0; %c's does "
				  "not say how it was",
				  diff_letter(side), io_base_name(debug->path), diff_letter(!side));
	}
	/* The units of one file may have different flags, and another unit may now be the hottest.
	 */
	if (!*a->compiler || !*b->compiler ||
	    (was_compiled_by(a, b->compiler) && was_compiled_by(b, a->compiler)))
		return NULL;
	return compilers_compare(diff, io_base_name(b->path), a->compiler, b->compiler, share);
}

/* The variable that led the loader to the library, or NULL. */
static const char *found_through(const struct build *build)
{
	const char *name = io_base_name(build->path),
		   *directory = model_fact_text(build->model, FACT_DIRECTORY);
	size_t folder_length = name - build->path - (name > build->path),
	       inside = strlen(directory);
	if (strstr(model_fact_text(build->model, FACT_ENVIRONMENT "LD_PRELOAD"), build->name))
		return "LD_PRELOAD";
	for (const char *at = model_fact_text(build->model, FACT_ENVIRONMENT "LD_LIBRARY_PATH");
	     *at; at += *at == ':') {
		const char *entry = at;
		at += strcspn(at, ":");
		size_t skipped = 0;
		if (*entry != '/' && strncmp(build->path, directory, inside) == 0) {
			entry += entry[0] == '.' && entry[1] == '/'
					 ? 2
					 : entry[0] == '.' && entry + 1 == at;
			skipped = inside + (entry < at);
		}
		size_t length = at - entry - (at > entry && at[-1] == '/');
		if (skipped + length == folder_length &&
		    strncmp(build->path + skipped, entry, length) == 0)
			return "LD_LIBRARY_PATH";
	}
	return NULL;
}

static const char *describe(struct diff *diff, const struct build *build)
{
	const char *variable = build->is_library ? found_through(build) : NULL;
	return variable ? diff_text(diff, "%s (found through %s)", build->path, variable)
			: build->path;
}

static struct err *add_minor(struct comparer *comparer, const struct build *build)
{
	comparer->minor = diff_join(comparer->diff, comparer->minor, comparer->minor_count++,
				    io_base_name(build->path));
	return comparer->minor ? NULL : err_no_memory();
}

static struct err *compare_pair(struct comparer *comparer, const struct build *a,
				const struct build *b)
{
	struct diff *diff = comparer->diff;
	bool has_same_path = strcmp(a->path, b->path) == 0;
	if (has_same_path && (!is_identified(a) || !is_identified(b))) {
		comparer->unknown++;
		return NULL;
	}
	double share = share_of(comparer, a, b),
	       suspicion = a->is_library ? share : fmax(share, LEAST_PROGRAM_SHARE);
	if (a->is_library && share < LEAST_SHARE && !found_through(a) && !found_through(b) &&
	    !is_debug(a) && !is_debug(b))
		return add_minor(comparer, b);
	TRY(compare_making(diff, a, b, share));
	const char *kind = a->is_library ? "library" : "executable", *before = describe(diff, a),
		   *after = describe(diff, b);
	double score = diff_score(a->is_library ? WEIGHT_LIBRARY : WEIGHT_PROGRAM, suspicion);
	if (!before || !after)
		return err_no_memory();
	if (!has_same_path)
		return diff_cause(diff, kind, score, share, "Another %s: %s in A, %s in B", kind,
				  before, after);
	if (!*build_id(a) || !*build_id(b))
		return diff_cause(diff, kind, score, share,
				  "Another build of the %s %s, by its size or its date", kind,
				  after);
	return diff_cause(diff, kind, score, share,
			  "Another build of the %s %s: build id %.12s in A, %.12s in B", kind,
			  after, build_id(a), build_id(b));
}

static struct err *compare_lone(struct comparer *comparer, enum side side,
				const struct build *build)
{
	double share =
		share_of(comparer, side == BEFORE ? build : NULL, side == AFTER ? build : NULL);
	if (share < LEAST_SHARE && !(build->is_library && found_through(build)))
		return add_minor(comparer, build);
	const char *text = describe(comparer->diff, build);
	if (!text)
		return err_no_memory();
	return diff_cause(comparer->diff, build->is_library ? "library" : "executable",
			  diff_score(build->is_library ? WEIGHT_LIBRARY : WEIGHT_PROGRAM, share),
			  share, "Only %c %s %s", diff_letter(side),
			  build->is_library ? "loaded the library" : "ran the executable", text);
}

enum match { BY_BUILD, BY_NAME, BY_ROLE, MATCHES };

static bool matches(enum match match, const struct build *a, const struct build *b)
{
	return match == BY_BUILD  ? is_same_build(a, b)
	       : match == BY_NAME ? a->name == b->name
				  : !a->is_library && !b->is_library;
}

static struct err *compare_files(struct comparer *comparer)
{
	for (enum match match = BY_BUILD; match < MATCHES; match++) {
		VEC_FOR(a, &comparer->sides[BEFORE]) {
			VEC_FOR(b, &comparer->sides[AFTER]) {
				/* Copies of one build, at several paths, are all the same code. */
				if ((match != BY_BUILD && (a->is_matched || b->is_matched)) ||
				    !matches(match, a, b))
					continue;
				a->is_matched = b->is_matched = true;
				comparer->compared++;
				if (match != BY_BUILD)
					TRY(compare_pair(comparer, a, b));
			}
		}
	}
	/* Counted and imported recordings name only the files that had some of the time. */
	bool lists_all = model_fact(diff_model(comparer->diff, BEFORE), FACT_LOADED) &&
			 model_fact(diff_model(comparer->diff, AFTER), FACT_LOADED);
	for (enum side side = BEFORE; side < SIDES && comparer->compared; side++)
		VEC_FOR(build, &comparer->sides[side])
			if (!build->is_matched &&
			    (lists_all || (comparer->diff->event && is_identified(build))))
				TRY(compare_lone(comparer, side, build));
	if (!comparer->minor_count)
		return NULL;
	return diff_cause(comparer->diff, "library", diff_score(WEIGHT_LIBRARY, 0), -1,
			  "Files of code that differ or that only one side loaded, with little of "
			  "the change in them: %s",
			  comparer->minor);
}

/* Only its text tells one version of a script from another. */
static bool hides_scripts(const struct model *model)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++)
		if (model_module(model, id)->kind == MODULE_PYTHON)
			return model_fact(model, FACT_NO_SOURCE);
	return false;
}

struct err *builds_compare(struct diff *diff)
{
	AUTO(comparer_deinit)
	struct comparer comparer = { diff, .moved = diff_all_moved(diff, DIFF_MODULES) };
	for (enum side side = BEFORE; side < SIDES; side++)
		TRY(list_builds(diff, diff->sides[side].summary, &comparer.sides[side]));
	/* Of a program that was renamed, the fall under one name and the rise under the other
	 * cancel. */
	comparer.moved = fmin(comparer.moved, diff_all_moved(diff, DIFF_FUNCTIONS));
	TRY(compare_files(&comparer));
	comparer.unknown += hides_scripts(diff_model(diff, BEFORE));
	comparer.unknown += hides_scripts(diff_model(diff, AFTER));
	TRY(compilers_compare_kernels(diff));
	TRY(sources_compare(diff, comparer.moved));
	diff->code = diff->causes.count			      ? CODE_DIFFERENT
		     : comparer.compared && !comparer.unknown ? CODE_IDENTICAL
							      : CODE_UNKNOWN;
	return NULL;
}
