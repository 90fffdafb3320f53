/* A process for a runtime's module to read: one block of made-up memory, and a stand-in for the probes. */
#pragma once

#include "common/vec.h"
#include "ptop/runtimes/runtime.h"

#define FAKE_BASE UINT64_C(0x7f1200000000)
#define FAKE_BYTES (64 * KIB)

struct fake_process {
	struct runtime_process process;
	uint8_t memory[FAKE_BYTES];
	size_t used;
	bool has_gone;
	struct runtime_sample sample;
	struct snapshot snapshot;
	uint8_t links[CHAIN_LINKS_MAX * LINK_BYTES_MAX];
	char frames[64 * KIB]; /* of the latest sample, leaf first: "function file:line;" */
};

/* Resets and returns the one that there is. */
struct fake_process *fake_start(void);

/* The address of that many zeroed bytes. */
uint64_t fake_allocate(size_t size);
void fake_put(uint64_t address, uint64_t value, size_t size);
void fake_put_bytes(uint64_t address, const void *bytes, size_t size);
#define fake_put_word(address, value) fake_put(address, value, sizeof(uint64_t))

/* Overwrites a few words with what hurts most: wild, near and huge values. */
void fake_damage(void);

/* Follows the recipe as the probes do, from that thread or frame pointer. The sample has no frames yet. */
struct runtime_sample *fake_sample(const struct recipe *recipe, uint64_t thread_pointer);
