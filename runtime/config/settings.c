/* Reads the settings: one reader for each kind of value, and then the table of all settings. A
 * config field is turned into the text that its variable would hold, so that both pass the same
 * checks. */
#include "runtime/config/settings.h"

#include "runtime/base/list.h"
#include "runtime/base/sized.h"
#include "runtime/base/units.h"
#include "runtime/config/parse.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_PINNED_LIMIT (512 * MIB)
#define PINNED_LIMIT_MAX_MIB (1024 * 1024)
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."

enum {
	DEFAULT_TIMEOUT_MS = 10 * 60 * 1000,
	DEFAULT_HOST_TIMEOUT_MS = 30 * 1000
};

/* The text of a setting that is being read. */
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
	/* Checks the text, which is trimmed and not empty, and fills in the field of the settings.
	 */
	tutti_status (*read)(struct value *, void *out);
	int min, max;         /* of a number */
	const char *words[7]; /* of a choice: the names of the values from 1 */
};

/* Sets the error for a bad value. `advice` says what would be accepted. */
static tutti_status refuse(const struct value *value, const char *advice)
{
	return error_set(value->error, TUTTI_INVALID, "%s is '%.80s'; %s", value->source,
			 value->text, advice);
}

static bool is_one_of(const struct value *value, const char *const *words)
{
	while (*words && strcasecmp(value->text, *words) != 0)
		words++;
	return *words;
}

static bool means_off(const struct value *value)
{
	return is_one_of(value, (const char *const[]){"0", "off", "no", "n", "false", "none",
						      "null", "nil", "disable", "disabled", NULL});
}

static bool means_on(const struct value *value)
{
	return is_one_of(value, (const char *const[]){"1", "on", "yes", "y", "true", "enable",
						      "enabled", "all", "auto", "default", NULL});
}

/* Whether a shell or a template should have replaced it, as with $TOKEN, ${HOME}/x or $(command).
 */
static bool is_unexpanded(const struct value *value)
{
	const char *text = value->text;

	return strncmp(text, "${", 2) == 0 || strncmp(text, "$(", 2) == 0 ||
	       (text[0] == '$' && text[1] &&
		strchr("/", text[1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")]));
}

static tutti_status value_as_text(const struct value *value, void *out)
{
	memcpy(out, value->text, strlen(value->text) + 1);
	return TUTTI_OK;
}

/* A shell leaves ~ alone within quotes, and an env file always does. */
static tutti_status value_as_path(const struct value *value, void *out)
{
	const char *home = getenv("HOME"), *text = value->text;

	if (text[0] != '~' && !is_unexpanded(value))
		return value_as_text(value, out);
	if (text[0] != '~' || !strchr("/", text[1]) || !home || !home[0] ||
	    snprintf(out, SETTING_MAX + 1, "%s%s", home, text + 1) > SETTING_MAX)
		return refuse(value, "no shell has expanded it, so write the path in full");
	return TUTTI_OK;
}

static tutti_status value_as_number(struct value *value, void *out)
{
	const struct setting *setting = value->setting;
	long long number = parse_number(value->text, setting->min, setting->max);

	if (number < 0) {
		refuse(value, "it must be a whole number");
		error_append(value->error, " from %d to %d", setting->min, setting->max);
		return TUTTI_INVALID;
	}
	*(int *)out = (int)number;
	return TUTTI_OK;
}

static tutti_status value_as_choice(struct value *value, void *out)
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

/* Returns 0 if the text is not a unit. */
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

static tutti_status value_as_duration(struct value *value, void *out)
{
	locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL); /* the program's may use a comma */
	char *unit;

	if (!c_locale)
		return error_system(value->error, errno, "cannot read %s", value->source);

	double ms = strtod_l(value->text, &unit, c_locale);
	freelocale(c_locale);
	/* A sign, an exponent, hexadecimal and "inf" are refused, although strtod reads them. */
	ms = unit == value->text + strspn(value->text, DIGITS ".")
		     ? ms * unit_in_ms(unit + strspn(unit, SPACES))
		     : 0;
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
static tutti_status value_as_host_timeout(struct value *value, void *out)
{
	const int64_t *ms = out;

	if (value_as_duration(value, out) != TUTTI_OK || *ms < 2000 ||
	    *ms > INT64_C(8) * 3600 * 1000)
		return refuse(value, "it must be a time from 2s to 8h");
	return TUTTI_OK;
}

/* Reads a numeric IPv4 or IPv6 address. An IPv4 address is returned in its IPv6-mapped form. */
static bool read_ip(const char *text, struct in6_addr *ip)
{
	*ip = (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff}};
	return inet_pton(AF_INET, text, &ip->s6_addr32[3]) == 1 ||
	       inet_pton(AF_INET6, text, ip) == 1;
}

static tutti_status value_as_host(struct value *value, void *out)
{
	size_t size = strlen(value->text);
	bool bracketed = value->text[0] == '[' && value->text[size - 1] == ']';
	char *host = out;
	struct in6_addr ip;

	if (size >= HOST_NAME_SIZE)
		return refuse(value, "a host name has at most 255 characters");
	size -= bracketed ? 2 : 0;
	memcpy(host, value->text + bracketed, size);
	host[size] = '\0';
	if (read_ip(host, &ip))
		return TUTTI_OK;
	if (bracketed || host[strspn(host, NAME_CHARACTERS)] || !host[strspn(host, DIGITS ".")])
		return refuse(value, "it must be a host name or an IPv4 or IPv6 address, without a "
				     "port");
	return TUTTI_OK;
}

static tutti_status value_as_master(struct value *value, void *out)
{
	if (value_as_host(value, out) == TUTTI_OK)
		return TUTTI_OK;
	if (strchr(value->text, ':'))
		error_append(value->error, ", which goes in MASTER_PORT");
	return TUTTI_INVALID;
}

static tutti_status value_as_own_address(struct value *value, void *out)
{
	struct in6_addr ip;

	if (means_off(value) || strcasecmp(value->text, "auto") == 0)
		return TUTTI_OK;
	if (value_as_host(value, out) != TUTTI_OK)
		return TUTTI_INVALID;
	if (read_ip(out, &ip) && (IN6_IS_ADDR_UNSPECIFIED(&ip) || IN6_IS_ADDR_LINKLOCAL(&ip) ||
				  (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr32[3] == INADDR_ANY)))
		return refuse(value, "peers cannot connect to a wildcard or link-local address");
	return TUTTI_OK;
}

static tutti_status value_as_ports(struct value *value, void *out)
{
	struct port_range *ports = out;
	struct value copy = *value;
	char *last = copy.text;

	ports->first = (int)parse_number(strsep(&last, "-:"), 1, UINT16_MAX);
	ports->last = last ? (int)parse_number(last, 1, UINT16_MAX) : ports->first;
	if (ports->first < 0 || ports->last < ports->first)
		return refuse(value,
			      "it must be a range of ports from 1 to 65535, such as 50000-50099");
	return TUTTI_OK;
}

/* Prefers an exact match to one that differs only in letter case. NULL if there is neither. */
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

static tutti_status value_as_interfaces(struct value *value, void *out)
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

/* A word that anybody might type would let in every user who has typed it too. */
static tutti_status value_as_token(struct value *value, void *out)
{
	if (means_off(value) || means_on(value) || is_unexpanded(value))
		return error_set(
			value->error, TUTTI_INVALID,
			"%s is a word like on or off, or a variable that no shell has expanded, "
			"and so no secret; unset it, or set it to the output of 'openssl rand "
			"-hex 32'",
			value->source);
	return value_as_text(value, out);
}

/* Also accepts the words that other programs use for the same levels. */
static tutti_status value_as_log_level(struct value *value, void *out)
{
	tutti_log_level *level = out;

	if (means_off(value))
		*level = TUTTI_LOG_OFF;
	else if (is_one_of(value, (const char *const[]){"error", "warn", NULL}))
		*level = TUTTI_LOG_WARNING;
	else if (strcasecmp(value->text, "trace") == 0)
		*level = TUTTI_LOG_DEBUG;
	else
		return value_as_choice(value, out);
	return TUTTI_OK;
}

/* Reads a choice between the words "on" and "off", whose values are 1 and 2. */
static tutti_status value_as_switch(struct value *value, void *out)
{
	if (!means_on(value) && !means_off(value))
		return value_as_choice(value, out);
	*(int *)out = means_on(value) ? 1 : 2;
	return TUTTI_OK;
}

/* The table's words name the values of tutti_backend from 1, and the first cannot be chosen. */
static tutti_status value_as_backend(struct value *value, void *out)
{
	if (strcasecmp(value->text, "auto") == 0 ||
	    (value_as_choice(value, out) == TUTTI_OK && *(int *)out != TUTTI_BACKEND_HOST))
		return TUTTI_OK;
	return refuse(value, "the accepted values are auto, staging, nccl and ipc");
}

static tutti_status value_as_pinned_limit(struct value *value, void *out)
{
	struct value number = *value, unit = *value;
	size_t digits = strspn(value->text, DIGITS);
	const char *rest = value->text + digits + strspn(value->text + digits, SPACES);

	number.text[digits] = '\0';
	memcpy(unit.text, rest, strlen(rest) + 1);

	int scale =
		is_one_of(&unit, (const char *const[]){"g", "gb", "gi", "gib", NULL}) ? 1024 : 1;
	long long count = parse_number(number.text, 0, PINNED_LIMIT_MAX_MIB / scale);
	if (count < 0 || (scale == 1 && !is_one_of(&unit, (const char *const[]){"", "m", "mb", "mi",
										"mib", NULL})))
		return refuse(value, "it must be a whole number of MiB or GiB, such as 512MiB or "
				     "2GiB, up to 1024GiB");
	*(size_t *)out = (size_t)(count * scale) * MIB;
	return TUTTI_OK;
}

static tutti_status value_as_trace(struct value *value, void *out)
{
	if (means_on(value))
		return refuse(value,
			      "it must be a directory for the trace, such as ./traces, or off");
	return means_off(value) ? TUTTI_OK : value_as_path(value, out);
}

static tutti_status value_as_job(struct value *value, void *out)
{
	if (strlen(value->text) >= JOB_NAME_SIZE)
		return refuse(value, "a job's name has at most 128 bytes");
	if (is_unexpanded(value))
		return refuse(value, "no shell has expanded it, so every job would have this name");
	return value_as_text(value, out);
}

static tutti_status value_as_progress(struct value *value, void *out)
{
	OWNER(out, struct settings, progress)->progress_chosen = true;
	return value_as_choice(value, out);
}

static tutti_status value_as_plugin(struct value *value, void *out)
{
	static const char *const families[] = {MPI_FAMILIES};

	for (size_t i = 0; i < LENGTH(families); i++)
		if (strcasecmp(value->text, families[i]) == 0) {
			memcpy(out, families[i], strlen(families[i]) + 1);
			return TUTTI_OK;
		}
	if (!strchr(value->text, '/'))
		return refuse(value, "it must be openmpi, mpich or the path of a plug-in");
	return value_as_path(value, out);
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
	char *port = strrchr(value->text, ':');

	if (!port || port == value->text)
		return false;
	*port++ = '\0';
	settings->master_port = (int)parse_number(strsep(&port, "/"), 1, UINT16_MAX);
	if (settings->master_port < 0 || (port && *port))
		return false;
	return value_as_host(value, settings->master_addr) == TUTTI_OK;
}

/* Reads "rank=1&world_size=2", which PyTorch's URLs may end with. */
static tutti_status read_query(const struct value *url, char *query, struct settings *settings)
{
	for (char *number, *name;
	     (number = strsep(&query, "&")) && (name = strsep(&number, "="));) {
		bool is_rank = strcasecmp(name, "rank") == 0;
		int *out = is_rank ? &settings->rank : &settings->size;
		long long given = parse_number(number, !is_rank, WORLD_SIZE_MAX - is_rank);

		if ((!is_rank && strcasecmp(name, "world_size") != 0) || given < 0)
			return refuse(url,
				      "its query may give only rank and world_size, as numbers");
		if (*out != (is_rank ? NO_RANK : 0) && *out != given)
			return refuse(url, "its query disagrees with RANK or WORLD_SIZE");
		*out = (int)given;
	}
	return TUTTI_OK;
}

/* It comes after MASTER_ADDR and MASTER_PORT in the table, and so replaces them. */
static tutti_status value_as_url(struct value *value, void *out)
{
	struct settings *settings = OWNER(out, struct settings, has_url);
	struct value rest = *value;
	char *query = rest.text;

	strsep(&query, "?");
	if (query && read_query(value, query, settings) != TUTTI_OK)
		return TUTTI_INVALID;
	if (strip_scheme(&rest, "tcp://"))
		settings->has_url = read_endpoint(&rest, settings);
	else if (strip_scheme(&rest, "file://"))
		settings->has_url = rest.text[0] == '/' && !value_as_text(&rest, settings->path);
	else
		settings->has_url = strcasecmp(rest.text, "env://") == 0;
	return settings->has_url
		       ? TUTTI_OK
		       : refuse(value,
				"it must be env://, tcp://host:port or file:///absolute/path");
}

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
	 .words = {"auto", "shm", "tcp", "mpi", "ofi", "ofi-only"}},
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
	{"TUTTI_ENCRYPT", FIELD(encrypt, encrypt), FIELD_INT, .read = value_as_switch,
	 .words = {"on", "off"}},
	{"TUTTI_ELASTIC", FIELD(elastic, elastic), FIELD_INT, .read = value_as_switch,
	 .words = {"on", "off"}},
	{"TUTTI_BACKEND", FIELD(backend, backend), FIELD_INT, .read = value_as_backend,
	 .words = {"host", "staging", "nccl", "ipc"}},
	{"TUTTI_PINNED_LIMIT", FIELD(pinned_limit_mib, pinned_limit), FIELD_INT,
	 .read = value_as_pinned_limit},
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
		.encrypt = TUTTI_ENCRYPT_ON,
		.elastic = TUTTI_ELASTIC_OFF,
		.pinned_limit = DEFAULT_PINNED_LIMIT,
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
