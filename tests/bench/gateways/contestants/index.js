// A gateway is { prepare, runs?, isCounted? }. prepare({ port, directory, supergraphFile, subgraphs, subgraphPort, options,
// workload }) writes any configuration into the directory and returns { command, env }.
import { HOST } from '../loopback.js';
import { nativeProgram } from '../native.js';
import { grafbase } from './grafbase.js';

const router = {
  isCounted: true,
  prepare: ({ port, supergraphFile, options }) => ({
    command: [options.router, '--supergraph', supergraphFile, '--listen', `${HOST}:${port}`, '--workers', '1', ...options.routerArgs],
  }),
};

// The programs in ../limit, each written for one workload.
const limit = {
  isCounted: true,
  runs: (workload) => ['heavy', 'small', 'wide'].includes(workload),
  prepare: ({ port, subgraphPort, workload }) => ({
    command: [nativeProgram('limit'), workload, String(port), String(subgraphPort)],
  }),
};

export const gateways = { router, grafbase, limit };
