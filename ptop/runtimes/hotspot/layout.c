#include "ptop/runtimes/hotspot/layout.h"

#include "ptop/runtimes/hotspot/vm.h"

#define ENTRIES_MAX 8192
#define NAME_SIZE 48

static const char *const variable_names[VM_VARIABLE_COUNT] = {
	[VM_STRUCT_TABLE] = "gHotSpotVMStructs",
	[VM_STRUCT_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[VM_TYPE_TABLE] = "gHotSpotVMTypes",
	[VM_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[VM_TYPE_SIZE_AT] = "gHotSpotVMTypeEntrySizeOffset",
	[VM_SWEEPS] = "_ZN14NMethodSweeper11_traversalsE",
	[VM_MARKING_CYCLES] = "_ZN9CodeCache9_gc_epochE",
	[VM_STUB_LIST] = "_ZN12StubCodeDesc5_listE",
	[VM_RETURN_BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
	[VM_CONTINUATION_RETURN] = "_ZN17ContinuationEntry10_return_pcE",
};

/* A field that releases spell differently has a row for each. A row without a member is the type's size. */
static const struct wanted {
	const char *type, *member;
	enum vm_field field;
} wanted_fields[] = {
	{ "Abstract_VM_Version", "_vm_major_version", VM_MAJOR_VERSION },
	{ "CodeCache", "_heaps", VM_CODE_HEAPS },
	{ "StubRoutines", "_call_stub_return_address", VM_CALL_STUB_RETURN },
	{ "PerfMemory", "_prologue", VM_PERF_DATA },
	{ "HeapBlock", NULL, VM_SIZEOF_BLOCK },
	{ "nmethod", NULL, VM_SIZEOF_NMETHOD },
	{ "ConstMethod", NULL, VM_SIZEOF_CONST_METHOD },
	{ "ConstantPool", NULL, VM_SIZEOF_POOL },
	{ "PcDesc", NULL, VM_SIZEOF_PC_DESC },
	{ "GrowableArrayBase", "_len", VM_ARRAY_LENGTH },
	{ "GrowableArray<int>", "_data", VM_ARRAY_ITEMS },
	{ "CodeHeap", "_memory", VM_HEAP_MEMORY },
	{ "CodeHeap", "_segmap", VM_HEAP_SEGMENT_MAP },
	{ "CodeHeap", "_log2_segment_size", VM_HEAP_SEGMENT_SHIFT },
	{ "VirtualSpace", "_low_boundary", VM_SPACE_START },
	{ "VirtualSpace", "_high_boundary", VM_SPACE_END },
	{ "HeapBlock::Header", "_used", VM_BLOCK_IS_USED },
	{ "CodeBlob", "_name", VM_BLOB_NAME },
	{ "CodeBlob", "_size", VM_BLOB_SIZE },
	{ "CodeBlob", "_header_size", VM_BLOB_HEADER_SIZE },
	{ "CodeBlob", "_frame_size", VM_BLOB_FRAME_WORDS },
	{ "CodeBlob", "_frame_complete_offset", VM_BLOB_FRAME_COMPLETE },
	{ "CodeBlob", "_code_begin", VM_BLOB_CODE },
	{ "CodeBlob", "_code_offset", VM_BLOB_CODE },
	{ "CodeBlob", "_mutable_data", VM_BLOB_MUTABLE_DATA },
	{ "CodeBlob", "_relocation_size", VM_BLOB_RELOCATION_SIZE },
	{ "CompiledMethod", "_method", VM_NMETHOD_METHOD },
	{ "CompiledMethod", "_deopt_handler_begin", VM_NMETHOD_DEOPT },
	{ "CompiledMethod", "_deopt_mh_handler_begin", VM_NMETHOD_HANDLE_DEOPT },
	{ "CompiledMethod", "_scopes_data_begin", VM_NMETHOD_SCOPES },
	{ "nmethod", "_method", VM_NMETHOD_METHOD },
	{ "nmethod", "_deopt_handler_offset", VM_NMETHOD_DEOPT },
	{ "nmethod", "_deopt_mh_handler_offset", VM_NMETHOD_HANDLE_DEOPT },
	{ "nmethod", "_scopes_data_offset", VM_NMETHOD_SCOPES },
	{ "nmethod", "_compile_id", VM_NMETHOD_COMPILE_ID },
	{ "nmethod", "_orig_pc_offset", VM_NMETHOD_ORIGINAL_PC },
	{ "nmethod", "_scopes_pcs_offset", VM_NMETHOD_PC_DESCS },
	{ "nmethod", "_metadata_offset", VM_NMETHOD_METADATA },
	{ "nmethod", "_dependencies_offset", VM_NMETHOD_DEPENDENCIES },
	{ "nmethod", "_immutable_data", VM_NMETHOD_IMMUTABLE_DATA },
	{ "PcDesc", "_pc_offset", VM_PC_DESC_OFFSET },
	{ "PcDesc", "_scope_decode_offset", VM_PC_DESC_SCOPE },
	{ "Method", "_constMethod", VM_METHOD_CONST },
	{ "ConstMethod", "_constants", VM_CONST_POOL },
	{ "ConstMethod", "_constMethod_size", VM_CONST_SIZE },
	{ "ConstMethod", "_flags", VM_CONST_FLAGS },
	{ "ConstMethod", "_flags._flags", VM_CONST_FLAGS },
	{ "ConstMethod", "_code_size", VM_CONST_CODE_SIZE },
	{ "ConstMethod", "_name_index", VM_CONST_NAME },
	{ "ConstantPool", "_pool_holder", VM_POOL_CLASS },
	{ "ConstantPool", "_length", VM_POOL_LENGTH },
	{ "ConstantPool", "_source_file_name_index", VM_POOL_FILE },
	{ "Klass", "_name", VM_CLASS_NAME },
	{ "Symbol", "_length", VM_SYMBOL_LENGTH },
	{ "Symbol", "_body[0]", VM_SYMBOL_TEXT },
};

/* An entry of gHotSpotVMStructs. One of gHotSpotVMTypes also starts with the type's name. */
struct struct_entry {
	uint64_t type, member, member_type;
	uint32_t is_static, padding;
	uint64_t offset, address;
};

void vm_layout_find_variables(struct vm_layout *layout, const struct runtime_file *file)
{
	struct module_symbol symbols[VM_VARIABLE_COUNT];

	module_find_symbols(file->module, variable_names, VM_VARIABLE_COUNT, symbols);
	for (size_t i = 0; i < VM_VARIABLE_COUNT; i++)
		layout->variables[i] = symbols[i].is_defined ? file->bias + symbols[i].address : 0;
}

static uint8_t width_of(const char *type)
{
	if (ends_with(type, "*") || equals(type, "address"))
		return sizeof(uint64_t);
	if (equals(type, "u2") || equals(type, "int16_t"))
		return sizeof(uint16_t);
	return equals(type, "bool") || equals(type, "u1") ? sizeof(uint8_t) : sizeof(int32_t);
}

static bool is_wanted_type(const char *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(wanted_fields); i++)
		if (equals(wanted_fields[i].type, type))
			return true;
	return false;
}

/* `member` is "" for the type's size. Returns VM_FIELD_COUNT for what we have no use for. */
static enum vm_field field_named(const char *type, const char *member)
{
	for (size_t i = 0; i < ARRAY_SIZE(wanted_fields); i++)
		if (equals(wanted_fields[i].type, type) && equals(wanted_fields[i].member ?: "", member))
			return wanted_fields[i].field;
	return VM_FIELD_COUNT;
}

static void take_member(struct vm_layout *layout, struct runtime_process *process, const char *type,
			const struct struct_entry *entry)
{
	char member[NAME_SIZE], member_type[NAME_SIZE];
	enum vm_field field = vm_read_text(process, entry->member, member, sizeof(member))
				      ? field_named(type, member)
				      : VM_FIELD_COUNT;

	if (field == VM_FIELD_COUNT ||
	    !vm_read_text(process, entry->member_type, member_type, sizeof(member_type)))
		return;
	layout->fields[field].at = entry->is_static ? entry->address : entry->offset;
	layout->fields[field].width = width_of(member_type);
}

static void read_members(struct vm_layout *layout, struct runtime_process *process)
{
	uint64_t table = runtime_word(process, layout->variables[VM_STRUCT_TABLE]), type_address = 0;
	struct struct_entry entry;
	char type[NAME_SIZE];
	bool is_wanted = false;

	for (size_t i = 0; i < ENTRIES_MAX; i++) {
		if (runtime_read(process, table + i * sizeof(entry), &entry, sizeof(entry)) < 0 ||
		    !entry.type)
			return;
		if (entry.type != type_address)
			is_wanted =
				vm_read_text(process, entry.type, type, sizeof(type)) && is_wanted_type(type);
		type_address = entry.type;
		if (is_wanted)
			take_member(layout, process, type, &entry);
	}
}

static void read_sizes(struct vm_layout *layout, struct runtime_process *process)
{
	uint64_t entry = runtime_word(process, layout->variables[VM_TYPE_TABLE]);
	uint64_t stride = runtime_word(process, layout->variables[VM_TYPE_STRIDE]);
	uint64_t size_at = runtime_word(process, layout->variables[VM_TYPE_SIZE_AT]), name;
	char type[NAME_SIZE];

	for (size_t i = 0; i < ENTRIES_MAX && (name = runtime_word(process, entry)); i++, entry += stride) {
		enum vm_field field = vm_read_text(process, name, type, sizeof(type)) ? field_named(type, "")
										      : VM_FIELD_COUNT;

		if (field == VM_FIELD_COUNT)
			continue;
		layout->fields[field].at = runtime_word(process, entry + size_at);
		layout->fields[field].width = layout->fields[field].at ? sizeof(uint64_t) : 0;
	}
}

static bool is_usable(const struct vm_layout *layout, enum vm_field field)
{
	bool is_for_tables_apart = field >= VM_BLOB_MUTABLE_DATA;

	if (field >= VM_SIZEOF_BLOCK && layout->fields[field].at > VM_STRUCT_BYTES_MAX - sizeof(uint64_t))
		return false;
	return layout->fields[field].width ||
	       (field >= VM_NMETHOD_METADATA && is_for_tables_apart != vm_layout_has_tables_apart(layout));
}

int vm_layout_read(struct vm_layout *layout, struct runtime_process *process, struct error *error)
{
	/* The library's constructors fill in the tables, and the strides after them. */
	if (!runtime_word(process, layout->variables[VM_TYPE_STRIDE]))
		return -EAGAIN;
	if (runtime_word(process, layout->variables[VM_STRUCT_STRIDE]) == sizeof(struct struct_entry))
		read_members(layout, process);
	read_sizes(layout, process);
	layout->version = (uint32_t)runtime_word(process, vm_layout_at(layout, VM_MAJOR_VERSION));
	if (layout->version != 17 && layout->version != 21 && layout->version != 25)
		return error_set(error, -ENOTSUP, "HotSpot %u is not supported: only 17, 21 and 25 are",
				 layout->version);
	for (size_t i = 0; i < ARRAY_SIZE(wanted_fields); i++)
		if (!is_usable(layout, wanted_fields[i].field))
			return error_set(
				error, -ENOTSUP,
				"this build of HotSpot %u is not supported: its %s is laid out differently",
				layout->version, wanted_fields[i].type);
	return 0;
}
