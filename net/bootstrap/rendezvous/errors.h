/* The error messages of the rendezvous. Each function fills in `error`. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_ERRORS_H
#define NET_BOOTSTRAP_RENDEZVOUS_ERRORS_H

#include "net/bootstrap/rendezvous/state.h"

/* `by` describes the program that is using MASTER_PORT. */
void rendezvous_explain_busy_port(const struct rendezvous *r, const char *by, struct error *error);
void rendezvous_explain_fault(const struct rendezvous *r, struct error *error);
void rendezvous_explain_timeout(const struct rendezvous *r, struct error *error);

#endif
