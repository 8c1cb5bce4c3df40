#include "debug/unattended/report.h"

#include <string.h>

#include "base/mem.h"
#include "debug/gpu.h"
#include "debug/parallel/draft.h"
#include "debug/prompt/prompt.h"
#include "present/json.h"

enum { MOST_INCIDENTS = 16 };

struct err *report_gather(struct report *report)
{
	struct ranks all = ranks_all(report->session->processes.count);
	TRY(snapshots_take(&report->snapshots, report->session, &all,
			   SNAPSHOT_STACKS | SNAPSHOT_LOCALS | SNAPSHOT_MESSAGES |
				   SNAPSHOT_LAUNCHES | SNAPSHOT_LOCKS));
	TRY(tree_build(&report->tree, &report->snapshots, false));
	TRY(traffic_match(&report->traffic, &report->snapshots));
	TRY(debug_waits_find(&report->waits, &report->traffic));
	return unfinished_find(&report->unfinished, &report->snapshots);
}

void report_deinit(struct report *report)
{
	unfinished_deinit(&report->unfinished);
	debug_waits_deinit(&report->waits);
	traffic_deinit(&report->traffic);
	tree_deinit(&report->tree);
	snapshots_deinit(&report->snapshots);
	vec_deinit(&report->incidents);
	vec_deinit(&report->traces);
	arena_deinit(&report->arena);
}

static void put_incident(FILE *out, const struct report *report, const struct incident *incident)
{
	fputs(text_ink(out, INK_HOT), out);
	if (report->session->is_job) {
		fputs(ranks_count(&incident->ranks) == 1 ? "Rank " : "Ranks ", out);
		ranks_put(out, &incident->ranks);
	} else {
		fputs("The program", out);
	}
	fputs(incident->kind == INCIDENT_SIGNAL ? " crashed: " : " failed: ", out);
	fputs(incident->kind == INCIDENT_KILLED ? "killed by " : "", out);
	text_put(out, incident->name);
	fputs(text_ink(out, INK_PLAIN), out);
	if (incident->kind == INCIDENT_SIGNAL && incident->text) {
		fputs(" (", out);
		text_put(out, incident->text);
		fputc(')', out);
	}
	if (incident->place.function || incident->place.module) {
		fputs(" in ", out);
		frame_put(out, &incident->place);
	}
	if (incident->focus.is_set)
		fprintf(out, ", block %s, thread %s", triple_text(incident->focus.block).text,
			triple_text(incident->focus.thread).text);
	fputc('\n', out);
	AUTO(mem_release)
	char *text = incident->text && incident->kind != INCIDENT_SIGNAL
			     ? mem_strdup(incident->text)
			     : NULL;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		fputs(*line == ' ' ? "" : "  ", out);
		prompt_put(out, line);
		fputc('\n', out);
	}
}

static void put_verdict(FILE *out, const struct report *report)
{
	const char *subject = report->session->is_job ? "job" : "program";
	if (report->outcome == OUTCOME_TIMEOUT || report->outcome == OUTCOME_INTERRUPTED)
		fprintf(out, "%sThe %s %s after %s.%s\n", text_ink(out, INK_BOLD), subject,
			report->outcome == OUTCOME_TIMEOUT ? "timed out" : "was interrupted",
			text_duration(report->wall_ns).text, text_ink(out, INK_PLAIN));
	if (report->outcome == OUTCOME_EXITED && !report->incidents.count)
		fprintf(out, "The %s exited with %d after %s.\n", subject, report->status,
			text_duration(report->wall_ns).text);
	for (size_t i = 0; i < MIN(report->incidents.count, MOST_INCIDENTS); i++)
		put_incident(out, report, &report->incidents.items[i]);
	if (report->incidents.count > MOST_INCIDENTS)
		fprintf(out, "and %zu more\n", report->incidents.count - MOST_INCIDENTS);
	debug_waits_put_deadlocks(out, &report->waits);
}

const char *report_title(enum report_part part)
{
	static const char *const titles[REPORT_PARTS] = { [REPORT_STACKS] = "Stacks",
							  [REPORT_WAITS] = "Who waits for whom",
							  [REPORT_MESSAGES] = "Pending messages",
							  [REPORT_KERNELS] = "Unfinished kernels" };
	return titles[part];
}

struct err *report_put_part(FILE *out, const struct report *report, enum report_part part)
{
	const struct snapshots *snapshots = &report->snapshots;
	struct ranks all = ranks_all(report->session->processes.count);
	if (part == REPORT_VERDICT)
		put_verdict(out, report);
	if (!snapshots->ranks)
		return NULL;
	if (part == REPORT_STACKS)
		tree_put(out, &report->tree);
	else if (part == REPORT_WAITS)
		debug_waits_put(out, &report->waits);
	else if (part == REPORT_MESSAGES)
		return traffic_put(out, &report->traffic, &all, &(size_t){ 0 });
	else if (part == REPORT_KERNELS)
		unfinished_put(out, &report->unfinished);
	if (part != REPORT_GAPS)
		return NULL;
	traffic_put_gaps(out, snapshots);
	if (report->session->is_job || report->session->processes.items->state != DEBUGGEE_ENDED)
		snapshots_put_missing(out, snapshots, &all);
	return NULL;
}

struct err *report_put(FILE *out, const struct report *report)
{
	for (enum report_part part = 0; part < REPORT_PARTS; part++) {
		AUTO(draft_deinit) struct draft draft = { 0 };
		TRY(draft_open(&draft));
		TRY(report_put_part(draft.out, report, part));
		if (ftell(draft.out) <= 0)
			continue;
		fputc('\n', out);
		if (report_title(part))
			fprintf(out, "%s%s%s\n", text_ink(out, INK_BOLD), report_title(part),
				text_ink(out, INK_PLAIN));
		/* Again, for the terminal's inks and width. */
		TRY(report_put_part(out, report, part));
	}
	return NULL;
}

static json_t *incidents_json(const struct report *report)
{
	static const char *const kinds[] = { "signal", "fault", "killed", "exit", "lost" };
	json_t *array = json_array();
	VEC_FOR(incident, &report->incidents) {
		const struct gpu_focus *focus = &incident->focus;
		json_t *gpu = focus->is_set
				      ? json_pack("{s[iii] s[iii]}", "block", focus->block.x,
						  focus->block.y, focus->block.z, "thread",
						  focus->thread.x, focus->thread.y, focus->thread.z)
				      : json_null();
		json_push(&array,
			  json_pack("{so ss so so so so}", "ranks", ranks_json(&incident->ranks),
				    "kind", kinds[incident->kind], "name",
				    text_json(incident->name), "text", text_json(incident->text),
				    "frame", frame_json(&incident->place), "gpu", gpu));
	}
	return array;
}

struct err *report_put_json(FILE *out, const struct report *report)
{
	static const char *const outcomes[] = { "exited", "failed", "timeout", "interrupted",
						"examined" };
	json_t *deadlocks = json_array(), *traces = json_array();
	VEC_FOR(text, &report->waits.deadlocks)
		json_push(&deadlocks, text_json(*text));
	VEC_FOR(line, &report->traces)
		json_push(&traces,
			  json_pack("{si so}", "rank", line->rank, "text", text_json(line->text)));
	return json_put(
		out,
		json_pack("{ss si sI sI so so so so so so so so so sI}", "outcome",
			  outcomes[report->outcome], "exit_code", report->status, "wall_ns",
			  (json_int_t)report->wall_ns, "ranks",
			  (json_int_t)report->session->processes.count, "incidents",
			  incidents_json(report), "deadlocks", deadlocks, "deadlocked_ranks",
			  ranks_json(&report->waits.culprits), "examined_ranks",
			  ranks_json(&report->snapshots.taken), "stacks", tree_json(&report->tree),
			  "waits", debug_waits_json(&report->waits), "messages",
			  report->snapshots.ranks ? traffic_json(&report->traffic) : json_array(),
			  "kernels", unfinished_json(&report->unfinished), "traces", traces,
			  "trace_count", (json_int_t)report->trace_count));
}
