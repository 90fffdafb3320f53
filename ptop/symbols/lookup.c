#include "ptop/symbols/lookup.h"

#include <stdarg.h>
#include <stdio.h>

/* A step takes a few nanoseconds. */
#define STEPS_MAX 500000000
#define STRINGS_MAX (64 * MIB)
#define SCOPES_MAX (4 * MIB)

int lookup_init(struct lookup *lookup, const uint64_t *addresses, size_t count)
{
	lookup->sites = calloc(count, sizeof(*lookup->sites));
	if (!lookup->sites || intern_add(&lookup->strings, "", 0) < 0 ||
	    vec_push(&lookup->scopes, (struct scope){}) < 0)
		return -ENOMEM;
	lookup->end = lookup->sites + count;
	lookup->steps_left = STEPS_MAX;
	for (size_t i = 0; i < count; i++)
		lookup->sites[i].address = addresses[i];
	return 0;
}

void lookup_free(struct lookup *lookup)
{
	free(lookup->sites);
	intern_free(&lookup->strings);
	vec_free(&lookup->scopes);
}

uint32_t lookup_intern(struct lookup *lookup, const char *text)
{
	size_t length = strnlen(text, SYMBOL_NAME_SIZE - 1);
	int id = lookup->strings.keys.count < STRINGS_MAX ? intern_add(&lookup->strings, text, length)
							  : -ENOMEM;

	lookup_spend(lookup, length);
	lookup->is_out_of_memory |= id < 0;
	return MAX(id, 0);
}

uint32_t lookup_add_scope(struct lookup *lookup, struct scope scope)
{
	if (lookup->scopes.count < SCOPES_MAX && vec_push(&lookup->scopes, scope) == 0)
		return lookup->scopes.count - 1;
	lookup->is_out_of_memory = true;
	return 0;
}

void lookup_warn(struct lookup *lookup, const char *format, ...)
{
	char text[ERROR_TEXT_MAX];
	va_list arguments;

	if (lookup->has_warned)
		return;
	lookup->has_warned = true;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	error_format(lookup->warning, "%s: %s", lookup->module_name,
		     lookup->steps_left > 0 ? text
					    : "its tables take too long to read; some names are missing");
}
