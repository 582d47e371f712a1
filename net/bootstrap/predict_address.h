/* Where init would have peers reach this rank, for the doctor. */
#ifndef NET_BOOTSTRAP_PREDICT_ADDRESS_H
#define NET_BOOTSTRAP_PREDICT_ADDRESS_H

#include "runtime/config/settings.h"

/* Writes "10.0.0.7", a list with commas for several interfaces, "::" or "0.0.0.0" for all
 * addresses, or "" if only a job can tell. It contacts no peer, and blocks for up to 2.5 s on DNS.
 */
tutti_status address_predict(const struct settings *settings, char text[TUTTI_ADDRESS_MAX],
			     struct error *error);

#endif
