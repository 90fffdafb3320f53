#include "ptop/symbols/native.h"

#include "ptop/symbols/debug_file.h"
#include "ptop/symbols/debug_info.h"
#include "ptop/symbols/eh_frame.h"
#include "ptop/symbols/plt.h"
#include "ptop/symbols/symtab.h"
#include "ptop/symbols/unpack.h"

#define MINI_DEBUG_INFO_MAX (64 * MIB)
#define DWARF_UNPACKED_MAX (256 * MIB)
/* Nearly all of a Go program's DWARF is about Go code, and would be unpacked for the sake of a little C. */
#define GO_DWARF_UNPACKED_MAX (32 * MIB)

/* .gnu_debugdata is a compressed ELF file with the symbols that .dynsym lacks. */
static void symbolize_from_mini_debug_info(struct elf_file *file, struct lookup *lookup)
{
	const Elf64_Shdr *section = elf_file_section(file, ".gnu_debugdata");
	auto_buffer struct buffer image = {};
	auto_release(elf_file_freep) struct elf_file *mini = NULL;
	struct error error;

	if (!section || !lookup_any(lookup, site_needs_symbol))
		return;

	int status = unpack_xz(elf_file_view(file, section->sh_offset, section->sh_size), MINI_DEBUG_INFO_MAX,
			       &image);

	if (status == -EFBIG)
		lookup_warn(lookup, "its .gnu_debugdata unpacks to over %zu MiB; some names are missing",
			    MINI_DEBUG_INFO_MAX / MIB);
	else if (status < 0 || elf_file_open_memory(image.items, image.count, &mini, &error) < 0)
		lookup_warn(lookup, "its .gnu_debugdata cannot be read; some names are missing");
	else
		symtab_symbolize(mini, lookup, lookup->sites, lookup->end);
}

static uint64_t code_start(const struct elf_file *file)
{
	uint64_t start = UINT64_MAX;

	for (size_t i = 0; i < file->section_count; i++)
		if (file->sections[i].sh_flags & SHF_EXECINSTR)
			start = MIN(start, file->sections[i].sh_addr);
	return start;
}

static void symbolize_from_dwarf(const struct module *module, struct elf_file *file, const char *path,
				 struct lookup *lookup)
{
	size_t limit = module->gopclntab ? GO_DWARF_UNPACKED_MAX : DWARF_UNPACKED_MAX;
	auto_release(debug_file_close) struct debug_file alt_file = {};

	if (module->skips_dwarf)
		return;
	debug_file_find_alt(module, file, path, lookup, &alt_file);

	auto_release(debug_sections_free) struct debug_sections alt = { alt_file.file, lookup, limit };
	auto_release(debug_sections_free) struct debug_sections sections = { file, lookup, limit,
									     code_start(file),
									     alt_file.file ? &alt : NULL };

	debug_info_symbolize(&sections);
}

/* The module's own symbols come first, so that installing debug files renames nothing. */
void native_symbolize(const struct module *module, struct lookup *lookup)
{
	auto_release(debug_file_close) struct debug_file debug = {};
	struct elf_file *file = module->file;

	plt_symbolize(file, lookup);
	eh_frame_find_starts(file, lookup);
	symtab_symbolize(file, lookup, lookup->sites, lookup->end);
	symbolize_from_mini_debug_info(file, lookup);
	if (!lookup_any(lookup, site_is_open))
		return;
	if (debug_sections_exist(file)) {
		symbolize_from_dwarf(module, file, module->path, lookup);
		return;
	}
	debug_file_find(module, lookup, &debug);
	if (!debug.file)
		return;
	symtab_symbolize(debug.file, lookup, lookup->sites, lookup->end);
	if (debug_sections_exist(debug.file))
		symbolize_from_dwarf(module, debug.file, debug.path, lookup);
}
