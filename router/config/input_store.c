#include "router/config/input_store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

/* Each function that makes a version returns one reference, or NULL if memory ran out. With a `problem`,
 * `text` is what was read, so that a report can show the place. */
static struct version *version_create(struct str text, const struct diag *problem)
{
    if (problem && problem->offset == DIAG_NO_OFFSET)
        text = STR("");
    struct version *version =
        problem && problem->kind == DIAG_OUT_OF_MEMORY ? NULL : memory_alloc(sizeof *version + text.len);
    if (!version)
        return NULL;
    version->references = 1;
    version->text = (struct str){ memcpy(version->bytes, str_bytes(text), text.len), text.len };
    if (problem) {
        version->kind = VERSION_UNREADABLE;
        version->problem = *problem;
    }
    return version;
}

static struct version *version_unreadable(const char *reason)
{
    struct diag problem;
    diag_fail(&problem, DIAG_NO_OFFSET, "%s", reason);
    return version_create(STR(""), &problem);
}

static struct version *version_read(const struct input *input)
{
    if (input->is_file && file_is_stream(input->path))
        return version_unreadable("A pipe or a device is only read at the start.");
    struct buffer bytes = { 0 };
    struct diag problem;
    bool is_text = file_read_text(input->path, input->max_bytes, &bytes, &problem);
    struct version *version = version_create(buffer_str(&bytes), is_text ? NULL : &problem);
    if (version && !is_text && file_is_missing(input->path))
        version->kind = VERSION_MISSING;
    buffer_free(&bytes);
    return version;
}

static void version_release(struct version *version)
{
    if (version && --version->references == 0)
        memory_free(version, sizeof *version + version->text.len);
}

/* Puts a reference to `version` in `*place`, and releases what was there. Either may be NULL. */
static void version_assign(struct version **place, struct version *version)
{
    if (version)
        version->references++;
    version_release(*place);
    *place = version;
}

static bool version_equal(const struct version *a, const struct version *b)
{
    return a == b || (a->kind == b->kind && str_equal(a->text, b->text) &&
                      strcmp(a->problem.message, b->problem.message) == 0);
}

static size_t size_for(const char *path)
{
    return sizeof(struct input) + strlen(path) + 1;
}

static void forget(struct input **place)
{
    struct input *input = *place;
    *place = input->next;
    version_release(input->offered);
    version_release(input->serving);
    version_release(input->taken);
    version_release(input->seen);
    memory_free(input, size_for(input->path));
}

void input_store_free(struct input_store *store)
{
    while (store->first)
        forget(&store->first);
    if (store->inotify >= 0)
        close(store->inotify);
}

static void note_event(struct input_store *store, const struct inotify_event *event)
{
    uint64_t name_hash = event->len > 0 ? hash_bytes(str_from(event->name), 0) : 0;
    bool is_lost = event->mask & IN_Q_OVERFLOW; /* and a close with it, perhaps */
    INPUTS_EACH (input, store) {
        struct file_writes *writes = &input->writes;
        if (is_lost || event->wd == writes->file.descriptor)
            writes->file.is_open = event->mask & IN_MODIFY;
        if (is_lost || (event->wd == writes->folder.descriptor && name_hash == writes->name_hash))
            writes->folder.is_open = event->mask & IN_MODIFY;
    }
}

static void watch_path(int inotify, struct input *input)
{
    const uint32_t writing = IN_MODIFY | IN_CLOSE_WRITE;
    char path[PATH_MAX];
    if (!realpath(input->path, path))
        return;
    struct file_writes now = { .file.descriptor = inotify_add_watch(inotify, path, writing) };
    char *name = strrchr(path, '/') + 1;
    now.name_hash = hash_bytes(str_from(name), 0);
    *name = '\0';
    now.folder.descriptor = inotify_add_watch(inotify, path, writing | IN_MOVE | IN_DELETE | IN_EXCL_UNLINK);
    if (now.file.descriptor == input->writes.file.descriptor)
        now.file = input->writes.file;
    if (now.folder.descriptor == input->writes.folder.descriptor && now.name_hash == input->writes.name_hash)
        now.folder = input->writes.folder;
    input->writes = now;
}

void input_store_follow_writes(struct input_store *store)
{
    if (store->inotify < 0)
        store->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    INPUTS_EACH (input, store)
        if (input->is_file)
            watch_path(store->inotify, input);
    _Alignas(struct inotify_event) char events[4096];
    for (ssize_t size; (size = read(store->inotify, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)(const void *)at;
            note_event(store, event);
            at += sizeof *event + event->len;
        }
    }
}

/* These refuse a lease, as if there were a writer, unless their server has delegated the file. */
static bool is_remote(int fd)
{
    struct statfs system;
    uint32_t type = fstatfs(fd, &system) == 0 ? (uint32_t)system.f_type : 0;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/* The kernel grants a read lease only if nobody has the file open for writing. But only the file's owner may
 * ask, so others go by the writes that they have seen. */
static bool input_has_writer(struct input_store *store, struct input *input)
{
    input_store_follow_writes(store);
    bool has_writer = input->writes.file.is_open || input->writes.folder.is_open;
    int fd = file_is_stream(input->path) ? -1 : open(input->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* A writer that comes while the lease is held raises a signal: SIGIO would end the process. */
    if (!is_remote(fd) && fcntl(fd, F_SETSIG, SIGURG) == 0)
        has_writer = fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && (errno == EAGAIN || has_writer);
    close(fd);
    return has_writer;
}

/* Gives the end of the list if the path is new. */
static struct input **find(struct input_store *store, const char *path)
{
    struct input **place = &store->first;
    while (*place && strcmp((*place)->path, path) != 0)
        place = &(*place)->next;
    return place;
}

static struct input *add(struct input **end, const char *path)
{
    *end = memory_alloc(size_for(path));
    if (*end)
        memcpy((*end)->path, path, strlen(path) + 1);
    return *end;
}

static struct input *find_or_read(struct input_store *store, const char *path, size_t max_bytes)
{
    struct input **place = find(store, path);
    if (*place || !add(place, path))
        return *place;
    struct input *input = *place;
    input->is_file = store->has_served || !file_is_stream(path);
    input->max_bytes = max_bytes;
    if (store->has_served && input_has_writer(store, input))
        input->offered = version_unreadable("The file is still being written.");
    else
        input->offered = version_read(input);
    if (!input->offered)
        forget(place);
    return *place;
}

void input_store_mark(struct input_store *store, const char *path)
{
    struct input *input = store ? *find(store, path) : NULL;
    if (input)
        input->is_marked = true;
}

static void input_offer(struct input *input, struct version *version)
{
    if (version_equal(input->offered, version))
        return;
    bool is_serving = input->serving && version_equal(input->serving, version);
    version_assign(&input->offered, is_serving ? input->serving : version);
    input->is_news = true;
}

bool input_store_put(struct input_store *store, const char *path, struct buffer *bytes, struct diag *diag)
{
    struct diag problem;
    bool is_text = file_decode_text(bytes, &problem);
    struct version *version = version_create(buffer_str(bytes), is_text ? NULL : &problem);
    struct input **place = find(store, path);
    if (version && *place)
        input_offer(*place, version);
    else if (version && add(place, path))
        version_assign(&(*place)->offered, version);
    bool is_offered = version && *place;
    version_release(version);
    return is_offered || diag_out_of_memory(diag);
}

bool input_is_held_back(const struct input *input)
{
    return !input->is_news && input->serving && input->offered != input->serving;
}

enum version_kind input_store_read(struct input_store *store, const char *path, size_t max_bytes,
                                   struct buffer *out, struct diag *diag)
{
    if (!store)
        return file_read_text(path, max_bytes, out, diag) ? VERSION_TEXT
               : file_is_missing(path)                    ? VERSION_MISSING
                                                          : VERSION_UNREADABLE;
    struct input *input = find_or_read(store, path, max_bytes);
    if (input) {
        input->was_asked_for = true;
        bool passes_over = store->passes_over_refused && input_is_held_back(input);
        version_assign(&input->taken, passes_over ? input->serving : input->offered);
        buffer_append(out, input->taken->text);
    }
    if (!input || !buffer_terminate(out))
        diag_out_of_memory(diag);
    else if (input->taken->kind != VERSION_TEXT)
        *diag = input->taken->problem;
    else if (store->refuses_emptied && input->taken->text.len == 0 && input->serving &&
             input->serving->text.len > 0)
        diag_fail(diag, DIAG_NO_OFFSET, "The file is empty. If that is meant, send SIGHUP.");
    else
        return VERSION_TEXT;
    return input && !out->failed && input->taken->kind == VERSION_MISSING ? VERSION_MISSING
                                                                          : VERSION_UNREADABLE;
}

void input_store_end_load(struct input_store *store, bool has_succeeded)
{
    store->has_served |= has_succeeded;
    INPUTS_EACH (input, store) {
        if (has_succeeded)
            version_assign(&input->serving, input->taken);
        version_assign(&input->taken, NULL);
    }
}

void input_store_conclude(struct input_store *store)
{
    for (struct input **place = &store->first, *input; (input = *place);) {
        bool matters = input->was_asked_for || input->serving || !input->is_file;
        input->was_asked_for = input->is_news = false;
        if (matters)
            place = &input->next;
        else
            forget(place);
    }
}

/* Differs after nearly every change. */
static uint64_t stamp_of(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return 0;
    const int64_t facts[] = { (int64_t)file.st_dev, (int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec,
                              file.st_ctim.tv_nsec };
    return hash_bytes((struct str){ (const char *)facts, sizeof facts }, 0);
}

/* Whether what was read since `stamp` was taken may be only part of what a writer means to leave. */
static bool is_unfinished(struct input_store *store, struct input *input, uint64_t stamp, uint64_t now_ms)
{
    bool has_writer = input_has_writer(store, input);
    if (!has_writer) {
        input->open_since_ms = 0;
    } else if (input->open_since_ms == 0) {
        input->open_since_ms = now_ms;
    } else if (now_ms > input->open_since_ms && now_ms - input->open_since_ms >= WATCH_MAX_WAIT_MS) {
        log_warn("A changed file is not loaded until its writer closes it", LOG_TEXT("file", input->path));
        input->open_since_ms = UINT64_MAX; /* so that it is said once */
    }
    return has_writer || stamp_of(input->path) != stamp;
}

static void look(struct input_store *store, struct input *input, uint64_t now_ms)
{
    uint64_t stamp = stamp_of(input->path);
    if (stamp == input->stamp && !input->seen && now_ms - input->read_ms < WATCH_REREAD_MS)
        return;
    struct version *version = version_read(input);
    if (!version)
        return;
    input->stamp = stamp;
    input->read_ms = now_ms;
    if (version_equal(version, input->offered)) {
        version_assign(&input->seen, NULL);
        input->open_since_ms = 0;
    } else if (is_unfinished(store, input, stamp, now_ms) || !input->seen ||
               !version_equal(version, input->seen)) {
        version_assign(&input->seen, version);
        input->seen_since_ms = now_ms;
    }
    version_release(version);
}

static bool has_settled(const struct input *input)
{
    /* As a file is for a moment while it is replaced. */
    const struct version *seen = input->seen;
    bool is_absent = seen->kind == VERSION_MISSING || (seen->kind == VERSION_TEXT && seen->text.len == 0);
    return input->read_ms - input->seen_since_ms >= (is_absent ? WATCH_SETTLE_ABSENT_MS : WATCH_SETTLE_MS);
}

void input_store_poll(struct input_store *store, uint64_t now_ms)
{
    input_store_follow_writes(store);
    bool all_have_settled = true;
    bool one_is_overdue = false;
    INPUTS_EACH (input, store) {
        if (input->is_file && (input->is_marked || !store->watches_only_marked))
            look(store, input, now_ms);
        if (input->seen) {
            all_have_settled &= has_settled(input);
            one_is_overdue |= now_ms - input->seen_since_ms >= WATCH_MAX_WAIT_MS;
        }
    }
    if (!all_have_settled && !one_is_overdue)
        return;
    INPUTS_EACH (input, store) {
        if (input->seen && has_settled(input)) {
            input_offer(input, input->seen);
            version_assign(&input->seen, NULL);
        }
    }
}

/* Keeps the version in `taken`, which is free between loads. */
static bool read_whole(struct input_store *store, struct input *input, uint64_t now_ms)
{
    uint64_t stamp = stamp_of(input->path);
    input->taken = version_read(input);
    return input->taken && ((input->serving && version_equal(input->taken, input->serving)) ||
                            !is_unfinished(store, input, stamp, now_ms));
}

bool input_store_read_all(struct input_store *store, uint64_t now_ms)
{
    bool has_all = true;
    INPUTS_EACH (input, store)
        has_all = has_all && (!input->is_file || read_whole(store, input, now_ms));
    INPUTS_EACH (input, store) {
        if (has_all && input->is_file) {
            input_offer(input, input->taken);
            version_assign(&input->seen, NULL);
        }
        version_assign(&input->taken, NULL);
    }
    return has_all;
}
