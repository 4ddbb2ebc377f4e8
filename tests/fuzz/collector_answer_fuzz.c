/* Reads a collector's answer, by gRPC and by HTTP. The first three lines are gRPC's trailers, and the rest is
 * the body. */
#include <stdlib.h>

#include "router/features/telemetry/otlp.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_header trailers[] = { { .name = STR("grpc-status") },
                                      { .name = STR("grpc-message") },
                                      { .name = STR("grpc-status-details-bin") } };
    struct blob body = { .bytes = { (const char *)data, size } };
    for (size_t i = 0; i < COUNT_OF(trailers); i++)
        trailers[i].value = str_cut(&body.bytes, '\n');
    const struct http_outcome outcome = { .headers = { trailers, COUNT_OF(trailers) },
                                          .content_type = STR("application/x-protobuf"),
                                          .body = &body };
    for (unsigned i = 0; i < 4; i++) {
        struct otlp_exporter exporter = { .protocol = i & 1 ? OTLP_GRPC : OTLP_HTTP };
        struct export_verdict verdict = { .is_accepted = i & 2 };
        otlp_judge(&exporter.base, &outcome, &verdict);
        if (verdict.details[1].text.len > OTLP_MAX_MESSAGE_BYTES ||
            (verdict.is_accepted && verdict.may_retry))
            abort();
    }
    return 0;
}
