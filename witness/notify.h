/* Tells systemd how a daemon is doing. Without NOTIFY_SOCKET it does nothing. */
#pragma once

/* Sends one assignment, such as "READY=1" or "STATUS=...". Any thread may call it. */
void notify_service_manager(const char *format, ...) __attribute__((format(printf, 1, 2)));
