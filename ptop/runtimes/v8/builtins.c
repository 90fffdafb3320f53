#include "ptop/runtimes/v8/builtins.h"

#define PAGE_BYTES 4096
#define COMPARED_BYTES 256

static struct v8_key page_key(uint64_t pc)
{
	return (struct v8_key){ V8_BUILTINS_COPY, { pc / PAGE_BYTES } };
}

uint64_t v8_builtin_known_original(const struct v8 *v8, uint64_t pc)
{
	const uint64_t *original = v8_recall(v8, page_key(pc));

	return original && *original ? *original + pc % PAGE_BYTES : 0;
}

/* Both start at a page. */
static uint64_t find_original_page(struct v8 *v8, uint64_t page)
{
	uint64_t start = v8->layout.builtins + v8->layout.builtins_bias,
		 end = start + v8->layout.builtins_size;
	uint8_t copy[PAGE_BYTES], original[PAGE_BYTES];

	if (!v8_read(v8, page, copy, sizeof(copy)))
		return 0;
	for (uint64_t at = roundup(start, PAGE_BYTES); at < end && v8_read(v8, at, original, COMPARED_BYTES);
	     at += PAGE_BYTES) {
		size_t size = MIN(end - at, PAGE_BYTES);

		if (!memcmp(copy, original, COMPARED_BYTES) && v8_read(v8, at, original, size) &&
		    !memcmp(copy, original, size))
			return at;
	}
	return 0;
}

uint64_t v8_builtin_original(struct v8 *v8, uint64_t pc)
{
	if (!v8_recall(v8, page_key(pc))) {
		uint64_t original = find_original_page(v8, pc - pc % PAGE_BYTES);

		v8_remember(v8, page_key(pc), &original, sizeof(original));
	}
	return v8_builtin_known_original(v8, pc);
}
