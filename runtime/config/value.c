/* One reader for each kind of value, with the sentence that refuses a bad one. */
#include "runtime/config/value.h"

#include "runtime/base/list.h"

#include <arpa/inet.h>
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."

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

tutti_status value_as_number(struct value *value, void *out)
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

tutti_status value_as_choice(struct value *value, void *out)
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

tutti_status value_as_duration(struct value *value, void *out)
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
tutti_status value_as_host_timeout(struct value *value, void *out)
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

tutti_status value_as_master(struct value *value, void *out)
{
	if (value_as_host(value, out) == TUTTI_OK)
		return TUTTI_OK;
	if (strchr(value->text, ':'))
		error_append(value->error, ", which goes in MASTER_PORT");
	return TUTTI_INVALID;
}

tutti_status value_as_own_address(struct value *value, void *out)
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

tutti_status value_as_ports(struct value *value, void *out)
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

tutti_status value_as_interfaces(struct value *value, void *out)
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
tutti_status value_as_token(struct value *value, void *out)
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
tutti_status value_as_log_level(struct value *value, void *out)
{
	static const struct {
		const char *word;
		tutti_log_level level;
	} synonyms[] = {{"error", TUTTI_LOG_WARNING},
			{"warn", TUTTI_LOG_WARNING},
			{"trace", TUTTI_LOG_DEBUG}};

	if (means_off(value)) {
		*(tutti_log_level *)out = TUTTI_LOG_OFF;
		return TUTTI_OK;
	}
	for (size_t i = 0; i < LENGTH(synonyms); i++)
		if (strcasecmp(value->text, synonyms[i].word) == 0) {
			*(tutti_log_level *)out = synonyms[i].level;
			return TUTTI_OK;
		}
	return value_as_choice(value, out);
}

tutti_status value_as_trace(struct value *value, void *out)
{
	if (means_on(value))
		return refuse(value,
			      "it must be a directory for the trace, such as ./traces, or off");
	return means_off(value) ? TUTTI_OK : value_as_path(value, out);
}

tutti_status value_as_job(struct value *value, void *out)
{
	if (strlen(value->text) >= JOB_NAME_SIZE)
		return refuse(value, "a job's name has at most 128 bytes");
	if (is_unexpanded(value))
		return refuse(value, "no shell has expanded it, so every job would have this name");
	return value_as_text(value, out);
}

tutti_status value_as_progress(struct value *value, void *out)
{
	OWNER(out, struct settings, progress)->progress_chosen = true;
	return value_as_choice(value, out);
}

tutti_status value_as_plugin(struct value *value, void *out)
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
tutti_status value_as_url(struct value *value, void *out)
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
