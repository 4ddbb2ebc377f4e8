// The Grafbase gateway engine. npm has it only inside the command-line tool, whose `dev` command
// composes the subgraphs itself and then starts the same server as the standalone gateway.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { HOST } from '../loopback.js';

const BINARY = fileURLToPath(new URL('../node_modules/@grafbase/cli-x86_64-unknown-linux-musl/grafbase', import.meta.url));

const SETTINGS = `
[traffic_shaping]
inflight_deduplication = false

[entity_caching]
enabled = false

[[telemetry.exporters.response_extension.access_control]]
rule = "deny"
`;

// With a schema file the subgraph is not polled for changes.
const subgraphSettings = ({ name, url, file }) => `
[subgraphs.${name}]
url = ${JSON.stringify(url)}
schema_path = ${JSON.stringify(file)}
`;

export const grafbase = {
  peer: 'Grafbase',
  prepare({ port, directory, subgraphs }) {
    const config = join(directory, 'grafbase.toml');
    writeFileSync(config, SETTINGS + subgraphs.map(subgraphSettings).join(''));
    return {
      command: [
        BINARY,
        ...['--custom-trace-filter', 'off', 'dev', '--config', config, '--listen-address', `${HOST}:${port}`],
      ],
      env: { TOKIO_WORKER_THREADS: '1', DO_NOT_TRACK: '1' },
    };
  },
};
