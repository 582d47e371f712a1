/* Descriptors that a forked child must not keep. Peers learn of a rank's death when its sockets
 * close, and a child that outlives it, such as a data loader, would hold them open. */
#ifndef RUNTIME_BASE_FORK_H
#define RUNTIME_BASE_FORK_H

void fork_withhold(int fd);

#endif
