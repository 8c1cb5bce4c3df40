#include "record/openmp/roles.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/ring_environment.h"
#include "symbols/symbol_table.h"

/* Far above any runtime's size. A copy cannot fault when the file is replaced. */
enum { MAX_LIBRARY_BYTES = 64 << 20 };

/* The symbolizer's names come too late, and from another thread. Exported ones are enough. */
struct library {
	enum role role; /* of code that no name explains */
	struct elf_file file;
	struct symbol_table symbols;
};

static bool matches(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, text, 0) == 0)
			return true;
	return false;
}

bool roles_is_runtime(const char *path)
{
	static const char *const names[] = { "libgomp[.-]*", "libomp[.-]*", "libiomp5[.-]*", NULL };
	const char *name = io_base_name(path);
	return matches(name, names) && !strstr(name, "plugin");
}

static enum role role_of_path(const char *path)
{
	static const char *const system[] = { "libc.so*", "libc-2.*", "libpthread[.-]*", "[[]vdso]",
					      NULL };
	const char *name = io_base_name(path);
	if (strcmp(name, RING_AGENT_LIBRARY) == 0)
		return ROLE_AGENT;
	return roles_is_runtime(path)  ? ROLE_INSIDE
	       : matches(name, system) ? ROLE_SYSTEM
				       : ROLE_PROGRAM;
}

static enum role role_of_name(const char *name, enum role otherwise)
{
	static const char *const forks[] = { "GOMP_parallel*", "__kmpc_fork_call*", NULL };
	static const char *const waits[] = { "*_barrier",
					     "GOMP_barrier_cancel",
					     "GOMP_loop_end",
					     "GOMP_sections_end",
					     "GOMP_*_end_cancel",
					     "GOMP_single_copy_start",
					     "GOMP_critical*_start",
					     "GOMP_atomic_start",
					     "GOMP_ordered_start",
					     "GOMP_loop*_ordered_*_next",
					     "*_doacross*_wait",
					     "*_set_lock*",
					     "*_set_nest_lock*",
					     "*_taskwait*",
					     "GOMP_taskgroup_end",
					     "GOMP_taskloop*",
					     "__kmpc_critical*",
					     "__kmpc_ordered",
					     "__kmpc_*reduce*",
					     "__kmpc_copyprivate",
					     "__kmpc_end_taskgroup",
					     "__kmpc_omp_wait_deps",
					     NULL };
	static const char *const entries[] = { "GOMP_*", "GOACC_*",  "omp_*",
					       "acc_*",	 "__kmpc_*", NULL };
	if (strcmp(name, "__kmp_invoke_microtask") == 0)
		return ROLE_INVOKER;
	if (strcmp(name, "__kmp_fork_call") == 0) /* sets the team up; the join is elsewhere */
		return ROLE_ENTRY;
	if (!matches(name, entries))
		return otherwise;
	return matches(name, forks) ? ROLE_FORK : matches(name, waits) ? ROLE_WAIT : ROLE_ENTRY;
}

/* Without its names, a library's frames are still known to be the runtime's. */
static void read_names(const struct image *image, struct library *library)
{
	int fd = image->fd < 0 ? -1 : fcntl(image->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return;
	AUTO(err_release) struct err *err = elf_file_open(fd, MAX_LIBRARY_BYTES, &library->file);
	if (!err && !library->file.is_mapped)
		err = symbol_table_add(&library->symbols, &library->file, SHT_DYNSYM);
	symbol_table_sort(&library->symbols, &library->file);
}

static struct library *library_of_image(struct roles *roles, const struct image *image)
{
	struct library *library = map_get_pointer(&roles->libraries, image->number);
	if (library)
		return library;
	library = mem_alloc(1, sizeof(*library));
	struct err *err = library ? map_put_pointer(&roles->libraries, image->number, library)
				  : err_no_memory();
	if (!run_check(roles->run, err) || !library) {
		mem_free(library);
		return NULL;
	}
	library->role = role_of_path(image->path);
	if (library->role >= ROLE_AGENT)
		read_names(image, library);
	return library;
}

static struct library *library_of_module(struct roles *roles, int64_t module)
{
	struct library *library = map_get_pointer(&roles->by_module, module);
	VEC_FOR(image, &roles->run->images.images) {
		if (library)
			break;
		if ((*image)->module && image_module(*image, roles->run->writer) == module) {
			library = library_of_image(roles, *image);
			run_check(roles->run, map_put_pointer(&roles->by_module, module, library));
		}
	}
	return library;
}

static enum role find_role(struct roles *roles, int64_t id)
{
	struct writer *writer = roles->run->writer;
	struct frame_row frame;
	writer_read(writer, TABLE_FRAMES, id, &frame);
	if (!frame.module)
		return id == writer_marker_frame(writer, MARKER_KERNEL) ? ROLE_SYSTEM
									: ROLE_PROGRAM;
	struct module_row module;
	writer_read(writer, TABLE_MODULES, frame.module, &module);
	if (module.kind == MODULE_KERNEL)
		return ROLE_SYSTEM;
	const struct library *library = library_of_module(roles, frame.module);
	struct symbol symbol;
	if (!library)
		return ROLE_PROGRAM;
	if (library->role < ROLE_AGENT ||
	    !symbol_table_find(&library->symbols, frame.address, &symbol))
		return library->role;
	/* The agent's other exports stand in for libc's. */
	return role_of_name(symbol.name, library->role == ROLE_AGENT ? ROLE_SYSTEM : library->role);
}

enum role roles_of(struct roles *roles, int64_t frame)
{
	enum role role = map_get(&roles->by_frame, frame);
	if (!role) {
		role = find_role(roles, frame);
		run_check(roles->run, map_put(&roles->by_frame, frame, role));
	}
	return role;
}

void roles_renew(struct roles *roles)
{
	map_deinit(&roles->by_frame);
	map_deinit(&roles->by_module);
}

void roles_deinit(struct roles *roles)
{
	roles_renew(roles);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&roles->libraries, &position));) {
		struct library *library = (struct library *)entry->value;
		symbol_table_deinit(&library->symbols);
		elf_file_close(&library->file);
		mem_free(library);
	}
	map_deinit(&roles->libraries);
}
