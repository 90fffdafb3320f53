#include "ptop/runtimes/jit/code_name.h"

#define DIGITS "0123456789"
#define V8_TIER_MARKS "~^+*'"

static char *after_prefix(char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (starts_with(text, *prefixes))
			return text + strlen(*prefixes);
	return NULL;
}

#define AFTER(text, ...) after_prefix(text, (const char *const[]){ __VA_ARGS__, NULL })

static bool cut_suffix(char *text, const char *suffix)
{
	if (!ends_with(text, suffix))
		return false;
	text[strlen(text) - strlen(suffix)] = '\0';
	return true;
}

/* Cuts a last number and the mark before it, and returns its digits or NULL. */
static const char *cut_number(char *text, char mark)
{
	char *at = strrchr(text, mark);

	if (!at || at == text || !at[1] || at[1 + strspn(at + 1, DIGITS)])
		return NULL;
	*at = '\0';
	return at + 1;
}

/* JS:*total file:///srv/cart.js:12:7, or JS:total-3-turbofan for WebAssembly */
static bool parse_v8(char *text, struct code_name *name)
{
	char *function = AFTER(text, "JS:", "LazyCompile:", "Function:", "Eval:", "Script:");

	if (!function)
		return false;
	/* Code that was entered in the middle of a loop has an o before its mark. */
	function += function[0] == 'o' && strspn(function + 1, V8_TIER_MARKS);
	function += strspn(function, V8_TIER_MARKS);
	if (cut_suffix(function, "-liftoff") || cut_suffix(function, "-turbofan"))
		cut_number(function, '-');

	const char *line = cut_number(function, ':');
	/* A getter's name has a space, and so may a path. */
	char *file = strstr(function, " file://") ?: strstr(function, " /") ?: strrchr(function, ' ');

	if (line && file) {
		name->start_line = strtoul(cut_number(file, ':') ?: line, NULL, 10);
		*file++ = '\0';
		name->file = AFTER(file, "file://") ?: file;
	}
	name->function = function[0] ? function : "(anonymous)";
	return true;
}

/* instance int32 [Shop] Shop.Cart::Total(int32)[OptimizedTier1] */
static bool parse_dotnet(char *text, struct code_name *name)
{
	for (char *at = text; (at = strstr(at, " [")); at++) {
		char *end = at + 1 + strcspn(at + 1, " ]"), *method = strstr(end, "::");
		char *parameters = method ? strchr(method, '(') : NULL;

		if (starts_with(end, "] ") && parameters) {
			*parameters = '\0';
			name->function = end + strlen("] ");
			return true;
		}
	}
	return false;
}

/* stub<17> GenerateResolveStub */
static bool parse_dotnet_stub(char *text, struct code_name *name)
{
	char *number = AFTER(text, "stub<");
	const char *function = number ? AFTER(number + strspn(number, DIGITS), "> ") : NULL;

	name->function = function ?: name->function;
	return function;
}

/* $cart:total/1, and $cart:total/1-CodeInfoPrologue for its first bytes */
static bool parse_erlang(char *text, struct code_name *name)
{
	cut_suffix(text, "-CodeInfoPrologue");
	if (text[0] != '$' || !strchr(text, ':'))
		return false;
	name->function = text + 1;
	return true;
}

/* julia_total_1234, and jfptr_total_1235 for the adapter that calls it */
static bool parse_julia(char *text, struct code_name *name)
{
	char *function = AFTER(text, "julia_", "japi1_", "japi3_");

	if (!(function || AFTER(text, "jfptr_", "jlcapi_")) || !cut_number(function ?: text, '_'))
		return false;
	name->function = function ?: text;
	return true;
}

/* wasm[0]::function[12]::total */
static bool parse_wasmtime(char *text, struct code_name *name)
{
	char *number = starts_with(text, "wasm[") ? strstr(text, "]::function[") : NULL;
	char *function = number ? strstr(number + 1, "]::") : NULL;

	name->function = function ? function + strlen("]::") : name->function;
	return function;
}

/* py::Cart.total:/srv/cart.py, from a CPython whose frames cannot be read */
static bool parse_python(char *text, struct code_name *name)
{
	char *function = AFTER(text, "py::"), *file = function ? strchr(function, ':') : NULL;

	if (!file)
		return false;
	*file = '\0';
	*name = (struct code_name){ function, file + 1 };
	return true;
}

struct code_name code_name_parse(char *text)
{
	static bool (*const styles[])(char *, struct code_name *) = {
		parse_v8,     parse_python, parse_dotnet_stub, parse_dotnet,
		parse_erlang, parse_julia,  parse_wasmtime,
	};
	struct code_name name = { text, "" };

	for (size_t i = 0; i < ARRAY_SIZE(styles) && !styles[i](text, &name); i++)
		;
	if (!name.function[0])
		name.function = "(anonymous)";
	return name;
}
