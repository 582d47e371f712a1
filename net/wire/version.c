/* Builds the error message for a process that runs another protocol version. */
#include "net/wire/version.h"

tutti_status version_refuse(struct error *error, uint64_t theirs, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error_vset(error, TUTTI_UNSUPPORTED, format, args);
	va_end(args);
	if (theirs > UINT16_MAX) /* a small number with its bytes swapped */
		error_append(error, " has another byte order; all hosts need the same");
	else
		error_append(error,
			     " speaks version %d of Tutti's protocol, and this process version %d; "
			     "run the same release everywhere",
			     (int)theirs, PROTOCOL_VERSION);
	return error->status;
}
