#include "ptop/monitor/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "ptop/monitor/privilege.h"

/* The time and size tell a file from one that was written over it. They are 0 for one that is missing. */
struct file_identity {
	uint64_t device, inode, modified_ns, size;
};

struct inode_search {
	int thread_fd, found_fd;
	uint64_t inode;
};

void files_free(struct files *files)
{
	vec_for_each(view, &files->views)
		view_close(view);
	vec_free(&files->views);
	intern_free(&files->identities);
	vec_for_each(file, &files->all)
		close_fd(&file->fd);
	vec_free(&files->all);
}

int files_add_view(struct files *files, int thread_fd)
{
	auto_release(view_close) struct view view = { .root_fd = -1 };
	int result = view_open(thread_fd, &view);

	if (result < 0)
		return result;
	for (size_t i = 0; i < files->views.count; i++)
		if (view_equals(&files->views.items[i], &view))
			return i;
	if (vec_push(&files->views, view) < 0)
		return -ENOMEM;
	take_fd(&view.root_fd);
	return files->views.count - 1;
}

/* Overlay file systems and btrfs show stat() another device, and other high bits, than they show in a
 * mapping. */
static bool has_inode(const struct stat *st, uint64_t inode)
{
	return (uint32_t)st->st_ino == (uint32_t)inode;
}

static int open_map_file(int thread_fd, const struct process_mapping *mapping)
{
	with_capabilities(CAPS_TO_OPEN_MAPPED);
	char name[64];
	struct stat st;

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);

	auto_close int path_fd = openat(thread_fd, name, O_PATH | O_CLOEXEC);

	/* Another file may be mapped there by now. */
	if (path_fd < 0 || fstat(path_fd, &st) < 0 || !has_inode(&st, mapping->inode))
		return -ENOENT;
	return reopen_elf(path_fd);
}

static int open_if_same_inode(void *context, const struct process_mapping *mapping)
{
	struct inode_search *search = context;

	if (mapping->inode == search->inode)
		search->found_fd = open_map_file(search->thread_fd, mapping);
	return search->found_fd != -ENOENT;
}

/* A new file can take a deleted one's path and inode number, but it is then younger than the event. */
static int open_by_path(const struct view *view, const struct process_mapping *mapping)
{
	auto_close int fd = view_open_elf(view, mapping->path);
	struct stat st;

	if (fd < 0)
		return fd;
	if (fstat(fd, &st) < 0 || !has_inode(&st, mapping->inode) ||
	    st.st_ctim.tv_sec * NS_PER_SEC + st.st_ctim.tv_nsec > mapping->seen_unix_ns)
		return -ENOENT;
	return take_fd(&fd);
}

static int open_mapped(struct files *files, const struct mapping_owner *owner,
		       const struct process_mapping *mapping)
{
	without_capabilities(view_withheld_capabilities(&files->views.items[owner->view]));
	struct inode_search search = { owner->thread_fd, -ENOENT, mapping->inode };

	if (owner->thread_fd >= 0)
		search.found_fd = open_map_file(owner->thread_fd, mapping);
	/* The loader may have split the mapping since, which renames it. */
	if (owner->thread_fd >= 0 && search.found_fd == -ENOENT)
		process_each_code_mapping(owner->thread_fd, open_if_same_inode, &search);
	/* A short process or an unloaded library has no mapping left to open. */
	if (search.found_fd == -ENOENT)
		return open_by_path(&files->views.items[owner->view], mapping);
	return search.found_fd;
}

int files_identify(struct files *files, const struct mapping_owner *owner,
		   const struct process_mapping *mapping, uint32_t *ret_file, struct error *error)
{
	auto_close int fd = mapping->inode ? open_mapped(files, owner, mapping) : -ENOEXEC;
	struct file_identity identity = { mapping->device, mapping->inode };
	struct stat st;

	if (fd == -ENOEXEC) {
		/* A 32-bit process has another vDSO than ours. */
		bool is_vdso =
			!mapping->inode && equals(mapping->path, "[vdso]") && mapping->start > UINT32_MAX;

		*ret_file = is_vdso ? FILE_VDSO : FILE_ANONYMOUS;
		return 0;
	}
	if (fd >= 0 && fstat(fd, &st) == 0) {
		identity.modified_ns = st.st_mtim.tv_sec * NS_PER_SEC + st.st_mtim.tv_nsec;
		identity.size = st.st_size;
	}

	int file = intern_add(&files->identities, &identity, sizeof(identity));
	bool is_new = file == (int)files->all.count;
	struct file_path message = { .file = file };
	struct mapped_file kept = { MAX(fd, -1), owner->view, mapping->file_offset,
				    mapping->file_offset + mapping->end - mapping->start };

	if (file < 0 || (is_new && vec_push(&files->all, kept) < 0))
		return error_set(error, -ENOMEM, "out of memory");
	*ret_file = file;
	if (!is_new)
		return 0;
	snprintf(message.path, sizeof(message.path), "%s", mapping->path);
	process_strip_deleted(message.path);
	return child_send(files->worker, kept.fd < 0 ? CHANNEL_MISSING_FILE : CHANNEL_FILE, &message,
			  take_fd(&fd), error);
}

int files_answer(struct files *files, const struct file_path *request, struct error *error)
{
	if (request->file >= files->all.count)
		return error_set(error, -EPROTO, "ptop's worker asked about a file that it was never given");

	auto_close int fd =
		view_open_elf(&files->views.items[files->all.items[request->file].view], request->path);

	return child_send(files->worker, fd < 0 ? CHANNEL_NO_SIDE_FILE : CHANNEL_SIDE_FILE, NULL, fd, error);
}
