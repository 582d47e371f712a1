/* GET /health and GET /metrics. */
#include "server.h"

#include "example.h"
#include "loop.h"

enum MHD_Result handle_health(struct exchange *exchange)
{
	json_t *ranks = json_array();

	for (int rank = 0; rank < tutti_size(server.group); rank++) {
		tutti_member_info member = {.size = sizeof(member)};

		check(tutti_group_member(server.group, rank, &member));
		json_array_append_new(ranks,
				      json_pack("{s:o?, s:i, s:b}", "host",
						json_string(member.host), "pid", member.pid,
						"alive", member.state == TUTTI_MEMBER_ALIVE));
	}
	return http_reply_json(exchange, loop_is_stopping() ? 503 : 200,
			       json_pack("{s:o}", "ranks", ranks));
}

static void write_own_metrics(FILE *out)
{
	const struct {
		const char *name, *type, *help;
		long value;
	} metrics[] = {
		{"ranks", "gauge", "Ranks that share the model", tutti_size(server.group)},
		{"groups_total", "counter", "Groups that this process has served in",
		 server.groups},
		{"open_requests", "gauge", "Requests that wait or run", server.open_requests},
		{"finished_requests_total", "counter", "Requests that got their last token",
		 server.finished_requests},
		{"cancelled_requests_total", "counter", "Requests whose client left early",
		 server.cancelled_requests},
		{"tokens_total", "counter", "Tokens that were generated", server.tokens},
	};

	for (size_t i = 0; i < sizeof(metrics) / sizeof(*metrics); i++)
		fprintf(out, "# HELP inference_%s %s.\n# TYPE inference_%s %s\ninference_%s %ld\n",
			metrics[i].name, metrics[i].help, metrics[i].name, metrics[i].type,
			metrics[i].name, metrics[i].value);
}

static void write_tutti_metrics(FILE *out)
{
	size_t room = 0, length = 0;
	char *text = NULL;

	while (length >= room) {
		free(text);
		room = length + 65536; /* the text may grow between two calls */
		text = allocate(room, 1);
		length = tutti_metrics_text(server.group, text, room);
	}
	fwrite(text, 1, length, out);
	free(text);
}

enum MHD_Result handle_metrics(struct exchange *exchange)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		die("out of memory");
	write_own_metrics(out);
	write_tutti_metrics(out);
	if (fclose(out))
		die("out of memory");
	return http_reply(exchange, 200, TUTTI_METRICS_CONTENT_TYPE,
			  MHD_create_response_from_buffer(length, text, MHD_RESPMEM_MUST_FREE));
}
