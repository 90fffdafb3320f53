/* The first hops of a recipe that starts from a pointer which each thread has its own copy of. */
#pragma once

#include "ptop/runtimes/runtime.h"

/*
 * For a thread-local variable, by its symbol's value. Returns -EAGAIN until the loader has relocated the
 * file, and -ENOTSUP where its variables have no place that can be known.
 */
int thread_local_variable(struct runtime_process *process, const struct runtime_file *file, uint64_t offset,
			  struct recipe *recipe);

/* For a pthread key, which is known by the value that it has in one thread. -ENOENT if no key has it. */
int thread_local_key(struct runtime_process *process, uint64_t pthread, uint64_t value,
		     struct recipe *recipe);
