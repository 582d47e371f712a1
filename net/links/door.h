/* The door: where a rank listens for its peers. */
#ifndef NET_DOOR_H
#define NET_DOOR_H

#include "net/peer.h"

/* Makes the heap and the listening sockets that the settings allow, and says so on the card. There
 * is no `local` address in a world of one. */
tutti_status door_open(struct net *net, const union address *local, struct card *card,
		       struct error *error);

/* Starts to accept, once the cards are known. Returns 0 or an errno. */
int door_admit(struct door *door);

/* Stops listening. Both ignore NULL. */
void door_shut(struct door *door);
void door_free(struct door *door);

#endif
