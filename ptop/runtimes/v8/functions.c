#include "ptop/runtimes/v8/functions.h"

#include <stdio.h>

#include "ptop/runtimes/v8/callbacks.h"
#include "ptop/runtimes/v8/positions.h"

#define NAME_SIZE 256
#define PATH_SIZE 1024
#define OUTER_SCOPES_MAX 32
#define FILE_SCHEME "file://"

/* A ScopeInfo is a row of words, most of which are there only if its flags say so. */
enum {
	SCOPE_FLAGS = 1,
	SCOPE_VARIABLE_COUNT = 3,
	SCOPE_POSITION, /* from V8 13 on; before that it follows the names */
	SCOPE_POSITION_WORDS = 2,
	SCOPE_LISTED_NAMES_MAX = 74,

	SCOPE_KIND = 0xf,
	SCOPE_HAS_CLASS_VARIABLE = 1 << 10,
	SCOPE_HAS_NAME = 3 << 12,
	SCOPE_HAS_INFERRED_NAME = 1 << 14,
	/* Before V8 13: a bit for each kind that has a position, and the kind of a module. */
	SCOPE_KINDS_WITH_POSITION = 0x11f,
	SCOPE_MODULE = 3,
};

struct scope {
	char name[NAME_SIZE];
	int32_t start;
	uint64_t outer; /* or whatever follows a scope that has none */
};

static uint64_t scope_word(struct v8 *v8, uint64_t scope, int64_t index)
{
	return v8_field(v8, scope, index * (int64_t)sizeof(scope));
}

static bool read_scope(struct v8 *v8, uint64_t object, struct scope *ret)
{
	if (v8_type(v8, object) != v8->layout.scope_type)
		return false;

	/* They are a small integer in older versions, and a plain one in newer. */
	uint64_t word = scope_word(v8, object, SCOPE_FLAGS);
	uint32_t flags = (uint32_t)word ?: word >> 32;
	int64_t count = v8_integer(scope_word(v8, object, SCOPE_VARIABLE_COUNT));
	int64_t at = 1 + v8->layout.scope_first_variable, position_at = SCOPE_POSITION;
	bool position_is_last = at == SCOPE_POSITION;

	at += position_is_last && v8->layout.counts_module_variables_first &&
	      (flags & SCOPE_KIND) == SCOPE_MODULE;
	at += count + (count <= SCOPE_LISTED_NAMES_MAX ? count : 1) + !!(flags & SCOPE_HAS_CLASS_VARIABLE);
	ret->name[0] = '\0';
	if (flags & SCOPE_HAS_NAME) {
		word = scope_word(v8, object, at);
		if (word && !v8_read_text(v8, word, ret->name, sizeof(ret->name)))
			return false;
		at += 2;
	}
	/* As `cart.total` for a function that is assigned to that. */
	if ((flags & SCOPE_HAS_INFERRED_NAME) && (word = scope_word(v8, object, at++)) && !ret->name[0])
		v8_read_text(v8, word, ret->name, sizeof(ret->name));
	if (position_is_last) {
		position_at = at;
		at += SCOPE_POSITION_WORDS * (SCOPE_KINDS_WITH_POSITION >> (flags & SCOPE_KIND) & 1);
	}
	ret->start = v8_integer(scope_word(v8, object, position_at));
	ret->outer = scope_word(v8, object, at);
	return true;
}

static void describe_anonymous(struct v8 *v8, uint64_t script, int32_t start, char out[NAME_SIZE])
{
	uint16_t lead[V8_LEAD_UNITS];
	size_t count = MIN((size_t)start, ARRAY_SIZE(lead));

	if (!v8_read_string(v8, v8_field(v8, script, V8_SCRIPT_SOURCE), start - count, count, lead))
		count = 0;
	v8_describe_anonymous(lead, count, out, NAME_SIZE);
}

/* No line or ordinal goes into the name, so that it survives edits elsewhere in the file. */
static void name_anonymous(struct v8 *v8, uint64_t script, struct scope scope, const char *file, char *out,
			   size_t size)
{
	char role[NAME_SIZE] = "top level";

	if (scope.start > 0)
		describe_anonymous(v8, script, scope.start, role);
	for (int i = 0; i < OUTER_SCOPES_MAX && !scope.name[0]; i++)
		if (!read_scope(v8, scope.outer, &scope))
			scope = (struct scope){};
	snprintf(out, size, "%s in %s", role, scope.name[0] ? scope.name : file[0] ? basename(file) : "eval");
}

static uint64_t script_of(struct v8 *v8, uint64_t shared)
{
	uint64_t script = v8_field(v8, shared, v8_shared_script_at(&v8->layout));

	if (v8_type(v8, script) == v8->layout.debug_info_type)
		script = v8_field(v8, script, V8_DEBUG_INFO_SCRIPT);
	return v8_type(v8, script) == v8->layout.script_type ? script : 0;
}

static bool add_names(struct v8 *v8, const char *name, const char *file, struct v8_scope *scope)
{
	int name_id = intern_add(&v8->names, name, strlen(name)),
	    file_id = intern_add(&v8->names, file, strlen(file));

	scope->name = name_id;
	scope->file = file_id;
	return name_id >= 0 && file_id >= 0;
}

/* A built-in function with no name only passes a call on, and keeps an empty one. */
static bool read_builtin(struct v8 *v8, uint64_t name_object, struct v8_function *function)
{
	char name[NAME_SIZE] = "";

	return (!name_object || v8_read_text(v8, name_object, name, sizeof(name))) &&
	       add_names(v8, name, "", &function->scope);
}

static bool read_function(struct v8 *v8, struct v8_function *function)
{
	uint64_t shared = function->identity.shared, script = script_of(v8, shared),
		 name_or_scope = v8_field(v8, shared, v8_shared_name_at(&v8->layout));
	char path[PATH_SIZE] = "", name[2 * NAME_SIZE];
	struct scope scope;

	if (!script)
		return read_builtin(v8, name_or_scope, function);
	/* So does the way into a WebAssembly function, which has a script but no scope. */
	if (!read_scope(v8, name_or_scope, &scope))
		return v8_string_length(v8, name_or_scope) >= 0 && read_builtin(v8, 0, function);
	v8_read_text(v8, v8_field(v8, script, V8_SCRIPT_NAME), path, sizeof(path));

	const char *file = path + (starts_with(path, FILE_SCHEME) ? strlen(FILE_SCHEME) : 0);

	if (!scope.name[0])
		name_anonymous(v8, script, scope, file, name, sizeof(name));
	function->script = (struct v8_script){ script, v8_field(v8, script, V8_SCRIPT_ID) };
	function->scope.line = function->scope.start_line = v8_script_line(v8, function->script, scope.start);
	return add_names(v8, scope.name[0] ? scope.name : name, file, &function->scope);
}

bool v8_identify(struct v8 *v8, uint64_t shared, struct v8_identity *ret)
{
	const struct v8_layout *layout = &v8->layout;
	uint32_t number;

	if (v8_type(v8, shared) != layout->shared_type ||
	    !v8_read(v8, v8_address(shared) + v8_shared_number_at(layout), &number, sizeof(number)))
		return false;
	*ret = (struct v8_identity){
		v8_address(shared) + 1,
		v8_field(v8, v8_field(v8, shared, v8_shared_script_at(layout)), V8_SCRIPT_ID), number
	};
	return true;
}

static bool is_in_place(struct v8 *v8, const struct v8_identity *identity)
{
	struct v8_identity now;

	return v8_identify(v8, identity->shared, &now) && v8_is_same_function(identity, &now);
}

bool v8_function_find(struct v8 *v8, const struct v8_identity *identity, struct v8_function *ret)
{
	const struct v8_key key = { V8_FUNCTION,
				    { identity->shared, identity->script_id, identity->number } };
	const struct v8_function *known = v8_recall(v8, key);
	struct v8_function function = { *identity };

	if (known) {
		*ret = *known;
		return true;
	}
	if (!is_in_place(v8, identity) || !read_function(v8, &function) || !is_in_place(v8, identity))
		return false;
	v8_remember(v8, key, &function, sizeof(function));
	*ret = function;
	return true;
}

uint64_t v8_function_bytecode(struct v8 *v8, const struct v8_identity *identity)
{
	uint64_t data = v8_field(v8, identity->shared, V8_SHARED_DATA);

	if (v8_type(v8, data) == v8->layout.code_type)
		data = v8_field(v8, data, v8->layout.code_deopt_data);
	if (v8_type(v8, data) == v8->layout.interpreter_data_type)
		data = v8_field(v8, data, V8_WRAPPED);
	return v8_type(v8, data) == v8->layout.bytecode_type && is_in_place(v8, identity) ? data : 0;
}

struct v8_scope v8_function_at(struct v8 *v8, const struct v8_function *function, int32_t offset)
{
	struct v8_scope scope = function->scope;

	scope.line = MAX(v8_script_line(v8, function->script, offset), scope.start_line);
	return scope;
}

struct v8_scope v8_function_at_bytecode(struct v8 *v8, const struct v8_function *function, uint64_t bytecode,
					int64_t offset)
{
	const struct v8_identity *identity = &function->identity;
	const struct v8_key key = { V8_BYTECODE_LINE,
				    { identity->shared, identity->script_id,
				      identity->number << 32 | (uint32_t)offset } };
	struct line {
		struct v8_scope scope;
		uint64_t good_until_ns;
	} line = { function->scope, clock_ns(CLOCK_MONOTONIC) };
	const struct line *known = v8_recall(v8, key);
	auto_buffer struct buffer table = {};

	if (known && v8_is_fresh(v8, known->good_until_ns))
		return known->scope;
	/* V8 makes the table when it first needs it, so one that is missing is looked for again. */
	if (v8_function_bytecode(v8, identity) == bytecode &&
	    v8_read_table(v8, v8_field(v8, bytecode, v8->layout.bytecode_positions), &table))
		line = (struct line){ v8_function_at(v8, function,
						     v8_position_at(&v8->layout, &table, offset).offset),
				      UINT64_MAX };
	else
		line.good_until_ns += NS_PER_SEC;
	v8_remember(v8, key, &line, sizeof(line));
	return line.scope;
}
