/* The wrappers, made from format/mpi_calls.h, and the start of the MPI part. */
#include <stdio.h>

#include "agent/core/exports.h"
#include "agent/core/system.h"
#include "agent/mpi/measure.h"
#include "agent/mpi/redirect.h"
#include "format/mpi_keys.h"
#include "format/schema.h"

/* Each function may have a twin NAME_c with 64-bit counts, and each of those a PMPI_ name. */
enum { TWINS = 2, NAMES = 2 };

static struct function functions[MPI_FUNCTIONS][TWINS];

/* Decided when compiling. */
#define IS_POLL(shape, letters) (SHAPE_##shape == SHAPE_TEST || __builtin_strchr(letters, 'x'))

#define WRAPPER(wrapper, function, shape, letters)                                                 \
	static int wrapper(word a, word b, word c, word d, word e, word f, word g, word h, word i, \
			   word j, word k, word l, word m)                                         \
	{                                                                                          \
		if (sizeof(letters) - 1 > REGISTER_ARGUMENTS)                                      \
			return measure_call(function,                                              \
					    (word[]){ a, b, c, d, e, f, g, h, i, j, k, l, m });    \
		word arguments[] = { a, b, c, d, e, f };                                           \
		if (IS_POLL(shape, letters))                                                       \
			return measure_poll(function, letters, arguments,                          \
					    __builtin_return_address(0));                          \
		return measure_call(function, arguments);                                          \
	}

#define AS_WRAPPERS(name, class, shape, letters)                                                   \
	WRAPPER(wrap_##name, &functions[CALL_##name][0], shape, letters)                           \
	WRAPPER(wrap_##name##_c, &functions[CALL_##name][1], shape, letters)

MPI_CALLS(AS_WRAPPERS)

#define AS_ROW(name, class, shape, letters)                                                        \
	{ #name, letters, { wrap_##name, wrap_##name##_c }, CLASS_##class, SHAPE_##shape },

static const struct row {
	const char *name, *letters;
	void *wrappers[TWINS];
	enum mpi_class class;
	enum shape shape;
} rows[] = { MPI_CALLS(AS_ROW) };

/* Returns how many redirections it added. */
static size_t tie(const struct dl_phdr_info *loaded, enum mpi_function number, int twin,
		  struct redirection *redirections)
{
	const struct row *row = &rows[number];
	char name[64];
	snprintf(name, sizeof(name), "PMPI_%s%s", row->name, twin ? "_c" : "");
	Elf64_Sym *symbols[NAMES] = { exports_find(loaded, name), exports_find(loaded, name + 1) };
	if (!symbols[0])
		return 0;

	struct function *function = &functions[number][twin];
	*function = (struct function){
		.original = (void *)(loaded->dlpi_addr + symbols[0]->st_value),
		.number = number,
		.class = row->class,
		.shape = row->shape,
		.argument_count = strlen(row->letters),
		.has_large_counts = twin,
	};
	for (unsigned i = 0; row->letters[i]; i++)
		if (row->letters[i] != '-')
			function->places[row->letters[i] - 'A'] = i + 1;

	size_t count = 0;
	for (; count < NAMES && symbols[count]; count++)
		redirections[count] =
			(struct redirection){ symbols[count],
					      loaded->dlpi_addr + symbols[count]->st_value,
					      (uintptr_t)row->wrappers[twin] };
	return count;
}

void warpline_mpi(const struct dl_phdr_info *loaded);

/* The core calls this once, with the library that it found. Its constructors may not have run. */
EXPORT void warpline_mpi(const struct dl_phdr_info *loaded)
{
	if (!(agent = warpline_agent()))
		return;
	char reason[256];
	const char *path = strrchr(loaded->dlpi_name, '/');
	if (!path) {
		agent->note(NOTE_NOT_MEASURED, NOTE_MPI_CALLS, "MPI is linked into the program",
			    "link it as a shared library");
		return;
	}
	if (!library_recognise(loaded)) {
		snprintf(reason, sizeof(reason),
			 "%.160s is an unknown MPI: neither Open MPI nor of MPICH's family",
			 path + 1);
		agent->note(NOTE_NOT_MEASURED, NOTE_MPI_CALLS, reason,
			    "its time shows in the samples");
		return;
	}

	static struct redirection redirections[MPI_FUNCTIONS * TWINS * NAMES];
	size_t count = 0;
	for (enum mpi_function number = 0; number < MPI_FUNCTIONS; number++)
		for (int twin = 0; twin < TWINS; twin++)
			count += tie(loaded, number, twin, redirections + count);
	library_find_bindings();
	measure_prepare();
	if (!redirect_all(loaded, redirections, count))
		agent->note(NOTE_NOT_MEASURED, "Some MPI calls",
			    "the system does not let the MPI library's tables be changed", "");
}
