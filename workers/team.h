/* Runs collectives among workers. */
#ifndef WORKERS_TEAM_H
#define WORKERS_TEAM_H

#include "workers/worker.h"

/* Runs the collective that the current request describes. */
void team_run(struct worker *worker);
void teams_release(struct worker *worker);

#endif
