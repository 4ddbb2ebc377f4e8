#include "router/config/sections/sections.h"
#include "router/config/values.h"

/* Apollo Router also takes `json: {OPTIONS}` and `text: {OPTIONS}`. */
static void read_log_format(struct config_reader *reader, const struct setting *setting,
                            const struct config_node *node, void *destination)
{
    struct config_node format = *node;
    if (node->kind == NODE_MAP && node->entries.count == 1) {
        struct config_entry only = node->entries.items[0];
        format = (struct config_node){ .kind = NODE_SCALAR, .offset = only.offset, .text = only.key };
        if (only.value->entries.count > 0)
            config_warn(reader, only.value->offset,
                        "The options of %.*s are not supported and are ignored: log lines have fixed fields.",
                        STR_ARG(reader->path));
    }
    setting_choice.read(reader, setting, &format, destination);
}

static const struct setting_type setting_log_format = {
    "choice", "{\"anyOf\":[{\"enum\":[\"auto\",\"json\",\"text\"]},{\"type\":\"object\"}]}", read_log_format
};

static const struct setting rows[] = {
    { "telemetry.exporters.logging.stdout.enabled", &setting_boolean, IN_CONFIG(log.enabled),
      "Write the log to standard output.", .default_value = "true" },
    { "telemetry.exporters.logging.stdout.format", &setting_log_format, IN_CONFIG(log.format),
      "The log's format. `auto` is text on a terminal, and JSON lines elsewhere.", .default_value = "auto",
      .choices = "auto|json|text" },
    { "telemetry.exporters.logging.stdout.tty_format", &setting_log_format, IN_CONFIG(log.tty_format),
      "The format on a terminal. `auto` follows `format`.", .default_value = "auto",
      .choices = "auto|json|text" },
};

const struct setting_section telemetry_settings = SETTING_SECTION("Telemetry", rows);
