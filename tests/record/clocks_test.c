#include "record/mpi/clocks.h"

#include <arpa/inet.h>

#include "support/test.h"

static struct sockaddr_in at(const char *address)
{
	return (struct sockaddr_in){ AF_INET, htons(5000), .sin_addr = { inet_addr(address) } };
}

/* Nothing is sent. 192.0.2.0/24 is set aside for examples. */
static void the_token_never_goes_to_this_host_in_place_of_another(void **state)
{
	(void)state;
	struct sockaddr_in candidates[] = { at("127.0.0.1"), at("192.0.2.77"), at("127.0.0.2") };
	clocks_drop_own(candidates, COUNT_OF(candidates));
	assert_int_equal(candidates[0].sin_addr.s_addr, inet_addr("192.0.2.77"));
	assert_int_equal(candidates[1].sin_port, 0);
}

static void hosts_that_share_a_network_keep_their_addresses(void **state)
{
	(void)state;
	struct sockaddr_in candidates[] = { at("127.0.0.1"), at("127.0.0.2"), { 0 } };
	clocks_drop_own(candidates, COUNT_OF(candidates));
	assert_int_equal(candidates[0].sin_port, htons(5000));
	assert_int_equal(candidates[1].sin_port, htons(5000));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_token_never_goes_to_this_host_in_place_of_another),
		cmocka_unit_test(hosts_that_share_a_network_keep_their_addresses),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
