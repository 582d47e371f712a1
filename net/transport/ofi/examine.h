/* What init and `tutti doctor` say about the ofi transport. */
#ifndef NET_TRANSPORT_OFI_EXAMINE_H
#define NET_TRANSPORT_OFI_EXAMINE_H

#include "net/peer/transport.h"

static inline bool ofi_is_selected(const struct settings *settings)
{
	return settings->transport == TUTTI_TRANSPORT_OFI ||
	       settings->transport == TUTTI_TRANSPORT_OFI_ONLY;
}

/* Describes the provider that init would choose, or why there is none. */
tutti_status ofi_describe_provider(struct error *finding, bool *is_software);

void ofi_examine(const struct settings *settings, transport_report *report, void *arg);

#endif
