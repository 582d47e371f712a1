/* Keeps a descriptor from forked children. Peers detect a rank's death when its sockets close, and
 * a child that outlives the rank, such as a data loader, would otherwise hold them open. */
#ifndef RUNTIME_BASE_FORK_H
#define RUNTIME_BASE_FORK_H

void fork_withhold(int fd);

#endif
