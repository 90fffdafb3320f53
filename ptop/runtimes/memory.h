/* A member's memory, which is untrusted and changes while it is read. */
#pragma once

#include "common/base.h"

#define MEMORY_PAGE_SIZE 4096
#define MEMORY_PAGE_COUNT 64

/* Small records lie side by side, so whole pages are fetched and the latest are kept. */
struct memory {
	int fd; /* borrowed: /proc/PID/mem, which reads as empty once the process exits or runs exec */
	uint64_t page_ends[MEMORY_PAGE_COUNT]; /* the address after each kept page, or 0 */
	uint8_t pages[MEMORY_PAGE_COUNT][MEMORY_PAGE_SIZE];
};

/* Forgets the kept pages, so that what is read next is no older than this call. */
void memory_start(struct memory *memory, int fd);

/* Both return -ESRCH when the address space has gone, and -EFAULT where nothing is mapped. */
int memory_read(struct memory *memory, uint64_t address, void *out, size_t size);
int memory_read_afresh(int fd, uint64_t address, void *out, size_t size);
