/* Reads the settings, from one table. A config field is turned into the text that its variable
 * would hold, so that both pass the same checks. */
#include "net/settings.h"

#include "net/links/mpi_load.h"
#include "net/rendezvous/board.h"
#include "net/rendezvous/launcher.h"
#include "runtime/list.h"
#include "runtime/sized.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\n\v\f\r"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."

enum {
	DEFAULT_TIMEOUT_MS = 10 * 60 * 1000,
	DEFAULT_HOST_TIMEOUT_MS = 30 * 1000
};

/* A value on its way into the settings. */
struct value {
	const struct setting *setting;
	const char *source; /* the variable or field that it came from */
	char text[SETTING_MAX + 1];
	struct error *error;
};

enum field_type {
	FIELD_INT, /* enums too */
	FIELD_MILLISECONDS,
	FIELD_STRING
};

struct setting {
	const char *variable, *field;
	size_t in_config, in_settings;
	enum field_type type;
	tutti_status (*parse)(struct value *, void *out);
	int min, max;         /* of a number */
	const char *words[5]; /* of a choice: the names of the values from 1 */
};

/* Starts the sentence, and the caller says what would be accepted. */
static tutti_status refuse(const struct value *value, const char *advice)
{
	return error_set(value->error, TUTTI_INVALID, "%s is '%.80s'; %s", value->source,
			 value->text, advice);
}

static tutti_status parse_number(struct value *value, void *out)
{
	const struct setting *setting = value->setting;
	char *end;
	long long number = strtoll(value->text, &end, 10);

	if (*end || number < setting->min || number > setting->max) {
		refuse(value, "it must be a whole number");
		error_append(value->error, " from %d to %d", setting->min, setting->max);
		return TUTTI_INVALID;
	}
	*(int *)out = (int)number;
	return TUTTI_OK;
}

static tutti_status parse_choice(struct value *value, void *out)
{
	const char *const *words = value->setting->words;

	for (int i = 0; words[i]; i++)
		if (strcasecmp(value->text, words[i]) == 0) {
			*(int *)out = i + 1;
			return TUTTI_OK;
		}

	refuse(value, "the accepted values are ");
	error_append(value->error, "%s", words[0]);
	for (int i = 1; words[i]; i++)
		error_append(value->error, "%s%s", words[i + 1] ? ", " : " and ", words[i]);
	return TUTTI_INVALID;
}

/* Unlike strtod, it does not depend on the locale. Returns the text after the number. */
static const char *read_decimal(const char *text, double *number)
{
	double scale = 1;

	for (*number = 0; *text >= '0' && *text <= '9'; text++)
		*number = *number * 10 + (*text - '0');
	if (*text == '.')
		for (text++; *text >= '0' && *text <= '9'; text++) {
			scale /= 10;
			*number += (*text - '0') * scale;
		}
	return text;
}

/* 0 for what is no unit. */
static double unit_in_ms(const char *text)
{
	static const struct {
		const char *names[6];
		double ms;
	} units[] = {
		{{"ms", "msec", "millisecond", "milliseconds"}, 1},
		{{"", "s", "sec", "secs", "second", "seconds"}, 1e3},
		{{"m", "min", "mins", "minute", "minutes"}, 60e3},
		{{"h", "hr", "hour", "hours"}, 3600e3},
	};

	for (size_t i = 0; i < LENGTH(units); i++)
		for (size_t j = 0; j < LENGTH(units[i].names) && units[i].names[j]; j++)
			if (strcasecmp(text, units[i].names[j]) == 0)
				return units[i].ms;
	return 0;
}

static tutti_status parse_duration(struct value *value, void *out)
{
	double ms;
	const char *unit = read_decimal(value->text, &ms);

	ms *= unit_in_ms(unit + strspn(unit, SPACES));
	if (strcasecmp(value->text, "forever") == 0 || ms >= (double)INT64_MAX)
		*(int64_t *)out = TUTTI_FOREVER;
	else if (ms > 0)
		*(int64_t *)out = ms < 1 ? 1 : (int64_t)(ms + 0.5);
	else
		return refuse(value, "it must be a time above zero, such as 500ms, 30s, 1.5min "
				     "or 2h, or forever");
	return TUTTI_OK;
}

/* The kernel counts keepalive in seconds, up to about nine hours. */
static tutti_status parse_host_timeout(struct value *value, void *out)
{
	const int64_t *ms = out;

	if (parse_duration(value, out) != TUTTI_OK || *ms < 2000 || *ms > INT64_C(8) * 3600 * 1000)
		return refuse(value, "it must be a time from 2s to 8h");
	return TUTTI_OK;
}

static tutti_status parse_host(struct value *value, void *out)
{
	size_t size = strlen(value->text);
	bool bracketed = value->text[0] == '[' && value->text[size - 1] == ']';
	char *host = out;
	union address literal;

	if (size >= HOST_NAME_SIZE)
		return refuse(value, "a host name has at most 255 characters");
	size -= bracketed ? 2 : 0;
	memcpy(host, value->text + bracketed, size);
	host[size] = '\0';
	if (address_parse(&literal, host, 0))
		return TUTTI_OK;
	if (bracketed || host[strspn(host, NAME_CHARACTERS)] || !host[strspn(host, DIGITS ".")])
		return refuse(value, "it must be a host name or an IPv4 or IPv6 address, without a "
				     "port");
	return TUTTI_OK;
}

static tutti_status parse_master(struct value *value, void *out)
{
	if (parse_host(value, out) == TUTTI_OK)
		return TUTTI_OK;
	if (strchr(value->text, ':'))
		error_append(value->error, ", which goes in MASTER_PORT");
	return TUTTI_INVALID;
}

static tutti_status parse_own_address(struct value *value, void *out)
{
	union address literal;

	if (parse_host(value, out) != TUTTI_OK)
		return TUTTI_INVALID;
	if (address_parse(&literal, out, 0) &&
	    (address_is_wildcard(&literal) || !address_can_be_shared(&literal)))
		return refuse(value, "peers cannot connect to a wildcard or link-local address");
	return TUTTI_OK;
}

/* Returns the text after the port and any spaces. What is no port is read as 0. */
static const char *read_port(const char *text, int *port)
{
	char *end;
	long number = strtol(text, &end, 10);

	*port = number > 0 && number <= UINT16_MAX ? (int)number : 0;
	return end + strspn(end, SPACES);
}

static tutti_status parse_ports(struct value *value, void *out)
{
	struct port_range *ports = out;
	const char *rest = read_port(value->text, &ports->first);

	ports->last = ports->first;
	if (*rest == '-' || *rest == ':')
		rest = read_port(rest + 1, &ports->last);
	if (*rest || !ports->first || ports->last < ports->first)
		return refuse(value,
			      "it must be a range of ports from 1 to 65535, such as 50000-50099");
	return TUTTI_OK;
}

/* The one that is spelt so, or else one that differs only in letter case. NULL if there is none. */
static const char *find_interface(const struct if_nameindex *all, const char *name)
{
	const char *found = NULL;

	for (const struct if_nameindex *at = all; at->if_name; at++)
		if ((found ? strcmp : strcasecmp)(at->if_name, name) == 0)
			found = at->if_name;
	return found;
}

static tutti_status add_interface(struct value *value, struct interfaces *interfaces,
				  const struct if_nameindex *all, const char *name)
{
	const char *found = find_interface(all, name);

	if (interfaces->count == RAILS_MAX) {
		refuse(value, "it may list at most");
		error_append(value->error, " %d interfaces", RAILS_MAX);
	} else if (!found) {
		refuse(value, "");
		error_append(value->error, "there is no '%.32s', and this host's interfaces are",
			     name);
		for (const struct if_nameindex *at = all; at->if_name; at++)
			error_append(value->error, "%s %s", at == all ? "" : ",", at->if_name);
	} else {
		(void)snprintf(interfaces->names[interfaces->count++], IF_NAMESIZE, "%s", found);
		return TUTTI_OK;
	}
	return TUTTI_INVALID;
}

static tutti_status parse_interfaces(struct value *value, void *out)
{
	struct if_nameindex *all = if_nameindex();
	struct value list = *value;
	char *rest, *name = strtok_r(list.text, "," SPACES, &rest);

	if (!all)
		return error_system(value->error, errno, "cannot list the network interfaces");

	tutti_status status = add_interface(value, out, all, name ? name : "");
	while (status == TUTTI_OK && (name = strtok_r(NULL, "," SPACES, &rest)))
		status = add_interface(value, out, all, name);
	if_freenameindex(all);
	return status;
}

static tutti_status parse_token(struct value *value, void *out)
{
	auth_key_init(out, value->text, strlen(value->text));
	return TUTTI_OK;
}

/* Other programs' words for the same levels. */
static tutti_status parse_log_level(struct value *value, void *out)
{
	static const struct {
		const char *word;
		tutti_log_level level;
	} synonyms[] = {{"none", TUTTI_LOG_OFF},
			{"error", TUTTI_LOG_WARNING},
			{"warn", TUTTI_LOG_WARNING},
			{"trace", TUTTI_LOG_DEBUG}};

	for (size_t i = 0; i < LENGTH(synonyms); i++)
		if (strcasecmp(value->text, synonyms[i].word) == 0) {
			*(tutti_log_level *)out = synonyms[i].level;
			return TUTTI_OK;
		}
	return parse_choice(value, out);
}

static tutti_status parse_text(struct value *value, void *out)
{
	memcpy(out, value->text, strlen(value->text) + 1);
	return TUTTI_OK;
}

static tutti_status parse_job(struct value *value, void *out)
{
	if (strlen(value->text) >= JOB_NAME_SIZE)
		return refuse(value, "a job's name has at most 128 bytes");
	return parse_text(value, out);
}

static tutti_status parse_progress(struct value *value, void *out)
{
	OWNER(out, struct settings, progress)->progress_chosen = true;
	return parse_choice(value, out);
}

static tutti_status parse_plugin(struct value *value, void *out)
{
	static const char *const families[] = {MPI_FAMILIES};

	for (size_t i = 0; i < LENGTH(families); i++)
		if (strcasecmp(value->text, families[i]) == 0) {
			memcpy(out, families[i], strlen(families[i]) + 1);
			return TUTTI_OK;
		}
	if (!strchr(value->text, '/'))
		return refuse(value, "it must be openmpi, mpich or the path of a plug-in");
	return parse_text(value, out);
}

static bool strip_scheme(struct value *value, const char *scheme)
{
	size_t size = strlen(scheme);

	if (strncasecmp(value->text, scheme, size) != 0)
		return false;
	memmove(value->text, value->text + size, strlen(value->text + size) + 1);
	return true;
}

static bool read_endpoint(struct value *value, struct settings *settings)
{
	char *colon = strrchr(value->text, ':'), *end;

	if (!colon || colon == value->text || !strspn(colon + 1, DIGITS))
		return false;

	long port = strtol(colon + 1, &end, 10);
	if (port < 1 || port > UINT16_MAX || end[*end == '/'])
		return false;
	*colon = '\0';
	settings->master_port = (int)port;
	return parse_host(value, settings->master_addr) == TUTTI_OK;
}

/* It comes after MASTER_ADDR and MASTER_PORT in the table, and so replaces them. */
static tutti_status parse_url(struct value *value, void *out)
{
	struct settings *settings = OWNER(out, struct settings, has_url);
	struct value rest = *value;

	if (strip_scheme(&rest, "tcp://"))
		settings->has_url = read_endpoint(&rest, settings);
	else if (strip_scheme(&rest, "file://"))
		settings->has_url = rest.text[0] == '/' && !parse_text(&rest, settings->path);
	else
		settings->has_url = strcasecmp(value->text, "env://") == 0;
	return settings->has_url
		       ? TUTTI_OK
		       : refuse(value,
				"it must be env://, tcp://host:port or file:///absolute/path");
}

#define FIELD(from, to) \
	"config->" #from, offsetof(tutti_config, from), offsetof(struct settings, to)

static const struct setting table[] = {
	{"WORLD_SIZE", FIELD(world_size, size), FIELD_INT, .parse = parse_number, .min = 1,
	 .max = WORLD_SIZE_MAX},
	{"RANK", FIELD(rank, rank), FIELD_INT, .parse = parse_number, .max = WORLD_SIZE_MAX - 1},
	{"MASTER_ADDR", FIELD(master_addr, master_addr), FIELD_STRING, .parse = parse_master},
	{"MASTER_PORT", FIELD(master_port, master_port), FIELD_INT, .parse = parse_number, .min = 1,
	 .max = UINT16_MAX},
	{"TUTTI_TRANSPORT", FIELD(transport, transport), FIELD_INT, .parse = parse_choice,
	 .words = {"auto", "shm", "tcp", "mpi"}},
	{"TUTTI_LOOP", FIELD(loop, loop), FIELD_INT, .parse = parse_choice,
	 .words = {"auto", "uring", "epoll"}},
	{"TUTTI_PROGRESS", FIELD(progress, progress), FIELD_INT, .parse = parse_progress,
	 .words = {"thread", "caller"}},
	{"TUTTI_IFNAME", FIELD(ifname, interfaces), FIELD_STRING, .parse = parse_interfaces},
	{"TUTTI_ADDRESS", FIELD(address, address), FIELD_STRING, .parse = parse_own_address},
	{"TUTTI_PORTS", FIELD(ports, ports), FIELD_STRING, .parse = parse_ports},
	{"TUTTI_TIMEOUT", FIELD(timeout_ms, timeout_ms), FIELD_MILLISECONDS,
	 .parse = parse_duration},
	{"TUTTI_HOST_TIMEOUT", FIELD(host_timeout_ms, host_timeout_ms), FIELD_MILLISECONDS,
	 .parse = parse_host_timeout},
	{"TUTTI_TOKEN", FIELD(token, key), FIELD_STRING, .parse = parse_token},
	{"TUTTI_LOG", FIELD(log, log.level), FIELD_INT, .parse = parse_log_level,
	 .words = {"off", "warning", "info", "debug"}},
	{"TUTTI_TRACE", FIELD(trace, trace), FIELD_STRING, .parse = parse_text},
	{"TUTTI_JOB", FIELD(job, job), FIELD_STRING, .parse = parse_job},
	{"TUTTI_URL", FIELD(url, has_url), FIELD_STRING, .parse = parse_url},
	{"TUTTI_MPI_PLUGIN", FIELD(mpi_plugin, mpi_plugin), FIELD_STRING, .parse = parse_plugin},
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

static bool is_blank(const char *text)
{
	return !text || !text[strspn(text, SPACES)];
}

static tutti_status read_one(const struct setting *setting, const tutti_config *config,
			     struct settings *settings, struct error *error)
{
	struct value value = {.setting = setting, .source = setting->field, .error = error};
	const char *text = field_as_text(&value, config);

	if (is_blank(text)) {
		value.source = setting->variable;
		text = getenv(setting->variable);
	}
	if (is_blank(text))
		return TUTTI_OK;

	text += strspn(text, SPACES);
	size_t size = strlen(text);
	while (strchr(SPACES, text[size - 1]))
		size--;
	if (size > SETTING_MAX)
		return error_set(error, TUTTI_INVALID, "%s has %zu characters; the limit is %d",
				 value.source, size, SETTING_MAX);
	memmove(value.text, text, size);
	value.text[size] = '\0';
	return setting->parse(&value, (char *)settings + setting->in_settings);
}

/* What no single setting shows. */
static tutti_status check_world(struct settings *settings, struct error *error)
{
	if (settings->rank != NO_RANK && !settings->size)
		return error_set(error, TUTTI_INVALID,
				 "RANK is %d but WORLD_SIZE is not set; set both, or neither for a "
				 "world of one",
				 settings->rank);
	if (settings->rank == NO_RANK && settings->size > 1 &&
	    (!settings->has_url || settings->store || settings->broadcast))
		return error_set(error, TUTTI_INVALID,
				 "WORLD_SIZE is %d but RANK is not set; give each process its own, "
				 "from 0 to %d",
				 settings->size, settings->size - 1);
	if (settings->has_url && !settings->size)
		return error_set(error, TUTTI_INVALID,
				 "TUTTI_URL is set but WORLD_SIZE is not; set it to the number of "
				 "ranks");
	if (settings->rank == NO_RANK && settings->size <= 1) {
		settings->rank = 0;
		settings->size = 1;
	}
	if (settings->rank >= settings->size)
		return error_set(error, TUTTI_INVALID,
				 "rank %d is outside the world: WORLD_SIZE is %d, so RANK must be "
				 "from 0 to %d",
				 settings->rank, settings->size, settings->size - 1);
	if (settings->board)
		return TUTTI_OK;
	if (settings->size > 1 && !settings->master_addr[0])
		return error_set(error, TUTTI_INVALID,
				 "MASTER_ADDR is not set; a world of %d needs the name or address "
				 "of rank 0's host",
				 settings->size);
	if (settings->size > 1 && !settings->master_port)
		return error_set(error, TUTTI_INVALID,
				 "MASTER_PORT is not set; a world of %d needs a free port on "
				 "rank 0's host",
				 settings->size);
	return TUTTI_OK;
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
	if (status == TUTTI_OK && settings->transport == TUTTI_TRANSPORT_MPI) {
		if (settings->size != 1 || settings->mpi_comm)
			return TUTTI_OK; /* MPI tells the rest */
		settings->transport = TUTTI_TRANSPORT_AUTO;
	} else if (status == TUTTI_OK && settings->mpi_comm) {
		return error_set(
			error, TUTTI_INVALID,
			"config->mpi_comm is set, but the transport is not mpi; for Tutti's "
			"own links between those ranks, use config->broadcast");
	}
	if (status == TUTTI_OK)
		status = launcher_complete(settings, error);
	if (settings->store || settings->path[0])
		settings->board = &board_store;
	if (settings->broadcast)
		settings->board = &board_broadcast;
	if (settings->job[0])
		auth_key_mix(&settings->key, settings->job);
	return status == TUTTI_OK ? check_world(settings, error) : status;
}

tutti_status settings_blame_ports(const struct settings *settings, int code,
				  const union address *address, struct error *error)
{
	const struct port_range *ports = &settings->ports;

	error_system(error, code, "cannot listen for peers on %s", address_host_text(address).text);
	if (ports->first)
		error_append(error,
			     "; TUTTI_PORTS is %d-%d, and needs a free port for each rank on this "
			     "host, and two for ranks 0, 16, 32 and so on",
			     ports->first, ports->last);
	return error->status;
}
