#include "debug/parallel/tree.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "present/json.h"

enum { MAX_INDENT_BYTES = 400, STEP_BYTES = 8 };
enum { MAX_VALUE_COLUMNS = 160, MAX_LOCALS = 40, MAX_GROUPS = 4 };

static bool are_same(const char *left, const char *right)
{
	return strcmp(left ? left : "", right ? right : "") == 0;
}

static bool is_same_place(const struct debug_frame *a, const struct debug_frame *b)
{
	return a->line == b->line && are_same(a->function, b->function) &&
	       are_same(a->file, b->file) && (a->function || are_same(a->module, b->module));
}

static struct tree_node *descend(struct tree *tree, struct tree_node *parent,
				 const struct debug_frame *frame, unsigned repeats, size_t rank,
				 const struct seen_thread *thread)
{
	struct tree_node **link = &parent->first_child;
	while (*link && !(is_same_place(&(*link)->frame, frame) && (*link)->repeats == repeats &&
			  (*link)->is_on_gpu == thread->focus.is_set))
		link = &(*link)->next;
	if (!*link) {
		if (!(*link = arena_alloc(&tree->arena, 1, sizeof(**link))))
			return NULL;
		**link = (struct tree_node){ *frame, .thread = thread, .repeats = repeats,
					     .is_on_gpu = thread->focus.is_set };
	}
	ranks_add(&(*link)->ranks, rank);
	(*link)->thread_count++;
	return *link;
}

static const char *read_source(struct arena *arena, const struct debug_frame *frame)
{
	struct stat status;
	if (stat(frame->path, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;
	AUTO(file_release) FILE *file = fopen(frame->path, "re");
	AUTO(mem_release) char *line = NULL;
	size_t capacity = 0;
	ssize_t length = -1;
	for (unsigned number = 0; file && number < frame->line; number++)
		if ((length = getline(&line, &capacity, file)) < 0)
			return NULL;
	while (length > 0 && isspace((unsigned char)line[length - 1]))
		line[--length] = 0;
	return length > 0 ? text_untabbed(arena, line + strspn(line, " \t")) : NULL;
}

static bool has_rank(const struct spread *spread, size_t rank)
{
	VEC_FOR(group, &spread->groups)
		if (ranks_has(&group->ranks, rank))
			return true;
	return false;
}

static struct err *add_locals(struct tree_node *node, const struct debug_values *values,
			      size_t rank)
{
	for (const struct debug_value *value = values->items; value < values->items + values->count;
	     value++) {
		size_t at = 0;
		while (at < node->locals.count &&
		       !are_same(node->locals.items[at].name, value->name))
			at++;
		if (at == node->locals.count)
			TRY(vec_push(&node->locals, (struct tree_local){ .name = value->name }));
		struct spread *spread = &node->locals.items[at].values;
		if (!has_rank(spread, rank))
			TRY(spread_add(spread, rank, value->text ? value->text : "?"));
	}
	return NULL;
}

/* A library's function, without the line and the aliases that differ from system to system. */
static struct debug_frame plain(const struct debug_frame *frame)
{
	static const char *const prefixes[] = { "__GI_", "__libc_", "_" };
	const char *name = frame->function;
	for (size_t i = 0; name && i < COUNT_OF(prefixes); i++)
		while (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0 &&
		       name[strlen(prefixes[i])])
			name += strlen(prefixes[i]);
	if (name && str_starts(name, "PMPI_"))
		name++;
	return (struct debug_frame){ .function = name, .module = name ? NULL : frame->module };
}

/* The position of the frame in which a stack leaves the program's own code, or MPI begins. */
static size_t innermost_shown(const struct debug_frames *frames)
{
	size_t own = frames_first_own(frames);
	if (own < frames->count)
		return own;
	for (size_t i = frames->count; i--;)
		if (frame_is_probe(&frames->items[i]) ||
		    strncmp(plain(&frames->items[i]).function ?: "", "MPI_", 4) == 0)
			return MIN(i + 1, frames->count - 1);
	return 0;
}

/* False if the stack ends at `inner`. */
static bool find_leaf(const struct seen_thread *thread, size_t inner, struct debug_frame *leaf_out)
{
	if (inner && thread->mpi_function && !thread->is_polling) {
		*leaf_out = (struct debug_frame){ .function = thread->mpi_function };
		return true;
	}
	if (inner && thread->lock.kind == LOCK_JOIN) {
		*leaf_out = (struct debug_frame){ .function = "pthread_join" };
		return true;
	}
	while (inner && frame_is_probe(&thread->frames.items[inner - 1]))
		inner--;
	if (inner)
		*leaf_out = plain(&thread->frames.items[inner - 1]);
	return inner;
}

static struct err *add_thread(struct tree *tree, const struct seen_thread *thread, size_t rank,
			      bool is_whole)
{
	const struct debug_frames *frames = &thread->frames;
	size_t own = frames_first_own(frames), inner = is_whole ? 0 : innermost_shown(frames);
	size_t end = frames->count;
	while (!is_whole && own < end && !frame_is_own(&frames->items[end - 1]))
		end--;
	tree->has_own_code |= own < frames->count;

	struct tree_node *node = &tree->root;
	if (frames->count >= SNAPSHOT_DEEPEST)
		node = descend(tree, node, &(struct debug_frame){ .function = "[outer frames]" }, 0,
			       rank, thread);
	for (size_t i = end; node && i-- > inner;) {
		const struct debug_frame *frame = &frames->items[i];
		unsigned repeats = 0;
		for (; i > inner && is_same_place(frame, &frames->items[i - 1]); i--)
			repeats++;
		if (frame_is_probe(frame))
			continue;
		struct debug_frame shown = is_whole || frame_is_own(frame) ? *frame : plain(frame);
		if (!(node = descend(tree, node, &shown, repeats, rank, thread)))
			break;
		bool has_locals = thread->locals && thread->locals[i].count;
		if (has_locals)
			TRY(add_locals(node, &thread->locals[i], rank));
		if ((i == own || has_locals) && !node->source)
			node->source = read_source(&tree->arena, frame);
		if (thread->is_cause && i == (own < frames->count ? own : inner))
			ranks_add(&node->causes, rank);
	}
	struct debug_frame leaf;
	if (node && find_leaf(thread, inner, &leaf))
		node = descend(tree, node, &leaf, 0, rank, thread);
	return node ? NULL : err_no_memory();
}

static struct err *judge_locals(struct tree_node *node)
{
	for (; node; node = node->next) {
		VEC_FOR(local, &node->locals)
			TRY(spread_judge(&local->values));
		TRY(judge_locals(node->first_child));
	}
	return NULL;
}

struct err *tree_build(struct tree *tree, const struct snapshots *snapshots, bool is_whole)
{
	tree->is_job = snapshots->session->is_job;
	tree->root.ranks = snapshots->taken;
	RANKS_FOR(rank, &snapshots->taken)
		VEC_FOR(thread, &snapshots->ranks[rank].threads) {
			tree->hidden_count += thread->is_hidden;
			if (!thread->is_hidden)
				TRY(add_thread(tree, thread, rank, is_whole));
		}
	return judge_locals(tree->root.first_child);
}

static void free_nodes(struct tree_node *node)
{
	for (; node; node = node->next) {
		VEC_FOR(local, &node->locals)
			spread_deinit(&local->values);
		vec_deinit(&node->locals);
		free_nodes(node->first_child);
	}
}

void tree_deinit(struct tree *tree)
{
	free_nodes(tree->root.first_child);
	arena_deinit(&tree->arena);
}

static void put_set(FILE *out, const struct ranks *set)
{
	fputc('[', out);
	ranks_put(out, set);
	fputs("] ", out);
}

void tree_put_label(FILE *out, const struct tree *tree, const struct tree_node *node)
{
	if (tree->is_job)
		put_set(out, &node->ranks);
	if (node == &tree->root) {
		fputs(tree->is_job ? "all" : "all threads", out);
		return;
	}
	frame_put(out, &node->frame);
	if (node->repeats)
		fprintf(out, " (%u times)", node->repeats + 1);
	const struct gpu_focus *focus = &node->thread->focus;
	if (node->is_on_gpu && node->thread_count == 1)
		fprintf(out, " (GPU, block (%u,%u,%u), thread (%u,%u,%u))", focus->block.x,
			focus->block.y, focus->block.z, focus->thread.x, focus->thread.y,
			focus->thread.z);
	else if (node->is_on_gpu)
		fputs(" (GPU)", out);
	else if (node->thread_count > ranks_count(&node->ranks))
		fprintf(out, " (%zu threads)", node->thread_count);
	else if (node->thread_count == 1 && node->thread->id > 1)
		fprintf(out, " (thread %d)", node->thread->id);
	if (ranks_count(&node->causes)) {
		fprintf(out, "  %s<-- ", text_ink(out, INK_HOT));
		if (tree->is_job) {
			ranks_put_named(out, &node->causes);
			fputc(' ', out);
		}
		fprintf(out, "failed here%s", text_ink(out, INK_PLAIN));
	}
}

static void put_cut(FILE *out, const char *text)
{
	if (text_width(text) > MAX_VALUE_COLUMNS)
		text_put_fitted(out, text, MAX_VALUE_COLUMNS);
	else
		text_put(out, text);
}

/* Addresses differ from rank to rank for no reason that matters. */
static bool are_addresses(const struct spread *values)
{
	VEC_FOR(group, &values->groups)
		if (strncmp(group->text, "0x", 2) != 0 || strlen(group->text) < 8 ||
		    strchr(group->text, ' '))
			return false;
	return true;
}

static void put_values(FILE *out, const struct spread *values, const char *indent)
{
	if (values->groups.count == 1 || are_addresses(values)) {
		fputs(" = ", out);
		put_cut(out, values->groups.items[0].text);
		fputs(values->groups.count > 1 ? " and other addresses" : "", out);
		return;
	}
	bool has_many = values->groups.count > MAX_GROUPS;
	if (has_many && values->number_count)
		fprintf(out, " is from %.9g to %.9g", values->least, values->most);
	else if (has_many)
		fprintf(out, " has %zu values", values->groups.count);
	size_t outliers = 0;
	VEC_FOR(group, &values->groups) {
		bool is_example = group == values->groups.items && !values->number_count;
		if (has_many && !is_example && !(group->is_outlier && outliers++ < MAX_GROUPS))
			continue;
		fprintf(out, "\n%s      ", indent);
		put_set(out, &group->ranks);
		put_cut(out, group->text);
		if (group->is_outlier)
			fputs("  <-- outlier", out);
	}
}

void tree_put_details(FILE *out, const struct tree_node *node, const char *indent)
{
	if (node->source) {
		fprintf(out, "%s  %s%u  ", indent, text_ink(out, INK_FAINT), node->frame.line);
		put_cut(out, node->source);
		fprintf(out, "%s\n", text_ink(out, INK_PLAIN));
	}
	if (node->locals.count && node->thread_count > ranks_count(&node->ranks))
		fprintf(out, "%s    in the first of these threads:\n", indent);
	for (size_t i = 0; i < MIN(node->locals.count, MAX_LOCALS); i++) {
		fprintf(out, "%s    ", indent);
		text_put(out, node->locals.items[i].name);
		put_values(out, &node->locals.items[i].values, indent);
		fputc('\n', out);
	}
	if (node->locals.count > MAX_LOCALS)
		fprintf(out, "%s    and %zu more\n", indent, node->locals.count - MAX_LOCALS);
}

/* Only a fork indents, so that deep stacks stay on the page. `indent` has room to grow. */
static void put_branch(FILE *out, const struct tree *tree, const struct tree_node *node,
		       char *indent)
{
	size_t length = strlen(indent);
	for (;; node = node->first_child) {
		tree_put_label(out, tree, node);
		fputc('\n', out);
		bool forks = node->first_child && node->first_child->next;
		snprintf(indent + length, STEP_BYTES, "%s", forks ? "│" : "");
		tree_put_details(out, node, indent);
		indent[length] = 0;
		if (forks || !node->first_child)
			break;
		fputs(indent, out);
	}
	for (node = node->first_child; node; node = node->next) {
		fprintf(out, "%s%s", indent, node->next ? "├─ " : "└─ ");
		if (length < MAX_INDENT_BYTES)
			snprintf(indent + length, STEP_BYTES, "%s", node->next ? "│  " : "   ");
		put_branch(out, tree, node, indent);
		indent[length] = 0;
	}
}

void tree_put(FILE *out, const struct tree *tree)
{
	char indent[MAX_INDENT_BYTES + 2 * STEP_BYTES] = "";
	const struct tree_node *first = tree->root.first_child;
	if (first)
		put_branch(out, tree, first->next ? &tree->root : first, indent);
	if (tree->root.first_child && !tree->has_own_code)
		fputs("No frame has a source line: compile the program with -g.\n", out);
}

static json_t *locals_json(const struct tree_node *node)
{
	json_t *locals = json_array();
	VEC_FOR(local, &node->locals) {
		json_t *values = json_array();
		VEC_FOR(group, &local->values.groups)
			json_push(&values,
				  json_pack("{so so sb}", "ranks", ranks_json(&group->ranks),
					    "value", text_json(group->text), "is_outlier",
					    group->is_outlier));
		json_push(&locals,
			  json_pack("{so so}", "name", text_json(local->name), "values", values));
	}
	return locals;
}

static json_t *nodes_json(const struct tree_node *node)
{
	json_t *array = json_array();
	for (; node; node = node->next) {
		json_t *object = frame_json(&node->frame);
		json_t *rest = json_pack(
			"{so sI si sb so so so}", "ranks", ranks_json(&node->ranks), "threads",
			(json_int_t)node->thread_count, "calls", node->repeats + 1, "is_on_gpu",
			node->is_on_gpu, "source", text_json(node->source), "locals",
			locals_json(node), "children", nodes_json(node->first_child));
		if (json_object_update(object, rest) != 0)
			json_decref(TAKE(object));
		json_decref(rest);
		json_push(&array, object);
	}
	return array;
}

json_t *tree_json(const struct tree *tree)
{
	return nodes_json(tree->root.first_child);
}
