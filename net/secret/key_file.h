/* The user's key file, ~/.tutti/key: a line of random text that only the user can read. Hosts that
 * share a home directory prove with it that their processes belong to one user. */
#ifndef NET_SECRET_KEY_FILE_H
#define NET_SECRET_KEY_FILE_H

#include "net/secret/auth.h"
#include "runtime/base/error.h"

/* Reads the file, and makes it first if there is none. */
tutti_status key_file_read(struct auth_key *key, struct error *error);

#endif
