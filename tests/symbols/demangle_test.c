#include "symbols/demangle.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "support/test.h"

static void names_read_as_in_the_source(void **state)
{
	static const struct {
		const char *symbol, *name;
	} cases[] = {
		{ "main", NULL },
		{ "", NULL },
		{ "_", NULL },
		{ "_Z", NULL },
		{ "_Z9cut", NULL },
		{ "__libc_start_main", NULL },
		{ "_Reset", NULL },
		{ "__PYX_MOD_INIT", NULL },
		{ "_Z5sobelPKhPhii", "sobel" },
		{ "_Z5sobelPKhPhii.isra.0.cold", "sobel" },
		{ "_Z5sobelv._omp_fn.1", "sobel._omp_fn.1" },
		{ "_Znwm@@GLIBCXX_3.4", "operator new" },
		{ "_ZNK3geo4Grid3sumEv", "geo::Grid::sum" },
		{ "_Z5scaleIfLi4EET_S0_", "scale<float, 4>" },
		{ "_ZN12_GLOBAL__N_14stepEv", "(anonymous namespace)::step" },
		{ "_Z4nameB5cxx11v", "name" },
		{ "_ZZNK1A3runEiENKUldE_clEd", "A::run::{lambda(double)#1}::operator()" },
		{ "_ZZN1AclEiENKUlvE_clEv", "A::operator()::{lambda()#1}::operator()" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write" },
		{ "_ZN30_$LT$a..B$u20$as$u20$c..Dd$GT$3run17h0123456789abcdefE",
		  "<a::B as c::Dd>::run" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
		{ "__heat_flow_MOD_relax", "heat_flow::relax" },
		{ "__heat_MOD_relax.constprop.0", "heat::relax" },
		{ "_QMheatPrelax", "heat::relax" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(mem_release) char *name = demangle(cases[i].symbol);
		if (strcmp(name ? name : "-", cases[i].name ? cases[i].name : "-") != 0)
			fail_msg("%s gave %s", cases[i].symbol, name ? name : "nothing");
	}
}

static void stems_lose_only_compiler_endings(void **state)
{
	static const char *const cases[][2] = {
		{ "foo", "foo" },
		{ "foo.cold", "foo" },
		{ "foo.part.0.constprop.12", "foo" },
		{ "inner.3", "inner" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "main._omp_fn.2", "main._omp_fn.2" },
		{ "main._omp_fn.2.cold", "main._omp_fn.2" },
		{ ".omp_outlined.", ".omp_outlined." },
		{ "runtime.main", "runtime.main" },
		{ "bytes.partition", "bytes.partition" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (demangle_stem_length(cases[i][0]) != strlen(cases[i][1]))
			fail_msg("%s: %zu", cases[i][0], demangle_stem_length(cases[i][0]));
}

static void long_names_are_read_whole(void **state)
{
	static const char *const forms[][2] = { { "_ZN", "3endEv" },
						{ "_ZN", "3end17h0123456789abcdefE" } };
	for (size_t form = 0; form < COUNT_OF(forms); form++) {
		char symbol[8192];
		char *at = stpcpy(symbol, forms[form][0]);
		for (int i = 0; i < 200; i++)
			at += snprintf(at, 32, "20a_long_scope_name%03d", i);
		stpcpy(at, forms[form][1]);
		AUTO(mem_release) char *name = demangle(symbol);
		assert_non_null(name);
		assert_int_equal(strlen(name), 200 * 22 + 3);
	}
}

static void a_name_that_doubles_at_each_step_is_cut(void **state)
{
	char symbol[1024];
	char *at = stpcpy(symbol, "_Z1fI1PIiiE");
	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
		at += snprintf(at, 32, "S0_IS%c_S%c_E", *id, *id);
	stpcpy(at, "Evv");
	AUTO(mem_release) char *name = demangle(symbol);
	assert_non_null(name);
	assert_int_equal(strlen(name), DEMANGLE_MAX_NAME_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_read_as_in_the_source),
		cmocka_unit_test(stems_lose_only_compiler_endings),
		cmocka_unit_test(long_names_are_read_whole),
		cmocka_unit_test(a_name_that_doubles_at_each_step_is_cut),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
