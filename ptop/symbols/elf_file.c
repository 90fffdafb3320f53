#include "ptop/symbols/elf_file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define BLOCK_SIZE 1024
#define BLOCK_COUNT 256
#define SEGMENTS_MAX 1024
#define SECTION_NAMES_MAX (4 * MIB)
#define NOTES_MAX (4 * KIB)
#define NOWHERE (UINT64_C(1) << 62)

/* Blocks overlap, so that no short read spans two. */
struct cached_block {
	uint64_t offset;
	size_t size;
	uint8_t bytes[BLOCK_SIZE + ELF_PEEK_MIN];
};

static bool holds(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size)
{
	if (!holds(file, offset, size))
		return false;
	if (file->fd >= 0)
		return TEMP_FAILURE_RETRY(pread(file->fd, out, size, offset)) == (ssize_t)size;
	if (file->image)
		memcpy(out, file->image + offset, size);
	return file->image;
}

struct reader elf_file_view(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return holds(file, offset, size) ? reader_over(file->image + offset, size)
					 : (struct reader){ .failed = true };
}

struct reader elf_file_peek(struct elf_file *file, uint64_t offset)
{
	if (!file->cache)
		file->cache = calloc(BLOCK_COUNT, sizeof(*file->cache));
	if (!file->cache || offset >= file->size)
		return (struct reader){ .failed = true };

	struct cached_block *block = &file->cache[offset / BLOCK_SIZE % BLOCK_COUNT];
	size_t skipped = offset % BLOCK_SIZE;

	if (!block->size || block->offset != offset - skipped) {
		block->offset = offset - skipped;
		block->size = MIN(sizeof(block->bytes), file->size - block->offset);
		if (!elf_file_read(file, block->offset, block->bytes, block->size)) {
			block->size = 0;
			return (struct reader){ .failed = true };
		}
	}
	return reader_over(block->bytes + skipped, block->size - skipped);
}

bool elf_file_string(struct elf_file *file, uint64_t offset, char *out, size_t size)
{
	for (size_t length = 0; length < size - 1;) {
		struct reader in = elf_file_peek(file, offset + length);
		size_t step = MIN(reader_left(&in), size - 1 - length);

		if (in.failed) {
			out[0] = '\0';
			return false;
		}
		if (memccpy(out + length, in.at, '\0', step))
			return true;
		length += step;
	}
	out[size - 1] = '\0';
	return true;
}

void elf_file_drop_pages(struct elf_file *file)
{
	if (file->fd >= 0)
		madvise((void *)file->image, file->size, MADV_DONTNEED);
	free(take_pointer(file->cache));
}

void elf_records_start(struct elf_records *records, const struct elf_file *file, const Elf64_Shdr *section)
{
	records->file = file;
	records->offset = section ? section->sh_offset : 0;
	records->left = section ? section->sh_size / sizeof(union elf_record) : 0;
	records->next = records->count = 0;
}

bool elf_records_refill(struct elf_records *records)
{
	size_t count = MIN(records->left, ARRAY_SIZE(records->batch)),
	       size = count * sizeof(union elf_record);

	if (!count || !elf_file_read(records->file, records->offset, records->batch, size))
		return false;
	records->offset += size;
	records->left -= count;
	records->next = 0;
	records->count = count;
	return true;
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
	for (size_t i = 0; i < file->section_count; i++) {
		const Elf64_Shdr *section = &file->sections[i];

		if (section->sh_type != SHT_NOBITS && section->sh_size &&
		    section->sh_name < file->section_names_size &&
		    equals(file->section_names + section->sh_name, name))
			return section;
	}
	return NULL;
}

const Elf64_Shdr *elf_file_linked_section(const struct elf_file *file, const Elf64_Shdr *section)
{
	return section && section->sh_link && section->sh_link < file->section_count
		       ? &file->sections[section->sh_link]
		       : NULL;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	return NULL;
}

uint64_t elf_file_offset_of(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return address - segment->p_vaddr + segment->p_offset;
	}
	return NOWHERE;
}

void build_id_to_text(char text[BUILD_ID_TEXT_SIZE], const uint8_t *id, size_t size)
{
	text[0] = '\0';
	for (size_t i = 0; i < size && size <= BUILD_ID_MAX; i++)
		snprintf(text + 2 * i, 3, "%02x", id[i]);
}

static void search_notes(struct elf_file *file, uint64_t offset, uint64_t size)
{
	uint8_t notes[NOTES_MAX];
	struct reader in = reader_over(notes, MIN(size, sizeof(notes)));

	if (!elf_file_read(file, offset, notes, reader_left(&in)))
		return;
	while (reader_left(&in)) {
		size_t name_size = reader_u32(&in), id_size = reader_u32(&in), type = reader_u32(&in);
		const uint8_t *name = reader_take(&in, roundup(name_size, 4)),
			      *id = reader_take(&in, id_size);

		if (!in.failed && name_size == 4) {
			if (type == NT_GNU_BUILD_ID && memcmp(name, "GNU", 4) == 0)
				build_id_to_text(file->build_id, id, id_size);
			file->has_go_note |= memcmp(name, "Go\0", 4) == 0;
		}
		reader_take(&in, -id_size % 4);
	}
}

/* Debug files have no sound segments, and some programs have no sections. */
static void read_notes(struct elf_file *file)
{
	for (size_t i = 0; i < file->section_count; i++)
		if (file->sections[i].sh_type == SHT_NOTE)
			search_notes(file, file->sections[i].sh_offset, file->sections[i].sh_size);
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == PT_NOTE)
			search_notes(file, file->segments[i].p_offset, file->segments[i].p_filesz);
}

/* A copy with a NUL after it, or NULL. */
static void *copy_out(const struct elf_file *file, uint64_t offset, size_t size)
{
	auto_free char *copy = holds(file, offset, size) ? calloc(1, size + 1) : NULL;

	return copy && elf_file_read(file, offset, copy, size) ? take_pointer(copy) : NULL;
}

static bool read_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
	if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum)
		return false;
	file->sections = copy_out(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
	if (!file->sections)
		return false;

	const Elf64_Shdr *names = &file->sections[header->e_shstrndx];

	file->section_names_size = MIN(names->sh_size, SECTION_NAMES_MAX);
	file->section_names = copy_out(file, names->sh_offset, file->section_names_size);
	if (!file->section_names)
		return false;
	file->section_count = header->e_shnum;
	return true;
}

static int open_file(int fd, const void *image, size_t size, struct elf_file **ret, struct error *error)
{
	auto_release(elf_file_freep) struct elf_file *file = malloc(sizeof(*file));
	Elf64_Ehdr header;

	if (!file)
		return error_set(error, -ENOMEM, "out of memory");
	*file = (struct elf_file){ .fd = fd, .image = image, .size = size };
	if (!elf_file_read(file, 0, &header, sizeof(header)) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return error_set(error, -ENOEXEC, "not an ELF file");
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(error, -ENOEXEC, "not a 64-bit little-endian ELF file");
	if (header.e_phnum) {
		if (header.e_phentsize == sizeof(Elf64_Phdr) && header.e_phnum <= SEGMENTS_MAX)
			file->segments = copy_out(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
		if (!file->segments)
			return error_set(error, -ENOEXEC, "its program headers are damaged");
	}
	file->machine = header.e_machine;
	file->segment_count = header.e_phnum;
	file->has_damaged_sections = header.e_shnum && !read_sections(file, &header);
	read_notes(file);
	if (fd >= 0) {
		image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
		if (image == MAP_FAILED)
			return error_set(error, -errno, "cannot map it: %m");
		file->image = image;
	}
	*ret = take_pointer(file);
	return 0;
}

int elf_file_open(int fd, struct elf_file **ret, struct error *error)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return error_set(error, -errno, "cannot read it: %m");
	return open_file(fd, NULL, st.st_size, ret, error);
}

int elf_file_open_memory(const void *image, size_t size, struct elf_file **ret, struct error *error)
{
	return open_file(-1, image, size, ret, error);
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	if (file->fd >= 0 && file->image)
		munmap((void *)file->image, file->size);
	free(file->segments);
	free(file->sections);
	free(file->section_names);
	free(file->cache);
	free(file);
}
