/* What the agent says about NCCL. */
#pragma once

#include "base/macros.h"
#include "format/message.h"

enum { NCCL_CALL = MESSAGE_BASE_NCCL + 1 };

enum { NCCL_NONE = -1 };

struct nccl_call {
	int64_t start_ns, end_ns;
	uint64_t count; /* of elements, as the program gave it; 0 if the call failed */
	uint32_t stack;
	int32_t type;		   /* an ncclDataType_t, or NCCL_NONE */
	int32_t rank, ranks, peer; /* or NCCL_NONE */
	uint32_t is_for_each;	   /* `count` is that of each rank's part */
	char name[24];
};
