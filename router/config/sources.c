#include "router/config/sources.h"

#include "base/buffer.h"
#include "base/file.h"

void sources_init(struct sources *sources)
{
    *sources = (struct sources){ 0 };
    list_init(&sources->list);
}

struct source *sources_next(const struct sources *sources, const struct source *previous)
{
    struct list_link *link =
        previous ? list_next(&sources->list, &previous->link) : list_first(&sources->list);
    return link ? CONTAINER_OF(link, struct source, link) : NULL;
}

static size_t size_for(const char *path)
{
    return sizeof(struct source) + strlen(path) + 1;
}

static void forget(struct source *source)
{
    list_remove(&source->link);
    version_release(source->offered);
    version_release(source->serving);
    version_release(source->taken);
    version_release(source->seen);
    memory_free(source, size_for(source->path));
}

void sources_free(struct sources *sources)
{
    for (struct source *source; (source = sources_next(sources, NULL));)
        forget(source);
}

static struct source *find(const struct sources *sources, const char *path)
{
    SOURCES_EACH (source, sources)
        if (strcmp(source->path, path) == 0)
            return source;
    return NULL;
}

static struct source *add(struct sources *sources, const char *path, struct version *version)
{
    struct source *source = version ? memory_alloc(size_for(path)) : NULL;
    if (!source)
        return NULL;
    memcpy(source->path, path, strlen(path) + 1);
    version_assign(&source->offered, version);
    list_push_back(&sources->list, &source->link);
    return source;
}

static struct source *add_file(struct sources *sources, const char *path, size_t max_bytes)
{
    bool is_file = sources->has_served || !file_is_stream(path);
    struct version *version =
        is_file ? version_read_unless_stream(path, max_bytes) : version_read(path, max_bytes);
    struct source *source = add(sources, path, version);
    version_release(version);
    if (source) {
        source->is_file = is_file;
        source->max_bytes = max_bytes;
    }
    return source;
}

void sources_mark_as_list(struct sources *sources, const char *path)
{
    struct source *source = sources ? find(sources, path) : NULL;
    if (source)
        source->is_list = true;
}

void source_offer(struct source *source, struct version *version)
{
    if (version_equal(source->offered, version))
        return;
    bool is_serving = source->serving && version_equal(source->serving, version);
    version_assign(&source->offered, is_serving ? source->serving : version);
    source->is_news = true;
}

bool sources_put(struct sources *sources, const char *path, struct version *version)
{
    struct source *source = find(sources, path);
    if (source)
        source_offer(source, version);
    return source || add(sources, path, version);
}

bool source_is_held_back(const struct source *source)
{
    return !source->is_news && source->serving && source->offered != source->serving;
}

static enum version_kind give(const struct version *version, struct buffer *out, struct diag *diag)
{
    if (version)
        buffer_append(out, version->text);
    if (!version || !buffer_terminate(out)) {
        diag_out_of_memory(diag);
        return VERSION_UNREADABLE;
    }
    if (version->kind != VERSION_TEXT)
        *diag = version->problem;
    return version->kind;
}

static bool has_been_emptied(const struct source *source)
{
    return source->taken->kind == VERSION_TEXT && source->taken->text.len == 0 && source->serving &&
           source->serving->text.len > 0;
}

static enum version_kind take(struct sources *sources, const char *path, size_t max_bytes, struct buffer *out,
                              struct diag *diag)
{
    struct source *source = find(sources, path);
    if (!source)
        source = add_file(sources, path, max_bytes);
    if (!source)
        return give(NULL, out, diag);
    source->was_asked_for = true;
    bool passes_over = sources->passes_over_refused && source_is_held_back(source);
    version_assign(&source->taken, passes_over ? source->serving : source->offered);
    if (sources->refuses_emptied && has_been_emptied(source)) {
        diag_fail(diag, DIAG_NO_OFFSET, "The file is empty. If that is meant, send SIGHUP.");
        return VERSION_UNREADABLE;
    }
    return give(source->taken, out, diag);
}

enum version_kind sources_read(struct sources *sources, const char *path, size_t max_bytes,
                               struct buffer *out, struct diag *diag)
{
    if (sources)
        return take(sources, path, max_bytes, out, diag);
    struct version *version = version_read(path, max_bytes);
    enum version_kind kind = give(version, out, diag);
    version_release(version);
    return kind;
}

void sources_end_load(struct sources *sources, bool has_succeeded)
{
    sources->has_served |= has_succeeded;
    SOURCES_EACH (source, sources) {
        if (has_succeeded)
            version_assign(&source->serving, source->taken);
        version_assign(&source->taken, NULL);
    }
}

void sources_conclude(struct sources *sources)
{
    struct source *next;
    for (struct source *source = sources_next(sources, NULL); source; source = next) {
        next = sources_next(sources, source);
        bool matters = source->was_asked_for || source->serving || !source->is_file;
        source->was_asked_for = source->is_news = false;
        if (!matters)
            forget(source);
    }
}
