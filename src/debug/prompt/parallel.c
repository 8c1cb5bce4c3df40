/* The commands about many ranks or threads at once. */
#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "debug/parallel/faults.h"
#include "debug/parallel/launches.h"
#include "debug/parallel/tree.h"
#include "debug/parallel/waits.h"
#include "debug/prompt/state.h"
#include "present/sheet.h"

static struct rank_group *find_group(const struct prompt *prompt, const char *name, size_t length)
{
	VEC_FOR(group, &prompt->state->groups)
		if (strlen(group->name) == length && strncmp(group->name, name, length) == 0)
			return group;
	return NULL;
}

/* Ranks, ranges and the names of groups, between commas. */
static struct err *parse_set(const struct prompt *prompt, const char *text, struct ranks *set_out)
{
	struct ranks set = { 0 };
	AUTO(mem_release) char *copy = mem_strdup(text);
	if (!copy)
		return err_no_memory();
	for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
		item += strspn(item, " ");
		size_t length = strlen(item);
		while (length && item[length - 1] == ' ')
			item[--length] = 0;
		const struct rank_group *group = find_group(prompt, item, length);
		struct ranks part;
		if (group)
			part = group->ranks;
		else if (strcmp(item, "stopped") == 0)
			part = session_ranks(prompt->session, NULL, DEBUGGEE_STOPPED);
		else
			TRY(ranks_parse(item, prompt->session->processes.count, &part));
		RANKS_FOR(rank, &part)
			ranks_add(&set, rank);
	}
	if (!ranks_count(&set))
		return err_new(ERR_USAGE, "'%s' holds no rank", text);
	*set_out = set;
	return NULL;
}

static struct err *focus(struct prompt *prompt, const char *operands)
{
	if (*operands)
		TRY(parse_set(prompt, operands, &prompt->focus));
	fputs("Commands go to ", prompt->out);
	ranks_put_named(prompt->out, &prompt->focus);
	fputs(".\n", prompt->out);
	return NULL;
}

static struct err *group(struct prompt *prompt, const char *operands)
{
	size_t length = 0;
	while (isalnum((unsigned char)operands[length]) || operands[length] == '_')
		length++;
	if (!*operands) {
		VEC_FOR(known, &prompt->state->groups) {
			fprintf(prompt->out, "%s: ", known->name);
			ranks_put(prompt->out, &known->ranks);
			fputc('\n', prompt->out);
		}
		return NULL;
	}
	struct rank_group named = { arena_copy(&prompt->state->arena, operands, length),
				    prompt->focus };
	if (!named.name)
		return err_no_memory();
	if (!isalpha((unsigned char)*operands) || (operands[length] && operands[length] != ' ') ||
	    strcmp(named.name, "all") == 0 || strcmp(named.name, "stopped") == 0)
		return err_new(ERR_USAGE,
			       "a group's name is a word other than `all` and `stopped`");
	if (operands[length])
		TRY(parse_set(prompt, operands + length, &named.ranks));
	struct rank_group *old = find_group(prompt, operands, length);
	if (old)
		*old = named;
	return old ? NULL : vec_push(&prompt->state->groups, named);
}

static struct err *put_state(struct debuggee *process, const void *context, FILE *out)
{
	const struct session *session = context;
	const struct debug_event *last = &process->last;
	if (process->rank < session->job.ranks.count)
		fprintf(out, "on %s: ", session->job.ranks.items[process->rank].host);
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct debug_frames frames;
	switch (process->state) {
	case DEBUGGEE_STOPPED:
		TRY(TARGET(process->target, frames, 0, SNAPSHOT_DEEPEST, &arena, &frames));
		fputs("stopped in ", out);
		frame_put(out, seen_thread_place(&(struct seen_thread){ .frames = frames }));
		break;
	case DEBUGGEE_ENDED:
		if (last->text)
			fprintf(out, "killed by %s", last->text);
		else
			fprintf(out, "exited with %d", last->exit_code);
		break;
	default:
		fputs(process->state == DEBUGGEE_LOST	   ? last->text
		      : process->state == DEBUGGEE_RUNNING ? "running"
							   : "not started",
		      out);
	}
	fputc('\n', out);
	return NULL;
}

static struct err *list_ranks(struct prompt *prompt, const char *operands)
{
	(void)operands;
	struct ranks all = ranks_all(prompt->session->processes.count);
	return prompt_fold_with(prompt, &all, put_state, prompt->session);
}

static struct err *take(struct prompt *prompt, const struct ranks *ranks, unsigned parts,
			struct snapshots *snapshots)
{
	TRY(snapshots_take(snapshots, prompt->session, ranks, parts));
	if (ranks_count(&snapshots->taken))
		return NULL;
	RANKS_FOR(rank, ranks)
		if (snapshots->ranks[rank].problem)
			return err_new(ERR_NOT_FOUND, "%s", snapshots->ranks[rank].problem);
	return err_new(ERR_NOT_FOUND, "The program is not stopped.");
}

static struct err *stacks(struct prompt *prompt, const char *operands)
{
	unsigned parts = SNAPSHOT_STACKS;
	while (*operands) {
		if (prompt_take_word(&operands, "all"))
			parts |= SNAPSHOT_ALL_THREADS;
		else if (prompt_take_word(&operands, "full"))
			parts |= SNAPSHOT_LOCALS;
		else
			return err_new(ERR_USAGE, "stacks takes `all`, `full` or both");
	}
	AUTO(snapshots_deinit) struct snapshots snapshots = { 0 };
	AUTO(tree_deinit) struct tree tree = { 0 };
	TRY(take(prompt, &prompt->focus, parts, &snapshots));
	TRY(tree_build(&tree, &snapshots, parts & SNAPSHOT_ALL_THREADS));
	tree_put(prompt->out, &tree);
	if (tree.hidden_count)
		fprintf(prompt->out,
			"`stacks all` adds the libraries' frames, and %zu %s of theirs.\n",
			tree.hidden_count,
			text_plural((int64_t)tree.hidden_count, "thread", "threads"));
	snapshots_put_missing(prompt->out, &snapshots, &prompt->focus);
	return NULL;
}

/* A message has two ends, so these ask every rank. */
static struct err *messages(struct prompt *prompt, const char *operands)
{
	(void)operands;
	if (!prompt->session->is_job)
		return err_new(ERR_NOT_FOUND,
			       "Messages are followed in a job: put mpirun or srun first.");
	struct ranks all = ranks_all(prompt->session->processes.count);
	AUTO(snapshots_deinit) struct snapshots snapshots = { 0 };
	AUTO(traffic_deinit) struct traffic traffic = { 0 };
	size_t count = 0;
	TRY(take(prompt, &all, SNAPSHOT_MESSAGES, &snapshots));
	TRY(traffic_match(&traffic, &snapshots));
	TRY(traffic_put(prompt->out, &traffic, &prompt->focus, &count));
	if (!count)
		fputs("No message is pending.\n", prompt->out);
	traffic_put_gaps(prompt->out, &snapshots);
	snapshots_put_missing(prompt->out, &snapshots, &all);
	return NULL;
}

static struct err *waits(struct prompt *prompt, const char *operands)
{
	(void)operands;
	struct ranks all = ranks_all(prompt->session->processes.count);
	AUTO(snapshots_deinit) struct snapshots snapshots = { 0 };
	AUTO(traffic_deinit) struct traffic traffic = { 0 };
	AUTO(debug_waits_deinit) struct debug_waits found = { 0 };
	TRY(take(prompt, &all, SNAPSHOT_STACKS | SNAPSHOT_MESSAGES | SNAPSHOT_LOCKS, &snapshots));
	TRY(traffic_match(&traffic, &snapshots));
	TRY(debug_waits_find(&found, &traffic));
	debug_waits_put_deadlocks(prompt->out, &found);
	debug_waits_put(prompt->out, &found);
	if (!found.waits.count)
		fputs("No thread waits in MPI or for a lock.\n", prompt->out);
	traffic_put_gaps(prompt->out, &snapshots);
	snapshots_put_missing(prompt->out, &snapshots, &all);
	return NULL;
}

static struct err *launches(struct prompt *prompt, const char *operands)
{
	(void)operands;
	AUTO(snapshots_deinit) struct snapshots snapshots = { 0 };
	AUTO(unfinished_deinit) struct unfinished unfinished = { 0 };
	TRY(take(prompt, &prompt->focus, SNAPSHOT_LAUNCHES, &snapshots));
	TRY(unfinished_find(&unfinished, &snapshots));
	unfinished_put(prompt->out, &unfinished);
	if (!snapshots.ranks[ranks_next(&snapshots.taken, 0)].has_probe)
		fputs("Not known: queued launches (they are followed in a job, and unattended)\n",
		      prompt->out);
	else if (!unfinished.kernels.count)
		fputs("Every launch has ended.\n", prompt->out);
	snapshots_put_missing(prompt->out, &snapshots, &prompt->focus);
	return NULL;
}

static struct err *heap(struct debuggee *process, const char *operands, FILE *out)
{
	(void)operands;
	return faults_put_heap(out, process->target);
}

static struct err *trace(struct prompt *prompt, const char *operands)
{
	struct breakpoint *breakpoint = NULL;
	TRY(session_trace(prompt->session, &prompt->focus, operands, &breakpoint));
	fprintf(prompt->out, "Tracepoint %d: ", breakpoint->number);
	if (breakpoint->site.is_pending)
		fputs("code that is not loaded yet", prompt->out);
	else
		frame_put(prompt->out, &breakpoint->site.frame);
	fputc('\n', prompt->out);
	return NULL;
}

const struct prompt_command prompt_parallel_commands[] = {
	{ "focus", NULL, "[RANKS]", "send commands to these: 0-3,7, a group, all, stopped",
	  .run = focus },
	{ "group", NULL, "[NAME [RANKS]]", "name these ranks or the focus; alone, list the groups",
	  .run = group },
	{ "info ranks", NULL, NULL, "each rank's host, state and line", .run = list_ranks },
	{ "stacks", NULL, "[all] [full]", "one tree of all stacks; with libraries; with locals",
	  .run = stacks },
	{ "compare", NULL, "EXPRESSION", "its value in each rank, with the outliers marked",
	  .run = prompt_compare },
	{ "slice", NULL, "ARRAY[FIRST:END]", "its values and their statistics",
	  .run = prompt_slice },
	{ "messages", NULL, NULL, "the MPI messages that are pending", .run = messages },
	{ "waits", NULL, NULL, "who waits for whom, in MPI and on locks", .run = waits },
	{ "launches", NULL, NULL, "unfinished kernels, and the stacks that launched them",
	  .run = launches },
	{ "heap", NULL, NULL, "with --memory: the blocks that live, by stack", .run_each = heap },
	{ "trace", NULL, "PLACE [if CONDITION] TEXT",
	  "log the \"text\" with each {EXPRESSION} filled in", .run = trace },
	{ 0 },
};
