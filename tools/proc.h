/* Reads the state and the ancestry of processes from /proc. */
#ifndef TOOLS_PROC_H
#define TOOLS_PROC_H

#include <stdbool.h>
#include <sys/types.h>

/* Returns the state letter that ps shows, or 0 if there is no such process. Sets *parent too,
 * unless `parent` is NULL. */
char proc_state(pid_t pid, pid_t *parent);

/* Whether `ancestor` is the parent of `pid`, or the parent's parent, and so on. */
bool proc_descends_from(pid_t pid, pid_t ancestor);

#endif
