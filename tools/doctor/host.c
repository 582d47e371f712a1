/* Collects and prints the findings on this host: the library's, and those on CUDA and NCCL. */
#include "tools/doctor/doctor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/device.h>
#include <unistd.h>

enum {
	INIT_TIMEOUT_MS = 30000, /* unless TUTTI_TIMEOUT is set */
	DEVICES_NAMED = 16
};

void *need_memory(void *memory)
{
	if (memory)
		return memory;
	perror("tutti doctor");
	exit(EXIT_FAILURE);
}

static void keep(const tutti_finding *finding, void *arg)
{
	struct checkup *checkup = arg;
	struct note *note;

	checkup->notes =
		need_memory(reallocarray(checkup->notes, checkup->count + 1, sizeof(*note)));
	note = &checkup->notes[checkup->count++];
	*note = (struct note){.rank = -1, .peer = finding->peer};
	snprintf(note->topic, sizeof(note->topic), "%s", finding->topic);
	snprintf(note->fact, sizeof(note->fact), "%s", finding->fact);
	snprintf(note->advice, sizeof(note->advice), "%s", finding->advice ? finding->advice : "");
}

void checkup_add(struct checkup *checkup, const char *topic, const char *advice, const char *format,
		 ...)
{
	char fact[sizeof(checkup->notes->fact)];
	va_list args;

	va_start(args, format);
	vsnprintf(fact, sizeof(fact), format, args);
	va_end(args);
	keep(&(tutti_finding){topic, fact, advice, -1}, checkup);
}

static void check_cuda(struct checkup *checkup)
{
	int driver = tutti_driver_version();
	int devices = driver && tutti_driver_sufficient() ? tutti_device_count() : 0;

	if (!driver)
		checkup_add(checkup, "CUDA",
			    "only device memory needs it: install NVIDIA's driver, and give a "
			    "container the GPUs",
			    "%s", tutti_last_error());
	else if (!devices)
		checkup_add(
			checkup, "CUDA",
			tutti_driver_sufficient()
				? "check nvidia-smi and CUDA_VISIBLE_DEVICES, and that no folder "
				  "of stubs is in LD_LIBRARY_PATH"
				: "update NVIDIA's driver",
			"%s", tutti_last_error());
	else
		checkup_add(checkup, "CUDA", NULL, "the driver has CUDA %d.%d, and %d device%s",
			    driver / 1000, driver % 1000 / 10, devices, devices > 1 ? "s" : "");
	for (int device = 0; device < devices && device < DEVICES_NAMED; device++) {
		const char *name = tutti_device_name(device);

		checkup_add(checkup, "CUDA", NULL, "device %d: %s", device,
			    name ? name : tutti_last_error());
	}
}

static void check_nccl(struct checkup *checkup)
{
	static const char advice[] =
		"without it, device memory goes through the host: install NCCL "
		"2.18 or later, and add its folder to LD_LIBRARY_PATH";
	int version = tutti_nccl_version();
	bool has_device = version && tutti_device_count();

	if (!version || (has_device && !tutti_nccl_available()))
		checkup_add(checkup, "NCCL", advice, "%s", tutti_last_error());
	else
		checkup_add(checkup, "NCCL", NULL, "%d.%d.%d%s", version / 10000,
			    version / 100 % 100, version % 100,
			    has_device ? "" : ", with no device to use");
}

void checkup_add_devices(struct checkup *checkup)
{
	check_cuda(checkup);
	check_nccl(checkup);
}

void checkup_start(struct checkup *checkup, bool joins)
{
	const char *timeout = getenv("TUTTI_TIMEOUT");
	bool is_set = timeout && timeout[strspn(timeout, " \t\r\n")];

	*checkup = (struct checkup){0};
	gethostname(checkup->host, sizeof(checkup->host) - 1);
	checkup->status = tutti_examine(TUTTI_CONFIG(.timeout_ms = is_set ? 0 : INIT_TIMEOUT_MS),
					keep, checkup, joins ? &checkup->world : NULL);
}

bool checkup_has(const struct checkup *checkup, const char *topic)
{
	for (size_t i = 0; i < checkup->count; i++)
		if (strcmp(checkup->notes[i].topic, topic) == 0)
			return true;
	return false;
}

void note_print(const struct note *note)
{
	printf("  %-15s%s\n", note->topic, note->fact);
	if (note->advice[0])
		printf("  %-15s-> %s\n", "", note->advice);
}

void checkup_print(const struct checkup *checkup, bool only_problems)
{
	printf("Host %s, with Tutti %s\n", checkup->host, tutti_version());
	for (size_t i = 0; i < checkup->count; i++)
		if (checkup->notes[i].advice[0] || !only_problems)
			note_print(&checkup->notes[i]);
}
