#include "ptop/symbols/gopclntab.h"
#include "ptop/symbols/module_internal.h"

/* The kernel adds this to the path of a file that was removed or replaced. */
#define DELETED " (deleted)"

/* Takes `file` over, whether or not it succeeds. */
static int module_around(struct elf_file *file, const char *path, struct module **ret, struct error *error)
{
	auto_release(module_freep) struct module *module = calloc(1, sizeof(*module));

	if (!module) {
		elf_file_free(file);
		return error_set(error, -ENOMEM, "out of memory");
	}
	module->file = file;
	module->path = strndup(path, strlen(path) - (ends_with(path, DELETED) ? strlen(DELETED) : 0));
	if (!module->path)
		return error_set(error, -ENOMEM, "out of memory");
	module->name = basename(module->path);
	if (!elf_file_segment(file, PT_LOAD))
		return error_set(error, -ENOEXEC, "it has no loadable segment");
	elf_version(EV_CURRENT);
	module->elf = elf_memory((char *)file->image, file->size);
	if (!module->elf)
		return error_set(error, -ENOEXEC, "%s", elf_errmsg(-1));
	elf_file_drop_pages(file);
	*ret = take_pointer(module);
	return 0;
}

int module_open(int fd, const char *path, const struct side_files *side_files, struct module **ret,
		struct error *error)
{
	struct elf_file *file;
	int status = elf_file_open(fd, &file, error);

	if (status < 0 || (status = module_around(file, path, ret, error)) < 0)
		return error_set(error, status, "%s: %s", basename(path), error->text);
	if (side_files)
		(*ret)->side_files = *side_files;
	return 0;
}

int module_open_memory(const void *image, size_t size, const char *name, struct module **ret,
		       struct error *error)
{
	struct elf_file *file;
	int status = elf_file_open_memory(image, size, &file, error);

	if (status < 0 || (status = module_around(file, name, ret, error)) < 0)
		return error_set(error, status, "%s: %s", name, error->text);
	return 0;
}

void module_free(struct module *module)
{
	if (!module)
		return;
	free(module->gopclntab);
	elf_end(module->elf);
	elf_file_free(module->file);
	free(module->path);
	free(module);
}

const char *module_build_id(const struct module *module)
{
	return module->file->build_id;
}

int module_address_of(const struct module *module, uint64_t file_offset, uint64_t *ret_address)
{
	for (size_t i = 0; i < module->file->segment_count; i++) {
		const Elf64_Phdr *segment = &module->file->segments[i];

		if (segment->p_type == PT_LOAD && file_offset - segment->p_offset < segment->p_filesz) {
			*ret_address = file_offset - segment->p_offset + segment->p_vaddr;
			return 0;
		}
	}
	return -ERANGE;
}

int module_code_address_of(const struct module *module, uint64_t file_offset, uint64_t size,
			   uint64_t *ret_address)
{
	for (size_t i = 0; i < module->file->segment_count; i++) {
		const Elf64_Phdr *segment = &module->file->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    segment->p_offset < file_offset + size &&
		    file_offset < segment->p_offset + segment->p_filesz) {
			*ret_address = file_offset - segment->p_offset + segment->p_vaddr;
			return 0;
		}
	}
	return -ERANGE;
}

const Elf64_Phdr *module_last_segment(const struct module *module, uint32_t type)
{
	for (size_t i = module->file->segment_count; i-- > 0;)
		if (module->file->segments[i].p_type == type)
			return &module->file->segments[i];
	return NULL;
}

bool module_read(const struct module *module, uint64_t address, void *out, size_t size)
{
	return elf_file_read(module->file, elf_file_offset_of(module->file, address), out, size);
}

Elf *module_elf(const struct module *module)
{
	return module->elf;
}

struct gopclntab *module_gopclntab(struct module *module)
{
	if (!module->has_sought_gopclntab)
		module->gopclntab_status = gopclntab_open(module->file, &module->gopclntab);
	module->has_sought_gopclntab = true;
	return module->gopclntab;
}

void module_skip_dwarf(struct module *module, bool skips)
{
	module->skips_dwarf = skips;
}

void module_drop_pages(struct module *module)
{
	elf_file_drop_pages(module->file);
}
