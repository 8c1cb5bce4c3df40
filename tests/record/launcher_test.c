#include "record/mpi/launcher.h"

#include <stdio.h>
#include <string.h>

#include "support/test.h"

/* Each program is marked with a leading @. `sh`, `env` and `true` are on every PATH. */
static void programs_are_told_from_the_values_of_options(void **state)
{
	(void)state;
	static const char *const cases[] = {
		"mpirun -n 8 @./app -n 3 sh",
		"/opt/bin/mpiexec.hydra -np 2 -ppn 1 @missing",
		"mpirun --allow-run-as-root --oversubscribe @./missing",
		"mpirun --an-unknown-flag @true",
		"mpirun --an-unknown-option value @true",
		"mpirun --mca plm_rsh_agent sh -x env --map-by true @env A=1 ./app",
		"mpiexec -genv A true -env B=c -launcher sh @true",
		"mpirun -n 1 @./a x : -host sh -n 2 @./b",
		"mpiexec -genvall : -n 1 @./a",
		"mpirun -n 2 -- @./app",
		"srun -N2 --ntasks=4 -J true -p sh -l @./app",
		"srun -n 4 --multi-prog list",
		"srun --pty sh",
		"mpirun --app file",
		"mpirun -n 1 ./a : -n",
		"mpirun --version",
		"mpirun -n 2",
		"mpirun",
		"mpirunner -n 2 ./app",
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		char text[128], *words[32] = { 0 }, *rest = text;
		snprintf(text, sizeof(text), "%s", cases[i]);
		uint32_t expected = 0, found = 0;
		for (size_t count = 0; (words[count] = strsep(&rest, " ")); count++) {
			expected |= (uint32_t)(*words[count] == '@') << count;
			words[count] += *words[count] == '@';
		}
		AUTO(vec_deinit) struct launcher_programs programs = { 0 };
		assert_ok(launcher_find_programs(words, &programs));
		VEC_FOR(position, &programs)
			found |= 1U << *position;
		if (found != expected)
			fail_msg("%s: found %#x", cases[i], found);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(programs_are_told_from_the_values_of_options),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
