#include "ptop/runtimes/v8/layout.h"

#include <stdio.h>

#define MINOR_SYMBOL "_ZN2v88internal7Version6minor_E"
#define OPCODE_SIZES_SYMBOL "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
#define OFFSET_MAX 128
#define BUILTINS_BYTES_MIN (512 * KIB)
#define BUILTINS_BYTES_MAX (16 * MIB)
/* The one form of .eh_frame_hdr that linkers write: a version, three encodings, a pointer and a count. */
#define RULE_INDEX_FORM 0x3b031b01
#define RULE_SIZE_AT 12

/* What V8 leaves out of its description. Each line of Node.js keeps to one version of V8. */
static const struct version {
	int major, minor;
	int code_deopt_data, bytecode_positions;
	bool counts_module_variables_first, marks_breakable_positions, has_bare_maglev_code;
} versions[] = {
	{ 11, 3, 16, 32 },		     /* Node.js 20 */
	{ 12, 4, 8, 24, true },		     /* 22 */
	{ 13, 6, 8, 24, true, false, true }, /* 24 */
	{ 14, 1, 8, 24, true, true },	     /* 25 */
	{ 14, 6, 8, 24, true, true },	     /* 26 */
};

#define AT(member) offsetof(struct v8_layout, member)
#define NO_TYPE 0xffff

static const struct constant {
	size_t at;
	const char *name;
	int limit;
	int otherwise; /* for older versions, which lack the name; 0 where all have it */
} constants[] = {
	{ AT(function_shared), "class_JSFunction__shared__SharedFunctionInfo", OFFSET_MAX },
	{ AT(function_context), "class_JSFunction__context__Context", OFFSET_MAX },
	{ AT(shared_flags), "class_SharedFunctionInfo__flags__int", OFFSET_MAX },
	{ AT(code_flags), "class_Code__flags__uint32_t", OFFSET_MAX, 48 },
	{ AT(code_size), "class_Code__instruction_size__int", OFFSET_MAX, 56 },
	{ AT(bytecode_start), "class_BytecodeArray__data__uintptr_t", OFFSET_MAX },
	{ AT(scope_first_variable), "scopeinfo_idx_first_vars", OFFSET_MAX },
	{ AT(deopt_literals), "DeoptimizationDataLiteralArrayIndex", OFFSET_MAX },
	{ AT(deopt_inlining), "DeoptimizationDataInliningPositionsIndex", OFFSET_MAX },
	{ AT(baseline_kind), "CodeKindBaseline", OFFSET_MAX },
	{ AT(stub_frame), "frametype_StubFrame", OFFSET_MAX },
	{ AT(wasm_frame), "frametype_WasmFrame", OFFSET_MAX, OFFSET_MAX },
	{ AT(regexp_frame), "frametype_IrregexpFrame", OFFSET_MAX },
	{ AT(bytecode_register), "InterpreterBytecodeArrayRegister", ARCH_REGISTER_COUNT - 1 },
	{ AT(bytecode_offset_register), "InterpreterBytecodeOffsetRegister", ARCH_REGISTER_COUNT - 1 },
	{ AT(byte_array_type), "type_ByteArray__BYTE_ARRAY_TYPE", NO_TYPE },
	{ AT(trusted_byte_array_type), "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE", NO_TYPE, NO_TYPE },
	{ AT(bytecode_type), "type_BytecodeArray__BYTECODE_ARRAY_TYPE", NO_TYPE },
	{ AT(code_type), "type_Code__CODE_TYPE", NO_TYPE },
	{ AT(instructions_type), "type_InstructionStream__INSTRUCTION_STREAM_TYPE", NO_TYPE },
	{ AT(function_type), "type_JSFunction__JS_FUNCTION_TYPE", NO_TYPE },
	{ AT(shared_type), "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", NO_TYPE },
	{ AT(shared_wrapper_type), "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE",
	  NO_TYPE, NO_TYPE },
	{ AT(scope_type), "type_ScopeInfo__SCOPE_INFO_TYPE", NO_TYPE },
	{ AT(script_type), "type_Script__SCRIPT_TYPE", NO_TYPE },
	{ AT(debug_info_type), "type_DebugInfo__DEBUG_INFO_TYPE", NO_TYPE },
	{ AT(interpreter_data_type), "type_InterpreterData__INTERPRETER_DATA_TYPE", NO_TYPE },
};

static int read_number(struct module *module, const char *symbol, int otherwise)
{
	int32_t value;

	return module_read_export(module, symbol, 0, &value, sizeof(value)) ? value : otherwise;
}

static int read_constants(struct module *module, struct v8_layout *layout, struct error *error)
{
	for (const struct constant *row = constants; row < constants + ARRAY_SIZE(constants); row++) {
		char symbol[96];

		snprintf(symbol, sizeof(symbol), "v8dbg_%s", row->name);

		int value = read_number(module, symbol, row->otherwise);

		if (value <= 0 || value > row->limit)
			return error_set(error, -ENOTSUP, "its V8 does not export a usable %s", symbol);
		memcpy((char *)layout + row->at, &value, sizeof(value));
	}
	return 0;
}

static void read_opcode_sizes(struct module *module, struct v8_layout *layout)
{
	struct module_symbol table;

	module_find_symbols(module, &(const char *){ OPCODE_SIZES_SYMBOL }, 1, &table);
	if (table.is_defined && table.size <= sizeof(layout->opcode_sizes) &&
	    module_read(module, table.address, layout->opcode_sizes, table.size))
		layout->opcode_count = table.size / V8_OPERAND_SCALES;
}

/* Their symbol can be stripped, but they are also the longest run of code that has no unwind rules. */
static bool find_builtins(const struct module *module, struct v8_layout *layout)
{
	const Elf64_Phdr *segment = module_last_segment(module, PT_GNU_EH_FRAME);
	auto_free struct {
		uint32_t form, rules, count;
		struct {
			int32_t function, rule;
		} rows[];
	} *index = segment && segment->p_filesz < 64 * MIB ? malloc(segment->p_filesz) : NULL;

	if (!index || segment->p_filesz < sizeof(*index) ||
	    !module_read(module, segment->p_vaddr, index, segment->p_filesz) ||
	    index->form != RULE_INDEX_FORM ||
	    index->count > (segment->p_filesz - sizeof(*index)) / sizeof(index->rows[0]))
		return false;
	for (size_t i = 0; i + 1 < index->count; i++) {
		int64_t distance = (int64_t)index->rows[i + 1].function - index->rows[i].function;
		uint32_t size;

		if (distance < (int64_t)BUILTINS_BYTES_MIN || distance > (int64_t)BUILTINS_BYTES_MAX ||
		    !module_read(module, segment->p_vaddr + index->rows[i].rule + RULE_SIZE_AT, &size,
				 sizeof(size)) ||
		    distance - size <= (int64_t)layout->builtins_size)
			continue;
		layout->builtins = segment->p_vaddr + index->rows[i].function + size;
		layout->builtins_size = distance - size;
	}
	return layout->builtins_size >= BUILTINS_BYTES_MIN;
}

int v8_layout_read(const struct runtime_file *file, struct v8_layout *ret, struct error *error)
{
	struct module *module = file->module;
	int major = read_number(module, V8_MAJOR_SYMBOL, 0), minor = read_number(module, MINOR_SYMBOL, 0);
	const struct version *version = versions;

	while (version->major != major || version->minor != minor)
		if (++version == versions + ARRAY_SIZE(versions))
			return error_set(error, -ENOTSUP, "its V8, version %d.%d, is not supported", major,
					 minor);
	if (read_number(module, "v8dbg_TaggedSize", sizeof(uint64_t)) != sizeof(uint64_t))
		return error_set(error, -ENOTSUP, "its V8 compresses pointers, which is not supported");

	struct v8_layout layout = { .code_deopt_data = version->code_deopt_data,
				    .code_positions = version->code_deopt_data + sizeof(uint64_t),
				    .bytecode_positions = version->bytecode_positions,
				    .counts_module_variables_first = version->counts_module_variables_first,
				    .marks_breakable_positions = version->marks_breakable_positions,
				    .has_bare_maglev_code = version->has_bare_maglev_code,
				    .builtins_bias = file->bias };
	int result = read_constants(module, &layout, error);

	if (result < 0)
		return result;
	if (!find_builtins(module, &layout))
		return error_set(error, -ENOTSUP, "its built-in functions cannot be found");
	read_opcode_sizes(module, &layout);
	*ret = layout;
	return 0;
}
