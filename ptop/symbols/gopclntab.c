#include "ptop/symbols/gopclntab.h"

#include "ptop/symbols/go_module.h"
#include "ptop/symbols/lookup.h"

/* Each bucket of text has the index of its first function, and a byte to add for each part of it. */
#define BUCKET_SPAN 4096
#define BUCKET_PARTS 16
#define BUCKET_SIZE (4 + BUCKET_PARTS)
#define PART_SPAN (BUCKET_SPAN / BUCKET_PARTS)
#define ENTRY_SIZE 8

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define PC_TABLE_INLINE_INDEX 2
#define FUNCTION_DATA_INLINE_TREE 3
#define NONE UINT32_MAX

/* The linker puts the runtime first, and it has about 2,000 functions. */
#define RUNTIME_FUNCTIONS_MAX 8192
#define RUNTIME_NAME_SIZE 48

#define PC_STEP_SIZE_MAX 10
#define PC_STEPS_MAX 1000000

struct gopclntab {
	struct elf_file *file;
	struct go_module module;
	size_t steps; /* of pc tables, for lookup_spend() */
};

struct go_function {
	uint64_t entry;
	uint32_t name, sp_table, file_table, line_table, pc_table_count, first_file, start_line;
	uint8_t flags, data_count;
	uint64_t tail; /* where in `functions` its pc tables are listed, and then its data */
};

struct inlined_call {
	uint32_t name, caller_pc, start_line;
};

int gopclntab_open(struct elf_file *file, struct gopclntab **ret)
{
	struct go_module module;
	int status = go_module_find(file, &module);

	if (status < 0)
		return status;

	struct gopclntab *table = malloc(sizeof(*table));

	if (!table)
		return -ENOMEM;
	*table = (struct gopclntab){ file, module };
	*ret = table;
	return 0;
}

static struct reader peek(struct gopclntab *table, const struct go_region *region, uint64_t at)
{
	return at < region->size ? elf_file_peek(table->file, region->offset + at)
				 : (struct reader){ .failed = true };
}

static uint32_t word_at(struct gopclntab *table, const struct go_region *region, uint64_t at)
{
	struct reader in = peek(table, region, at);
	uint32_t word = reader_u32(&in);

	return in.failed ? NONE : word;
}

static bool string_at(struct gopclntab *table, const struct go_region *region, uint32_t at, char *out,
		      size_t size)
{
	return at < region->size && elf_file_string(table->file, region->offset + at, out, size);
}

static int read_function(struct gopclntab *table, uint32_t entry, uint32_t at, struct go_function *ret)
{
	struct reader in = peek(table, &table->module.functions, at);
	struct go_function function = { .entry = table->module.text + entry };
	const uint8_t *start = in.at;

	if (reader_u32(&in) != entry)
		return -EBADMSG;
	function.name = reader_u32(&in);
	reader_take(&in, 8); /* size of the arguments, deferreturn */
	function.sp_table = reader_u32(&in);
	function.file_table = reader_u32(&in);
	function.line_table = reader_u32(&in);
	function.pc_table_count = reader_u32(&in);
	function.first_file = reader_u32(&in);
	if (table->module.has_start_lines)
		function.start_line = reader_u32(&in);
	reader_take(&in, 1); /* funcID */
	function.flags = reader_u8(&in);
	reader_take(&in, 1);
	function.data_count = reader_u8(&in);
	if (in.failed)
		return -EBADMSG;
	function.tail = (uint64_t)at + (in.at - start);
	*ret = function;
	return 0;
}

static int find_function(struct gopclntab *table, uint64_t address, struct go_function *ret)
{
	const struct go_module *module = &table->module;

	if (address < module->min_pc || address >= module->max_pc)
		return -ENOENT;

	uint64_t distance = address - module->min_pc, wanted = address - module->text;
	struct reader in =
		elf_file_peek(table->file, module->buckets_offset + distance / BUCKET_SPAN * BUCKET_SIZE);
	uint64_t first = reader_u32(&in);

	reader_take(&in, distance % BUCKET_SPAN / PART_SPAN);
	first += reader_u8(&in);
	for (uint64_t i = first; !in.failed && i < MIN(module->function_count, first + PART_SPAN); i++) {
		in = peek(table, &module->functions, i * ENTRY_SIZE);

		uint32_t entry = reader_u32(&in), at = reader_u32(&in), next_entry = reader_u32(&in);

		if (wanted < entry)
			break;
		if (wanted < next_entry)
			return read_function(table, entry, at, ret);
	}
	return -EBADMSG;
}

/* A pc table is a list of steps in value and address. Returns -ENOENT if it is absent or ends too soon. */
static int value_at(struct gopclntab *table, const struct go_function *function, uint64_t at,
		    uint64_t address, int32_t *ret)
{
	uint64_t pc = function->entry;
	uint32_t value = -1;
	struct reader in = {};

	if (!at)
		return -ENOENT;
	for (size_t step = 0; step < PC_STEPS_MAX; step++, table->steps++) {
		if (reader_left(&in) < PC_STEP_SIZE_MAX)
			in = peek(table, &table->module.pc_values, at);

		const uint8_t *start = in.at;
		uint32_t zigzag = reader_varint(&in);

		if (!zigzag && step && !in.failed)
			return -ENOENT;
		value += zigzag >> 1 ^ -(zigzag & 1);
		pc += reader_varint(&in) * table->module.pc_quantum;
		if (in.failed)
			break;
		if (address < pc) {
			*ret = value;
			return 0;
		}
		at += in.at - start;
	}
	return -EBADMSG;
}

/* C code that Go's linker placed, and the padding after a function, have no stack depth. */
static int find_go_code(struct gopclntab *table, uint64_t address, struct go_function *ret,
			int32_t *ret_depth)
{
	int status = find_function(table, address, ret);

	return status < 0 ? status : value_at(table, ret, ret->sp_table, address, ret_depth);
}

int gopclntab_frame(struct gopclntab *table, uint64_t address, struct go_frame *ret)
{
	struct go_function function;
	struct go_frame frame;
	int32_t depth;
	int status = find_go_code(table, address, &function, &depth);

	if (status < 0)
		return status;
	if (depth < 0 ||
	    !string_at(table, &table->module.names, function.name, frame.name, sizeof(frame.name)))
		return -EBADMSG;
	frame.sp_delta = depth;
	frame.is_top = function.flags & FLAG_TOP_FRAME;
	frame.writes_sp = function.flags & FLAG_WRITES_SP;
	*ret = frame;
	return 0;
}

static uint32_t intern_at(struct gopclntab *table, struct lookup *lookup, const struct go_region *region,
			  uint32_t at)
{
	char text[SYMBOL_NAME_SIZE];

	return string_at(table, region, at, text, sizeof(text)) ? lookup_intern(lookup, text) : 0;
}

static struct source_line source_at(struct gopclntab *table, struct lookup *lookup,
				    const struct go_function *function, uint64_t address)
{
	int32_t file, line;

	if (value_at(table, function, function->file_table, address, &file) < 0 ||
	    value_at(table, function, function->line_table, address, &line) < 0 || file < 0 || line < 0)
		return (struct source_line){};

	uint32_t name =
		word_at(table, &table->module.unit_files, ((uint64_t)function->first_file + file) * 4);

	return (struct source_line){ intern_at(table, lookup, &table->module.file_names, name), line };
}

/* The innermost call that was inlined at `address`, or -ENOENT. */
static int inlined_call_at(struct gopclntab *table, const struct go_function *function, uint64_t address,
			   struct inlined_call *ret)
{
	const struct go_module *module = &table->module;
	int32_t index;

	if (function->pc_table_count <= PC_TABLE_INLINE_INDEX ||
	    function->data_count <= FUNCTION_DATA_INLINE_TREE)
		return -ENOENT;

	uint64_t data = function->tail + UINT64_C(4) * function->pc_table_count;
	uint32_t indexes = word_at(table, &module->functions, function->tail + 4 * PC_TABLE_INLINE_INDEX);
	uint32_t tree = word_at(table, &module->functions, data + 4 * FUNCTION_DATA_INLINE_TREE);
	int status = tree == NONE ? -ENOENT : value_at(table, function, indexes, address, &index);

	if (status < 0 || index < 0)
		return status < 0 ? status : -ENOENT;

	uint64_t call_size = module->has_start_lines ? 16 : 20;
	struct reader in =
		elf_file_peek(table->file, module->function_data_offset + tree + index * call_size);

	reader_take(&in, module->has_start_lines ? 4 : 12);
	ret->name = reader_u32(&in);
	ret->caller_pc = reader_u32(&in);
	ret->start_line = module->has_start_lines ? reader_u32(&in) : 0;
	return in.failed ? -EBADMSG : 0;
}

int gopclntab_inliner(struct gopclntab *table, uint64_t address, uint64_t *ret)
{
	struct go_function function;
	struct inlined_call call;
	int status =
		find_function(table, address, &function) ?: inlined_call_at(table, &function, address, &call);

	if (status == 0)
		*ret = function.entry + call.caller_pc;
	return status;
}

void gopclntab_find_runtime(struct gopclntab *table, const char *const *names, size_t count,
			    struct go_code *found)
{
	const struct go_module *module = &table->module;
	struct go_function function;
	char name[RUNTIME_NAME_SIZE];

	memset(found, 0, count * sizeof(*found));
	for (uint64_t i = 0; i < MIN(module->function_count, RUNTIME_FUNCTIONS_MAX); i++) {
		struct reader in = peek(table, &module->functions, i * ENTRY_SIZE);
		uint32_t entry = reader_u32(&in), at = reader_u32(&in), next_entry = reader_u32(&in);

		if (in.failed || read_function(table, entry, at, &function) < 0 ||
		    !string_at(table, &module->names, function.name, name, sizeof(name)))
			continue;
		for (size_t k = 0; k < count; k++)
			if (!found[k].size && equals(name, names[k]))
				found[k] = (struct go_code){ function.entry,
							     elf_file_offset_of(table->file, function.entry),
							     next_entry - entry };
	}
}

bool gopclntab_is_since_1_20(const struct gopclntab *table)
{
	return table->module.has_start_lines;
}

static int symbolize_site(struct gopclntab *table, struct lookup *lookup, struct site *site)
{
	struct scope chain[INLINE_DEPTH_MAX];
	struct go_function function;
	struct inlined_call call;
	uint64_t address = site->address;
	size_t count = 0;
	int32_t depth;
	int status = find_go_code(table, address, &function, &depth);

	if (status < 0)
		return status;

	uint32_t name = intern_at(table, lookup, &table->module.names, function.name);

	if (!name)
		return -EBADMSG;
	site->is_settled = true;
	site->scope = lookup_add_scope(lookup, (struct scope){ { name, name, function.start_line } });
	while ((status = inlined_call_at(table, &function, address, &call)) == 0) {
		name = intern_at(table, lookup, &table->module.names, call.name);
		if (!name || count == ARRAY_SIZE(chain))
			return -EBADMSG;
		address = function.entry + call.caller_pc;
		chain[count++] = (struct scope){ { name, name, call.start_line },
						 source_at(table, lookup, &function, address) };
	}
	if (status != -ENOENT)
		return status;
	while (count--) {
		chain[count].caller = site->scope;
		site->scope = lookup_add_scope(lookup, chain[count]);
	}
	site->source = source_at(table, lookup, &function, site->address);
	return 0;
}

void gopclntab_symbolize(struct gopclntab *table, struct lookup *lookup)
{
	lookup_for_each(site, lookup) {
		table->steps = 0;
		if (symbolize_site(table, lookup, site) == -EBADMSG)
			lookup_warn(lookup, "its Go function table is damaged; some names are missing");
		if (!lookup_spend(lookup, table->steps))
			return;
	}
}
