#include "present/parallel/job_page.h"

#include <math.h>

#include "present/parallel/job_tables.h"

enum { TITLE_WIDTH = 36, VALUE_WIDTH = 11, ADVICE_WIDTH = 96 };

void job_print_size(FILE *out, const struct summary *summary)
{
	const struct mpi_job *job = summary->job;
	VEC_FOR(rank, &job->ranks)
		if (job->model->pid && rank->process && model_selects(job->model, rank->process))
			fprintf(out, "rank %d of ", job_number(job, rank));
	int64_t ranks = (int64_t)job->ranks.count, nodes = (int64_t)job->nodes;
	fprintf(out, "%s %s on %s %s", text_count(ranks).text, text_plural(ranks, "rank", "ranks"),
		text_count(nodes).text, text_plural(nodes, "node", "nodes"));
}

void job_print_verdict(FILE *out, const struct summary *summary)
{
	static const char *const names[BOUNDS] = { "compute", "MPI", "I/O", "GPU" };
	const struct mpi_job *job = summary->job;
	if (!job)
		return;
	VEC_FOR(problem, &job->problems) {
		fputs(text_ink(out, INK_HOT), out);
		text_put(out, problem->text);
		fprintf(out, ".%s\n", text_ink(out, INK_PLAIN));
	}
	if (!job->counted)
		return;
	fprintf(out, "\n%s%s%s (after start-up:", text_ink(out, INK_BOLD), job->verdict,
		text_ink(out, INK_PLAIN));
	for (enum bound bound = 0; bound < BOUNDS; bound++)
		if (bound <= BOUND_MPI || job->bound_shares[bound] >= 0.005)
			fprintf(out, "%s %s %.0f%%", bound ? "," : "", names[bound],
				100 * job->bound_shares[bound]);
	fputs(")\n", out);
	if (job->load_balance > 0)
		fprintf(out,
			"Parallel efficiency %.0f%% = load balance %.0f%% × communication "
			"efficiency %.0f%%\n",
			100 * job->load_balance * job->communication_efficiency,
			100 * job->load_balance, 100 * job->communication_efficiency);
}

static void print_value(FILE *out, enum unit unit, double value)
{
	char text[sizeof(struct brief) + 2];
	if (unit == UNIT_SHARE)
		snprintf(text, sizeof(text), "%.1f%%", 100 * value);
	else if (unit == UNIT_BYTES || unit == UNIT_BYTES_PER_S)
		snprintf(text, sizeof(text), "%s%s", text_size(llround(value)).text,
			 unit == UNIT_BYTES ? "" : "/s");
	else
		snprintf(text, sizeof(text), value < 100 ? "%.3g%s" : "%.0f%s", value,
			 unit == UNIT_JOULES  ? " J"
			 : unit == UNIT_WATTS ? " W"
					      : "");
	fprintf(out, "%*s", VALUE_WIDTH, text);
}

static void print_metric(FILE *out, const struct metric *metric)
{
	fprintf(out, "  %-*s", TITLE_WIDTH, metric->title);
	print_value(out, metric->unit, metric->value);
	if (metric->has_range && metric->least != metric->most) {
		print_value(out, metric->unit, metric->least);
		print_value(out, metric->unit, metric->most);
		if (metric->most_rank != NO_RANK)
			fprintf(out, "  rank %d", metric->most_rank);
	}
	fputc('\n', out);
}

static void print_advice(FILE *out, const char *advice)
{
	for (int length = 0; *advice; advice += length + (advice[length] == ' ')) {
		length = (int)MIN(strlen(advice), ADVICE_WIDTH);
		while (advice[length] && advice[length] != ' ')
			length--;
		fprintf(out, "  %s%.*s%s\n", text_ink(out, INK_FAINT), length, advice,
			text_ink(out, INK_PLAIN));
	}
}

static void print_section(FILE *out, const struct section *section, bool is_first)
{
	fprintf(out, "%s%-*s", text_ink(out, INK_BOLD), is_first ? TITLE_WIDTH + 2 : 0,
		section->title);
	if (is_first)
		fprintf(out, "%*s%*s%*s", VALUE_WIDTH, "mean", VALUE_WIDTH, "min", VALUE_WIDTH,
			"max");
	fprintf(out, "%s\n", text_ink(out, INK_PLAIN));
	VEC_FOR(metric, &section->metrics) {
		double most = metric->has_range ? metric->most : metric->value;
		if (metric == section->metrics.items || most >= 0.0005)
			print_metric(out, metric);
	}
	print_advice(out, section->advice);
}

struct err *job_print_sections(FILE *out, const struct summary *summary, size_t limit)
{
	if (!summary_has_ranks(summary))
		return NULL;
	fputc('\n', out);
	for (int i = 0; i < SECTIONS; i++)
		print_section(out, &summary->job->sections[i], i == 0);
	if (!summary->job->sites.count)
		return NULL;
	fputc('\n', out);
	return job_table_print(out, summary,
			       &(struct table_options){ BY_MPI_CALL, (limit + 1) / 2,
							.heading = "Slowest MPI calls" });
}
