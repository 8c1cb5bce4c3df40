#include "debug/parallel/draft.h"
#include "debug/prompt/prompt.h"
#include "debug/unattended/report.h"

static const char head[] =
	"<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	"style-src 'unsafe-inline'\">\n"
	"<title>Warpline debugger's report</title>\n<style>\n"
	":root { color-scheme: light dark; --faint: #77818e; --hot: #d5401f; }\n"
	"body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; "
	"padding: 0 1rem; }\n"
	"h1 { font-size: 1.2rem; overflow-wrap: anywhere; }\n"
	"h2 { font-size: 1rem; margin-top: 2rem; border-bottom: 1px solid var(--faint); }\n"
	"pre, summary, .frame { font: 13px/1.5 ui-monospace, monospace; margin: 0; }\n"
	"pre { overflow-x: auto; }\n"
	"summary { cursor: pointer; margin-left: -1.1em; }\n"
	"details { margin: .4em 0 .4em 1.4em; }\n"
	".verdict { border-left: 4px solid var(--hot); padding: .5em 1em; white-space: pre-wrap; "
	"}\n"
	".locals { color: var(--faint); }\n"
	".cause { color: var(--hot); font-weight: bold; }\n"
	"</style>\n";

/* Prints what has been drafted as text between two tags, if there is any, and starts anew. */
static struct err *put_draft(FILE *out, struct draft *draft, const char *open, const char *close)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const char *text = NULL;
	TRY(draft_keep(draft, &arena, &text));
	rewind(draft->out);
	if (!*text)
		return NULL;
	for (fputs(open, out); *text; text++) {
		if (*text == '<' || *text == '>' || *text == '&')
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
	fprintf(out, "%s\n", close);
	return NULL;
}

/* Each run of frames up to a fork can be folded away. */
static struct err *put_branches(FILE *out, struct draft *draft, const struct tree *tree,
				const struct tree_node *first)
{
	for (const struct tree_node *branch = first; branch; branch = branch->next) {
		const struct tree_node *node = branch;
		for (fputs("<details open>", out);; node = node->first_child) {
			bool is_cause = ranks_count(&node->causes);
			tree_put_label(draft->out, tree, node);
			if (node == branch)
				TRY(put_draft(out, draft,
					      is_cause ? "<summary class=\"cause\">" : "<summary>",
					      "</summary>"));
			else
				TRY(put_draft(out, draft,
					      is_cause ? "<div class=\"frame cause\">"
						       : "<div class=\"frame\">",
					      "</div>"));
			tree_put_details(draft->out, node, "");
			TRY(put_draft(out, draft, "<pre class=\"locals\">", "</pre>"));
			if (!node->first_child || node->first_child->next)
				break;
		}
		TRY(put_branches(out, draft, tree, node->first_child));
		fputs("</details>\n", out);
	}
	return NULL;
}

struct err *report_put_html(FILE *out, const struct report *report)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	fputs(head, out);
	for (char *const *word = report->session->options.arguments; *word; word++) {
		text_put_word(draft.out, *word);
		fputs(word[1] ? " " : "", draft.out);
	}
	TRY(put_draft(out, &draft, "<h1>", "</h1>"));
	for (enum report_part part = 0; part < REPORT_PARTS; part++) {
		TRY(report_put_part(draft.out, report, part));
		if (report_title(part) && ftell(draft.out) > 0)
			fprintf(out, "<h2>%s</h2>\n", report_title(part));
		if (part == REPORT_STACKS) {
			rewind(draft.out);
			TRY(put_branches(out, &draft, &report->tree,
					 report->tree.root.first_child));
		}
		TRY(put_draft(out, &draft,
			      part == REPORT_VERDICT ? "<pre class=\"verdict\">" : "<pre>",
			      "</pre>"));
	}
	VEC_FOR(line, &report->traces) {
		if (report->session->is_job)
			fprintf(draft.out, "[%u] ", line->rank);
		prompt_put(draft.out, line->text);
		fputc('\n', draft.out);
	}
	if (report->trace_count > report->traces.count)
		fprintf(draft.out, "and %s more\n",
			text_count((int64_t)(report->trace_count - report->traces.count)).text);
	return put_draft(out, &draft, "<h2>Tracepoints</h2>\n<pre>", "</pre>");
}
