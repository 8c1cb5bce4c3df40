#include "agent/mpi/library.h"

#include <sched.h>
#include <stdio.h>

#include "agent/core/exports.h"
#include "format/mpi_messages.h"

enum { MAX_VERSION_BYTES = 8192, KEPT_VERSION_BYTES = 120 };

struct library library;
const struct agent_api *agent;

struct lookup {
	const char *name;
	word address;
};

static word address_in(const struct dl_phdr_info *loaded, const char *name)
{
	const Elf64_Sym *symbol = exports_find(loaded, name);
	return symbol ? loaded->dlpi_addr + symbol->st_value : 0;
}

static int look_in_program(struct dl_phdr_info *loaded, size_t size_bytes, void *context)
{
	(void)size_bytes;
	struct lookup *lookup = context;
	lookup->address = address_in(loaded, lookup->name);
	return 1;
}

/* The linker copies the objects that a program names into the program, where they then count. */
static word object_in(const struct dl_phdr_info *loaded, const char *name)
{
	struct lookup lookup = { .name = name };
	dl_iterate_phdr(look_in_program, &lookup);
	return lookup.address ? lookup.address : address_in(loaded, name);
}

static bool find_functions(const struct dl_phdr_info *loaded)
{
	const struct {
		const char *name;
		void *pointer;
	} functions[] = {
		{ "PMPI_Initialized", &library.initialized },
		{ "PMPI_Error_class", &library.error_class },
		{ "PMPI_Query_thread", &library.query_thread },
		{ "PMPI_Get_library_version", &library.version },
		{ "PMPI_Comm_get_parent", &library.parent },
		{ "PMPI_Comm_rank", &library.rank },
		{ "PMPI_Comm_test_inter", &library.is_inter },
		{ "PMPI_Comm_group", &library.local_group },
		{ "PMPI_Comm_remote_group", &library.remote_group },
		{ "PMPI_Group_size", &library.group_size },
		{ "PMPI_Group_translate_ranks", &library.translate },
		{ "PMPI_Group_free", &library.group_free },
		{ "PMPI_Type_size_x", &library.type_size },
		{ "PMPI_Topo_test", &library.topology },
		{ "PMPI_Cartdim_get", &library.dimensions },
		{ "PMPI_Graph_neighbors_count", &library.graph_degree },
		{ "PMPI_Dist_graph_neighbors_count", &library.degrees },
	};
	for (size_t i = 0; i < COUNT_OF(functions); i++) {
		word address = address_in(loaded, functions[i].name);
		if (!address)
			return false;
		memcpy(functions[i].pointer, &address, sizeof(address));
	}
	return true;
}

bool library_recognise(const struct dl_phdr_info *loaded)
{
	if (exports_find(loaded, "ompi_mpi_comm_world"))
		library = (struct library){
			.is_open_mpi = true,
			.handle_bytes = sizeof(void *),
			.status_bytes = 24,
			.world = object_in(loaded, "ompi_mpi_comm_world"),
			.null_communicator = object_in(loaded, "ompi_mpi_comm_null"),
			.in_place = 1,
			.ignored_status = 0,
			.no_process = -2,
			.root = -4,
			.truncated = 15,
			.error_in_status = 18,
		};
	else if (exports_find(loaded, "MPIR_Dup_fn"))
		library = (struct library){
			.handle_bytes = sizeof(int),
			.status_bytes = 20,
			.world = 0x44000000,
			.null_communicator = 0x04000000,
			.in_place = (word)-1,
			.ignored_status = 1,
			.no_process = -1,
			.root = -3,
			.truncated = 14,
			.error_in_status = 17,
		};
	return library.world && find_functions(loaded);
}

static int add_binding(struct dl_phdr_info *loaded, size_t size_bytes, void *context)
{
	(void)size_bytes;
	(void)context;
	static const char *const prefixes[] = { "/libmpi_", "/libmpich", "/libmpifort",
						"/libmpicxx" };
	const char *name = strrchr(loaded->dlpi_name, '/');
	bool is_binding = false;
	for (size_t i = 0; name && i < COUNT_OF(prefixes); i++)
		is_binding |= strncmp(name, prefixes[i], strlen(prefixes[i])) == 0;
	for (int i = 0; is_binding && i < loaded->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &loaded->dlpi_phdr[i];
		uint64_t start = loaded->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    library.binding_count < MAX_BINDINGS)
			library.bindings[library.binding_count++] =
				(struct agent_range){ start, start + segment->p_memsz };
	}
	return 0;
}

/* Keeps the first clause, with single spaces: "Open MPI v4.1.4", "MPICH Version: 4.0.2". */
static size_t shorten(char *version)
{
	size_t length = 0;
	for (const char *at = version; *at && !strchr(",\n", *at) && length < KEPT_VERSION_BYTES;
	     at++) {
		bool is_space = *at == ' ' || *at == '\t';
		if (!is_space || (length && version[length - 1] != ' '))
			version[length++] = (char)(is_space ? ' ' : *at);
	}
	version[length] = 0;
	return length;
}

void library_find_bindings(void)
{
	library.binding_count = 0;
	dl_iterate_phdr(add_binding, NULL);
}

void library_introduce(int rank, int size, int thread_level)
{
	static char version[MAX_VERSION_BYTES + 1];
	int reported_length;
	library.version(version, &reported_length);
	size_t version_bytes = shorten(version) + 1;

	struct message_mpi_rank *message =
		agent->reserve_waiting(MESSAGE_MPI_RANK, sizeof(*message) + version_bytes);
	if (!message)
		return;
	*message = (struct message_mpi_rank){ agent->now_ns(), rank, size,
					      .thread_level = thread_level };
	sched_getaffinity(0, sizeof(message->cpus), (cpu_set_t *)message->cpus);
	memcpy(message + 1, version, version_bytes);
	agent->commit();
}

int library_neighbors(word communicator, int rank)
{
	enum { DISTRIBUTED_GRAPH = 3 };
	int cartesian = library.is_open_mpi ? 1 : 2, kind = 0, count = 0, unused;
	library.topology(communicator, &kind);
	if (kind == DISTRIBUTED_GRAPH)
		library.degrees(communicator, &unused, &count, &unused);
	else if (kind == cartesian)
		library.dimensions(communicator, &count);
	else
		library.graph_degree(communicator, rank, &count);
	return kind == cartesian ? 2 * count : count;
}
