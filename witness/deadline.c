#include "witness/deadline.h"

int poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
	int ready;

	do {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		ready = poll(fds, count, deadline_ns > now_ns ? howmany(deadline_ns - now_ns, NS_PER_MS) : 0);
	} while (ready < 0 && errno == EINTR);
	return ready < 0 ? -errno : ready ? 0 : -ETIMEDOUT;
}
