#include "ptop/runtimes/go_layout.h"

#include "ptop/symbols/gopclntab.h"
#include "ptop/unwind/arch.h"

#define CODE_SIZE_MAX 4096
#define VARIABLES_MAX 16

enum user {
	ADDS_BUCKET,
	PUBLISHES_CYCLE,
	SAMPLES_BLOCK,
	PICKS_NEXT_SAMPLE, /* mostly inlined into the one before */
	SAMPLES_CONTENTION,
	USER_COUNT,
};

static const char *const user_names[USER_COUNT] = {
	[ADDS_BUCKET] = "runtime.stkbucket",	  [PUBLISHES_CYCLE] = "runtime.mProf_FlushLocked",
	[SAMPLES_BLOCK] = "runtime.profilealloc", [PICKS_NEXT_SAMPLE] = "runtime.nextSample",
	[SAMPLES_CONTENTION] = "sync.event",
};

/* Those that a function uses, in the order in which its code first does. */
struct variables {
	uint64_t addresses[VARIABLES_MAX];
	size_t count;
};

static bool is_variable(Elf *elf, uint64_t address)
{
	const Elf64_Phdr *segments = elf64_getphdr(elf);
	size_t count;

	if (!segments || elf_getphdrnum(elf, &count) < 0 || address % sizeof(uint64_t))
		return false;
	for (size_t i = 0; i < count; i++)
		if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_W) &&
		    address - segments[i].p_vaddr < segments[i].p_memsz)
			return true;
	return false;
}

static size_t position_of(const struct variables *variables, uint64_t address)
{
	size_t i = 0;

	while (i < variables->count && variables->addresses[i] != address)
		i++;
	return i;
}

static struct variables variables_of(const struct binary *program, const struct go_code *function)
{
	uint8_t code[CODE_SIZE_MAX];
	ssize_t size = pread(program->fd, code, MIN(function->size, sizeof(code)), function->file_offset);
	struct variables found = {};
	uint64_t address;

	for (ssize_t at = 0; at < size && found.count < VARIABLES_MAX; at++)
		if (arch_go_variable(code + at, size - at, function->address + at, &address) &&
		    is_variable(module_elf(program->module), address) &&
		    position_of(&found, address) == found.count)
			found.addresses[found.count++] = address;
	return found;
}

int go_layout_find(const struct binary *program, const struct region *text, struct go_layout *ret)
{
	struct gopclntab *table = module_gopclntab(program->module);
	struct go_code functions[USER_COUNT];
	struct variables used[USER_COUNT];

	gopclntab_find_runtime(table, user_names, USER_COUNT, functions);
	for (size_t i = 0; i < USER_COUNT; i++)
		used[i] = variables_of(program, &functions[i]);

	/* The lists for heap, mutex and block come in that order. The first cache comes before the rate. */
	size_t heap_list = position_of(&used[ADDS_BUCKET], used[PUBLISHES_CYCLE].addresses[0]);
	bool is_inlined = !functions[PICKS_NEXT_SAMPLE].size;
	const struct variables *with_rate = &used[is_inlined ? SAMPLES_BLOCK : PICKS_NEXT_SAMPLE];
	uint64_t into_text = functions[ADDS_BUCKET].file_offset - text->file_offset;
	uint64_t bias = text->start + into_text - functions[ADDS_BUCKET].address;

	if (used[PUBLISHES_CYCLE].count != 1 || heap_list + 3 != used[ADDS_BUCKET].count ||
	    with_rate->count != 1U + is_inlined || used[SAMPLES_CONTENTION].count != 1 ||
	    into_text >= text->end - text->start)
		return -EBADMSG;
	*ret = (struct go_layout){
		.lists = { bias + used[ADDS_BUCKET].addresses[heap_list],
			   bias + used[ADDS_BUCKET].addresses[heap_list + 1] },
		.rates = { bias + with_rate->addresses[is_inlined],
			   bias + used[SAMPLES_CONTENTION].addresses[0] },
		.scales_contention = gopclntab_is_since_1_20(table),
	};
	return 0;
}
