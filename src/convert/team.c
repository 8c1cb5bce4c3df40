#include "convert/team.h"

#include <dlfcn.h>

enum { MPICH_WORLD = 0x44000000, MPICH_BYTE = 0x4c00010d };

struct err *team_join(const char *const *libraries, struct team *team_out)
{
	void *library = NULL;
	/* Open MPI's plug-ins look for its symbols in the global scope. */
	for (; *libraries && !library; libraries++)
		library = dlopen(*libraries, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		return err_new(ERR_NOT_FOUND, "cannot load MPI: %s", dlerror());

	struct team team = { .world = (uintptr_t)dlsym(library, "ompi_mpi_comm_world"),
			     .byte = (uintptr_t)dlsym(library, "ompi_mpi_byte"),
			     .gather = dlsym(library, "MPI_Allgather"),
			     .broadcast = dlsym(library, "MPI_Bcast"),
			     .finalize = dlsym(library, "MPI_Finalize") };
	if (!team.world && dlsym(library, "MPIR_Dup_fn")) {
		team.world = MPICH_WORLD;
		team.byte = MPICH_BYTE;
	}
	int (*init)(int *, char ***) = dlsym(library, "MPI_Init");
	int (*get_rank)(uintptr_t, int *) = dlsym(library, "MPI_Comm_rank");
	int (*get_size)(uintptr_t, int *) = dlsym(library, "MPI_Comm_size");
	if (!team.byte || !team.gather || !team.broadcast || !team.finalize || !init || !get_rank ||
	    !get_size)
		return err_new(ERR_UNSUPPORTED, "%s is neither Open MPI nor like MPICH",
			       libraries[-1]);
	if (init(NULL, NULL))
		return err_new(ERR_OS, "MPI_Init of %s failed", libraries[-1]);
	get_rank(team.world, &team.rank);
	get_size(team.world, &team.size);
	*team_out = team;
	return NULL;
}

void team_leave(struct team *team)
{
	if (team->finalize)
		team->finalize();
	*team = (struct team){ 0 };
}

void team_gather(const struct team *team, const void *own, int size_bytes, void *all_out)
{
	team->gather(own, size_bytes, team->byte, all_out, size_bytes, team->byte, team->world);
}

void team_broadcast(const struct team *team, void *bytes, int size_bytes)
{
	team->broadcast(bytes, size_bytes, team->byte, 0, team->world);
}
