#include "ptop/worker/spaces.h"

void spaces_free(struct spaces *spaces)
{
	vec_for_each(space, &spaces->all)
		vec_free(&space->regions);
	vec_free(&spaces->all);
	vec_free(&spaces->changes);
	intern_free(&spaces->pids);
}

int spaces_queue(struct spaces *spaces, const struct space_change *change)
{
	return vec_push(&spaces->changes, *change);
}

const struct space *spaces_find(const struct spaces *spaces, uint32_t pid)
{
	int id = intern_find(&spaces->pids, &pid, sizeof(pid));

	return id < 0 ? NULL : &spaces->all.items[id];
}

static size_t first_ending_after(const struct space *space, uint64_t address)
{
	size_t low = 0, high = space->regions.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->regions.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct region *space_region(const struct space *space, uint64_t address)
{
	if (!space)
		return NULL;

	size_t i = first_ending_after(space, address);

	return i < space->regions.count && space->regions.items[i].start <= address ? &space->regions.items[i]
										    : NULL;
}

/* As mmap does, this replaces what it covers and keeps what sticks out on either side. */
static int map_region(struct space *space, struct region added)
{
	if (vec_reserve(&space->regions, 2) < 0)
		return -ENOMEM;

	struct region *regions = space->regions.items, pieces[3];
	size_t first = first_ending_after(space, added.start), end = first, count = 0;

	while (end < space->regions.count && regions[end].start < added.end)
		end++;
	if (first < end && regions[first].start < added.start) {
		pieces[count] = regions[first];
		pieces[count++].end = added.start;
	}
	pieces[count++] = added;
	if (first < end && regions[end - 1].end > added.end) {
		pieces[count] = regions[end - 1];
		pieces[count].file_offset += added.end - pieces[count].start;
		pieces[count++].start = added.end;
	}
	memmove(regions + first + count, regions + end, (space->regions.count - end) * sizeof(*regions));
	memcpy(regions + first, pieces, count * sizeof(*regions));
	space->regions.count += count - (end - first);
	return 0;
}

static int inherit(struct space *space, const struct space *parent)
{
	vec_free(&space->regions);
	space->program = parent ? parent->program : FILE_ANONYMOUS;
	for (size_t i = 0; parent && i < parent->regions.count; i++)
		if (vec_push(&space->regions, parent->regions.items[i]) < 0)
			return -ENOMEM;
	return 0;
}

static int change_space(struct spaces *spaces, struct space *space, const struct space_change *change)
{
	if (change->kind == SPACE_CLEARED || change->kind == SPACE_FORKED) {
		space->born_ns = change->time_ns;
		return inherit(space,
			       change->kind == SPACE_FORKED ? spaces_find(spaces, change->parent) : NULL);
	}
	if (change->kind == SPACE_MAPPED_PROGRAM)
		space->program = change->file;
	return map_region(space,
			  (struct region){ change->start, change->end, change->file_offset, change->file });
}

static int apply(struct spaces *spaces, const struct space_change *change)
{
	int id = vec_reserve(&spaces->all, 1) ?: intern_add(&spaces->pids, &change->pid, sizeof(change->pid));

	if (id < 0)
		return id;
	if ((size_t)id == spaces->all.count)
		spaces->all.items[spaces->all.count++] = (struct space){ .program = FILE_ANONYMOUS };

	struct space *space = &spaces->all.items[id];

	space->replica = change->replica;
	return change_space(spaces, space, change)
		       ?: spaces->observe ? spaces->observe(spaces->context, space, change)
					  : 0;
}

int spaces_advance(struct spaces *spaces, uint64_t time_ns)
{
	struct space_change *changes = spaces->changes.items;
	int result = 0;

	while (result == 0 && spaces->applied < spaces->changes.count &&
	       changes[spaces->applied].time_ns <= time_ns)
		result = apply(spaces, &changes[spaces->applied++]);
	if (spaces->applied > spaces->changes.count / 2) {
		spaces->changes.count -= spaces->applied;
		memmove(changes, changes + spaces->applied, spaces->changes.count * sizeof(*changes));
		spaces->applied = 0;
	}
	return result;
}
