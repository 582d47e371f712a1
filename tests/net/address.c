/* Addresses are read, printed and classed, and sockets are made as promised. */
#include "tests/net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

TestSuite(address, .init = fixture_open, .fini = fixture_close, .timeout = 60);

Test(address, is_read_printed_and_classed)
{
	static const struct {
		const char *given, *printed;
		bool loopback, wildcard;
	} cases[] = {
		{"10.0.0.7", "10.0.0.7:65535", false, false},
		{"127.0.1.1", "127.0.1.1:65535", true, false},
		{"0.0.0.0", "0.0.0.0:65535", false, true},
		{"::1", "[::1]:65535", true, false},
		{"::", "[::]:65535", false, true},
		{"FD00:0::A", "[fd00::a]:65535", false, false},
		{"::ffff:127.0.0.1", "127.0.0.1:65535", true, false},
	};
	union address address;

	for (size_t i = 0; i < LENGTH(cases); i++) {
		address = address_of(cases[i].given, 65535);
		cr_assert_str_eq(address_text(&address).text, cases[i].printed);
		cr_assert_eq(address_is_loopback(&address), cases[i].loopback);
		cr_assert_eq(address_is_wildcard(&address), cases[i].wildcard);
	}
	cr_assert_not(address_parse(&address, "node7", 1));
	cr_assert_not(address_parse(&address, "1.2.3", 1));
}

Test(address, sockets_are_non_blocking_closed_on_exec_and_undelayed)
{
	union address address = address_of("127.0.0.1", 0);
	int fds[3] = {socket_listen(&address)};

	cr_assert_eq(socket_accept(fds[0]), -EAGAIN);
	cr_assert_eq(socket_listen(&address), -EADDRINUSE);
	fds[1] = plain_connect(address_port(&address));
	fds[2] = plain_accept(fds[0]);
	for (size_t i = 0; i < LENGTH(fds); i++) {
		int undelayed = 0;
		socklen_t size = sizeof(undelayed);

		cr_assert(fcntl(fds[i], F_GETFL) & O_NONBLOCK);
		cr_assert(fcntl(fds[i], F_GETFD) & FD_CLOEXEC);
		cr_assert_eq(getsockopt(fds[i], IPPROTO_TCP, TCP_NODELAY, &undelayed, &size), 0);
		cr_assert(undelayed);
		close(fds[i]);
	}
}

Test(address, a_refused_connection_shows_as_the_socket_error)
{
	union address address = address_of("127.0.0.1", test_port);
	struct pollfd attempt = {.fd = socket_connect(&address), .events = POLLOUT};

	RUN_UNTIL(poll(&attempt, 1, 0) == 1);
	cr_assert_eq(socket_error(attempt.fd), ECONNREFUSED);
	close(attempt.fd);
}
