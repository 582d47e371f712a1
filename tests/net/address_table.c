/* Nothing from the store becomes an endpoint unchecked. */
#include "net/bootstrap/rendezvous/address_table.h"
#include "runtime/base/memory.h"
#include "tests/net/fixture.h"

static struct address_entry entries[3];
static struct error error;

/* Ranks 2, 1 and 0, of which only rank 0 is on rank 0's host. */
static void fill_table(void)
{
	for (int i = 0; i < 3; i++)
		entries[i] = (struct address_entry){
			.endpoint = {.tcp = address_of("10.0.0.5", 1002 - i),
				     .pid = 7,
				     .hostname = "n"},
			.rank = 2 - i,
			.size = 3,
			.on_root_host = i == 2,
		};
}

TestSuite(address_table, .init = fill_table, .timeout = 60);

static struct endpoint *endpoints_of(size_t bytes)
{
	union address master = address_of("10.0.0.1", 29500);

	return address_table_read((struct store_bytes){entries, bytes}, 3, &master, &error);
}

static void assert_refused(const char *part)
{
	cr_assert_null(endpoints_of(sizeof(entries)));
	cr_assert_eq(error.status, TUTTI_INVALID);
	ASSERT_HAS(error.text, part);
	fill_table();
}

Test(address_table, endpoints_come_in_rank_order_with_wildcards_filled_in)
{
	entries[2].endpoint.tcp = address_of("::", 1000);
	entries[1].endpoint.tcp = (union address){0};

	struct endpoint *endpoints = endpoints_of(sizeof(entries));
	cr_assert(endpoints, "%s", error.text);
	cr_assert_str_eq(address_text(&endpoints[0].tcp).text, "10.0.0.1:1000");
	cr_assert_eq(endpoints[1].tcp.any.sa_family, AF_UNSPEC);
	cr_assert_str_eq(address_text(&endpoints[2].tcp).text, "10.0.0.5:1002");
	memory_free(endpoints);
}

Test(address_table, malformed_endpoints_are_refused)
{
	cr_assert_null(endpoints_of(sizeof(entries) - 1));
	memset(entries[1].endpoint.hostname, 'x', sizeof(entries[1].endpoint.hostname));
	assert_refused("host name has no end");
	entries[1].endpoint.tcp.any.sa_family = AF_UNIX;
	assert_refused("unknown kind of address");
	entries[1].rank = 3;
	assert_refused("outside the world");
	entries[1].rank = -1;
	assert_refused("outside the world");
	entries[1].rank = 0;
	assert_refused("does not belong");
	entries[1].size = 4;
	assert_refused("does not belong");
}

Test(address_table, another_host_is_never_handed_a_loopback_address)
{
	entries[2].endpoint.tcp = address_of("127.0.0.1", 1000);
	assert_refused("rank 0 (n, pid 7) listens on loopback, but rank 1 (n, pid 7) is not on");
}
