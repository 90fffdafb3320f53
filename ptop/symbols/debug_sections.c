#include "ptop/symbols/debug_sections.h"

#include <stdio.h>

#include "ptop/symbols/unpack.h"

#define STRING_SIZE_MAX (64 * KIB)
#define FAULT_SIZE_MIN (64 * KIB)
#define FAULT_SIZE_MAX (2 * MIB)
#define TOUCHED_MAX (4 * MIB)
#define UNITS_MAX (4 * MIB)

static const char *const suffixes[DEBUG_SECTION_COUNT] = {
	[DEBUG_INFO] = "info",
	[DEBUG_ABBREV] = "abbrev",
	[DEBUG_ARANGES] = "aranges",
	[DEBUG_LINE] = "line",
	[DEBUG_STR] = "str",
	[DEBUG_LINE_STR] = "line_str",
	[DEBUG_STR_OFFSETS] = "str_offsets",
	[DEBUG_ADDR] = "addr",
	[DEBUG_RANGES] = "ranges",
	[DEBUG_RNGLISTS] = "rnglists",
};

static const Elf64_Shdr *find_section(const struct elf_file *file, const char *prefix,
				      enum debug_section section)
{
	char name[32];

	snprintf(name, sizeof(name), "%s%s", prefix, suffixes[section]);
	return elf_file_section(file, name);
}

bool debug_sections_exist(const struct elf_file *file)
{
	return find_section(file, ".debug_", DEBUG_INFO) || find_section(file, ".zdebug_", DEBUG_INFO);
}

void debug_sections_free(struct debug_sections *sections)
{
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
		vec_free(&sections->unpacked[i]);
	vec_free(&sections->unit_ends);
}

void debug_sections_warn_damaged(struct debug_sections *sections)
{
	lookup_warn(sections->lookup, "its DWARF is damaged; some lines and inlined functions are missing");
}

static struct reader load(struct debug_sections *sections, enum debug_section section)
{
	const Elf64_Shdr *plain = find_section(sections->file, ".debug_", section);
	const Elf64_Shdr *header = plain ?: find_section(sections->file, ".zdebug_", section);
	struct buffer *unpacked = &sections->unpacked[section];

	if (!header)
		return (struct reader){ .failed = true };

	struct reader stored = elf_file_view(sections->file, header->sh_offset, header->sh_size);

	if (plain && !(plain->sh_flags & SHF_COMPRESSED) && !stored.failed)
		return stored;

	int status = unpack_section(stored, sections->unpack_limit - sections->unpacked_size, unpacked);

	elf_file_drop_pages(sections->file);
	sections->unpacked_size += unpacked->count;
	if (status == -EFBIG)
		lookup_warn(sections->lookup,
			    "its DWARF unpacks to over %zu MiB; lines and inlined functions are missing",
			    sections->unpack_limit / MIB);
	else if (status == -ENOMEM)
		lookup_warn(sections->lookup,
			    "its DWARF does not fit in memory; lines and inlined functions are missing");
	else if (status < 0)
		debug_sections_warn_damaged(sections);
	return status < 0 ? (struct reader){ .failed = true } : reader_over(unpacked->items, unpacked->count);
}

struct reader debug_sections_at(struct debug_sections *sections, enum debug_section section, uint64_t offset)
{
	if (!sections->is_loaded[section])
		sections->bytes[section] = load(sections, section);
	sections->is_loaded[section] = true;
	return reader_from(sections->bytes[section], offset);
}

const char *debug_sections_string(struct debug_sections *sections, enum debug_section section,
				  uint64_t offset)
{
	struct reader in = debug_sections_at(sections, section, offset);

	in = reader_split(&in, MIN(reader_left(&in), STRING_SIZE_MAX));

	size_t size = reader_left(&in);
	const char *text = reader_string(&in);

	lookup_spend(sections->lookup, (size - reader_left(&in)) / 16);
	if (in.failed)
		debug_sections_warn_damaged(sections);
	return text;
}

void debug_sections_touch(struct debug_sections *sections, size_t size)
{
	if (sections->unpacked[DEBUG_INFO].count)
		return;
	sections->touched_size += MAX(size, FAULT_SIZE_MIN);
	if (sections->touched_size > TOUCHED_MAX) {
		sections->touched_size = 0;
		elf_file_drop_pages(sections->file);
	}
}

void debug_sections_touch_start(struct debug_sections *sections, size_t size)
{
	debug_sections_touch(sections, MIN(size, FAULT_SIZE_MAX));
}

/* Units can be found only by going from each to the next. */
static bool list_units_past(struct debug_sections *sections, uint64_t offset)
{
	size_t count = sections->unit_ends.count;
	uint64_t end = count ? sections->unit_ends.items[count - 1] : 0;

	while (end <= offset) {
		struct reader in = debug_sections_at(sections, DEBUG_INFO, end);
		size_t left = reader_left(&in);
		uint8_t offset_size;

		if (!left)
			return false;
		reader_record(&in, &offset_size);
		end += left - reader_left(&in);
		if (in.failed || sections->unit_ends.count == UNITS_MAX ||
		    vec_push(&sections->unit_ends, end) < 0) {
			debug_sections_warn_damaged(sections);
			return false;
		}
		debug_sections_touch_start(sections, left - reader_left(&in));
	}
	return true;
}

bool debug_sections_find_unit(struct debug_sections *sections, uint64_t offset, uint64_t *ret_start,
			      uint64_t *ret_end)
{
	size_t low = 0;

	if (!list_units_past(sections, offset))
		return false;
	for (size_t left = sections->unit_ends.count; left > 1; left -= left / 2)
		if (sections->unit_ends.items[low + left / 2 - 1] <= offset)
			low += left / 2;
	*ret_start = low ? sections->unit_ends.items[low - 1] : 0;
	*ret_end = sections->unit_ends.items[low];
	return true;
}
