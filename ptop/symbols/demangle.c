#include "ptop/symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>

struct output {
	char *text;
	size_t length;
	jmp_buf full;
};

static const char *const clone_marks[] = { "cold",	 "part",	"isra", "constprop", "lto_priv",
					   "localalias", "specialized", "llvm", "__uniq" };

static size_t length_without_clone_marks(const char *symbol)
{
	for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.')) {
		for (size_t i = 0; i < ARRAY_SIZE(clone_marks) && dot > symbol; i++) {
			if (!starts_with(dot + 1, clone_marks[i]))
				continue;

			const char *after = dot + 1 + strlen(clone_marks[i]);

			if (!after[0] || (after[0] == '.' && after[1] != '.'))
				return dot - symbol;
		}
	}
	return strlen(symbol);
}

/* Back references let a short symbol expand without end, and libiberty has no other way to stop. */
static void append(const char *piece, size_t size, void *context)
{
	struct output *output = context;
	size_t taken = MIN(size, SYMBOL_NAME_SIZE - 1 - output->length);

	memcpy(output->text + output->length, piece, taken);
	output->length += taken;
	output->text[output->length] = '\0';
	if (taken < size)
		longjmp(output->full, 1);
}

static bool expand(const char *mangled, struct output *output)
{
	if (setjmp(output->full))
		return true;
	/* Legacy Rust symbols are valid C++ too, so Rust goes first. */
	if (rust_demangle_callback(mangled, DMGL_NO_OPTS, append, output))
		return output->length;
	output->length = 0;
	/* libiberty's own limit refuses symbols over 1 KB. Ours bounds the depth as well. */
	return cplus_demangle_v3_callback(mangled, DMGL_NO_RECURSE_LIMIT, append, output) && output->length;
}

bool demangle(const char *symbol, char out[SYMBOL_NAME_SIZE])
{
	char bare[SYMBOL_NAME_SIZE];
	size_t length = MIN(length_without_clone_marks(symbol), sizeof(bare) - 1);

	memcpy(bare, symbol, length);
	bare[length] = '\0';
	if (bare[0] == '_' && expand(bare, &(struct output){ out }))
		return true;
	memcpy(out, bare, length + 1);
	return false;
}
