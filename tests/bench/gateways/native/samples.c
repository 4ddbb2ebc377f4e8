#include "tests/bench/gateways/native/samples.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { MAX_SAMPLES = 32 };

static struct {
    struct bytes request, response;
} samples[MAX_SAMPLES];

static size_t sample_count;
static size_t unfamiliar_count;
static bool failure_kept;

static bool is_familiar(const struct http_message *response)
{
    for (size_t i = 0; i < sample_count; i++) {
        const struct bytes *kept = &samples[i].response;
        if (kept->length == response->body_length && memcmp(kept->data, response->body, kept->length) == 0)
            return true;
    }
    return false;
}

static void keep(const struct bytes *request_body, const struct http_message *response)
{
    if (sample_count == MAX_SAMPLES)
        return;
    bytes_append(&samples[sample_count].request, request_body->data, request_body->length);
    bytes_append(&samples[sample_count].response, response->body, response->body_length);
    sample_count++;
}

bool samples_judge(const struct bytes *request_body, const struct http_message *response, bool one_answer)
{
    static const char errors_key[] = "\"errors\"";
    size_t status_length;
    const char *status = http_second_word(response, &status_length);
    bool ok = status_length == 3 && memcmp(status, "200", 3) == 0 && response->body_length > 0;

    if (ok && one_answer && !failure_kept && is_familiar(response))
        return true;
    if (!ok || memmem(response->body, response->body_length, errors_key, sizeof errors_key - 1)) {
        if (!failure_kept)
            keep(request_body, response);
        failure_kept = true;
        return false;
    }
    /* It cannot be searched, so each new one is compared in full. */
    if (http_header(response, "content-encoding")) {
        bool has_room = sample_count < MAX_SAMPLES;
        keep(request_body, response);
        return has_room;
    }
    unfamiliar_count++;
    if ((unfamiliar_count & (unfamiliar_count - 1)) == 0) /* the 1st, 2nd, 4th, 8th, ... */
        keep(request_body, response);
    return true;
}

static void save(const char *directory, size_t index, const char *kind, const struct bytes *content)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%zu.%s", directory, index, kind);
    FILE *file = fopen(path, "w");
    if (!file || (content->length && fwrite(content->data, content->length, 1, file) != 1) ||
        fclose(file) != 0)
        die(path);
}

size_t samples_save(const char *directory)
{
    for (size_t i = 0; i < sample_count; i++) {
        save(directory, i, "request", &samples[i].request);
        save(directory, i, "response", &samples[i].response);
    }
    return sample_count;
}
