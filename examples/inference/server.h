/* What the HTTP handlers know about this process. */
#ifndef SERVER_H
#define SERVER_H

#include "http.h"
#include "model.h"
#include "tokenizer.h"

#include <tutti/tutti.h>

extern struct server {
	struct model model;
	struct tokenizer *tokenizer;
	tutti_group *group;
	long open_requests; /* whose replies have not been sent to the end */
	long finished_requests, cancelled_requests, tokens, groups;
} server;

enum MHD_Result handle_generate(struct exchange *exchange); /* generate.c */
enum MHD_Result handle_health(struct exchange *exchange);   /* status.c */
enum MHD_Result handle_metrics(struct exchange *exchange);

#endif
