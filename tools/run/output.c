/* The relay copies the output of the ranks and the supervisor to the launcher's stdout and stderr.
 * It copies whole lines, so that the lines of different ranks never mix. */
#include "tools/run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#define CHUNK_BYTES 65536        /* the capacity of a pipe */
#define LINE_BYTES_MAX (1 << 20) /* a longer line goes out in pieces */
#define PROMPT_MS 100            /* a terminal shows an unfinished line after this pause */
#define STREAMS_MAX (2 * RANKS_MAX + 1)

struct sink {
	int fd;
	bool terminal;
	int error; /* the errno that closed it, or 0 */
	/* *cut is the stream that has left an unfinished line in this file. Both sinks share it
	 * after 2>&1. */
	const struct stream **cut;
	size_t length;
	char buffer[CHUNK_BYTES];
};

struct stream {
	int fd; /* -1 once closed */
	struct sink *sink;
	char prefix[16];
	char *held; /* an unfinished line */
	size_t held_length;
};

struct relay {
	struct sink sinks[2];
	const struct stream *cut[2];
	int count;
	struct stream streams[STREAMS_MAX]; /* the last one is the supervisor's */
	struct pollfd polls[STREAMS_MAX];
};

static void sink_flush(struct sink *sink)
{
	for (size_t done = 0; done < sink->length && !sink->error;) {
		ssize_t written = write(sink->fd, sink->buffer + done, sink->length - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, -1);
		else if (errno != EINTR)
			sink->error = errno;
	}
	sink->length = 0;
}

static void sink_put(struct sink *sink, const char *text, size_t length)
{
	while (length) {
		size_t room = sizeof(sink->buffer) - sink->length;
		size_t part = length < room ? length : room;

		memcpy(sink->buffer + sink->length, text, part);
		sink->length += part;
		text += part;
		length -= part;
		if (part == room)
			sink_flush(sink);
	}
}

/* Writes text that may begin or end in the middle of a line. Another stream's unfinished line is
 * ended first. */
static void emit(const struct stream *stream, const char *text, size_t length)
{
	struct sink *sink = stream->sink;

	while (length) {
		const char *newline = memchr(text, '\n', length);
		size_t part = newline ? (size_t)(newline - text) + 1 : length;

		if (*sink->cut && *sink->cut != stream)
			sink_put(sink, "\n", 1);
		if (*sink->cut != stream)
			sink_put(sink, stream->prefix, strlen(stream->prefix));
		sink_put(sink, text, part);
		*sink->cut = newline ? NULL : stream;
		text += part;
		length -= part;
	}
}

static void emit_held(struct stream *stream)
{
	emit(stream, stream->held, stream->held_length);
	stream->held_length = 0;
}

static void hold(struct stream *stream, const char *text, size_t length)
{
	size_t total = stream->held_length + length;
	char *held = total <= LINE_BYTES_MAX ? realloc(stream->held, total) : NULL;

	if (!held) {
		emit_held(stream);
		emit(stream, text, length);
		return;
	}
	memcpy(held + stream->held_length, text, length);
	stream->held = held;
	stream->held_length = total;
}

static void stream_close(struct stream *stream)
{
	emit_held(stream);
	sink_flush(stream->sink);
	if (stream->fd >= 0)
		close(stream->fd);
	stream->fd = -1;
}

/* Reads once and relays the data. Returns false if there was nothing to read. */
static bool stream_copy(struct stream *stream)
{
	char chunk[CHUNK_BYTES];
	ssize_t length = read(stream->fd, chunk, sizeof(chunk));

	if (length <= 0) {
		if (length == 0 || errno != EAGAIN)
			stream_close(stream);
		return false;
	}

	const char *newline = memrchr(chunk, '\n', (size_t)length);
	size_t whole = newline ? (size_t)(newline - chunk) + 1 : 0;
	if (whole) {
		emit_held(stream);
		emit(stream, chunk, whole);
	}
	if (whole < (size_t)length)
		hold(stream, chunk + whole, (size_t)length - whole);
	sink_flush(stream->sink);
	return true;
}

/* Relays what is waiting. The number of reads is bounded, since the writer may still be writing. */
static void stream_drain(struct stream *stream)
{
	for (int reads = 0; reads < 64 && stream->fd >= 0 && stream_copy(stream); reads++)
		continue;
}

/* Opens a pseudo-terminal, so that a rank's stdio flushes each line, as it would on `sink`. */
static bool open_terminal(const struct sink *sink, int ends[2])
{
	struct termios modes;
	struct winsize size;

	ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (ends[0] < 0)
		return false;
	unlockpt(ends[0]);
	ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (ends[1] < 0) {
		close(ends[0]);
		return false;
	}
	if (tcgetattr(ends[1], &modes) == 0) {
		modes.c_oflag &= ~(tcflag_t)OPOST;
		tcsetattr(ends[1], TCSANOW, &modes);
	}
	if (ioctl(sink->fd, TIOCGWINSZ, &size) == 0)
		ioctl(ends[1], TIOCSWINSZ, &size);
	return true;
}

/* Returns the writing end, or -1. */
static int add_stream(struct relay *relay, struct sink *sink, bool terminal, const char *prefix)
{
	int ends[2];

	if (!(terminal && open_terminal(sink, ends)) && pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	fcntl(ends[0], F_SETFL, O_NONBLOCK);

	struct stream *stream = &relay->streams[relay->count++];
	*stream = (struct stream){.fd = ends[0], .sink = sink};
	snprintf(stream->prefix, sizeof(stream->prefix), "%s", prefix);
	return ends[1];
}

static bool add_streams(struct relay *relay, struct job *job)
{
	bool direct = job->size == 1 && !job->prefix; /* a single rank needs no relay */

	for (int rank = 0; rank < job->size; rank++) {
		char prefix[16] = "";

		if (job->prefix)
			snprintf(prefix, sizeof(prefix), "[%d] ", rank);
		for (int i = 0; i < 2; i++) {
			struct sink *sink = &relay->sinks[i];

			job->outputs[rank][i] =
				direct ? -1 : add_stream(relay, sink, sink->terminal, prefix);
			if (!direct && job->outputs[rank][i] < 0)
				return false;
		}
	}
	job->reports = add_stream(relay, &relay->sinks[1], false, "");
	return job->reports >= 0 && fcntl(job->reports, F_SETFL, O_NONBLOCK) == 0;
}

static bool outputs_are_one_file(void)
{
	struct stat out, err;

	return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
	       out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

struct relay *relay_open(struct job *job)
{
	struct relay *relay = calloc(1, sizeof(*relay));

	if (!relay)
		return NULL;
	for (int i = 0; i < 2; i++) {
		relay->sinks[i].fd = STDOUT_FILENO + i;
		relay->sinks[i].terminal = isatty(STDOUT_FILENO + i);
		relay->sinks[i].cut = &relay->cut[outputs_are_one_file() ? 0 : i];
	}
	if (add_streams(relay, job))
		return relay;

	int code = errno;
	relay_free(relay);
	errno = code;
	return NULL;
}

void relay_free(struct relay *relay)
{
	for (int i = 0; i < relay->count; i++) {
		stream_close(&relay->streams[i]);
		free(relay->streams[i].held);
	}
	free(relay);
}

void close_outputs(const struct job *job)
{
	for (int rank = 0; rank < job->size; rank++)
		for (int i = 0; i < 2; i++)
			if (job->outputs[rank][i] >= 0)
				close(job->outputs[rank][i]);
}

static bool holds_prompt(const struct stream *stream)
{
	return stream->held_length && stream->sink->terminal;
}

/* Waits for output. Returns 0 if a stream holds a prompt and nothing came for PROMPT_MS. */
static int await_output(struct relay *relay)
{
	int timeout_ms = -1;

	for (int i = 0; i < relay->count; i++) {
		struct stream *stream = &relay->streams[i];

		/* As in a pipeline, a rank learns from SIGPIPE that its output goes nowhere. */
		if (stream->sink->error && i < relay->count - 1)
			stream_close(stream);
		if (holds_prompt(stream))
			timeout_ms = PROMPT_MS;
		relay->polls[i] = (struct pollfd){.fd = stream->fd, .events = POLLIN};
	}
	return poll(relay->polls, (nfds_t)relay->count, timeout_ms);
}

static void copy_ready(struct relay *relay)
{
	bool silence = await_output(relay) == 0;
	bool reporting = relay->polls[relay->count - 1].revents;

	for (int i = 0; i < relay->count; i++) {
		struct stream *stream = &relay->streams[i];

		if (reporting) { /* a rank's last output precedes the report of its end */
			stream_drain(stream);
		} else if (relay->polls[i].revents) {
			stream_copy(stream);
		} else if (silence && holds_prompt(stream)) {
			emit_held(stream);
			sink_flush(stream->sink);
		}
	}
}

bool relay_run(struct relay *relay)
{
	bool delivered = true;

	while (relay->streams[relay->count - 1].fd >= 0)
		copy_ready(relay);
	for (int i = 0; i < relay->count; i++) {
		stream_drain(&relay->streams[i]);
		stream_close(&relay->streams[i]);
	}
	for (int i = 0; i < 2; i++) {
		int error = relay->sinks[i].error;

		if (error && error != EPIPE) {
			fprintf(stderr, "tutti run: cannot write the output: %s\n",
				strerror(error));
			delivered = false;
		}
	}
	return delivered;
}
