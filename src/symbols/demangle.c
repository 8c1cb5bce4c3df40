#include "symbols/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* else libiberty declares one that clashes with glibc's */
#include <libiberty/demangle.h>

#include "base/mem.h"
#include "base/str.h"

static const char digits[] = "0123456789";

static bool is_clone_ending(const char *ending)
{
	static const char *const words[] = { "cold",	 "isra",       "part",	     "constprop",
					     "lto_priv", "localalias", "llvm",	     "__uniq",
					     "__part",	 "clone",      "specialized" };

	while (*ending == '.') {
		size_t length = strcspn(++ending, ".@");
		bool is_known = length && strspn(ending, digits) == length;
		for (size_t i = 0; i < COUNT_OF(words); i++)
			is_known |= strlen(words[i]) == length && !memcmp(words[i], ending, length);
		if (!is_known)
			return false;
		ending += length;
	}
	return true;
}

size_t demangle_stem_length(const char *symbol)
{
	size_t length = strcspn(symbol, "@");
	/* The number after these is part of the name: it tells a function's regions apart. */
	const char *region = strstr(symbol, "._omp_fn.");
	region = region ? region : strstr(symbol, ".omp_outlined.");
	size_t from = region ? (size_t)(strchr(region + 1, '.') - symbol) + 2 : 1;
	for (size_t i = from; i < length; i++)
		if (symbol[i] == '.' && is_clone_ending(symbol + i))
			return i;
	return length ? length : strlen(symbol);
}

struct output {
	char text[DEMANGLE_MAX_NAME_BYTES + 1];
	size_t length;
	jmp_buf when_full;
};

/* Back-references can make a name exponentially long, so this has to be able to stop it. */
static void collect(const char *text, size_t length, void *context)
{
	struct output *output = context;
	size_t taken = MIN(length, DEMANGLE_MAX_NAME_BYTES - output->length);
	memcpy(output->text + output->length, text, taken);
	output->length += taken;
	if (taken < length)
		longjmp(output->when_full, 1);
}

static bool run(int (*demangler)(const char *, int, demangle_callbackref, void *), int options,
		const char *symbol, struct output *output)
{
	output->length = 0;
	if (setjmp(output->when_full))
		memcpy(output->text + output->length - 3, "...", 3);
	else if (!demangler(symbol, options, collect, output))
		return false;
	output->text[output->length] = 0;
	return output->length > 0;
}

/* If `text` starts with "(int) const" and "::" follows, the length of the former; else 0. */
static size_t scope_parameters_length(const char *text)
{
	const char *at = text;
	for (int depth = 0; *at && (at == text || depth); at++)
		depth += (*at == '(') - (*at == ')');
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &" };
	for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
		if (str_starts(at, qualifiers[i]))
			at += strlen(qualifiers[i]);
	return strncmp(at, "::", 2) ? 0 : (size_t)(at - text);
}

/* Drops ABI tags, and the parameters of a function that is the scope of a lambda or class. */
static void tidy_cxx(char *name)
{
	char *to = name;
	for (const char *at = name; *at;) {
		size_t skip = 0;
		if (!strncmp(at, "[abi:", 5) && strchr(at, ']'))
			skip = strchr(at, ']') + 1 - at;
		else if (*at == '(' && to > name && strncmp(at, "(anonymous ", 11) &&
			 !(to - name >= 8 && !memcmp(to - 8, "operator", 8)))
			skip = scope_parameters_length(at);
		if (skip)
			at += skip;
		else
			*to++ = *at++;
	}
	*to = 0;
}

/* gfortran writes __module_MOD_procedure, and flang _QMmodulePprocedure; names are lower case. */
static char *demangle_fortran(const char *symbol)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_.";
	const char *middle = strstr(symbol, "_MOD_");
	if (!strncmp(symbol, "__", 2) && middle && middle > symbol + 2 && middle[5] &&
	    symbol + 2 + strspn(symbol + 2, letters) == middle + 1)
		return mem_printf("%.*s::%s", (int)(middle - symbol - 2), symbol + 2, middle + 5);

	if (strncmp(symbol, "_QM", 3) != 0)
		return NULL;
	middle = symbol + 3 + strspn(symbol + 3, letters);
	if (middle == symbol + 3 || *middle != 'P' || !islower((unsigned char)middle[1]))
		return NULL;
	return mem_printf("%.*s::%s", (int)(middle - symbol - 3), symbol + 3, middle + 1);
}

char *demangle(const char *symbol)
{
	if (symbol[0] != '_' || !symbol[1] || !strchr("ZRQ_", symbol[1]))
		return NULL;
	size_t length = demangle_stem_length(symbol);
	if (length > DEMANGLE_MAX_SYMBOL_BYTES)
		return NULL;
	AUTO(mem_release) char *stem = mem_printf("%.*s", (int)length, symbol);
	if (!stem)
		return NULL;
	if (stem[1] == '_' || stem[1] == 'Q')
		return demangle_fortran(stem);

	AUTO(mem_release) struct output *output = mem_resize(NULL, 1, sizeof(*output));
	if (!output)
		return NULL;
	/* Rust's older scheme is also valid C++, so it goes first. */
	if (run(rust_demangle_callback, 0, stem, output))
		return mem_strdup(output->text);
	/* With its limit on, libiberty refuses every symbol longer than 1024 bytes. */
	if (!run(cplus_demangle_v3_callback, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, stem, output))
		return NULL;
	tidy_cxx(output->text);
	const char *region = strstr(stem, "._omp_fn.");
	return mem_printf("%s%s", output->text, region ? region : "");
}
