#include "ptop/symbols/debug_file.h"

#include <libdeflate.h>
#include <stdio.h>

#include "ptop/symbols/encoding.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define CRC_STEP (64 * KIB)
#define CRC_FILE_MAX (1024 * MIB)
#define LINK_SIZE_MAX (PATH_MAX + 2 * BUILD_ID_MAX)

struct search {
	const struct module *module;
	struct lookup *lookup;
	char id[BUILD_ID_TEXT_SIZE];
	uint32_t crc;
	bool has_crc;
	struct debug_file *found;
};

/* A copy of a small section, in `bytes`. */
static struct reader read_link(const struct elf_file *file, const char *name, uint8_t bytes[LINK_SIZE_MAX])
{
	const Elf64_Shdr *section = elf_file_section(file, name);

	if (!section || section->sh_size > LINK_SIZE_MAX ||
	    !elf_file_read(file, section->sh_offset, bytes, section->sh_size))
		return (struct reader){ .failed = true };
	return reader_over(bytes, section->sh_size);
}

/* DWARF 5's form of the link to an alt file. The alt file has one too, with the same id. */
static const char *read_supplement(struct reader *in, char id[BUILD_ID_TEXT_SIZE])
{
	reader_take(in, 3); /* version, and which of the two files this is */

	const char *path = reader_string(in);
	uint64_t size = reader_varint(in);
	const uint8_t *bytes = reader_take(in, size);

	build_id_to_text(id, bytes, bytes ? size : 0);
	return path;
}

static bool has_crc(const struct elf_file *file, uint32_t wanted)
{
	uint8_t bytes[CRC_STEP];
	uint32_t crc = 0;

	for (size_t at = 0; at < file->size; at += CRC_STEP) {
		size_t size = MIN(CRC_STEP, file->size - at);

		if (file->size > CRC_FILE_MAX || !elf_file_read(file, at, bytes, size))
			return false;
		crc = libdeflate_crc32(crc, bytes, size);
	}
	return crc == wanted;
}

static bool belongs(const struct search *search, const struct elf_file *file)
{
	uint8_t bytes[LINK_SIZE_MAX];
	char id[BUILD_ID_TEXT_SIZE];

	if (search->id[0] && file->build_id[0])
		return equals(search->id, file->build_id);
	if (search->has_crc)
		return has_crc(file, search->crc);

	struct reader in = read_link(file, ".debug_sup", bytes);

	read_supplement(&in, id);
	return id[0] && equals(search->id, id);
}

/* Resolves "." and ".." in an absolute path, since the opener may refuse them. */
static void simplify_path(char *path, char out[PATH_MAX])
{
	char *end = out, *rest;

	*end = '\0';
	for (char *part = strtok_r(path, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
		if (equals(part, ".."))
			*(end = strrchr(out, '/') ?: out) = '\0';
		else if (!equals(part, "."))
			end = stpcpy(stpcpy(end, "/"), part);
	}
}

/* Tries `prefix`, the folder of `neighbour`, `infix` and `name`, joined. */
static bool try_path(struct search *search, const char *prefix, const char *neighbour, const char *infix,
		     const char *name)
{
	const struct side_files *side_files = &search->module->side_files;
	auto_release(elf_file_freep) struct elf_file *file = NULL;
	char joined[PATH_MAX], *path = search->found->path;
	int folder_length = basename(neighbour) - neighbour;
	struct error error;

	if (!side_files->open || snprintf(joined, sizeof(joined), "/%s/%.*s%s%s", prefix, folder_length,
					  neighbour, infix, name) >= (int)sizeof(joined))
		return false;
	simplify_path(joined, path);

	auto_close int fd =
		equals(path, search->module->path) ? -1 : side_files->open(side_files->context, path);

	if (fd < 0)
		return false;
	if (elf_file_open(fd, &file, &error) < 0)
		lookup_warn(search->lookup, "debug file %s is ignored: %s", basename(path), error.text);
	else if (file->has_damaged_sections)
		lookup_warn(search->lookup, "debug file %s is ignored: it is damaged", basename(path));
	else if (!belongs(search, file))
		lookup_warn(search->lookup, "debug file %s is ignored: it is from another build",
			    basename(path));
	else
		search->found->file = take_pointer(file);
	return search->found->file && take_fd(&fd) >= 0;
}

static bool try_build_id(struct search *search)
{
	char name[BUILD_ID_TEXT_SIZE + sizeof("/.debug")];

	if (!search->id[0])
		return false;
	snprintf(name, sizeof(name), "%.2s/%s.debug", search->id, search->id + 2);
	return try_path(search, DEBUG_ROOT, "", ".build-id/", name);
}

void debug_file_find(const struct module *module, struct lookup *lookup, struct debug_file *ret)
{
	struct search search = { module, lookup, .found = ret };
	uint8_t bytes[LINK_SIZE_MAX];
	struct reader in = read_link(module->file, ".gnu_debuglink", bytes);
	const char *name = reader_string(&in);

	reader_take(&in, -(strlen(name) + 1) % 4);
	search.crc = reader_u32(&in);
	search.has_crc = !in.failed;
	memcpy(search.id, module->file->build_id, sizeof(search.id));
	if (try_build_id(&search) || in.failed)
		return;
	if (!name[0] || strchr(name, '/') || equals(name, ".") || equals(name, ".."))
		lookup_warn(lookup, "its debug link is ignored: it is not a bare file name");
	else if (!try_path(&search, "", module->path, "", name) &&
		 !try_path(&search, "", module->path, ".debug/", name))
		try_path(&search, DEBUG_ROOT, module->path, "", name);
}

void debug_file_find_alt(const struct module *module, struct elf_file *owner, const char *owner_path,
			 struct lookup *lookup, struct debug_file *ret)
{
	struct search search = { module, lookup, .found = ret };
	uint8_t bytes[LINK_SIZE_MAX];
	struct reader in = read_link(owner, ".gnu_debugaltlink", bytes);
	const char *path = reader_string(&in);

	build_id_to_text(search.id, in.at, reader_left(&in));
	if (in.failed) {
		in = read_link(owner, ".debug_sup", bytes);
		path = read_supplement(&in, search.id);
	}
	if (!in.failed && !try_build_id(&search) &&
	    !try_path(&search, "", path[0] == '/' ? "" : owner_path, "", path))
		lookup_warn(lookup, "its dwz file %s is missing; so are some inlined functions",
			    basename(path));
}

void debug_file_close(struct debug_file *debug)
{
	if (debug->file)
		close(debug->file->fd);
	elf_file_free(take_pointer(debug->file));
}
