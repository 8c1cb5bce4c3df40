#include "present/pipeline.h"

#include <inttypes.h>

static void print_limit(FILE *out, const struct pipeline *pipeline)
{
	fputs("  Limited by ", out);
	if (pipeline->limit == PIPELINE_PORT) {
		fputs("the port ", out);
		text_put(out, pipeline->port);
		fprintf(out, ", which is busy for %.2f cycles with:\n", pipeline->port_cycles);
	} else if (pipeline->limit == PIPELINE_DISPATCH) {
		fprintf(out, "the number of instructions: dispatching them takes %.2f cycles.\n",
			pipeline->dispatch_cycles);
	} else if (pipeline->limit == PIPELINE_CHAIN) {
		fputs("a dependency chain: each iteration waits for the last one's\n", out);
	} else {
		fprintf(out,
			"no one thing: the busiest port takes %.2f cycles, and dispatching %.2f.\n",
			pipeline->port_cycles, pipeline->dispatch_cycles);
	}
}

void pipeline_print(FILE *out, const struct pipeline *pipeline, const struct listing *listing,
		    const char *cpu)
{
	const struct listed_instruction *all = listing->instructions.items;
	fprintf(out, "\n%sPipeline of the loop at %" PRIx64 "..%" PRIx64 "%s (llvm-mca's model of ",
		text_ink(out, INK_BOLD), all[pipeline->loop->first].row.address,
		all[pipeline->loop->last].row.address, text_ink(out, INK_PLAIN));
	text_put(out, cpu);
	fprintf(out, ")\n  About %.2f cycles an iteration, for %zu instructions.\n",
		pipeline->cycles, pipeline->steps.count);
	print_limit(out, pipeline);
	VEC_FOR(step, &pipeline->steps) {
		const struct instruction_row *row = &step->instruction->row;
		if (!step->is_limit)
			continue;
		fprintf(out, "    %8" PRIx64 "  ", row->address);
		text_put(out, model_text(listing->model, row->mnemonic));
		fputc(' ', out);
		text_put(out, model_text(listing->model, row->operands));
		fputc('\n', out);
	}
	fputs("  This is the best case: no cache misses, wrong predictions or waits for stores.\n",
	      out);
	if (pipeline->left_out)
		fprintf(out,
			"  Left out: %zu instructions that run in under half of the iterations.\n",
			pipeline->left_out);
	else if (pipeline->has_branches)
		fputs("  The loop branches; the model runs all its instructions in every "
		      "iteration.\n",
		      out);
	if (pipeline->has_calls)
		fputs("  Left out: its calls.\n", out);
}

json_t *pipeline_json(const struct pipeline *pipeline, const struct listing *listing,
		      const char *cpu)
{
	static const char *const limits[] = { [PIPELINE_PORT] = "port",
					      [PIPELINE_DISPATCH] = "dispatch",
					      [PIPELINE_CHAIN] = "dependency_chain",
					      [PIPELINE_UNCLEAR] = "unclear" };
	const struct listed_instruction *all = listing->instructions.items;
	json_t *addresses = json_array();
	VEC_FOR(step, &pipeline->steps)
		if (step->is_limit)
			json_push(&addresses, json_integer(step->instruction->row.address));
	return json_pack("{so sI sI sI sf ss so so sf sf sb sb}", "cpu", text_json(cpu),
			 "first_address", (json_int_t)all[pipeline->loop->first].row.address,
			 "last_address", (json_int_t)all[pipeline->loop->last].row.address,
			 "instructions", (json_int_t)pipeline->steps.count, "cycles",
			 pipeline->cycles, "limit", limits[pipeline->limit], "limiting_addresses",
			 addresses, "port", text_json(pipeline->port), "port_cycles",
			 pipeline->port_cycles, "dispatch_cycles", pipeline->dispatch_cycles,
			 "has_branches", pipeline->has_branches, "has_calls", pipeline->has_calls);
}
