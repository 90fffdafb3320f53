#include "ptop/unwind/epilogue.h"

#define INSTRUCTION 4
#define WORD 8
#define STEPS_MAX 8192
#define FORKS_MAX 64
#define TARGETS_MAX 512
#define STORES_MAX 24
#define PROBE_LOOP_BYTES_MAX (8 * INSTRUCTION)
#define OFFSET_MAX (1 << 28)

enum {
	FP = EPILOGUE_FP,
	LR = EPILOGUE_LR,
	SP = EPILOGUE_SP, /* or the zero register, by the instruction */
	FIRST_SAVED = EPILOGUE_FIRST_SAVED,
};

/* What a register holds, in terms of the registers and memory at the start. */
struct value {
	enum __attribute__((packed)) {
		UNKNOWN,
		NUMBER, /* offset */
		SUM,	/* base + offset */
		LOADED, /* the word at base + offset */
	} kind;
	uint8_t base;
	int32_t offset;
};

struct store {
	struct value address, value;
};

struct path {
	size_t at;
	uint32_t previous; /* instruction */
	struct value registers[SP + 1];
	struct store stores[STORES_MAX];
	size_t store_count;
};

struct search {
	const uint8_t *image;
	size_t size;
	struct path forks[FORKS_MAX];
	size_t targets[TARGETS_MAX];
	size_t fork_count, target_count;
};

enum outcome {
	GOES_ON,
	DEAD_END,
	RETURNS,
};

static unsigned int field(uint32_t word, int low, int width)
{
	return word >> low & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, int low, int width)
{
	return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static struct value plus(struct value value, int32_t amount)
{
	value.offset += amount;
	return value.kind == SUM && abs(value.offset) < OFFSET_MAX ? value : (struct value){};
}

static bool is_on_stack(struct value address)
{
	return address.kind == SUM && (address.base == SP || address.base == FP);
}

static struct store *find_store(struct path *path, struct value address)
{
	for (struct store *store = path->stores; store < path->stores + path->store_count; store++)
		if (store->address.base == address.base && store->address.offset == address.offset)
			return store;
	return NULL;
}

static void load(struct path *path, unsigned int number, struct value address)
{
	const struct store *store = find_store(path, address);

	if (number == SP)
		return;
	if (!is_on_stack(address))
		path->registers[number] = (struct value){};
	else
		path->registers[number] =
			store ? store->value : (struct value){ LOADED, address.base, address.offset };
}

/* Only the saving of a caller's register matters, and of a lost link, which marks the start of another
 * function. */
static bool save(struct path *path, unsigned int number, struct value address)
{
	struct value value = path->registers[number];

	if (number < FIRST_SAVED || number == SP || !is_on_stack(address) ||
	    (value.kind == UNKNOWN && number != LR))
		return true;

	struct store *store = find_store(path, address);

	if (!store && path->store_count == STORES_MAX)
		return false;
	*(store ?: &path->stores[path->store_count++]) = (struct store){ address, value };
	return true;
}

/* A load or store of one register or two. */
struct access {
	enum {
		AFTER = 1, /* the base register moves after the access */
		BEFORE = 3,
	} indexing;
	int32_t distance;
	bool is_pair, is_load, is_whole_word;
};

static enum outcome transfer(struct path *path, uint32_t word, struct access access)
{
	struct value *base = &path->registers[field(word, 5, 5)], moved = plus(*base, access.distance);
	struct value address = !access.is_whole_word	  ? (struct value){}
			       : access.indexing == AFTER ? *base
							  : moved;
	bool is_vector = field(word, 26, 1);

	if (access.indexing == AFTER || access.indexing == BEFORE)
		*base = moved;
	for (int i = 0; !is_vector && i <= access.is_pair; i++) {
		unsigned int number = field(word, i ? 10 : 0, 5);

		if (access.is_load)
			load(path, number, plus(address, i * WORD));
		else if (!save(path, number, plus(address, i * WORD)))
			return DEAD_END;
	}
	return GOES_ON;
}

static enum outcome access_memory(struct path *path, uint32_t word)
{
	unsigned int size = field(word, 30, 2);
	struct access access = { .is_load = field(word, 22, 2), .is_whole_word = size == 3 };

	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		int scale = field(word, 26, 1) ? 4 << size : size == 2 ? WORD : 4;

		access = (struct access){ field(word, 23, 2), signed_field(word, 15, 7) * scale, true,
					  field(word, 22, 1), size == 2 };
	} else if ((word & 0x3b200000) == 0x38000000) { /* with a signed distance */
		access.indexing = field(word, 10, 2);
		access.distance = signed_field(word, 12, 9);
	} else if ((word & 0x3b000000) == 0x39000000) { /* with an unsigned one */
		access.distance = field(word, 10, 12) * WORD;
	} else if ((word & 0xbe800000) == 0x0c800000) { /* ld1, st1 and the like, moving their base */
		path->registers[field(word, 5, 5)] = (struct value){};
	} else {
		access.is_whole_word = false;
	}
	return transfer(path, word, access);
}

static bool writes_sp(uint32_t word)
{
	bool sets_flags = field(word, 29, 1);

	if (field(word, 0, 5) != SP)
		return false;
	return ((word & 0x1f800000) == 0x11000000 && !sets_flags) ||		 /* add, sub a number */
	       ((word & 0x1fe00000) == 0x0b200000 && !sets_flags) ||		 /* or a register */
	       ((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3) || /* and, orr, eor */
	       (word & 0xffa0f800) == 0x04205000;				 /* addvl, addpl */
}

static struct value compute(const struct path *path, uint32_t word)
{
	struct value first = path->registers[field(word, 5, 5)], second = path->registers[field(word, 16, 5)];
	int sign = field(word, 30, 1) ? -1 : 1;

	if ((word & 0xbf800000) == 0x91000000) /* add, sub a number */
		return plus(first, sign * (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1)));
	if ((word & 0xbfe0fc00) == 0x8b206000 && second.kind == NUMBER) /* a large one, from a register */
		return plus(first, sign * second.offset);
	if ((word & 0xffe00000) == 0xd2800000) /* mov a number */
		return (struct value){ NUMBER, .offset = field(word, 5, 16) };
	return (struct value){};
}

bool epilogue_is_call(uint32_t instruction)
{
	return instruction >> 26 == 0x25 || (instruction & 0xfefff000) == 0xd63f0000; /* bl; blr, blraa... */
}

static void lose_scratch_registers(struct path *path)
{
	memset(path->registers, 0, FIRST_SAVED * sizeof(*path->registers));
	path->registers[LR] = (struct value){};
}

static uint32_t instruction_at(const struct search *search, size_t at)
{
	uint32_t word = 0;

	if (at <= search->size && search->size - at >= INSTRUCTION)
		memcpy(&word, search->image + at, INSTRUCTION);
	return word;
}

/* A path that has lost the link register may fail where one that has it would not, so those count apart. */
static bool is_first_visit(struct search *search, const struct path *path)
{
	size_t key = path->at + (path->registers[LR].kind == UNKNOWN);

	for (size_t i = 0; i < search->target_count; i++)
		if (search->targets[i] == key)
			return false;
	if (search->target_count == TARGETS_MAX)
		return false;
	search->targets[search->target_count++] = key;
	return true;
}

static enum outcome fork_path(struct search *search, struct path *path, int32_t instructions)
{
	size_t here = path->at - INSTRUCTION, target = here + (int64_t)instructions * INSTRUCTION;

	/* A loop that probes a large frame moves sp by more than one pass shows. */
	for (size_t at = target; here - at <= PROBE_LOOP_BYTES_MAX; at += INSTRUCTION)
		if (writes_sp(instruction_at(search, at)) && field(instruction_at(search, at), 30, 1))
			return DEAD_END;
	if (search->fork_count < FORKS_MAX) {
		struct path *fork = &search->forks[search->fork_count];

		*fork = *path;
		fork->at = target;
		search->fork_count += is_first_visit(search, fork);
	}
	return GOES_ON;
}

/* A jump through a register leaves the function if it ends a PLT stub or an epilogue. Otherwise it is a
 * switch. */
static bool is_tail_call(const struct path *path)
{
	struct value sp = path->registers[SP];

	return (path->previous & 0xffc003ff) == 0x91000210 || /* add x16, x16, #slot */
	       (path->previous & 0xffffffbf) == 0xd503219f || /* autia1716, autib1716 */
	       (sp.kind == SUM && (sp.base == FP || sp.offset > 0));
}

static enum outcome branch(struct search *search, struct path *path, uint32_t word)
{
	if (epilogue_is_call(word)) {
		lose_scratch_registers(path);
		return GOES_ON;
	}
	if (word >> 26 == 0x05) { /* b */
		path->at += ((int64_t)signed_field(word, 0, 26) - 1) * INSTRUCTION;
		return is_first_visit(search, path) ? GOES_ON : DEAD_END;
	}
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz, cbnz */
		return fork_path(search, path, signed_field(word, 5, 19));
	if ((word & 0x7e000000) == 0x36000000) /* tbz, tbnz */
		return fork_path(search, path, signed_field(word, 5, 14));
	if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) /* ret; retaa, retab */
		return RETURNS;
	if ((word & 0xfffffc1f) == 0xd61f0000) /* br */
		return is_tail_call(path) ? RETURNS : DEAD_END;
	return word >> 24 == 0xd5 || (word & 0xffe0001f) == 0xd4000001 ? GOES_ON : DEAD_END; /* system, svc */
}

static enum outcome execute(struct search *search, struct path *path, uint32_t word)
{
	unsigned int result = field(word, 0, 5);
	bool is_arithmetic = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;

	if (word >> 16 == 0) /* udf, padding or the end of the file */
		return DEAD_END;
	if ((word & 0x1c000000) == 0x14000000)
		return branch(search, path, word);
	if ((word & 0x0a000000) == 0x08000000)
		return access_memory(path, word);
	if (result == SP ? writes_sp(word) : is_arithmetic)
		path->registers[result] = compute(path, word);
	return GOES_ON;
}

/* Where `value` was loaded from, measured from the caller's sp. */
static bool slot_of(const struct path *path, struct value value, int16_t *ret)
{
	struct value sp = path->registers[SP], fp = path->registers[FP];
	int64_t offset = (int64_t)value.offset - sp.offset;

	/* The frame pointer points at the slot from which it is restored, which joins the two bases. */
	if (value.base != sp.base) {
		if (fp.kind != LOADED || fp.base != SP || sp.base != SP)
			return false;
		offset += fp.offset;
	}
	*ret = offset;
	return offset < 0 && offset >= INT16_MIN;
}

static bool describe(const struct path *path, struct epilogue *ret)
{
	struct value sp = path->registers[SP], link = path->registers[LR];
	struct epilogue found = { sp.base, sp.offset };

	if (!is_on_stack(sp) || sp.offset < 0 ||
	    !(link.kind == LOADED || (link.kind == SUM && link.base == LR && !link.offset)))
		return false;
	for (int i = 0; i < EPILOGUE_SAVED_COUNT; i++)
		if (path->registers[FIRST_SAVED + i].kind == LOADED &&
		    !slot_of(path, path->registers[FIRST_SAVED + i], &found.saved_at[i]))
			return false;
	*ret = found;
	return true;
}

bool epilogue_find(const uint8_t *image, size_t size, size_t offset, bool after_call, struct epilogue *ret)
{
	struct search search;
	struct path path = { .at = offset };

	search.image = image, search.size = size;
	search.fork_count = search.target_count = 0;
	for (int number = FIRST_SAVED; number <= SP; number++)
		path.registers[number] = (struct value){ SUM, number };
	if (after_call)
		lose_scratch_registers(&path);
	else
		path.previous = instruction_at(&search, offset - INSTRUCTION);
	for (int steps = 0; steps < STEPS_MAX && offset % INSTRUCTION == 0; steps++) {
		uint32_t word = instruction_at(&search, path.at);

		path.at += INSTRUCTION;

		enum outcome outcome = execute(&search, &path, word);

		path.previous = word;
		if (outcome == RETURNS && describe(&path, ret))
			return true;
		if (outcome != GOES_ON && !search.fork_count)
			break;
		if (outcome != GOES_ON)
			path = search.forks[--search.fork_count];
	}
	return false;
}
