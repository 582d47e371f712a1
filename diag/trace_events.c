/* Formats trace events. A pending operation is written as a slice without an end, and is
 * overwritten when it ends, so the file shows what a dead rank was doing. Slices are assembled
 * without printf, which is too slow. */
#include "diag/trace_events.h"

#include "runtime/base/text.h"

#include <stdio.h>
#include <string.h>

enum {
	ENDING_BYTES = 56 /* how much a pending event may grow: a duration, a status and a source */
};

#define ADD_LITERAL(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

static char *add_number(char *at, uint64_t number)
{
	char digits[20], *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	return mempcpy(at, first, (size_t)(digits + sizeof(digits) - first));
}

/* In microseconds, with three decimals. The extra 1000 keeps their leading zeros. */
static char *add_time(char *at, int64_t ns)
{
	char *point = add_number(at, (uint64_t)ns / 1000);

	at = add_number(point, 1000 + (uint64_t)ns % 1000);
	*point = '.';
	return at;
}

/* Starts an event with the fields that all have. */
static char *add_head(char *at, const struct trace_writer *writer, char phase, unsigned row)
{
	at = ADD_LITERAL(at, ",{\"ph\":\"");
	*at++ = phase;
	at = add_number(ADD_LITERAL(at, "\",\"pid\":"), writer->rank);
	return add_number(ADD_LITERAL(at, ",\"tid\":"), (writer->rank + 1) * TRACE_ROWS + row);
}

void trace_write_name(struct trace_writer *writer, const char *what, unsigned row, const char *name)
{
	char buffer[TRACE_PAGE];
	struct text event = {buffer, sizeof(buffer),
			     (size_t)(add_head(buffer, writer, 'M', row) - buffer)};

	text_add(&event, ",\"name\":\"%s\",\"args\":{\"name\":", what);
	text_add_json(&event, name);
	text_add(&event, "}}\n");
	trace_file_append(&writer->file, buffer, event.length);
}

void trace_write_failure(struct trace_writer *writer, unsigned row, int64_t time,
			 tutti_status status, const char *message)
{
	char buffer[TRACE_PAGE], *at = add_head(buffer, writer, 'i', row);
	struct text event = {buffer, sizeof(buffer),
			     (size_t)(add_time(ADD_LITERAL(at, ",\"ts\":"), time) - buffer)};

	text_add(&event, ",\"name\":\"%s\",\"s\":\"t\",\"cat\":\"failure\",\"args\":{\"error\":",
		 tutti_status_name(status));
	text_add_json(&event, message);
	text_add(&event, "}}\n");
	trace_file_append(&writer->file, buffer, event.length);
}

/* `entry` must have no sequence number. Names are limited, so the text always fits. */
void trace_template_make(struct trace_template *template, const struct journal_entry *entry)
{
	const char *kind = tutti_kind_name(entry->kind);
	struct text text = {template->text, sizeof(template->text), 0};
	struct error call = {.text = ""};

	entry_describe(entry, &call);
	text_add(&text, ",\"name\":");
	text_add_json(&text, entry->name[0] ? entry->name : kind);
	text_add(&text, ",\"cat\":\"%s\",\"args\":{\"status\":\"%s\",\"group\":", kind,
		 tutti_status_name(entry->status));
	text_add_json(&text, entry->group_name);
	text_add(&text, ",\"call\":");
	template->split = text.length + strlen("\"") + strlen(kind);
	text_add_json(&text, call.text);
	template->length = text.length;
}

static size_t format_slice(char *event, const struct trace_writer *writer,
			   const struct trace_template *template, const struct trace_record *record)
{
	char *at = add_head(event, writer, record->duration < 0 ? 'B' : 'X', record->row);

	at = add_time(ADD_LITERAL(at, ",\"ts\":"), record->start);
	if (record->duration >= 0)
		at = add_time(ADD_LITERAL(at, ",\"dur\":"), record->duration);
	at = mempcpy(at, template->text, template->split);
	if (record->sequence)
		at = add_number(ADD_LITERAL(at, " #"), record->sequence);
	at = mempcpy(at, template->text + template->split, template->length - template->split);
	if (record->sequence)
		at = add_number(ADD_LITERAL(at, ",\"sequence\":"), record->sequence);
	return (size_t)(ADD_LITERAL(at, "}}\n") - event);
}

void trace_write_slice(struct trace_writer *writer, const struct trace_template *template,
		       const struct trace_record *record)
{
	__typeof__(*writer->pending) *pending = &writer->pending[record->row];
	char event[TRACE_PAGE];

	while (writer->named_rows <= record->row) {
		(void)snprintf(event, sizeof(event), "row %u", writer->named_rows + 1);
		trace_write_name(writer, "thread_name", writer->named_rows++, event);
	}

	size_t bytes = format_slice(event, writer, template, record);
	if (record->duration < 0) {
		memset(event + bytes, ' ', ENDING_BYTES);
		pending->bytes = bytes + ENDING_BYTES;
		pending->offset = trace_file_append(&writer->file, event, pending->bytes);
	} else if (!pending->offset) {
		writer->dropped += !trace_file_append(&writer->file, event, bytes);
	} else {
		if (bytes <= pending->bytes) {
			memset(event + bytes, ' ', pending->bytes - bytes);
			trace_file_replace(&writer->file, pending->offset, event, pending->bytes);
		}
		pending->offset = 0;
	}
}
