/* The status server: a Unix socket at which `tutti doctor` asks a rank about itself. An inquiry is
 * one packet with a question, and one with the answer. Only the rank's own user may ask.
 *
 * The doctor may be from any release, so the socket's name never changes, and a question is always
 * a word, a space and STATUS_SERVER_VERSION. A question of another version is answered with the
 * word "version" and this release's number. */
#ifndef DIAG_STATUS_SERVER_H
#define DIAG_STATUS_SERVER_H

#include "coll/group/world.h"

#define STATUS_SERVER_VERSION "1" /* tools/doctor/doctor.h has it too */

/* For a world that has joined. Returns 0 or an errno. */
int status_server_open(struct world *world);
/* Harmless if the server is not open. */
void status_server_close(struct world *world);

#endif
