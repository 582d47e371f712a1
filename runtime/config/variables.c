/* Reads the settings, from one table. A config field is turned into the text that its variable
 * would hold, so that both pass the same checks. */
#include "runtime/config/variables.h"

#include "runtime/base/list.h"
#include "runtime/base/sized.h"
#include "runtime/config/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	DEFAULT_TIMEOUT_MS = 10 * 60 * 1000,
	DEFAULT_HOST_TIMEOUT_MS = 30 * 1000
};

#define FIELD(from, to) \
	"config->" #from, offsetof(tutti_config, from), offsetof(struct settings, to)

static const struct setting table[] = {
	{"WORLD_SIZE", FIELD(world_size, size), FIELD_INT, .read = value_as_number, .min = 1,
	 .max = WORLD_SIZE_MAX},
	{"RANK", FIELD(rank, rank), FIELD_INT, .read = value_as_number, .max = WORLD_SIZE_MAX - 1},
	{"MASTER_ADDR", FIELD(master_addr, master_addr), FIELD_STRING, .read = value_as_master},
	{"MASTER_PORT", FIELD(master_port, master_port), FIELD_INT, .read = value_as_number,
	 .min = 1, .max = UINT16_MAX},
	{"TUTTI_TRANSPORT", FIELD(transport, transport), FIELD_INT, .read = value_as_choice,
	 .words = {"auto", "shm", "tcp", "mpi"}},
	{"TUTTI_LOOP", FIELD(loop, loop), FIELD_INT, .read = value_as_choice,
	 .words = {"auto", "uring", "epoll"}},
	{"TUTTI_PROGRESS", FIELD(progress, progress), FIELD_INT, .read = value_as_progress,
	 .words = {"thread", "caller"}},
	{"TUTTI_IFNAME", FIELD(ifname, interfaces), FIELD_STRING, .read = value_as_interfaces},
	{"TUTTI_ADDRESS", FIELD(address, address), FIELD_STRING, .read = value_as_own_address},
	{"TUTTI_PORTS", FIELD(ports, ports), FIELD_STRING, .read = value_as_ports},
	{"TUTTI_TIMEOUT", FIELD(timeout_ms, timeout_ms), FIELD_MILLISECONDS,
	 .read = value_as_duration},
	{"TUTTI_HOST_TIMEOUT", FIELD(host_timeout_ms, host_timeout_ms), FIELD_MILLISECONDS,
	 .read = value_as_host_timeout},
	{"TUTTI_TOKEN", FIELD(token, token), FIELD_STRING, .read = value_as_token},
	{"TUTTI_LOG", FIELD(log, log.level), FIELD_INT, .read = value_as_log_level,
	 .words = {"off", "warning", "info", "debug"}},
	{"TUTTI_TRACE", FIELD(trace, trace), FIELD_STRING, .read = value_as_trace},
	{"TUTTI_JOB", FIELD(job, job), FIELD_STRING, .read = value_as_job},
	{"TUTTI_URL", FIELD(url, has_url), FIELD_STRING, .read = value_as_url},
	{"TUTTI_MPI_PLUGIN", FIELD(mpi_plugin, mpi_plugin), FIELD_STRING, .read = value_as_plugin},
};

/* NULL if the field is not set. A number is spelt in `value`. */
static const char *field_as_text(struct value *value, const tutti_config *config)
{
	const struct setting *setting = value->setting;
	const void *field = (const char *)config + setting->in_config;

	if (setting->type == FIELD_STRING)
		return *(const char *const *)field;

	bool is_time = setting->type == FIELD_MILLISECONDS;
	int64_t number = is_time ? *(const int64_t *)field : *(const int *)field;
	if (number == 0 && !(field == &config->rank && config->world_size))
		return NULL;
	if (field == &config->rank && number == TUTTI_NO_RANK)
		return NULL;
	if (is_time && number == TUTTI_FOREVER)
		return "forever";
	if (number > 0 && number <= (int64_t)LENGTH(setting->words) && setting->words[number - 1])
		return setting->words[number - 1];
	(void)snprintf(value->text, sizeof(value->text), "%" PRId64 "%s", number,
		       is_time ? "ms" : "");
	return value->text;
}

/* Leaves out spaces, and the quotes that an env file passes on as they stand. Returns the size. */
static size_t trim(const char **text)
{
	size_t size = *text ? trim_spaces(text, strlen(*text)) : 0;

	if (size < 2 || !strchr("\"'", **text) || (*text)[size - 1] != **text)
		return size;
	++*text;
	return trim_spaces(text, size - 2);
}

static tutti_status read_one(const struct setting *setting, const tutti_config *config,
			     struct settings *settings, struct error *error)
{
	struct value value = {.setting = setting, .source = setting->field, .error = error};
	const char *text = field_as_text(&value, config);
	size_t size = trim(&text);

	if (!size) {
		value.source = setting->variable;
		text = getenv(setting->variable);
		size = trim(&text);
	}
	if (!size)
		return TUTTI_OK;
	if (size > SETTING_MAX)
		return error_set(error, TUTTI_INVALID, "%s has %zu characters; the limit is %d",
				 value.source, size, SETTING_MAX);
	memmove(value.text, text, size);
	value.text[size] = '\0';
	return setting->read(&value, (char *)settings + setting->in_settings);
}

tutti_status settings_read(struct settings *settings, const tutti_config *config,
			   struct error *error)
{
	tutti_config given;
	tutti_status status = sized_read(&given, sizeof(given), config, "config", error);

	*settings = (struct settings){
		.rank = NO_RANK,
		.store = given.store,
		.broadcast = given.broadcast,
		.broadcast_arg = given.broadcast_arg,
		.mpi_comm = given.mpi_comm,
		.transport = TUTTI_TRANSPORT_AUTO,
		.loop = TUTTI_LOOP_AUTO,
		.progress = TUTTI_PROGRESS_THREAD,
		.timeout_ms = DEFAULT_TIMEOUT_MS,
		.host_timeout_ms = DEFAULT_HOST_TIMEOUT_MS,
		.log = {TUTTI_LOG_WARNING, given.log_callback, given.log_arg},
	};
	for (size_t i = 0; i < LENGTH(table) && status == TUTTI_OK; i++)
		status = read_one(&table[i], &given, settings, error);
	/* RANK=0 beside WORLD_SIZE=1 may be inherited, as in a pod in which mpirun runs. */
	settings->alone =
		settings->size == 1 && (given.world_size == 1 || settings->rank == NO_RANK);
	return status;
}
