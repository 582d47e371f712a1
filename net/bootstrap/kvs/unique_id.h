/* The unique id, which rank 0 publishes in a KVS: where it listens, and a random number that is new
 * in every round. Rank 0 refuses a process that does not know the number, which also tells a rank
 * that its id is stale.
 *
 * The text is "tuttiVERSION,RANDOM,PORT,ADDRESS,ADDRESS...", in every version. It has no character
 * that is special in PMI. */
#ifndef NET_BOOTSTRAP_KVS_UNIQUE_ID_H
#define NET_BOOTSTRAP_KVS_UNIQUE_ID_H

#include "net/secret/secret.h"
#include "net/socket/resolver.h"
#include "runtime/config/settings.h"

enum {
	UNIQUE_ID_SIZE = 512 /* with the terminator; a line of PMI has room for that */
};

struct unique_id {
	uint64_t version; /* of its writer's protocol */
	struct address_list addresses;
	struct auth_key key; /* made from the random number */
};

/* `listener` is a loopback address, or the wildcard for those of this host's interfaces. */
tutti_status unique_id_write(char text[UNIQUE_ID_SIZE], const union address *listener,
			     const struct settings *settings, struct error *error);

/* Returns false if the text is not a unique id. */
bool unique_id_read(struct unique_id *id, const char text[UNIQUE_ID_SIZE]);

#endif
