#include "ptop/symbols/symbolizer.h"

#include <inttypes.h>
#include <stdio.h>

#include "ptop/symbols/demangle.h"
#include "ptop/symbols/gopclntab.h"
#include "ptop/symbols/module_internal.h"
#include "ptop/symbols/native.h"

static void symbolize(struct module *module, struct lookup *lookup)
{
	if (module->file->has_damaged_sections)
		lookup_warn(lookup, "its section headers are damaged; names are missing");
	if (module_gopclntab(module))
		gopclntab_symbolize(module->gopclntab, lookup);
	else if (module->gopclntab_status != -ENOENT)
		lookup_warn(lookup, "its Go function table is damaged or older than Go 1.18");
	if (lookup_any(lookup, site_is_open))
		native_symbolize(module, lookup);
	if (lookup->is_out_of_memory || lookup->steps_left <= 0)
		lookup_warn(lookup, "its names do not fit in memory; some are missing");
}

/* The real function's names. Neighbouring sites tend to share them, so they are kept from one to the next. */
struct outer_name {
	uint32_t symbol;
	bool is_plt;
	char name[SYMBOL_NAME_SIZE + sizeof("@plt")], system_name[SYMBOL_NAME_SIZE + sizeof("@plt")];
};

static void name_by_symbol(const struct lookup *lookup, const struct site *site, struct outer_name *outer)
{
	const char *symbol = lookup_string(lookup, site->symbol), *suffix = site->is_plt ? "@plt" : "";

	if (outer->symbol == site->symbol && outer->is_plt == site->is_plt)
		return;
	outer->symbol = site->symbol;
	outer->is_plt = site->is_plt;
	demangle(symbol, outer->name);
	memcpy(strchr(outer->name, '\0'), suffix, strlen(suffix) + 1);
	snprintf(outer->system_name, sizeof(outer->system_name), "%s%s", symbol, suffix);
}

static void name_by_place(const struct lookup *lookup, const struct site *site, struct outer_name *outer)
{
	const char *module = lookup->module_name;

	outer->symbol = 0;
	if (site->function_start)
		snprintf(outer->name, sizeof(outer->name), "%s+0x%" PRIx64, module, site->function_start);
	else
		snprintf(outer->name, sizeof(outer->name), module[0] == '[' ? "%s" : "[%s]", module);
	snprintf(outer->system_name, sizeof(outer->system_name), "%s", outer->name);
}

static struct source_frame frame_of(const struct lookup *lookup, const struct source_function *function,
				    struct source_line source)
{
	return (struct source_frame){ lookup_string(lookup, function->name),
				      lookup_string(lookup, function->system_name),
				      lookup_string(lookup, source.file), source.line, function->start_line };
}

static size_t list_frames(const struct lookup *lookup, const struct site *site, struct outer_name *outer,
			  struct source_frame frames[INLINE_DEPTH_MAX + 1])
{
	const struct scope *scope = &lookup->scopes.items[site->scope];
	struct source_line source = site->source;
	size_t count = 0;

	for (; scope->caller; scope = &lookup->scopes.items[scope->caller]) {
		if (scope->function.name && count < INLINE_DEPTH_MAX)
			frames[count++] = frame_of(lookup, &scope->function, source);
		source = scope->call;
	}
	frames[count] = frame_of(lookup, &scope->function, source);
	/* A symbol outranks DWARF, so that installing debug files renames nothing. */
	if (site->symbol || !scope->function.name) {
		(site->symbol ? name_by_symbol : name_by_place)(lookup, site, outer);
		frames[count].name = outer->name;
		frames[count].system_name = outer->system_name;
		frames[count].is_nameless = !site->symbol;
	}
	return count + 1;
}

int symbolizer_run(struct module *module, const uint64_t *addresses, size_t count,
		   symbolizer_callback callback, void *context, struct error *warning)
{
	auto_release(lookup_free) struct lookup lookup = { .module_name = module->name, .warning = warning };
	struct source_frame frames[INLINE_DEPTH_MAX + 1];
	struct outer_name outer = {};

	if (!count)
		return 0;

	int status = lookup_init(&lookup, addresses, count);

	if (status < 0)
		return status;
	symbolize(module, &lookup);
	module_drop_pages(module);
	for (size_t i = 0; i < count && status >= 0; i++)
		status = callback(context, i, frames, list_frames(&lookup, &lookup.sites[i], &outer, frames));
	return MIN(status, 0);
}
