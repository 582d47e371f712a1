/* Answers the questions that `tutti doctor` sends to a rank's status server. */
#ifndef DIAG_STATUS_H
#define DIAG_STATUS_H

#include "diag/status_server.h"

void answer_inquiry(struct inquiry *inquiry);

#endif
