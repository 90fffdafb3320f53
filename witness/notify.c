#include "witness/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base.h"
#include "common/error.h"

void notify_service_manager(const char *format, ...)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	char raw[ERROR_TEXT_MAX];
	struct error line;
	va_list arguments;

	if ((*path != '/' && *path != '@') || length > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, length);
	if (*path == '@')
		address.sun_path[0] = '\0';
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	/* A newline would start another assignment. */
	error_format(&line, "%s", raw);

	auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	sendto(fd, line.text, strlen(line.text), MSG_NOSIGNAL | MSG_DONTWAIT, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + length);
}
