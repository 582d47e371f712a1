/* Validates a welcome. */
#include "net/bootstrap/rendezvous/welcome.h"

#include "runtime/base/memory.h"

#include <errno.h>

_Static_assert(sizeof(struct welcome) + WORLD_SIZE_MAX * sizeof(struct member) <= STORE_VALUE_MAX,
	       "a welcome fits one value");

static bool is_sound(const struct welcome *welcome, size_t bytes, int32_t identity)
{
	if (bytes < sizeof(*welcome) || welcome->size > WORLD_SIZE_MAX || welcome->rank < 0 ||
	    welcome->rank >= welcome->size ||
	    bytes != sizeof(*welcome) + (size_t)welcome->size * sizeof(struct member))
		return false;
	for (int rank = 0; rank < welcome->size; rank++)
		if (!member_is_sound(&welcome->members[rank]))
			return false;
	return welcome->first_size > 0 && welcome->first_size <= WORLD_SIZE_MAX &&
	       !(welcome->context & 1) && welcome->members[welcome->rank].identity == identity &&
	       memchr(welcome->master_addr, '\0', sizeof(welcome->master_addr));
}

struct welcome *welcome_read(struct store_bytes bytes, int32_t identity,
			     const union address *sponsor, struct error *error)
{
	struct welcome *welcome = memory_alloc(bytes.size);

	if (!welcome) {
		error_system(error, ENOMEM, "init failed");
		return NULL;
	}
	if (!is_sound(memcpy(welcome, bytes.data, bytes.size), bytes.size, identity)) {
		error_set(error, TUTTI_INVALID,
			  "the running job has sent a welcome that makes no sense");
		memory_free(welcome);
		return NULL;
	}
	for (int rank = 0; rank < welcome->size; rank++) {
		struct endpoint *endpoint = &welcome->members[rank].endpoint;

		if (address_is_wildcard(&endpoint->tcp) ||
		    (address_is_loopback(&endpoint->tcp) && !address_is_loopback(sponsor)))
			endpoint_set_host(endpoint, *sponsor);
	}
	return welcome;
}
