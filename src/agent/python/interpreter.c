#include "agent/python/interpreter.h"

#include <fcntl.h>
#include <string.h>

#include "agent/core/exports.h"
#include "agent/core/loader.h"
#include "agent/core/system.h"
#include "agent/core/thread.h"
#include "format/schema.h"

#define THREAD_STATE_FUNCTION "PyGILState_GetThisThreadState"

enum { TYPE_BASIC_SIZE = 32, STRANGERS = 8 };

/* clang-format off */
static const struct python_layout layouts[] = {
	{ .minor = 11, .thread_record = 56, .record_previous = 16, .current_frame = 8,
	  .frame_code = 32, .frame_previous = 48, .frame_instruction = 56, .frame_owner = 69,
	  .frame_is_entry = 68,
	  .code_first_line = 72, .code_file = 112, .code_name = 128, .code_lines = 136,
	  .code_first_traceable = 168, .code_instructions = 184,
	  .ascii_text = 48, .wide_text = 72 },
	{ .minor = 12, .thread_record = 56, .current_frame = 0,
	  .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
	  .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
	  .code_first_traceable = 176, .code_version = 92, .code_instructions = 192,
	  .ascii_text = 40, .wide_text = 56 },
	{ .minor = 13, .current_frame = 72,
	  .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
	  .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
	  .code_first_traceable = 184, .code_version = 92, .code_instructions = 200,
	  .ascii_text = 40, .wide_text = 56 },
};
/* clang-format on */

const struct interpreter *_Atomic interpreter_current;

/* 0 unless the library exports it. */
static uint64_t address_of(const struct link_map *library, const char *name)
{
	const Elf64_Phdr dynamic = { PT_DYNAMIC,
				     .p_vaddr = (uintptr_t)library->l_ld - library->l_addr };
	const struct dl_phdr_info loaded = { library->l_addr, .dlpi_phdr = &dynamic,
					     .dlpi_phnum = library->l_ld != NULL };
	const Elf64_Sym *symbol = exports_find(&loaded, name);
	return symbol ? library->l_addr + symbol->st_value : 0;
}

static const struct python_layout *layout_of(const struct link_map *library)
{
	const uint64_t *version = (const uint64_t *)address_of(library, "Py_Version");
	for (size_t i = 0; version && i < COUNT_OF(layouts); i++)
		if (*version >> 16 == (3u << 8 | layouts[i].minor))
			return &layouts[i];
	return NULL;
}

/* A program that names a library's variable gets a copy of it, which the library then uses. */
static uint64_t find_code_type(const struct link_map *library)
{
	const struct link_map *program = _r_debug.r_map;
	uint64_t copy =
		address_of(program, THREAD_STATE_FUNCTION) ? 0 : address_of(program, "PyCode_Type");
	return copy ? copy : address_of(library, "PyCode_Type");
}

static bool has_python_in_name(const struct link_map *library)
{
	char path[PATH_MAX] = "";
	if (library->l_name[0])
		system_append(path, path + sizeof(path), library->l_name);
	else
		syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof(path) - 1);
	for (const char *at = system_base_name(path); *at; at++)
		if (memcmp(at, "python", strlen("python")) == 0)
			return true;
	return false;
}

/* Builds without the GIL, or that trace references, have larger objects. */
static bool describe(const struct link_map *library, struct interpreter *interpreter_out)
{
	uint64_t function = address_of(library, THREAD_STATE_FUNCTION);
	const struct python_layout *layout = layout_of(library);
	uint64_t code_type = find_code_type(library);
	struct loaded_code code;
	if (!layout || !code_type || loader_find(function, &code) != LOADER_CODE ||
	    *(const int64_t *)(code_type + TYPE_BASIC_SIZE) != layout->code_instructions)
		return false;
	*interpreter_out = (struct interpreter){
		.layout = layout,
		.own_thread_state = (void *(*)(void))function,
		.is_finalizing = (int (*)(void))address_of(
			library, layout->minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing"),
		.code_type = code_type,
		.header_address = code.header_address,
		.fingerprint = code.fingerprint,
		.is_alone = has_python_in_name(library),
	};
	return interpreter_out->is_finalizing;
}

static bool adopt(const struct link_map *library)
{
	struct interpreter found;
	if (!describe(library, &found))
		return false;
	const struct interpreter *known = atomic_load(&interpreter_current);
	struct interpreter *kept =
		known && known->fingerprint == found.fingerprint ? NULL : system_map(sizeof(*kept));
	if (kept) {
		*kept = found;
		atomic_store(&interpreter_current, kept);
	}
	thread_take_over_sampling();
	return true;
}

static void explain_unknown(const struct link_map *library)
{
	const char *(*get_version)(void) =
		(const char *(*)(void))address_of(library, "Py_GetVersion");
	char reason[128], *limit = reason + sizeof(reason);
	char *end = system_append(reason, limit, layout_of(library) ? "this build of " : "");
	end = system_append(end, limit, "Python ");
	for (const char *at = get_version ? get_version() : ""; *at && *at != ' '; at++)
		end = system_append(end, limit, (const char[]){ *at, 0 });
	system_append(end, limit, " is not supported, so its stacks have native frames only");
	if (session_guest())
		session_send_note(NOTE_NOT_MEASURED, "Python frames", reason,
				  "use a standard build of CPython 3.11 to 3.13");
}

static bool is_wanted(void)
{
	return session_start() && session.area->control.python != PYTHON_OFF;
}

void interpreter_search(void)
{
	if (!is_wanted())
		return;
	for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
		if (address_of(library, THREAD_STATE_FUNCTION) && adopt(library))
			return;
}

static void meet(uint64_t caller)
{
	static _Atomic uint64_t strangers[STRANGERS]; /* callers that need no second look */
	_Atomic uint64_t *slot = &strangers[hash_u64(caller) % STRANGERS];
	if (atomic_load_explicit(slot, memory_order_relaxed) == caller)
		return;
	KEEP_ERRNO;
	struct link_map library;
	if (!is_wanted() || !loader_find_library(caller, &library))
		return;
	if (address_of(&library, THREAD_STATE_FUNCTION)) {
		if (adopt(&library))
			return;
		explain_unknown(&library);
	}
	atomic_store_explicit(slot, caller, memory_order_relaxed);
}

/* CPython calls this as it starts, however it was loaded. Few others do, and seldom. */
EXPORT int pthread_condattr_setclock(pthread_condattr_t *attributes, clockid_t clock)
{
	static void *_Atomic next;
	meet((uintptr_t)__builtin_return_address(0));
	return NEXT(pthread_condattr_setclock, next)(attributes, clock);
}
