/* Finds out what fabric a host has, and whether the ofi transport would use it. */
#include "net/transport/ofi/examine.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#ifdef WITH_LIBFABRIC
#include "net/transport/ofi/provider.h"

tutti_status ofi_describe_provider(struct error *finding, bool *is_software)
{
	struct fi_info *info = provider_choose(NULL, finding);

	if (!info)
		return finding->status;
	*is_software = provider_is_software(info);
	error_set(finding, TUTTI_OK, "libfabric's provider %s", info->fabric_attr->prov_name);
	if (*is_software)
		error_append(finding, ", which uses no RDMA hardware");
	libfabric.freeinfo(info);
	return TUTTI_OK;
}
#else
tutti_status ofi_describe_provider(struct error *finding, bool *is_software)
{
	*is_software = false;
	return error_set(finding, TUTTI_UNSUPPORTED,
			 "Tutti was built without libfabric's headers; install them, and build it "
			 "again");
}
#endif

static bool is_active(const char *state_file)
{
	char state[32] = "";
	FILE *file = fopen(state_file, "re");

	if (!file)
		return false;

	bool active = fgets(state, sizeof(state), file) && strstr(state, ": ACTIVE");
	(void)fclose(file);
	return active;
}

/* Finds an RDMA device with an active port, which covers EFA too, or a Slingshot NIC. */
static bool find_device(char *name, size_t size)
{
	static const struct {
		const char *folder, *file;
	} kinds[] = {{"/sys/class/infiniband/", "/ports/*/state"}, {"/sys/class/cxi/", ""}};
	char pattern[64];
	glob_t found;

	name[0] = '\0';
	for (size_t kind = 0; kind < LENGTH(kinds) && !name[0]; kind++) {
		(void)snprintf(pattern, sizeof(pattern), "%s*%s", kinds[kind].folder,
			       kinds[kind].file);
		if (glob(pattern, 0, NULL, &found) != 0)
			continue;
		for (size_t i = 0; i < found.gl_pathc && !name[0]; i++) {
			const char *device = found.gl_pathv[i] + strlen(kinds[kind].folder);

			if (!kinds[kind].file[0] || is_active(found.gl_pathv[i]))
				(void)snprintf(name, size, "%.*s", (int)strcspn(device, "/"),
					       device);
		}
		globfree(&found);
	}
	return name[0];
}

/* If the transport is selected and has no provider, `claim` has reported that. */
void ofi_examine(const struct settings *settings, transport_report *report, void *arg)
{
	char device[64];
	bool has_device = find_device(device, sizeof(device)), is_software = false;
	struct error finding;

	if (ofi_is_selected(settings)) {
		if (ofi_describe_provider(&finding, &is_software) != TUTTI_OK)
			return;
		if (has_device && is_software) {
			finding.status = TUTTI_UNSUPPORTED;
			error_append(
				&finding,
				", so %s is not in use; check FI_PROVIDER, and see what fi_info "
				"lists",
				device);
		}
	} else if (has_device && settings->transport != TUTTI_TRANSPORT_MPI) {
		error_set(&finding, TUTTI_UNSUPPORTED,
			  "%s is not in use; to send over it, without encryption, set "
			  "TUTTI_TRANSPORT=ofi",
			  device);
	} else {
		return;
	}
	report("fabric", &finding, arg);
}
