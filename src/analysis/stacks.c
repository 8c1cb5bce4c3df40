#include "analysis/stacks.h"

#include <fnmatch.h>

#include "analysis/autograd.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/mpi_keys.h"
#include "format/region_keys.h"

static bool matches(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, text, 0) == 0)
			return true;
	return false;
}

static const char *const driver_modules[] = { "libcuda.so*", "libcupti*",	  "libcudart*",
					      "libnvidia-*", "libwarpline-cuda*", "libOpenCL*",
					      NULL };
static const char *const system_modules[] = { "/usr/lib*", "/lib*", "*/libwarpline-*", "[[]*",
					      NULL };
static const char *const system_files[] = { "/usr/include/*",
					    "/usr/lib/*",
					    "*/include/c++/*",
					    "/rustc/*",
					    "/usr/local/cuda*",
					    "/opt/cuda*",
					    "*/targets/*-linux/include/*",
					    "*/include/crt/*",
					    "*/nvidia/cu*/include/*",
					    "*.stub.c",
					    "*.cudafe1.*",
					    "*/sysdeps/*",
					    "*/site-packages/*",
					    "*/dist-packages/*",
					    "*/lib*/python3.*/*",
					    "<* *>", /* Python: "<frozen os>" */
					    "node:*",
					    NULL };

/* Answers are kept by text, as thousands of functions share a few files and modules. */
enum { UNKNOWN, YES, NO };

static bool text_matches(const struct model *model, uint8_t *answers, int64_t text,
			 const char *const *patterns)
{
	if (answers[text] == UNKNOWN)
		answers[text] = matches(model_text(model, text), patterns) ? YES : NO;
	return answers[text] == YES;
}

/* nvcc compiles a kernel's name into a host function that only calls the launch stub. */
static bool is_stub(const struct model *model, const struct place *place)
{
	return strstr(model_function_name(model, place->function), "__device_stub_") != NULL;
}

/* The CUDA runtime is usually linked into the program. */
static bool is_runtime_entry(const struct model *model, const struct place *place)
{
	const char *name = model_function_name(model, place->function);
	return !place->file && (strncmp(name, "cuda", 4) == 0 || strncmp(name, "__cuda", 6) == 0 ||
				strncmp(name, "libcudart_", 10) == 0);
}

/* Not a nameless function, a template, a lambda or a helper of the compiler's. */
static bool has_plain_name(const struct model *model, const struct function_row *function)
{
	const char *name = model_text(model, function->name);
	return !(function->flags & FUNCTION_UNNAMED) && !strpbrk(name, "<{") &&
	       strncmp(name, "__", 2) != 0 && strncmp(name, "_Z", 2) != 0;
}

static void add_marker(const char *name, struct stack_traits *traits)
{
	traits->is_cut |= str_starts(name, MARKER_CUT_PREFIX);
	traits->is_too_deep |= strcmp(name, MARKER_CUT_TOO_DEEP) == 0;
	traits->is_in_kernel |= strcmp(name, MARKER_KERNEL) == 0;
	traits->is_not_sampled |= strcmp(name, MARKER_NOT_SAMPLED) == 0;
	traits->is_in_region |= strcmp(name, MARKER_OPENMP_REGION) == 0;
	traits->is_spinning |= strcmp(name, MARKER_OPENMP_WAIT) == 0;
}

static void add_python(uint32_t stack, bool is_own, struct stack_traits *traits)
{
	if (is_own || !traits->has_own_python)
		traits->python_stack = stack;
	traits->has_own_python |= is_own;
}

bool stack_module_is_mpi(const struct model *model, int64_t module)
{
	static const char *const names[] = {
		"libmpi.so*",	"libmpi_*",	"libmpich*", "libmpifort*",	 "libmpicxx*",
		"libopen-pal*", "libopen-rte*", "mca_*.so",  "libwarpline-mpi*", NULL
	};
	return matches(io_base_name(model_module_path(model, module)), names);
}

static struct err *mark_mpi(const struct model *model, struct stack_traits *all)
{
	if (!model_fact(model, FACT_MPI_MODE))
		return NULL;
	AUTO(mem_release)
	bool *is_mpi = mem_alloc(model_count(model, TABLE_MODULES) + 1, sizeof(bool));
	if (!is_mpi)
		return err_no_memory();
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++)
		is_mpi[id] = stack_module_is_mpi(model, id);
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct stack_row *stack = model_stack(model, id);
		const struct stack_traits *parent = &all[stack->parent];
		if (!parent->mpi_entry && !is_mpi[model_frame(model, stack->frame)->module])
			continue;
		all[id].mpi_entry = parent->mpi_entry ? parent->mpi_entry : id;
		all[id].own = parent->own;
	}
	return NULL;
}

bool stack_module_is_agent(const struct model *model, int64_t module)
{
	return fnmatch("libwarpline-*", io_base_name(model_module_path(model, module)), 0) == 0 &&
	       !stack_module_is_mpi(model, module);
}

/* The kernel, the C and C++ libraries and the agent only do what they were asked to. */
static struct err *mark_plumbing(const struct model *model, struct stack_traits *all)
{
	enum { MAX_DEPTH = 64 };
	static const char *const names[] = { "[[]*",	      "libc.so*",   "libc-*",
					     "libpthread*",   "libstdc++*", "libc++*",
					     "libwarpline-*", NULL };
	AUTO(mem_release)
	bool *is_plumbing = mem_alloc(model_count(model, TABLE_MODULES) + 1, sizeof(bool));
	if (!is_plumbing)
		return err_no_memory();
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++)
		is_plumbing[id] = matches(io_base_name(model_module_path(model, id)), names);
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct function_row *leaf =
			model_function(model, stack_leaf(model, id)->function);
		const struct stack_traits *parent = &all[model_stack(model, id)->parent];
		bool is_passed = is_plumbing[leaf->module] || leaf->flags & FUNCTION_MARKER;
		all[id].plumbing_depth = is_passed ? MIN(parent->plumbing_depth + 1, MAX_DEPTH) : 0;
		all[id].outside_plumbing = !is_passed ? id
					   : all[id].plumbing_depth < MAX_DEPTH
						   ? parent->outside_plumbing
						   : 0;
	}
	return NULL;
}

struct err *stack_traits_new(const struct model *model, struct stack_traits **traits_out)
{
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) struct stack_traits *all = mem_alloc(count, sizeof(*all));
	AUTO(mem_release) const struct place **outer_own = mem_alloc(count, sizeof(void *));
	AUTO(mem_release) uint8_t *is_system = mem_alloc(model_count(model, TABLE_STRINGS) + 1, 1);
	AUTO(mem_release)
	uint8_t *is_system_file = mem_alloc(model_count(model, TABLE_STRINGS) + 1, 1);
	AUTO(mem_release)
	bool *is_driver = mem_alloc(model_count(model, TABLE_MODULES) + 1, sizeof(bool));
	if (!all || !outer_own || !is_system || !is_system_file || !is_driver)
		return err_no_memory();
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++)
		is_driver[id] = matches(io_base_name(model_module_path(model, id)), driver_modules);

	all[0].is_not_sampled = true;
	for (size_t id = 1; id < count; id++) {
		const struct stack_row *stack = model_stack(model, (int64_t)id);
		struct stack_traits *traits = &all[id];
		if (stack->parent)
			*traits = all[stack->parent];
		outer_own[id] = outer_own[stack->parent];
		struct places places = model_places(model, stack->frame);
		for (const struct place *place = places.items; place < places.items + places.count;
		     place++) {
			const struct function_row *function =
				model_function(model, place->function);
			if (function->flags & FUNCTION_MARKER) {
				add_marker(model_text(model, function->name), traits);
				continue;
			}
			traits->has_code = true;
			traits->is_in_gpu_driver |=
				is_driver[function->module] || is_runtime_entry(model, place);
			int64_t module_path = model_module(model, function->module)->path;
			bool is_library =
				text_matches(model, is_system, module_path, system_modules);
			if (!traits->is_in_gpu_driver && has_plain_name(model, function))
				traits->outside_driver = place;
			if (function->flags & FUNCTION_PYTHON)
				add_python(id,
					   !is_library && !text_matches(model, is_system_file,
									place->file, system_files),
					   traits);
			traits->is_importing |=
				(function->flags & FUNCTION_PYTHON) &&
				strstr(model_text(model, place->file), "<frozen importlib");
			if (!place->file || is_library)
				continue;
			if (is_stub(model, place)) {
				traits->own = outer_own[id];
			} else if (!text_matches(model, is_system_file, place->file,
						 system_files)) {
				outer_own[id] = traits->own;
				traits->own = place;
				traits->is_importing = false;
			}
		}
	}
	TRY(mark_mpi(model, all));
	TRY(mark_plumbing(model, all));
	TRY(autograd_mark(model, all));
	*traits_out = TAKE(all);
	return NULL;
}
