/*
 * Bounded access to an untrusted 64-bit ELF file. Mapped pages count as RSS and fault in by up to 2 MB, so
 * most reads copy instead: scattered ones through a small cache, and long tables as a stream.
 */
#pragma once

#include <elf.h>

#include "common/error.h"
#include "common/reader.h"

#define BUILD_ID_MAX 64
#define BUILD_ID_TEXT_SIZE (2 * BUILD_ID_MAX + 1)
#define ELF_PEEK_MIN 64

struct elf_file {
	int fd; /* borrowed; -1 for an image in memory */
	const uint8_t *image;
	size_t size;
	uint16_t machine;
	Elf64_Phdr *segments;
	Elf64_Shdr *sections;
	size_t segment_count, section_count;
	bool has_damaged_sections; /* then it is read as if it had none */
	char *section_names;
	size_t section_names_size;
	char build_id[BUILD_ID_TEXT_SIZE];
	bool has_go_note;
	struct cached_block *cache;
};

/* Both return -ENOEXEC for what is not a sound ELF file, with the reason alone in `error`. */
int elf_file_open(int fd, struct elf_file **ret, struct error *error);
int elf_file_open_memory(const void *image, size_t size, struct elf_file **ret, struct error *error);
void elf_file_free(struct elf_file *file);
DEFINE_RELEASE(struct elf_file *, elf_file_free)

/* Lower-case hex, or "" for an id that is too long. */
void build_id_to_text(char text[BUILD_ID_TEXT_SIZE], const uint8_t *id, size_t size);

/* The section of that name if it has bytes in the file, or NULL. */
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
/* The section that sh_link names, or NULL. */
const Elf64_Shdr *elf_file_linked_section(const struct elf_file *file, const Elf64_Shdr *section);
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);

/* Where the file holds that address. When it does not, an offset at which every read fails. */
uint64_t elf_file_offset_of(const struct elf_file *file, uint64_t address);

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size);

/* At least ELF_PEEK_MIN bytes, unless the file ends first. They are valid until the next peek or string. */
struct reader elf_file_peek(struct elf_file *file, uint64_t offset);

/* Copies a string, cut to fit. Leaves "" and returns false if the file ends first. */
bool elf_file_string(struct elf_file *file, uint64_t offset, char *out, size_t size);

/* Bytes in the mapping; a failed reader if they are not all in the file. */
struct reader elf_file_view(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Gives back the mapped pages and the cache. Views stay valid. */
void elf_file_drop_pages(struct elf_file *file);

/* Symbols or relocations, in order. */
struct elf_records {
	const struct elf_file *file;
	uint64_t offset, left;
	size_t next, count;
	union elf_record {
		Elf64_Sym symbol;
		Elf64_Rela relocation;
	} batch[2048];
};

void elf_records_start(struct elf_records *records, const struct elf_file *file, const Elf64_Shdr *section);
bool elf_records_refill(struct elf_records *records);

/* NULL at the end, where `left` is not zero if the table was cut short. */
static inline const union elf_record *elf_records_next(struct elf_records *records)
{
	return records->next < records->count || elf_records_refill(records)
		       ? &records->batch[records->next++]
		       : NULL;
}
