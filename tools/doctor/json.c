/* Prints the report as one JSON object on one line. docs/debugging.md describes its members. */
#include "tools/doctor/doctor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Whether the next member or element is the first of its object or array. */
static bool first = true;

/* The length of the UTF-8 character at `text`, or 0 if there is no valid one. */
static size_t character_length(const unsigned char *text)
{
	static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	size_t length = *text < 0xc0 ? *text < 0x80 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
	uint32_t code = *text & (0xffU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)
		       ? 0
		       : length;
}

/* `name` is NULL for an element of an array, here and below. */
static void put_name(const char *name)
{
	fputs(first ? "" : ",", stdout);
	if (name)
		printf("\"%s\":", name);
	first = false;
}

/* Prints `text` up to the first of the characters in `ends`. */
static void put_text(const char *name, const char *text, const char *ends)
{
	const unsigned char *at = (const unsigned char *)text, *end = at + strcspn(text, ends);

	put_name(name);
	putchar('"');
	for (size_t length; at < end; at += length ? length : 1) {
		length = character_length(at);
		if (!length)
			fputs("\\ufffd", stdout);
		else if (*at < ' ')
			printf("\\u%04x", *at);
		else
			printf("%s%.*s", strchr("\"\\", *at) ? "\\" : "", (int)length, at);
	}
	putchar('"');
}

static void put_number(const char *name, uint64_t number)
{
	put_name(name);
	printf("%" PRIu64, number);
}

static void put_flag(const char *name, bool flag)
{
	put_name(name);
	fputs(flag ? "true" : "false", stdout);
}

void json_open(const char *name, char bracket)
{
	put_name(name);
	putchar(bracket);
	first = true;
}

void json_close(char bracket)
{
	putchar(bracket);
	first = false;
}

void json_begin(void)
{
	json_open(NULL, '{');
	put_text("version", tutti_version(), "");
}

void json_end(bool healthy)
{
	put_flag("healthy", healthy);
	puts("}");
}

static void put_note(const struct note *note, const char *host)
{
	json_open(NULL, '{');
	put_text("host", host, "");
	put_text("topic", note->topic, "");
	put_text("fact", note->fact, "");
	if (note->advice[0])
		put_text("advice", note->advice, "");
	if (note->peer >= 0)
		put_number("unreachable_rank", (uint64_t)note->peer);
	json_close('}');
}

void json_findings(const struct checkup *checkup, const struct path_test *c)
{
	json_open("findings", '[');
	for (size_t i = 0; i < checkup->count; i++)
		put_note(&checkup->notes[i], c ? c->members[0].name : checkup->host);
	for (size_t i = 0; c && i < c->note_count; i++)
		if (c->notes[i].rank != 0)
			put_note(&c->notes[i], c->members[c->notes[i].rank].name);
	json_close(']');
}

void json_paths(const struct path_test *c, int slow_mbits)
{
	double least_mbits = slow_below(c, slow_mbits);

	json_open("paths", '[');
	for (const struct path *path = c->paths; path < c->paths + c->path_count; path++) {
		json_open(NULL, '{');
		put_number("from", (uint64_t)path->from);
		put_number("to", (uint64_t)path->to);
		put_number("mbits", (uint64_t)(path->mbits + 0.5));
		put_number("round_trip_us", (uint64_t)(path->round_trip_us + 0.5));
		put_number("networks", (uint64_t)path->networks);
		put_number("connections", (uint64_t)path->connections);
		put_flag("slow", path->mbits < least_mbits);
		json_close('}');
	}
	json_close(']');
}

static void put_waits(const struct job_view *job, int number)
{
	json_open("waits_for", '[');
	for (const struct wait *at = job->waits; at < job->waits + job->wait_count; at++) {
		if (at->rank != number)
			continue;
		json_open(NULL, '{');
		put_number("rank", (uint64_t)at->awaited);
		put_number("ms", at->ms);
		put_flag("only_receives", at->receives);
		json_close('}');
	}
	json_close(']');
}

static void put_answer(const struct job_view *job, int number)
{
	const struct rank_status *rank = &job->ranks[number];

	put_number("pending", rank->pending);
	json_open("work", '[');
	for (const char *lines = rank->server->answer, *line; (line = next_line(&lines, "work"));)
		put_text(NULL, line, "\n");
	json_close(']');
	put_waits(job, number);
	put_text("last", rank->last, "\n");
	if (rank->server->dump)
		put_text("dump", rank->server->dump, "");
}

static void put_rank(const struct job_view *job, int number)
{
	const struct rank_status *rank = &job->ranks[number];

	json_open(NULL, '{');
	if (number < job->members)
		put_number("rank", (uint64_t)number);
	put_text("host", rank->host, "");
	put_number("pid", rank->pid);
	put_flag("local", rank->server);
	put_text("state", states[rank->state].key, "");
	put_flag("holds_up", rank->holds_up);
	put_flag("in_cycle", rank->in_cycle);
	if (rank->server && rank->answered)
		put_answer(job, number);
	json_close('}');
}

void json_job(const struct job_view *job)
{
	char id[17];

	snprintf(id, sizeof(id), "%016" PRIx64, job->servers->job);
	json_open(NULL, '{');
	put_text("id", id, "");
	put_number("size", (uint64_t)job->members);
	put_text("verdict", verdicts[job->verdict].key, "");
	put_flag("healthy", job->verdict < VERDICT_UNHEALTHY);
	json_open("ranks", '[');
	for (int number = 0; number < job->size; number++)
		put_rank(job, number);
	json_close(']');
	json_close('}');
}
