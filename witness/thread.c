#include "witness/thread.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include "witness/deadline.h"

#define SLEEP_MAX_NS (3600 * NS_PER_SEC)

int thread_start(struct thread *thread, void *(*body)(void *), void *argument, struct error *error)
{
	thread->stop_fd = eventfd(0, EFD_CLOEXEC);
	thread->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int failure = thread->stop_fd < 0 || thread->wake_fd < 0
			      ? errno
			      : pthread_create(&thread->id, NULL, body, argument);

	thread->is_running = failure == 0;
	if (thread->is_running)
		return 0;
	close_fd(&thread->stop_fd);
	close_fd(&thread->wake_fd);
	return error_set(error, -failure, "cannot start a thread: %s", strerror(failure));
}

void thread_wake(const struct thread *thread)
{
	eventfd_write(thread->wake_fd, 1);
}

void thread_ask_to_stop(const struct thread *thread)
{
	if (thread->is_running)
		eventfd_write(thread->stop_fd, 1);
}

void thread_stop(struct thread *thread)
{
	if (!thread->is_running)
		return;
	thread_ask_to_stop(thread);
	pthread_join(thread->id, NULL);
	thread->is_running = false;
	close_fd(&thread->stop_fd);
	close_fd(&thread->wake_fd);
}

bool thread_sleep_until(const struct thread *thread, uint64_t deadline_ns)
{
	struct pollfd fds[] = { { thread->stop_fd, POLLIN }, { thread->wake_fd, POLLIN } };
	eventfd_t wakes;

	poll_until(fds, ARRAY_SIZE(fds), MIN(deadline_ns, clock_ns(CLOCK_MONOTONIC) + SLEEP_MAX_NS));
	if (fds[1].revents)
		eventfd_read(thread->wake_fd, &wakes);
	return !fds[0].revents;
}

void thread_call_and_trim(void *(*body)(void *), void *argument)
{
	pthread_t id;

	if (pthread_create(&id, NULL, body, argument) == 0)
		pthread_join(id, NULL);
	else
		body(argument);
	malloc_trim(0);
}
