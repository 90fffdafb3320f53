#include <libgen.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/vec.h"
#include "ptop/symbols/elf_file.h"
#include "ptop/symbols/gopclntab.h"
#include "ptop/symbols/symbolizer.h"
#include "tests/unit/unit.h"

#define ADDRESS_COUNT 96
#define CUT_COUNT 200

/* A real program, built by mk/symbols.mk, and addresses across its code. */
struct specimen {
	struct buffer image;
	struct elf_file *file;
	uint64_t addresses[ADDRESS_COUNT];
};

struct outcome {
	int status;
	size_t answer_count, line_count;
	struct error message;
};

static const char *const specimen_names[] = { "gcc", "clang", "packed", "go" };

static void specimen_free(struct specimen *specimen)
{
	elf_file_free(specimen->file);
	vec_free(&specimen->image);
}

static struct specimen specimen_load(const char *name)
{
	auto_free char *self = realpath("/proc/self/exe", NULL);
	struct specimen specimen = {};
	struct buffer bytes = {};
	struct error error;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/../specimens/%s", dirname(self), name);
	ck_assert_int_eq(buffer_read_file(&bytes, -1, path, 16 * MIB), 0);
	/* With no room to spare, ASan sees any read past the end. */
	specimen.image = (struct buffer){ realloc(bytes.items, bytes.count), bytes.count };
	ck_assert_int_eq(elf_file_open_memory(specimen.image.items, bytes.count, &specimen.file, &error), 0);

	const Elf64_Shdr *text = elf_file_section(specimen.file, ".text");
	const Elf64_Shdr *plt = elf_file_section(specimen.file, ".plt") ?: text;
	uint64_t low = MIN(text->sh_addr, plt->sh_addr);
	uint64_t high = MAX(text->sh_addr + text->sh_size, plt->sh_addr + plt->sh_size);

	for (size_t i = 0; i < ADDRESS_COUNT; i++)
		specimen.addresses[i] = low + (high - low) * i / ADDRESS_COUNT;
	return specimen;
}

static int check_frames(void *context, size_t index, const struct source_frame *frames, size_t count)
{
	struct outcome *outcome = context;

	for (size_t i = 0; i < count; i++)
		if (!frames[i].name[0] || !frames[i].system_name || !frames[i].file)
			return -EINVAL;
	outcome->line_count += frames[0].line != 0;
	return count && index == outcome->answer_count++ ? 0 : -EINVAL;
}

static struct outcome symbolize_image(const struct specimen *specimen, const void *image, size_t size)
{
	auto_release(module_freep) struct module *module = NULL;
	struct outcome outcome = {};
	struct go_frame frame;

	outcome.status = module_open_memory(image, size, "specimen", &module, &outcome.message);
	if (outcome.status < 0) {
		ck_assert_int_eq(outcome.status, -ENOEXEC);
		return outcome;
	}
	if (module_gopclntab(module))
		for (size_t i = 0; i < ADDRESS_COUNT; i++)
			gopclntab_frame(module_gopclntab(module), specimen->addresses[i], &frame);
	ck_assert_int_eq(symbolizer_run(module, specimen->addresses, ADDRESS_COUNT, check_frames, &outcome,
					&outcome.message),
			 0);
	ck_assert_uint_eq(outcome.answer_count, ADDRESS_COUNT);
	return outcome;
}

static size_t random_below(uint64_t *seed, size_t bound)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return (*seed >> 33) % bound;
}

/* Picks a table first, so that the small ones are hit as often as the large. */
static size_t random_offset(const struct specimen *specimen, uint64_t *seed)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)specimen->image.items;
	const Elf64_Shdr *section = &specimen->file->sections[random_below(seed, header->e_shnum)];

	if (section->sh_type == SHT_NULL)
		return random_below(seed, header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr));
	if (section->sh_type == SHT_NOBITS || !section->sh_size || section->sh_flags & SHF_EXECINSTR)
		return header->e_shoff + random_below(seed, header->e_shnum * sizeof(Elf64_Shdr));
	return section->sh_offset +
	       random_below(seed, random_below(seed, 4) ? section->sh_size : MIN(section->sh_size, 64));
}

static void damage(const struct specimen *specimen, uint8_t *image, uint64_t *seed)
{
	static const uint8_t extremes[] = { 0x00, 0x01, 0x7f, 0x80, 0xff };

	for (size_t places = 1 + random_below(seed, 12); places; places--) {
		size_t at = random_offset(specimen, seed),
		       size = 1 << random_below(seed, random_below(seed, 9) + 1);
		bool is_extreme = random_below(seed, 2);
		uint8_t extreme = extremes[random_below(seed, ARRAY_SIZE(extremes))];

		for (size_t i = at; i < MIN(at + size, specimen->image.count); i++)
			image[i] = is_extreme ? extreme : random_below(seed, 256);
	}
}

/* SYMBOLIZER_ROUNDS makes it a longer search. */
START_TEST(damaged_files_cost_only_detail)
{
	size_t rounds = strtoul(getenv("SYMBOLIZER_ROUNDS") ?: "400", NULL, 10);

	for (size_t i = 0; i < ARRAY_SIZE(specimen_names); i++) {
		auto_release(specimen_free) struct specimen specimen = specimen_load(specimen_names[i]);
		size_t size = specimen.image.count, warning_count = 0;
		auto_free uint8_t *image = malloc(size);
		struct outcome sound = symbolize_image(&specimen, specimen.image.items, size);

		ck_assert_str_eq(sound.message.text, "");
		ck_assert_uint_gt(sound.line_count, ADDRESS_COUNT / 2);
		for (uint64_t round = 0; round < rounds; round++) {
			uint64_t seed = round;

			memcpy(image, specimen.image.items, size);
			damage(&specimen, image, &seed);
			warning_count += symbolize_image(&specimen, image, size).message.text[0] != '\0';
		}
		ck_assert_uint_gt(warning_count, rounds / 50);
	}
}
END_TEST

START_TEST(a_cut_file_is_refused_or_warned_about)
{
	for (size_t i = 0; i < ARRAY_SIZE(specimen_names); i++) {
		auto_release(specimen_free) struct specimen specimen = specimen_load(specimen_names[i]);

		for (size_t cut = 1; cut < CUT_COUNT; cut++) {
			size_t size = cut < CUT_COUNT / 2
					      ? cut * 9
					      : specimen.image.count * (cut - CUT_COUNT / 2 + 1) / CUT_COUNT;
			auto_free void *image = memcpy(malloc(size), specimen.image.items, size);
			struct outcome outcome = symbolize_image(&specimen, image, size);

			assert_contains(outcome.message.text, "specimen: ");
		}
	}
}
END_TEST

START_TEST(only_a_64_bit_elf_file_is_opened)
{
	auto_release(specimen_free) struct specimen specimen = specimen_load("gcc");
	uint8_t *image = specimen.image.items;
	struct outcome outcome = symbolize_image(&specimen, image, specimen.image.count);

	ck_assert_int_eq(outcome.status, 0);
	image[EI_CLASS] = ELFCLASS32;
	outcome = symbolize_image(&specimen, image, specimen.image.count);
	ck_assert_str_eq(outcome.message.text, "specimen: not a 64-bit little-endian ELF file");
	image[0] = '#';
	outcome = symbolize_image(&specimen, image, specimen.image.count);
	ck_assert_str_eq(outcome.message.text, "specimen: not an ELF file");
}
END_TEST

static struct module *open_deleted(const struct specimen *specimen, int fd)
{
	struct module *module;
	struct error error;

	ck_assert_int_eq(write(fd, specimen->image.items, specimen->image.count), specimen->image.count);
	ck_assert_int_eq(module_open(fd, "/srv/secret/app (deleted)", NULL, &module, &error), 0);
	return module;
}

static int expect_module_name(void *context, size_t index, const struct source_frame *frames, size_t count)
{
	ck_assert(!context && index == 0 && count == 1);
	ck_assert_str_eq(frames[0].name, "[app]");
	return -ECANCELED;
}

START_TEST(a_module_is_known_by_its_base_name_and_a_callback_can_stop_the_run)
{
	auto_release(specimen_free) struct specimen specimen = specimen_load("clang");
	auto_close int fd = memfd_create("app", 0);
	auto_release(module_freep) struct module *module = open_deleted(&specimen, fd);
	struct error warning = {};

	ck_assert_int_eq(symbolizer_run(module, (uint64_t[]){ 1, 2 }, 2, expect_module_name, NULL, &warning),
			 -ECANCELED);
}
END_TEST

START_TEST(file_offsets_become_link_time_addresses)
{
	auto_release(specimen_free) struct specimen specimen = specimen_load("clang");
	auto_close int fd = memfd_create("app", 0);
	auto_release(module_freep) struct module *module = open_deleted(&specimen, fd);
	const Elf64_Shdr *text = elf_file_section(specimen.file, ".text");
	uint64_t address;

	ck_assert_uint_ne(text->sh_offset, text->sh_addr);
	ck_assert_int_eq(module_address_of(module, text->sh_offset, &address), 0);
	ck_assert_uint_eq(address, text->sh_addr);
	ck_assert_int_eq(module_address_of(module, specimen.image.count - 1, &address), -ERANGE);
	ck_assert_ptr_null(module_gopclntab(module));
}
END_TEST

START_TEST(go_frames_say_how_to_unwind)
{
	auto_release(specimen_free) struct specimen specimen = specimen_load("go");
	auto_close int fd = memfd_create("app", 0);
	auto_release(module_freep) struct module *module = open_deleted(&specimen, fd);
	const Elf64_Shdr *text = elf_file_section(specimen.file, ".text");
	struct gopclntab *table = module_gopclntab(module);
	struct go_frame frame, entry = { .sp_delta = 1 }, body = {}, top = {}, switcher = {};

	for (uint64_t address = text->sh_addr; address < text->sh_addr + text->sh_size; address += 4) {
		if (gopclntab_frame(table, address, &frame) < 0)
			continue;
		if (equals(frame.name, "main.main") && !entry.name[0])
			entry = frame;
		else if (equals(frame.name, "main.main") && frame.sp_delta > body.sp_delta)
			body = frame;
		else if (equals(frame.name, "runtime.goexit"))
			top = frame;
		else if (equals(frame.name, "runtime.mcall"))
			switcher = frame;
	}
	ck_assert_uint_eq(entry.sp_delta, 0);
	ck_assert(body.sp_delta && body.sp_delta % 8 == 0 && !body.is_top && !body.writes_sp);
	ck_assert(top.is_top && switcher.writes_sp && !switcher.is_top);
	ck_assert_int_eq(gopclntab_frame(table, text->sh_addr - 1, &frame), -ENOENT);
}
END_TEST

UNIT_TESTS("symbolizer", damaged_files_cost_only_detail, a_cut_file_is_refused_or_warned_about,
	   only_a_64_bit_elf_file_is_opened,
	   a_module_is_known_by_its_base_name_and_a_callback_can_stop_the_run,
	   file_offsets_become_link_time_addresses, go_frames_say_how_to_unwind)
