#include "witness/export/upload.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>

#include "common/intern.h"
#include "common/json_text.h"
#include "witness/backoff.h"
#include "witness/export/archive.h"
#include "witness/log.h"

#define ATTEMPTS_MAX 5
#define PAUSE_SEC_MAX 120
#define RECEIPTS_SIZE_MAX (256 * MIB)
#define DIGEST_SIZE crypto_generichash_BYTES_MIN

struct progress {
	struct folder_upload *upload;
	int receipts_fd; /* the digest of each body that was stored; -1 in a folder that cannot be written */
	struct intern receipts;
	bool has_sent, is_cut_off;
};

static void progress_free(struct progress *progress)
{
	close_fd(&progress->receipts_fd);
	intern_free(&progress->receipts);
}

static int open_receipts(struct progress *progress, struct error *error)
{
	const struct folder_upload *upload = progress->upload;
	auto_buffer struct buffer file = {};
	char path[PATH_MAX], hex[2 * DIGEST_SIZE + 1];
	uint8_t digest[DIGEST_SIZE];

	crypto_generichash(digest, sizeof(digest), (const uint8_t *)upload->receiver,
			   strlen(upload->receiver), NULL, 0);
	snprintf(path, sizeof(path), "%s/pushed-1-%s", upload->path,
		 sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
	progress->receipts_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (progress->receipts_fd < 0)
		log_line("cannot write in %s (%m), so a second push would send everything again",
			 upload->path);
	else if (flock(progress->receipts_fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(error, -EBUSY, "another witness is pushing %s to this server", upload->path);
	buffer_read_file(&file, AT_FDCWD, path, RECEIPTS_SIZE_MAX);
	for (size_t at = 0; at + DIGEST_SIZE <= file.count; at += DIGEST_SIZE)
		if (intern_add(&progress->receipts, file.items + at, DIGEST_SIZE) < 0)
			return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

static enum fate send_patiently(const struct folder_upload *upload, const struct buffer *body,
				struct error *error)
{
	uint32_t ceiling_ms = 0, retry_after_sec;

	for (int attempt = 1;; attempt++) {
		enum fate fate =
			dialect_send(upload->dialect, upload->remote, body, -1, &retry_after_sec, error);

		if ((fate != FATE_DELAYED && fate != FATE_STUMBLED) || attempt == ATTEMPTS_MAX ||
		    retry_after_sec > PAUSE_SEC_MAX)
			return fate;
		usleep((backoff_next_ns(&ceiling_ms) + retry_after_sec * NS_PER_SEC) / 1000);
	}
}

static int send_once(void *context, const struct buffer *body, struct error *error)
{
	struct progress *progress = context;
	uint8_t digest[DIGEST_SIZE];

	crypto_generichash(digest, sizeof(digest), body->items, body->count, NULL, 0);
	if (intern_find(&progress->receipts, digest, sizeof(digest)) >= 0)
		return 0;

	enum fate fate = send_patiently(progress->upload, body, error);

	progress->is_cut_off = fate == FATE_BARRED || fate == FATE_DELAYED;
	if (fate != FATE_STORED)
		return -EIO;
	progress->has_sent = true;
	if (progress->receipts_fd < 0 ||
	    write(progress->receipts_fd, digest, sizeof(digest)) == sizeof(digest))
		return 0;
	progress->is_cut_off = true;
	return error_set(error, -EIO, "cannot note in %s what was sent: %m", progress->upload->path);
}

static int upload_one(struct progress *progress, const char *name, struct error *error)
{
	const struct folder_upload *upload = progress->upload;
	auto_buffer struct buffer pprof = {};
	auto_json json_t *labels = NULL;

	progress->has_sent = false;
	if (archive_read(upload->path, name, &labels, &pprof, error) < 0)
		return -EIO;
	if (dialect_encode(upload->dialect, labels, pprof.items, pprof.count,
			   &(struct body_sink){ send_once, progress }, error) == 0)
		return 0;
	return progress->is_cut_off ? -EIO
				    : error_set(error, -EIO, "%s/%s: %s", upload->path, name, error->text);
}

int folder_upload_run(struct folder_upload *upload, struct error *error)
{
	auto_release(archive_names_free) struct archive_names names = {};
	auto_release(progress_free) struct progress progress = { upload, -1 };

	if (archive_list(upload->path, &names, error) < 0)
		return -EIO;
	if (!names.count)
		return error_set(error, -ENOENT, "%s holds no profiles from a folder exporter", upload->path);
	if (open_receipts(&progress, error) < 0)
		return -EIO;
	vec_for_each(name, &names) {
		if (upload_one(&progress, *name, error) == 0) {
			++*(progress.has_sent ? &upload->sent : &upload->sent_before);
		} else if (progress.is_cut_off) {
			return -EIO;
		} else {
			log_line("%s", error->text);
			upload->failed++;
		}
	}
	return 0;
}
