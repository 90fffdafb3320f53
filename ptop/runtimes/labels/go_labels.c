#include "ptop/runtimes/labels/go_labels.h"

#include "common/allowlist.h"
#include "ptop/runtimes/arch.h"
#include "ptop/runtimes/chain.h"
#include "ptop/symbols/gopclntab.h"

/* The linker drops it from a program that sets no label, and such a program gets no recipe. */
#define SETTER "runtime/pprof.runtime_setProfLabel"
#define SETTER_SIZE_MAX 256
/* runtime.g has some hundreds of bytes, and the labels are near its end. */
#define LABELS_AT_MIN 256
#define LABELS_AT_MAX 1024

#define BUILD_INFO_VERSION_AT 33
#define FIRST_WITH_SLICE 24

#define WORD ((int)sizeof(uint64_t))
#define STRING_SIZE (2 * WORD) /* a pointer and a length */
#define VALUE_MAX 128

/* Where the goroutine's pointer leads: to the holder of an array, whose items have a key and a value. */
struct layout {
	int holder_hops, array_at, count_at, stride, key_at, value_at, count_max;
};

static const struct layout in_slice = { 0, 0, WORD, 2 * STRING_SIZE, 0, STRING_SIZE, 32 };
/* A map's first bucket has 8 bytes of hashes, 8 keys and 8 values. They fill it in order. */
static const struct layout in_map = { 1, 2 * WORD, 0, STRING_SIZE, WORD, WORD + 8 * STRING_SIZE, 8 };

/* Places in a link. */
struct go_labels {
	int key, value, key_bytes, value_bytes;
};

static struct go_code find_setter(struct module *module)
{
	struct gopclntab *table = module_gopclntab(module);
	struct go_code setter = {};

	if (table)
		gopclntab_find_runtime(table, (const char *[]){ SETTER }, 1, &setter);
	return setter;
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return find_setter(module).size;
}

/* The setter stores its argument in the goroutine, and in no other place so far from a register. Or 0. */
static uint32_t find_labels_offset(struct module *module)
{
	struct go_code setter = find_setter(module);
	uint8_t code[SETTER_SIZE_MAX];
	uint32_t found = 0, offset;

	if (setter.size > sizeof(code) || !module_read(module, setter.address, code, setter.size))
		return 0;
	for (size_t at = 0; at < setter.size; at++) {
		if (!arch_go_stores_argument(code, setter.size, at, &offset) || offset % WORD ||
		    offset < LABELS_AT_MIN || offset > LABELS_AT_MAX)
			continue;
		if (found && found != offset)
			return 0;
		found = offset;
	}
	return found;
}

static const struct layout *find_layout(struct module *module)
{
	char info[BUILD_INFO_VERSION_AT + 32] = "";
	const char *version = module_read_section(module, ".go.buildinfo", info, sizeof(info) - 1)
				      ? strstr(info + BUILD_INFO_VERSION_AT, "go1.")
				      : NULL;

	if (!version)
		return NULL;
	return strtol(version + strlen("go1."), NULL, 10) >= FIRST_WITH_SLICE ? &in_slice : &in_map;
}

static struct recipe make_recipe(const struct layout *layout, uint32_t labels_at, struct go_labels *places)
{
	struct recipe recipe = { RECIPE_GOROUTINE, .links_max = layout->count_max, .stride = layout->stride,
				 .array_at = layout->count_at, .counts_records = true };

	recipe_hop(&recipe, labels_at);
	if (layout->holder_hops)
		recipe_hop(&recipe, 0);
	recipe_hop(&recipe, layout->array_at);
	places->key = recipe_copy(&recipe, LINK_RECORD, layout->key_at, layout->key_at + STRING_SIZE) +
		      layout->key_at;
	places->value = recipe_copy(&recipe, LINK_RECORD, layout->value_at, layout->value_at + STRING_SIZE) +
			layout->value_at;
	places->key_bytes = recipe_copy_string(&recipe, places->key, LABEL_KEY_MAX);
	places->value_bytes = recipe_copy_string(&recipe, places->value, VALUE_MAX);
	return recipe;
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	const struct layout *layout = find_layout(file->module);
	uint32_t labels_at = find_labels_offset(file->module);

	if (!layout || !labels_at)
		return error_set(error, -ENOTSUP, "they are not kept as in any release that ptop knows");

	auto_free struct go_labels *places = malloc(sizeof(*places));

	if (!places)
		return -ENOMEM;

	struct recipe recipe = make_recipe(layout, labels_at, places);
	int result = process->set_recipe(process, RECIPE_LABELS, &recipe);

	if (result == 0)
		*ret_state = take_pointer(places);
	return result;
}

/* False for a string that is empty, too long, or was not all there to be read. */
static bool copy_string(const uint8_t *link, int header_at, int bytes_at, char *out, size_t size)
{
	const uint8_t *bytes = link + bytes_at + (word_at(link, header_at) & RECIPE_TAG_BITS);
	uint64_t length = word_at(link, header_at + WORD);

	if (!length || length >= size || memchr(bytes, '\0', length))
		return false;
	*(char *)mempcpy(out, bytes, length) = '\0';
	return true;
}

static int decode(void *state, struct runtime_sample *sample)
{
	const struct chain_copy *chain = &sample->snapshot->chains[RECIPE_LABELS];
	const struct go_labels *places = state;
	char key[LABEL_KEY_MAX + 1], value[VALUE_MAX + 1];
	int result = 0;

	for (size_t i = 0; result == 0 && i < chain->count; i++) {
		const uint8_t *link = chain_link(chain, i);

		if (copy_string(link, places->key, places->key_bytes, key, sizeof(key)) &&
		    copy_string(link, places->value, places->value_bytes, value, sizeof(value)))
			result = sample->add_label(sample, key, value);
	}
	return result;
}

const struct runtime go_labels_runtime = {
	.name = "Go",
	.needs_memory = true,
	.is_inherited = true,
	.recognise = recognise,
	.attach = attach,
	.detach = free,
	.decode = decode,
};
