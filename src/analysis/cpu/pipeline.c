#include "analysis/cpu/pipeline.h"

#include <stdlib.h>

#include "analysis/cpu/effects.h"
#include "base/mem.h"

/* A bound this near to the whole explains it. */
#define NEAR 0.85

/* A recording may come from anywhere, and must not give the assembler directives. */
static bool is_plain(const char *text)
{
	return !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789 ,.:+-*#![]{}")];
}

static struct err *write_instruction(const struct model *model, const struct instruction_row *row,
				     FILE *out)
{
	const char *mnemonic = model_text(model, row->mnemonic),
		   *operands = model_text(model, row->operands);
	int length = (int)strlen(operands);
	bool has_target =
		row->distance || (row->flow != FLOW_NEXT && row->flow != FLOW_RETURN &&
				  (strchr(operands, '<') || strncmp(operands, "0x", 2) == 0));
	if (has_target) {
		length = (int)strcspn(operands, "<");
		while (length > 0 && operands[length - 1] != ',')
			length--;
	}
	AUTO(mem_release)
	char *text = mem_printf("%s %.*s%s", mnemonic, length, operands, has_target ? " top" : "");
	if (!text)
		return err_no_memory();
	if (*text < 'a' || strchr(mnemonic, ':') || !is_plain(text))
		return err_new(ERR_UNSUPPORTED, "the loop has an instruction that was not decoded");
	/* LLVM would count a prefix as an instruction of its own. */
	const char *space = strrchr(mnemonic, ' ');
	fprintf(out, "%s\n", text + (space ? space - mnemonic + 1 : 0));
	return NULL;
}

struct err *pipeline_write(struct pipeline *pipeline, const struct listing *listing, FILE *out)
{
	const struct model *model = listing->model;
	const struct listed_instruction *all = listing->instructions.items;
	const struct loop *loop = pipeline->loop = listing_hot_loop(listing);
	if (!loop || opcode_isa(model) == ISA_UNKNOWN)
		return err_new(ERR_NOT_FOUND, "the recording has no hot loop in it");
	if (loop->last - loop->first >= PIPELINE_MAX_INSTRUCTIONS)
		return err_new(ERR_UNSUPPORTED, "its hot loop has over %d instructions",
			       PIPELINE_MAX_INSTRUCTIONS);
	bool knows_runs = listing->lead && strcmp(listing->lead->name, "instructions") == 0;
	fputs(opcode_isa(model) == ISA_X86 ? ".intel_syntax noprefix\ntop:\n" : "top:\n", out);
	for (size_t i = loop->first; i <= loop->last; i++) {
		if (i > loop->first && all[i].follows_gap)
			return err_new(ERR_NOT_FOUND,
				       "the recording has only a part of its hot loop");
		if (knows_runs && all[i].self_ns < all[loop->first].self_ns / 2) {
			pipeline->left_out++;
			continue;
		}
		pipeline->has_calls |= all[i].row.flow == FLOW_CALL;
		pipeline->has_branches |= all[i].row.flow == FLOW_BRANCH && i < loop->last;
		/* LLVM charges a call with 100 cycles that it makes up. */
		if (all[i].row.flow == FLOW_CALL)
			continue;
		TRY(write_instruction(model, &all[i].row, out));
		TRY(vec_push(&pipeline->steps, (struct pipeline_step){ .instruction = &all[i] }));
	}
	return NULL;
}

static const char *next_line(const char *at)
{
	at += strcspn(at, "\n");
	return at + (*at != 0);
}

/* What follows the first `label`; "" if there is none. */
static const char *after(const char *text, const char *label)
{
	const char *at = strstr(text, label);
	return at ? at + strlen(label) : "";
}

/* The word in a column of a line, from 0. */
static const char *column_of(const char *line, size_t column)
{
	for (line += strspn(line, " "); column > 0; column--) {
		line += strcspn(line, " \n");
		line += strspn(line, " ");
	}
	return line;
}

/* A dash, which stands for 0, is no number. */
static double number_in(const char *line, size_t column)
{
	const char *word = column_of(line, column);
	return *word == '\n' ? 0 : strtod(word, NULL);
}

static size_t find_busiest_port(struct pipeline *pipeline, const char *report)
{
	const char *pressures = next_line(after(report, "Resource pressure per iteration:\n"));
	size_t busiest = 0, column = 0;
	for (const char *line = after(report, "\nResources:\n"); *line == '[';
	     line = next_line(line), column++) {
		if (number_in(pressures, column) <= pipeline->port_cycles)
			continue;
		const char *name = column_of(line, 2);
		snprintf(pipeline->port, sizeof(pipeline->port), "%.*s", (int)strcspn(name, "\n"),
			 name);
		pipeline->port_cycles = number_in(pressures, column);
		busiest = column;
	}
	return busiest;
}

/* The latency from a register's value in one iteration to that in the next. Marks the way if asked.
 */
static double follow_chain(struct pipeline *pipeline, const struct model *model, int start,
			   size_t *sources, bool marks)
{
	enum isa isa = opcode_isa(model);
	double ready[REGISTER_COUNT] = { 0 };
	size_t writers[REGISTER_COUNT] = { 0 }; /* 1 + a step */
	uint64_t tainted = register_bit(start);
	for (size_t i = 0; i < pipeline->steps.count; i++) {
		const struct pipeline_step *step = &pipeline->steps.items[i];
		struct effects effects = effects_of(model, isa, &step->instruction->row);
		int latest = NO_REGISTER;
		for (int r = 0; r < REGISTER_COUNT; r++)
			if (effects.reads & tainted & register_bit(r) &&
			    (latest == NO_REGISTER || ready[r] > ready[latest]))
				latest = r;
		tainted &= ~effects.writes;
		if (latest == NO_REGISTER)
			continue;
		double begins = ready[latest];
		sources[i] = writers[latest];
		tainted |= effects.writes;
		for (int r = 0; r < REGISTER_COUNT; r++) {
			if (!(effects.writes & register_bit(r)))
				continue;
			/* A pointer that steps as a side effect does not wait for the load. */
			ready[r] = begins + (r == effects.stepped ? 1 : step->latency);
			writers[r] = i + 1;
		}
	}
	if (!(tainted & register_bit(start)))
		return 0;
	for (size_t at = writers[start]; marks && at; at = sources[at - 1])
		pipeline->steps.items[at - 1].is_limit = true;
	return ready[start];
}

/* llvm-mca's own critical sequence mixes in chance conflicts over ports, so this finds it again. */
static struct err *find_chain(struct pipeline *pipeline, const struct model *model)
{
	AUTO(mem_release) size_t *sources = mem_alloc(pipeline->steps.count, sizeof(*sources));
	if (!sources)
		return err_no_memory();
	int longest = 0;
	double most = 0;
	for (int r = 0; r < REGISTER_COUNT; r++) {
		double latency = follow_chain(pipeline, model, r, sources, false);
		longest = latency > most ? r : longest;
		most = MAX(most, latency);
	}
	if (most >= NEAR * pipeline->cycles) {
		follow_chain(pipeline, model, longest, sources, true);
		pipeline->limit = PIPELINE_CHAIN;
	}
	return NULL;
}

struct err *pipeline_read(struct pipeline *pipeline, const struct listing *listing,
			  const char *report)
{
	double iterations = strtod(after(report, "Iterations:"), NULL);
	double width = strtod(after(report, "Dispatch Width:"), NULL);
	if (iterations <= 0 || width <= 0 ||
	    strtod(after(report, "Instructions:"), NULL) !=
		    iterations * (double)pipeline->steps.count)
		return err_new(ERR_UNSUPPORTED,
			       "llvm-mca does not know all of the loop's instructions");
	pipeline->cycles = strtod(after(report, "Total Cycles:"), NULL) / iterations;
	pipeline->dispatch_cycles = strtod(after(report, "Total uOps:"), NULL) / iterations / width;
	const char *line = after(after(report, "Instruction Info:"), "Instructions:\n");
	VEC_FOR(step, &pipeline->steps) {
		step->latency = number_in(line, 1);
		line = next_line(line);
	}

	size_t port = find_busiest_port(pipeline, report);
	double bound = MAX(pipeline->port_cycles, pipeline->dispatch_cycles);
	pipeline->limit = PIPELINE_UNCLEAR;
	if (bound < NEAR * pipeline->cycles)
		return find_chain(pipeline, listing->model);
	pipeline->limit = pipeline->port_cycles >= pipeline->dispatch_cycles ? PIPELINE_PORT
									     : PIPELINE_DISPATCH;
	line = next_line(after(report, "Resource pressure by instruction:\n"));
	VEC_FOR(step, &pipeline->steps) {
		step->is_limit = pipeline->limit == PIPELINE_PORT &&
				 number_in(line, port) >= pipeline->port_cycles / 20;
		line = next_line(line);
	}
	return NULL;
}

void pipeline_deinit(struct pipeline *pipeline)
{
	vec_deinit(&pipeline->steps);
}
