#include "tests/unit/fake_process.h"

#include <stdio.h>

#include "ptop/monitor/recipes.h"
#include "ptop/runtimes/chain.h"
#include "tests/unit/unit.h"

static struct fake_process fake;

static bool holds(uint64_t address, size_t size)
{
	return address - FAKE_BASE <= FAKE_BYTES && size <= FAKE_BYTES - (address - FAKE_BASE);
}

static int read_memory(struct runtime_process *process, uint64_t address, void *out, size_t size)
{
	(void)process;
	if (fake.has_gone || !holds(address, size))
		return fake.has_gone ? -ESRCH : -EFAULT;
	memcpy(out, fake.memory + (address - FAKE_BASE), size);
	return 0;
}

static bool find_file(struct runtime_process *process, const char *pattern, struct runtime_file *ret)
{
	(void)process, (void)pattern, (void)ret;
	return false;
}

static int add_frame(struct runtime_sample *sample, const struct runtime_frame *frame)
{
	size_t used = strlen(fake.frames);

	(void)sample;
	snprintf(fake.frames + used, sizeof(fake.frames) - used, "%s %s:%u;", frame->function,
		 frame->file ?: "", frame->line);
	return 0;
}

struct fake_process *fake_start(void)
{
	memset(&fake, 0, sizeof(fake));
	fake.process = (struct runtime_process){ 1, read_memory, find_file };
	return &fake;
}

uint64_t fake_allocate(size_t size)
{
	uint64_t address = FAKE_BASE + fake.used;

	fake.used += roundup(size, 16);
	ck_assert_uint_le(fake.used, FAKE_BYTES);
	return address;
}

void fake_put_bytes(uint64_t address, const void *bytes, size_t size)
{
	if (!holds(address, size))
		ck_abort_msg("the test writes outside its memory");
	memcpy(fake.memory + (address - FAKE_BASE), bytes, size);
}

void fake_put(uint64_t address, uint64_t value, size_t size)
{
	fake_put_bytes(address, &value, size);
}

static uint64_t any_address(void)
{
	return FAKE_BASE + (random() % fake.used & -sizeof(uint64_t));
}

void fake_damage(void)
{
	for (long count = 1 + random() % 4; count > 0; count--) {
		const uint64_t values[] = {
			0, any_address(), UINT64_MAX, INT64_MAX, random(), random() % 256
		};

		fake_put_word(any_address(), values[random() % ARRAY_SIZE(values)]);
	}
}

static uint64_t record_after(const struct recipe *recipe, uint64_t holder, uint64_t address)
{
	uint64_t end = runtime_word(&fake.process, holder + recipe->array_at) +
		       runtime_word(&fake.process, holder + recipe->array_at + 8) * 8;

	if (!recipe->stride)
		return runtime_word(&fake.process, address + recipe->next_at);
	return address + recipe->stride < end ? address + recipe->stride : 0;
}

static void copy_link(const struct recipe *recipe, struct link header, uint8_t *link)
{
	uint8_t *to = mempcpy(link, &header, sizeof(header));

	for (size_t i = 0; i < RECIPE_BLOCKS_MAX && recipe->blocks[i].size; to += recipe->blocks[i++].size) {
		const struct recipe_block *block = &recipe->blocks[i];
		uint64_t pointer = word_at(link, block->pointer_at) & ~(uint64_t)RECIPE_TAG_BITS;

		if (read_memory(NULL, pointer + block->offset, to, block->size) < 0)
			memset(to, 0, block->size);
	}
}

struct runtime_sample *fake_sample(const struct recipe *recipe, uint64_t thread_pointer)
{
	struct chain_copy chain = { fake.links, recipe->link_size };
	uint64_t holder = 0, address = recipe->base > RECIPE_FRAME_POINTER ? recipe->base : thread_pointer;

	if (!recipe_is_sound(recipe))
		ck_abort_msg("the monitor would refuse the recipe");
	for (size_t hop = 0; hop < recipe->hop_count; hop++) {
		holder = address;
		address = runtime_word(&fake.process, holder + recipe->hops[hop]);
	}
	for (; address && chain.count < recipe->links_max; chain.count++) {
		uint64_t next = record_after(recipe, holder, address);

		copy_link(recipe,
			  (struct link){ address, holder, recipe->link_size, RECIPE_FRAMES, next != 0 },
			  fake.links + chain.count * chain.link_size);
		address = next;
	}
	chain_trim(&chain);
	fake.frames[0] = '\0';
	fake.snapshot.chains[RECIPE_FRAMES] = chain;
	fake.sample = (struct runtime_sample){ &fake.process, &fake.snapshot, add_frame };
	return &fake.sample;
}
