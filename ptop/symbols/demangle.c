#include "ptop/symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

/* glibc's prefix for calls that stay inside it. */
#define INTERNAL_PREFIX "__GI_"
#define BASE_62_DIGITS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BINDER_DIGITS_MAX 3

struct output {
	char *text;
	size_t length;
	jmp_buf full;
};

/* Those that end in a dot are followed by a number. */
static const char *const clone_marks[] = { ".cold",	 ".localalias",	  ".part.", ".isra.",  ".constprop.",
					   ".lto_priv.", ".specialized.", ".llvm.", ".__uniq." };

static bool is_clone_mark(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(clone_marks); i++) {
		if (!starts_with(text, clone_marks[i]))
			continue;

		const char *after = text + strlen(clone_marks[i]);

		return after[-1] == '.' ? isdigit((uint8_t)after[0])
					: !after[0] || (after[0] == '.' && after[1] != '.');
	}
	return false;
}

static size_t length_without_clone_marks(const char *symbol)
{
	const char *end = symbol;

	while (*end && (end == symbol || !is_clone_mark(end)))
		end = strchrnul(end + 1, '.');
	return end - symbol;
}

/* libiberty counts up to the number of lifetimes in a Rust `for<...>`, at times with no output to stop it. */
static bool has_huge_binder(const char *mangled)
{
	for (const char *at = strchr(mangled, 'G'); at && starts_with(mangled, "_R");
	     at = strchr(at + 1, 'G')) {
		size_t digits = strspn(at + 1, BASE_62_DIGITS);

		if (strchr("FD", at[-1]) && digits > BINDER_DIGITS_MAX && at[1 + digits] == '_')
			return true;
	}
	return false;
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

	if (starts_with(symbol, INTERNAL_PREFIX) && !equals(symbol, INTERNAL_PREFIX))
		symbol += strlen(INTERNAL_PREFIX);

	size_t length = MIN(length_without_clone_marks(symbol), sizeof(bare) - 1);

	memcpy(bare, symbol, length);
	bare[length] = '\0';
	if (bare[0] == '_' && !has_huge_binder(bare) && expand(bare, &(struct output){ out }))
		return true;
	memcpy(out, bare, length + 1);
	return false;
}
