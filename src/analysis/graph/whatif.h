/* The changes that a user can ask about, by name. */
#pragma once

#include "analysis/graph/blame.h"
#include "analysis/graph/critical.h"

enum wish_kind { WISH_SPEEDUP, WISH_NO_SYNC, WISH_BALANCE, WISH_IDEAL_NETWORK };

struct wish {
	enum wish_kind kind;
	const char *name; /* as typed; it may start with its sort, as in "range:step" */
	double factor;	  /* may be infinite */

	/* Set by whatif_predict(). */
	const char *sort;  /* "function", "line", "kernel", "range", "copies", "sync", "ranks",
			      "network" */
	const char *found; /* the name in full */
	int64_t time_ns,
		path_ns; /* that it takes: in all threads and streams; on the critical path */
};

/* Times are those of the model's selection. */
struct prediction {
	int64_t wall_ns, overhead_ns, predicted_ns;
	/* Set if the gain is well below the time that the wishes take off the critical path. */
	bool changes_path;
	struct blame_row next; /* what then has most of the critical path */
	struct doubts doubts;
};

/* Fails with ERR_NOT_FOUND, naming the nearest, if the recording has no such thing. */
MUST_USE struct err *whatif_predict(struct critical *critical, struct wish *wishes, size_t count,
				    struct prediction *prediction_out);

/* Changes what the wish names, by `scale`, and fills in its `sort` and `found`. */
MUST_USE struct err *wish_apply(struct wish *wish, float scale, struct change *change);
