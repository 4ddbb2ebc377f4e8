#include "router/reload/watch.h"

#include <sys/stat.h>

#include "base/hash.h"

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

static void look(struct source *source, uint64_t now_ms)
{
    uint64_t stamp = stamp_of(source->path);
    if (stamp == source->stamp && !source->seen && now_ms - source->read_ms < WATCH_REREAD_MS)
        return;
    struct version *version = version_read_unless_stream(source->path, source->max_bytes);
    if (!version)
        return;
    source->stamp = stamp;
    source->read_ms = now_ms;
    if (version_equal(version, source->offered)) {
        version_assign(&source->seen, NULL);
    } else if (!source->seen || !version_equal(version, source->seen)) {
        version_assign(&source->seen, version);
        source->seen_since_ms = now_ms;
    }
    version_release(version);
}

static bool has_settled(const struct source *source)
{
    return source->read_ms - source->seen_since_ms >=
           (version_is_absent(source->seen) ? WATCH_SETTLE_ABSENT_MS : WATCH_SETTLE_MS);
}

void watch_poll(struct sources *sources, uint64_t now_ms)
{
    bool all_have_settled = true;
    bool one_is_overdue = false;
    SOURCES_EACH (source, sources) {
        if (source->is_file && (source->is_list || !sources->watches_only_lists))
            look(source, now_ms);
        if (source->seen) {
            all_have_settled &= has_settled(source);
            one_is_overdue |= now_ms - source->seen_since_ms >= WATCH_MAX_WAIT_MS;
        }
    }
    if (!all_have_settled && !one_is_overdue)
        return;
    SOURCES_EACH (source, sources) {
        if (source->seen && has_settled(source)) {
            source_offer(source, source->seen);
            version_assign(&source->seen, NULL);
        }
    }
}

bool watch_read_all(struct sources *sources)
{
    SOURCES_EACH (source, sources) {
        if (!source->is_file)
            continue;
        struct version *version = version_read_unless_stream(source->path, source->max_bytes);
        if (!version)
            return false;
        source_offer(source, version);
        version_assign(&source->seen, NULL);
        version_release(version);
    }
    return true;
}
