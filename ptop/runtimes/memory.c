#include "ptop/runtimes/memory.h"

void memory_start(struct memory *memory, int fd)
{
	memory->fd = fd;
	memset(memory->page_ends, 0, sizeof(memory->page_ends));
}

int memory_read_afresh(int fd, uint64_t address, void *out, size_t size)
{
	ssize_t got = address > INT64_MAX - size ? -1 : pread(fd, out, size, address);

	return got == (ssize_t)size ? 0 : got == 0 ? -ESRCH : -EFAULT;
}

int memory_read(struct memory *memory, uint64_t address, void *out, size_t size)
{
	if (address > INT64_MAX - size)
		return -EFAULT;
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t within = (address + done) % MEMORY_PAGE_SIZE, start = address + done - within;
		size_t slot = start / MEMORY_PAGE_SIZE % MEMORY_PAGE_COUNT;

		if (memory->page_ends[slot] != start + MEMORY_PAGE_SIZE) {
			int result =
				memory_read_afresh(memory->fd, start, memory->pages[slot], MEMORY_PAGE_SIZE);

			memory->page_ends[slot] = result < 0 ? 0 : start + MEMORY_PAGE_SIZE;
			if (result < 0)
				return result;
		}
		part = MIN(size - done, MEMORY_PAGE_SIZE - within);
		memcpy((uint8_t *)out + done, memory->pages[slot] + within, part);
	}
	return 0;
}
