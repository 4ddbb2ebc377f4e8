// A gateway is { prepare, peer?, isMissing?, runs?, isCounted? }. prepare({ port, directory, supergraphFile, subgraphs,
// subgraphPort, options, workload, profile, production, isShared }) writes any configuration into the directory and returns { command, env }.
// `peer` is the name of another maker's gateway. Without `runs`, it runs all but the production and shared workloads.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { limitArguments } from '../graphs/pages.js';
import { HOST } from '../loopback.js';
import { nativeProgram } from '../native.js';
import { grafbase } from './grafbase.js';
import { apolloRouter, hiveRouter } from './routers.js';

// Callgrind slows the router so much that leases on connections would end every few requests.
const WITHOUT_LEASES = { connection_reuse: 'always' };

const router = {
  isCounted: true,
  runs: () => true,
  prepare({ port, directory, supergraphFile, options, profile, production, isShared }) {
    const config = join(directory, 'router.yaml');
    const all = { ...(profile && WITHOUT_LEASES), ...(isShared && { deduplicate_query: true }) };
    writeFileSync(config, JSON.stringify({ traffic_shaping: { all }, ...production?.router(port) }));
    const needsConfig = (profile || production || isShared) && !options.routerArgs.some((arg) => arg.startsWith('--config'));
    return {
      command: [
        ...[options.router, '--supergraph', supergraphFile, '--listen', `${HOST}:${port}`, '--workers', '1'],
        ...(needsConfig ? ['--config', config] : []),
        ...options.routerArgs,
      ],
    };
  },
};

// The programs in ../limit, each written for one workload.
const limit = {
  isCounted: true,
  runs: (workload) => ['heavy', 'small', 'wide', 'wide10k', 'blocks', 'blocks20k'].includes(workload),
  prepare: ({ port, subgraphPort, workload }) => ({
    command: [nativeProgram('limit'), workload.replace(/\d+k$/, ''), String(port), String(subgraphPort), ...(workload.startsWith('blocks') ? limitArguments() : [])],
  }),
};

export const gateways = { router, 'hive-router': hiveRouter, 'apollo-router': apolloRouter, grafbase, limit };
