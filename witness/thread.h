/* A thread that runs until it is told to stop. */
#pragma once

#include <pthread.h>

#include "common/base.h"
#include "common/error.h"

/* A zeroed one is not running. */
struct thread {
	pthread_t id;
	bool is_running;
	int stop_fd, wake_fd; /* the first stays readable once it is told to stop */
};

int thread_start(struct thread *thread, void *(*body)(void *), void *argument, struct error *error);
void thread_wake(const struct thread *thread);
void thread_ask_to_stop(const struct thread *thread);

/* Asks, and waits. */
void thread_stop(struct thread *thread);

/* For the thread itself: waits for a wake, or until that time of CLOCK_MONOTONIC. False if it is to stop. */
bool thread_sleep_until(const struct thread *thread, uint64_t deadline_ns);

/*
 * Calls `body` on a thread of its own, waits for it, and gives freed memory back to the system. Only a
 * thread's end empties its cache of freed blocks, which after loading the public CAs pins most of a megabyte.
 */
void thread_call_and_trim(void *(*body)(void *), void *argument);

static inline void unlock_at_exit(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Held to the end of the block. */
#define with_lock(mutex) \
	auto_release(unlock_at_exit) pthread_mutex_t *const held_mutex = (pthread_mutex_lock(mutex), (mutex))
