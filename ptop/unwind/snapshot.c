#include "ptop/unwind/snapshot.h"

#include "common/reader.h"

static bool read_struct(struct reader *in, void *out, size_t size)
{
	const uint8_t *bytes = reader_take(in, size);

	return bytes && memcpy(out, bytes, size);
}

static bool add_links(struct snapshot *snapshot, struct reader in)
{
	struct link link;

	while (!reader_at_end(&in)) {
		const uint8_t *start = in.at;

		if (!read_struct(&in, &link, sizeof(link)) || link.slot >= RECIPE_SLOT_COUNT ||
		    !reader_take(&in, link.size - sizeof(link)))
			return false;

		struct chain_copy *chain = &snapshot->chains[link.slot];

		if (!chain->count)
			*chain = (struct chain_copy){ start, link.size };
		if (link.size != chain->link_size || start != chain->bytes + chain->count++ * link.size)
			return false;
	}
	return true;
}

static bool add_section(struct snapshot *snapshot, const struct section *section, const uint8_t *bytes)
{
	switch (section->kind) {
	case SECTION_KERNEL_FRAMES:
		snapshot->kernel_frames = bytes;
		snapshot->kernel_depth = section->size / sizeof(uint64_t);
		return section->size % sizeof(uint64_t) == 0 && snapshot->kernel_depth <= KERNEL_DEPTH_MAX;
	case SECTION_USER_STATE:
		snapshot->has_user_state = section->size == sizeof(snapshot->user);
		if (snapshot->has_user_state)
			memcpy(&snapshot->user, bytes, section->size);
		return snapshot->has_user_state || section->size == 0;
	case SECTION_STACK:
		if (snapshot->stack_count == SNAPSHOT_STACKS_MAX)
			return false;
		snapshot->stacks[snapshot->stack_count++] =
			(struct stack_copy){ section->address, bytes, section->size };
		return true;
	case SECTION_CHAINS:
		return add_links(snapshot, reader_over(bytes, section->size));
	}
	return false;
}

int snapshot_decode(const void *record, size_t size, struct snapshot *ret)
{
	struct reader in = reader_over(record, size);
	struct snapshot snapshot = {};
	struct section section;

	if (!read_struct(&in, &snapshot.header, sizeof(snapshot.header)))
		return -EBADMSG;
	while (!reader_at_end(&in)) {
		const uint8_t *bytes =
			read_struct(&in, &section, sizeof(section)) ? reader_take(&in, section.size) : NULL;

		if (!bytes || !add_section(&snapshot, &section, bytes))
			return -EBADMSG;
	}
	*ret = snapshot;
	return 0;
}
