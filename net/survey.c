/* A knock is a TCP connection that is closed at once. The peer's kernel answers it. */
#include "net/survey.h"

#include "runtime/tuning.h"

#include <errno.h>
#include <unistd.h>

static bool are_neighbours(const struct card *a, const struct card *b)
{
	return (a->host && a->host == b->host) || address_is_same_host(&a->tcp, &b->tcp);
}

/* The latest host first, since ranks are mostly placed in order. NULL if memory has run out. */
static struct knock *knock_for(struct survey *survey, const struct card *card)
{
	for (size_t i = survey->count; i-- > 0;)
		if (are_neighbours(&survey->knocks[i].card, card))
			return &survey->knocks[i];

	struct knock *more = memory_resize(survey->knocks, (survey->count + 1) * sizeof(*more));
	if (!more)
		return NULL;
	survey->knocks = more;
	more[survey->count] = (struct knock){.survey = survey};
	return &more[survey->count++];
}

/* A host's nth rank knocks at the nth of each other host, so that all their ports are tried. */
static bool choose_doors(struct survey *survey)
{
	const struct net *net = survey->net;
	const struct card *own = &net->cards[net->rank];
	unsigned place = 0;

	for (int rank = 0; rank < net->rank; rank++)
		place += are_neighbours(own, &net->cards[rank]);
	for (int rank = 0; rank < net->size; rank++) {
		const struct card *card = &net->cards[rank];

		if (card->tcp.any.sa_family == AF_UNSPEC || are_neighbours(own, card))
			continue;

		struct knock *knock = knock_for(survey, card);
		if (!knock)
			return false;
		if (knock->seen++ <= place) {
			knock->rank = rank;
			knock->card = *card;
		}
	}
	return true;
}

static void go_on(struct timer *timer);

static void end_knock(struct knock *knock, int code)
{
	struct survey *survey = knock->survey;
	struct loop *loop = survey->net->loop;

	watch_close(loop, &knock->watch);
	timer_stop(loop, &knock->silence);
	knock->code = code;
	survey->blocked |= code != 0;
	survey->ended++;
	timer_start(loop, &survey->step, loop_now(loop), go_on);
}

static void on_answer(struct watch *watch, unsigned events)
{
	(void)events;
	if (poll(&(struct pollfd){.fd = watch->fd, .events = POLLOUT}, 1, 0) == 1)
		end_knock(OWNER(watch, struct knock, watch), socket_error(watch->fd));
}

/* This process may have been kept from hearing the answer. */
static void on_silence(struct timer *timer)
{
	struct knock *knock = OWNER(timer, struct knock, silence);

	on_answer(&knock->watch, 0);
	if (knock->watch.slot)
		end_knock(knock, ETIMEDOUT);
}

static void start_knock(struct knock *knock)
{
	struct loop *loop = knock->survey->net->loop;
	int fd = socket_connect(&knock->card.tcp);

	if (fd < 0 && knock->card.tcp_other.any.sa_family != AF_UNSPEC) {
		knock->card.tcp = knock->card.tcp_other;
		fd = socket_connect(&knock->card.tcp);
	}

	int code = fd < 0 ? -fd : watch_start(loop, &knock->watch, fd, POLLOUT, on_answer);
	if (code && fd >= 0)
		close(fd);
	if (code)
		end_knock(knock, code);
	else
		timer_start(loop, &knock->silence, loop_now(loop) + KNOCK_TIME, on_silence);
}

/* With a path blocked, init may well fail. It must not shut this rank's door before the others have
 * knocked, nor take its whole timeout to fail. */
static void go_on(struct timer *timer)
{
	struct survey *survey = OWNER(timer, struct survey, step);
	struct net *net = survey->net;

	while (survey->started < MIN(survey->count, survey->ended + KNOCKS_AT_ONCE))
		start_knock(&survey->knocks[survey->started++]);
	if (survey->ended < survey->count)
		return;

	int64_t now = loop_now(net->loop);
	if (survey->blocked && now < survey->began + KNOCK_TIME) {
		timer_start(net->loop, timer, survey->began + KNOCK_TIME, go_on);
		return;
	}
	if (survey->blocked)
		net->deadline = now + KNOCK_TIME;
	timer_stop(net->loop, timer);
	survey->done(net);
}

bool survey_start(struct survey *survey, struct net *net, void (*done)(struct net *))
{
	*survey = (struct survey){
		.net = net, .rank = net->rank, .done = done, .began = loop_now(net->loop)};
	if (!choose_doors(survey))
		return false;
	timer_start(net->loop, &survey->step, survey->began, go_on);
	return true;
}

void survey_stop(struct survey *survey)
{
	if (!survey || !survey->net)
		return;
	for (size_t i = 0; i < survey->started; i++) {
		watch_close(survey->net->loop, &survey->knocks[i].watch);
		timer_stop(survey->net->loop, &survey->knocks[i].silence);
	}
	timer_stop(survey->net->loop, &survey->step);
}
