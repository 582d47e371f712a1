/* The ofi transport's row in the table. It opens no links itself, but takes over those of TCP.
 * Where libfabric's headers are missing, only this file and examine.c are built. */
#include "net/transport/ofi/examine.h"
#include "net/transport/ofi/ofi_link.h"

static tutti_status claim(struct settings *settings, struct error *error)
{
	struct error finding;
	bool is_software;

	if (ofi_is_selected(settings) && ofi_describe_provider(&finding, &is_software) != TUTTI_OK)
		return error_set(error, finding.status, "TUTTI_TRANSPORT is ofi, but %s",
				 finding.text);
	return TUTTI_OK;
}

static bool reaches(const struct net *net, int rank)
{
	(void)net, (void)rank;
	return false;
}

#ifdef WITH_LIBFABRIC
static void take_over(struct peer *peer)
{
	if (ofi_is_selected(&peer->net->settings))
		ofi_take_over(peer);
}

static void free_all(struct net *net)
{
	if (ofi_is_selected(&net->settings))
		ofi_free(net);
}
#endif

const struct transport ofi_transport = {
	.claim = claim,
	.examine = ofi_examine,
	.reaches = reaches,
#ifdef WITH_LIBFABRIC
	.take_over = take_over,
	.free = free_all,
#endif
};
