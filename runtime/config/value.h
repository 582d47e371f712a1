/* A row of the table in variables.c, and the readers that a row may name. */
#ifndef RUNTIME_CONFIG_VALUE_H
#define RUNTIME_CONFIG_VALUE_H

#include "runtime/config/parse.h"
#include "runtime/config/settings.h"

/* The text of a setting that is being read. */
struct value {
	const struct setting *setting;
	const char *source; /* the variable or field that it came from */
	char text[SETTING_MAX + 1];
	struct error *error;
};

/* Checks the text, which is trimmed and not empty, and fills in a field of a struct settings. */
typedef tutti_status value_reader(struct value *, void *out);

enum field_type {
	FIELD_INT, /* enums too */
	FIELD_MILLISECONDS,
	FIELD_STRING
};

struct setting {
	const char *variable, *field;
	size_t in_config, in_settings;
	enum field_type type;
	value_reader *read;
	int min, max;         /* of a number */
	const char *words[5]; /* of a choice: the names of the values from 1 */
};

value_reader value_as_number, value_as_choice, value_as_duration, value_as_host_timeout,
	value_as_master, value_as_own_address, value_as_ports, value_as_interfaces, value_as_token,
	value_as_log_level, value_as_trace, value_as_job, value_as_progress, value_as_plugin,
	value_as_url;

#endif
