#include "convert/otf2/kinds.h"

#include <ctype.h>
#include <otf2/OTF2_Events.h>
#include <string.h>

#include "base/str.h"
#include "format/mpi_keys.h"

bool kinds_is_call(const char *name)
{
	return str_starts(name, "MPI_") && isupper((uint8_t)name[4]);
}

const char *kinds_class_of(const char *name)
{
	static const char *const classes[][2] = {
		{ "MPI_Init", MPI_CLASS_SETUP },
		{ "MPI_Finalize", MPI_CLASS_SETUP },
		{ "MPI_Abort", MPI_CLASS_SETUP },
		{ "MPI_File_", MPI_CLASS_FILE },
		{ "MPI_Win_", MPI_CLASS_ONE_SIDED },
		{ "MPI_Put", MPI_CLASS_ONE_SIDED },
		{ "MPI_Rput", MPI_CLASS_ONE_SIDED },
		{ "MPI_Rget", MPI_CLASS_ONE_SIDED },
		{ "MPI_Fetch_", MPI_CLASS_ONE_SIDED },
		{ "MPI_Compare_", MPI_CLASS_ONE_SIDED },
		{ "MPI_Comm_", MPI_CLASS_COLLECTIVE },
		{ "MPI_Cart_", MPI_CLASS_COLLECTIVE },
		{ "MPI_Intercomm_", MPI_CLASS_COLLECTIVE },
	};
	static const char *const collectives[] = { "barrier", "bcast", "gather",  "scatter",
						   "reduce",  "scan",  "alltoall" };
	for (size_t i = 0; i < COUNT_OF(classes); i++)
		if (str_starts(name, classes[i][0]))
			return classes[i][1];
	for (size_t i = 0; i < COUNT_OF(collectives); i++)
		if (strcasestr(name, collectives[i]))
			return MPI_CLASS_COLLECTIVE;
	return strcmp(name, "MPI_Get") == 0 || strcasestr(name, "accumulate") ? MPI_CLASS_ONE_SIDED
									      : MPI_CLASS_POINT;
}

enum operation_kind kinds_operation_of(const struct item *event)
{
	if (event->kind != ITEM_COLLECTIVE)
		return event->kind == ITEM_SEND ? OPERATION_SEND : OPERATION_RECEIVE;
	switch (event->values[VALUE_TAG]) {
	case OTF2_COLLECTIVE_OP_BCAST:
	case OTF2_COLLECTIVE_OP_SCATTER:
	case OTF2_COLLECTIVE_OP_SCATTERV:
		return OPERATION_ONE_TO_ALL;
	case OTF2_COLLECTIVE_OP_GATHER:
	case OTF2_COLLECTIVE_OP_GATHERV:
	case OTF2_COLLECTIVE_OP_REDUCE:
		return OPERATION_ALL_TO_ONE;
	case OTF2_COLLECTIVE_OP_SCAN:
	case OTF2_COLLECTIVE_OP_EXSCAN:
	case OTF2_COLLECTIVE_OP_DESTROY_HANDLE:
		return OPERATION_PARTIAL;
	default:
		return OPERATION_ALL_TO_ALL;
	}
}
