/* Fills a struct settings from tutti_config and the environment variables. */
#ifndef RUNTIME_CONFIG_VARIABLES_H
#define RUNTIME_CONFIG_VARIABLES_H

#include "runtime/config/settings.h"

/* A field of `config`, which may be NULL, overrides its variable, and that overrides the default.
 * The launcher's variables are not read here: see net_configure. */
tutti_status settings_read(struct settings *settings, const tutti_config *config,
			   struct error *error);

#endif
