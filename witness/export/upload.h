/* Sends a folder that the folder exporter wrote. What a server has stored is noted there, and not sent twice.
 */
#pragma once

#include "witness/export/dialect.h"

struct folder_upload {
	const char *path;
	struct remote *remote;
	enum dialect_id dialect;
	const char *receiver; /* all that tells this server and tenant from others; it is only hashed */
	size_t sent, sent_before, failed;
};

/* A profile that is damaged or refused is logged and counted, and the rest go on. */
int folder_upload_run(struct folder_upload *upload, struct error *error);
