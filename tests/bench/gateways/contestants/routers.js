// Hive Router and Apollo Router. npm has neither, so each runs only where it is installed; docs/performance.md says how.
import { existsSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { HOST } from '../loopback.js';

const INSTALLED = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'router-peers/bin');
const HIVE_ROUTER = process.env.HIVE_ROUTER ?? join(INSTALLED, 'hive_router');
const APOLLO_ROUTER = process.env.APOLLO_ROUTER ?? join(INSTALLED, 'router');

// Without a config it listens on every address, whatever its arguments.
export const hiveRouter = {
  peer: 'Hive Router',
  isMissing: !existsSync(HIVE_ROUTER),
  runs: () => true,
  prepare({ port, directory, supergraphFile, production, isShared }) {
    const config = join(directory, 'router.config.json');
    const settings = {
      supergraph: { source: 'file', path: supergraphFile },
      http: { host: HOST, port, workers: 1 },
      log: { level: 'error' },
      traffic_shaping: isShared ? { router: { dedupe: { enabled: true } } } : { all: { dedupe_enabled: false } },
      ...production?.hiveRouter,
    };
    writeFileSync(config, JSON.stringify(settings));
    return { command: [HIVE_ROUTER], env: { ROUTER_CONFIG_FILE_PATH: config } };
  },
};

export const apolloRouter = {
  peer: 'Apollo Router',
  isMissing: !existsSync(APOLLO_ROUTER),
  prepare({ port, directory, supergraphFile }) {
    const config = join(directory, 'router.yaml');
    const settings = { supergraph: { listen: `${HOST}:${port}`, path: '/graphql' }, health_check: { enabled: false } };
    writeFileSync(config, JSON.stringify(settings));
    return {
      command: [APOLLO_ROUTER, '--supergraph', supergraphFile, '--config', config, '--log', 'error'],
      env: { APOLLO_TELEMETRY_DISABLED: 'true', APOLLO_ROUTER_IO_THREADS: '1' },
    };
  },
};
