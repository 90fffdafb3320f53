/* Writing a recipe, and reading the links that the probes copied by it. */
#pragma once

#include "ptop/unwind/snapshot.h"

/* For recipe_copy(): the pointer to the record itself. */
#define LINK_RECORD ((int)offsetof(struct link, address))

/* Loads the pointer that lies this far from the last one. */
void recipe_hop(struct recipe *recipe, int32_t offset);

/*
 * Copies the bytes from `from` to `to` of whatever the link's word at `pointer_at` points to. Returns where
 * that structure would start in the link, so a member of it is at that place plus its offset.
 */
int recipe_copy(struct recipe *recipe, int pointer_at, int from, int to);

/* The same for the start of a string whose length follows its pointer. It starts at the pointer's tag bits.
 */
int recipe_copy_string(struct recipe *recipe, int pointer_at, int length_max);

struct recipe_member {
	int offset; /* negative for one that this version lacks */
	int *ret_at;
};

/* The same for members of up to a word each, in as few blocks as is cheap. Sets each one's place in the link.
 */
void recipe_copy_members(struct recipe *recipe, int pointer_at, struct recipe_member *members, size_t count);

#define RECIPE_MEMBERS(...) \
	(struct recipe_member[]){ __VA_ARGS__ }, ARRAY_SIZE(((struct recipe_member[]){ __VA_ARGS__ }))

static inline const uint8_t *chain_link(const struct chain_copy *chain, size_t index)
{
	return chain->bytes + index * chain->link_size;
}

static inline struct link link_header(const uint8_t *link)
{
	struct link header;

	memcpy(&header, link, sizeof(header));
	return header;
}

/* A number of 1 to 8 bytes, from a link or from any other copy of a structure. */
static inline uint64_t number_at(const void *bytes, int at, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, (const uint8_t *)bytes + at, size);
	return value;
}

#define word_at(bytes, at) number_at(bytes, at, sizeof(uint64_t))

/* Returns whether the chain goes on past its copy. One that runs in a circle is cut after one round. */
bool chain_trim(struct chain_copy *chain);
