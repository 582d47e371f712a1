#ifndef WORLD_NOTIFY_H
#define WORLD_NOTIFY_H

/* Tells `tutti run --restart`, if that has started this process, that init has succeeded. */
void notify_joined(void);

#endif
