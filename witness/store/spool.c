/* An entry is the file NUMBER-LABEL, which holds its bytes and then their checksum. */
#include "witness/store/spool.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "common/text.h"
#include "witness/store/folder.h"
#include "witness/thread.h"

#define SPOOL_FORMAT 1
#define FORMAT_NAME "format"
#define NUMBER_DIGITS 16
#define NAME_SIZE (NUMBER_DIGITS + 1 + SPOOL_LABEL_SIZE)

DEFINE_RELEASE(DIR *, closedir)

struct item {
	uint64_t number;
	size_t size; /* without the checksum */
	char name[NAME_SIZE];
};

struct spool {
	struct spool_settings settings;
	struct folder folder;
	int ready_fd;

	pthread_mutex_t mutex;
	vec_of(struct item) items; /* oldest first */
	size_t bytes;
	uint64_t last_number;
};

static const char *label_of(const struct item *item)
{
	return item->name + NUMBER_DIGITS + 1;
}

static uint32_t checksum(const void *bytes, size_t size)
{
	return htole32(libdeflate_crc32(0, bytes, size));
}

static int settle_format(struct spool *spool, struct error *error)
{
	auto_buffer struct buffer text = {};
	int result = buffer_read_file(&text, spool->folder.fd, FORMAT_NAME, KIB);
	char own[16];
	int64_t format;

	if (result == -ENOENT)
		return folder_write(&spool->folder, FORMAT_NAME,
				    &(struct iovec){ own, snprintf(own, sizeof(own), "%d", SPOOL_FORMAT) }, 1,
				    error);
	if (result < 0 || text_to_integer(strtok_r((char *)text.items, "\r\n", &(char *){ NULL }) ?: "", 1,
					  INT32_MAX, &format) < 0)
		return error_set(error, -EBADMSG, "%s/" FORMAT_NAME " does not give the format of a spool",
				 spool->folder.path);
	if (format > SPOOL_FORMAT)
		return error_set(error, -EPROTONOSUPPORT,
				 "%s has format %" PRId64
				 ", and this witness reads up to format %d; use a newer witness",
				 spool->folder.path, format, SPOOL_FORMAT);
	return 0;
}

/* There must be room for it. */
static void remember(struct spool *spool, const struct item *item)
{
	spool->items.items[spool->items.count++] = *item;
	spool->bytes += item->size;
	spool->last_number = MAX(spool->last_number, item->number);
	eventfd_write(spool->ready_fd, 1);
}

static void forget(struct spool *spool, struct item *item)
{
	unlinkat(spool->folder.fd, item->name, 0);
	spool->bytes -= item->size;
	spool->items.count--;
	memmove(item, item + 1, (spool->items.items + spool->items.count - item) * sizeof(*item));
	if (spool->items.count == 0)
		eventfd_read(spool->ready_fd, &(eventfd_t){ 0 });
}

static void drop(struct spool *spool, struct item *item, const char *why)
{
	if (spool->settings.on_drop)
		spool->settings.on_drop(spool->settings.context, label_of(item), why);
	forget(spool, item);
}

static int compare_items(const void *a, const void *b)
{
	return compare_numbers(((const struct item *)a)->number, ((const struct item *)b)->number);
}

static int list_items(struct spool *spool, struct error *error)
{
	auto_release(closedirp) DIR *listing = opendir(spool->folder.path);

	if (!listing)
		return error_set(error, -errno, "cannot list %s: %m", spool->folder.path);
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const char *name = entry->d_name;
		struct stat st;

		if (strspn(name, "0123456789abcdef") != NUMBER_DIGITS || name[NUMBER_DIGITS] != '-' ||
		    strlen(name) >= NAME_SIZE || fstatat(spool->folder.fd, name, &st, 0) < 0)
			continue;

		struct item item = { strtoull(name, NULL, 16),
				     MAX((size_t)st.st_size, sizeof(uint32_t)) - sizeof(uint32_t) };

		memcpy(item.name, name, strlen(name));
		if (vec_reserve(&spool->items, 1) < 0)
			return error_set(error, -ENOMEM, "out of memory");
		remember(spool, &item);
	}
	vec_sort(&spool->items, compare_items);
	return 0;
}

int spool_open(const char *directory, const struct spool_settings *settings, struct spool **ret,
	       struct error *error)
{
	auto_release(spool_closep) struct spool *spool = malloc(sizeof(*spool));

	if (!spool)
		return error_set(error, -ENOMEM, "out of memory");
	*spool = (struct spool){ *settings, FOLDER_UNSET, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				 PTHREAD_MUTEX_INITIALIZER };
	if (spool->ready_fd < 0)
		return error_set(error, -errno, "cannot open %s: %m", directory);

	int result = folder_open(&spool->folder, directory, error) ?: settle_format(spool, error) ?: list_items(spool, error);

	if (result == 0)
		*ret = take_pointer(spool);
	return result;
}

void spool_close(struct spool *spool)
{
	if (!spool)
		return;
	folder_close(&spool->folder);
	close_fd(&spool->ready_fd);
	vec_free(&spool->items);
	free(spool);
}

/* The new entry is written first, so that a failure costs no old one. */
static int add(struct spool *spool, const char *label, const void *bytes, size_t size, struct error *error)
{
	uint32_t sum = checksum(bytes, size);
	const struct iovec parts[] = { { (void *)bytes, size }, { &sum, sizeof(sum) } };
	struct item item = { spool->last_number + 1, size };

	snprintf(item.name, sizeof(item.name), "%0*" PRIx64 "-%s", NUMBER_DIGITS, item.number, label);
	if (vec_reserve(&spool->items, 1) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	int result = folder_write(&spool->folder, item.name, parts, ARRAY_SIZE(parts), error);

	if (result < 0)
		return result;
	remember(spool, &item);
	while (spool->items.count > spool->settings.entries_max || spool->bytes > spool->settings.bytes_max)
		drop(spool, spool->items.items, "the spool is full");
	return 0;
}

int spool_add(struct spool *spool, const char *label, const void *bytes, size_t size, struct error *error)
{
	if (strchr(label, '/') || strlen(label) >= SPOOL_LABEL_SIZE)
		return error_set(error, -EINVAL, "'%s' cannot label an entry of a spool", label);
	if (size > spool->settings.bytes_max)
		return error_set(error, -EFBIG, "%zu bytes are more than the spool's limit of %zu", size,
				 spool->settings.bytes_max);
	with_lock(&spool->mutex);

	return add(spool, label, bytes, size, error);
}

/* Returns -EBADMSG when it can never be read. */
static int read_item(const struct spool *spool, const struct item *item, struct spool_entry *ret)
{
	auto_buffer struct buffer file = {};
	uint32_t sum;
	int result = buffer_read_file(&file, spool->folder.fd, item->name, item->size + sizeof(sum));

	if (result < 0)
		return result == -ENOENT || result == -EFBIG || result == -EIO ? -EBADMSG : result;
	if (file.count != item->size + sizeof(sum))
		return -EBADMSG;
	memcpy(&sum, file.items + item->size, sizeof(sum));
	if (sum != checksum(file.items, item->size))
		return -EBADMSG;
	file.items[item->size] = '\0';
	ret->number = item->number;
	ret->bytes = (struct buffer){ take_pointer(file.items), item->size, file.capacity };
	snprintf(ret->label, sizeof(ret->label), "%s", label_of(item));
	return 1;
}

int spool_peek(struct spool *spool, uint64_t after, struct spool_entry *entry, struct error *error)
{
	int result = 0;

	with_lock(&spool->mutex);

	for (size_t i = 0; result == 0 && i < spool->items.count;) {
		struct item *item = &spool->items.items[i];

		if (item->number <= after) {
			i++;
		} else if ((result = read_item(spool, item, entry)) == -EBADMSG) {
			drop(spool, item, "its file in the spool is damaged");
			result = 0;
		}
	}
	return result < 0
		       ? error_set(error, result, "cannot read %s: %s", spool->folder.path, strerror(-result))
		       : result;
}

void spool_entry_release(struct spool_entry *entry)
{
	vec_free(&entry->bytes);
}

void spool_remove(struct spool *spool, uint64_t number)
{
	with_lock(&spool->mutex);

	vec_for_each(item, &spool->items) {
		if (item->number == number) {
			forget(spool, item);
			break;
		}
	}
}

int spool_fd(const struct spool *spool)
{
	return spool->ready_fd;
}

size_t spool_count(struct spool *spool)
{
	with_lock(&spool->mutex);

	return spool->items.count;
}

void spool_list(struct spool *spool, void (*visit)(void *context, const char *label), void *context)
{
	with_lock(&spool->mutex);

	vec_for_each(item, &spool->items)
		visit(context, label_of(item));
}
