/* A recording's graph, with its critical path and what the page takes from both. */
#pragma once

#include "analysis/graph/change.h"
#include "analysis/weights.h"

struct critical {
	struct graph graph;
	struct pieces pieces; /* of the critical path, latest first */
	struct charges path, gpu_gaps;
	struct change change;
	int64_t baseline_ns; /* the prediction if nothing changes */
};

/* Free it with critical_free(), which accepts NULL, also after a failure. */
MUST_USE struct err *critical_new(struct model *model, const struct stack_traits *traits,
				  struct critical **critical_out);
void critical_free(struct critical *critical);

/* The wall time that `critical->change` would save, after which that changes nothing again. */
int64_t critical_take_gain(struct critical *critical);

/* Whether threads off the critical path did enough work to mislead a reader of the hottest code. */
bool critical_has_sidelines(const struct critical *critical, const struct weights *weights);

enum { MAX_DOUBTS = 8 };

/* Reasons to trust a prediction less. */
struct doubts {
	struct doubt {
		const char *kind; /* a word that scripts match */
		char text[200];
	} items[MAX_DOUBTS];
	size_t count;
};

struct doubts critical_doubts(const struct critical *critical);

/* False if the recording cannot say which of its threads waited for which. */
bool critical_is_known(const struct model *model);
