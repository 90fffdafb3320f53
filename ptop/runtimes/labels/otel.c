#include "ptop/runtimes/labels/otel.h"

#include <stdio.h>

#include "common/axis.h"
#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/thread_local.h"

#define VARIABLE "otel_thread_ctx_v1"
/* The record that it points to. Its attributes follow, and are left alone. */
#define TRACE_ID_AT 0
#define SPAN_ID_AT 16
#define VALID_AT 24

/* An SDK's library can have any name. Nearly every process has these, and they are none. */
static bool may_be_in(const char *name)
{
	return !starts_with(name, "libc.so") && !starts_with(name, "ld-") && !starts_with(name, "libm.so");
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return module_last_segment(module, PT_TLS) && module_exports(module, VARIABLE);
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	struct recipe recipe = { .links_max = 1 };
	struct module_symbol symbol;

	module_find_symbols(file->module, (const char *[]){ VARIABLE }, 1, &symbol);

	int result = thread_local_variable(process, file, symbol.address, &recipe);

	if (result < 0)
		return error_set(error, result, "the place of " VARIABLE " in a thread cannot be found");
	recipe_copy(&recipe, LINK_RECORD, 0, VALID_AT + 1 + RECIPE_TAG_BITS);
	*ret_state = NULL;
	return process->set_recipe(process, RECIPE_LABELS, &recipe);
}

static int add_id(struct runtime_sample *sample, const char *key, const uint8_t *bytes, size_t size)
{
	char text[TRACE_ID_DIGITS + 1];

	for (size_t i = 0; i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", bytes[i]);
	return sample->add_label(sample, key, text);
}

static int decode(void *state, struct runtime_sample *sample)
{
	const struct chain_copy *chain = &sample->snapshot->chains[RECIPE_LABELS];

	(void)state;
	if (!chain->count)
		return 0;

	const uint8_t *record =
		chain->bytes + sizeof(struct link) + (link_header(chain->bytes).address & RECIPE_TAG_BITS);

	if (record[VALID_AT] != 1)
		return 0;
	return add_id(sample, LABEL_TRACE_ID, record + TRACE_ID_AT, TRACE_ID_DIGITS / 2)
		       ?: add_id(sample, LABEL_SPAN_ID, record + SPAN_ID_AT, SPAN_ID_DIGITS / 2);
}

const struct runtime otel_runtime = {
	.name = "OpenTelemetry",
	.needs_memory = true,
	.is_inherited = true,
	.may_be_in = may_be_in,
	.recognise = recognise,
	.attach = attach,
	.decode = decode,
};
