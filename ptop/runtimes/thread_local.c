#include "ptop/runtimes/thread_local.h"

#include "ptop/runtimes/arch.h"
#include "ptop/runtimes/chain.h"

#define WORD sizeof(uint64_t)
#define MUSL "ld-musl-*"
#define MUSL_KEY_COUNT 128
/* glibc has its first 32 keys within this many words of a pthread_t. */
#define GLIBC_THREAD_WORDS 168
/* Past these a number is no offset and no module, but something that the loader has yet to relocate. */
#define STATIC_BLOCKS_BYTES_MAX (64 * 1024 * 1024)
#define MODULES_MAX 65536

static bool has_musl(struct runtime_process *process)
{
	struct runtime_file libc;

	return process->find_file(process, MUSL, &libc);
}

static int hop_from_thread(struct recipe *recipe, int64_t offset)
{
	if (offset < -STATIC_BLOCKS_BYTES_MAX || offset > STATIC_BLOCKS_BYTES_MAX)
		return -ENOTSUP;
	recipe_hop(recipe, offset);
	return 0;
}

static int hop_through_vector(struct runtime_process *process, uint64_t module, uint64_t offset,
			      struct recipe *recipe)
{
	bool is_musl = has_musl(process);

	if (module > MODULES_MAX)
		return -ENOTSUP;
	recipe_hop(recipe, ARCH_TLS_VECTOR_AT(is_musl));
	recipe_hop(recipe, module * (is_musl ? WORD : 2 * WORD));
	return hop_from_thread(recipe, offset);
}

/* A library that was loaded late may have its block on the heap. Its descriptor then points to these two. */
static int hop_by_descriptor(struct runtime_process *process, uint64_t argument, int64_t distance,
			     struct recipe *recipe)
{
	struct {
		uint64_t module, offset;
	} place;

	/* Before glibc 2.34, it points to its relocation until it is first used. */
	if (runtime_read(process, argument, &place, sizeof(place)) < 0 ||
	    place.offset > STATIC_BLOCKS_BYTES_MAX)
		return -EAGAIN;
	return hop_through_vector(process, place.module, place.offset + distance, recipe);
}

int thread_local_variable(struct runtime_process *process, const struct runtime_file *file, uint64_t offset,
			  struct recipe *recipe)
{
	static const uint32_t types[] = { ARCH_TLS_OFFSET_RELOCATION, ARCH_TLS_DESCRIPTOR_RELOCATION,
					  ARCH_TLS_MODULE_RELOCATION };
	const Elf64_Phdr *segment = module_last_segment(file->module, PT_TLS);
	struct module_relocation relocation;

	if (!segment || offset >= segment->p_memsz)
		return -ENOTSUP;
	if (file->is_program)
		return hop_from_thread(recipe, arch_program_tls_offset(segment) + offset);
	/* The loader tells a library where its block is, in one of three ways. */
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (!module_find_own_relocation(file->module, types[i], &relocation))
			continue;

		uint64_t slot = relocation.address + (types[i] == ARCH_TLS_DESCRIPTOR_RELOCATION ? WORD : 0);
		uint64_t value = runtime_word(process, file->bias + slot);

		if (!value)
			return -EAGAIN;
		if (types[i] == ARCH_TLS_MODULE_RELOCATION)
			return hop_through_vector(process, value, offset, recipe);
		if (types[i] == ARCH_TLS_DESCRIPTOR_RELOCATION && (int64_t)value > STATIC_BLOCKS_BYTES_MAX)
			return hop_by_descriptor(process, value, offset - relocation.target, recipe);
		return hop_from_thread(recipe, value - relocation.target + offset);
	}
	return -ENOTSUP;
}

static bool find_pthread_offset(struct runtime_process *process, int32_t *ret)
{
	static const char *const libraries[] = { "libc.so.6", "libc-2.*.so", MUSL };
	uint32_t code[ARCH_PTHREAD_SELF_WORDS] = {};
	struct runtime_file libc;

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (process->find_file(process, libraries[i], &libc))
			module_read_export(libc.module, "pthread_self", 0, code, sizeof(code));
	return arch_pthread_offset(code, ret);
}

int thread_local_key(struct runtime_process *process, uint64_t pthread, uint64_t value, struct recipe *recipe)
{
	bool is_musl = has_musl(process);
	size_t count = is_musl ? MUSL_KEY_COUNT : GLIBC_THREAD_WORDS, index = 0;
	uint64_t start = is_musl ? runtime_word(process, pthread + ARCH_MUSL_KEYS_AT) : pthread;
	uint64_t words[MAX(MUSL_KEY_COUNT, GLIBC_THREAD_WORDS)];
	int32_t pthread_offset;

	if (!find_pthread_offset(process, &pthread_offset))
		return -ENOTSUP;
	if (runtime_read(process, start, words, count * WORD) < 0)
		return -ENOENT;
	while (index < count && words[index] != value)
		index++;
	if (index == count)
		return -ENOENT;
	if (is_musl)
		recipe_hop(recipe, pthread_offset + ARCH_MUSL_KEYS_AT);
	recipe_hop(recipe, (is_musl ? 0 : pthread_offset) + index * WORD);
	return 0;
}
