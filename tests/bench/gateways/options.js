// The command line.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { gateways } from './contestants/index.js';
import { workloads } from './workloads.js';

export class UsageError extends Error {}

const HELP = `Usage: make bench ONLY=gateways ARGS="OPTION..."

  --workloads A,B    of ${Object.keys(workloads).join(', ')} (default: all)
  --gateways A,B     of ${Object.keys(gateways).join(', ')} (default: those installed; the router always runs)
  --measures A,B     of time, counts (default: both); callgrind counts instructions and system calls
  --profiles DIR     keep callgrind's profiles there
  --router PATH      the router's binary (default build/router)
  --router-arg=ARG   one more argument for the router; may be repeated
  --duration S       seconds per round (default 0.5)
  --rounds N         rounds per gateway (default 9)
  --warmup S         seconds of warm-up (default 1)
  --connections N    client connections (default: chosen per workload)
  --delay MS         fixed subgraph delay (default 0)
  --publish          rewrite the figures in docs/performance.md, and its chart

Exit status: 0 sound, whether or not the targets hold; 1 a failed or flagged run; 2 bad usage.`;

const SYNTAX = {
  workloads: { type: 'string' },
  gateways: { type: 'string' },
  measures: { type: 'string' },
  profiles: { type: 'string' },
  router: { type: 'string', default: 'build/router' },
  'router-arg': { type: 'string', multiple: true, default: [] },
  duration: { type: 'string', default: '0.5' },
  rounds: { type: 'string', default: '9' },
  warmup: { type: 'string', default: '1' },
  connections: { type: 'string' },
  delay: { type: 'string', default: '0' },
  publish: { type: 'boolean', default: false },
  help: { type: 'boolean', short: 'h' },
};

const CHANGING_THE_CONTEST = ['workloads', 'gateways', 'measures', 'router-arg', 'connections', 'delay'];

function readValues(args) {
  try {
    return parseArgs({ args, options: SYNTAX }).values;
  } catch (error) {
    throw new UsageError(error.message);
  }
}

function number(values, option, min, max, { whole = false } = {}) {
  if (values[option] === undefined) return undefined;
  const value = Number(values[option]);
  if (value >= min && value <= max && (!whole || Number.isInteger(value))) return value;
  throw new UsageError(`--${option} takes a ${whole ? 'whole ' : ''}number from ${min} to ${max}`);
}

function names(values, option, known) {
  const chosen = values[option]?.split(',') ?? Object.keys(known);
  const unknown = chosen.find((name) => !Object.hasOwn(known, name));
  if (unknown !== undefined) throw new UsageError(`--${option}: unknown name '${unknown}'`);
  return [...new Set(chosen)];
}

export function parseOptions(args) {
  const values = readValues(args);
  if (values.help) return { help: HELP };

  const router = resolve(values.router);
  if (!existsSync(router)) throw new UsageError(`no router at ${router}`);
  const profiles = values.profiles && resolve(values.profiles);
  if (profiles && !existsSync(profiles)) throw new UsageError(`--profiles: no directory ${profiles}`);
  const changed = CHANGING_THE_CONTEST.find((option) => args.some((arg) => arg.startsWith(`--${option}`)));
  if (values.publish && changed) throw new UsageError(`--publish does not go with --${changed}`);
  const chosen = names(values, 'gateways', gateways);
  const missing = chosen.filter((name) => gateways[name].isMissing);
  if (values.gateways && missing.length > 0) throw new UsageError(`--gateways: ${missing[0]} is not installed`);

  return {
    workloads: names(values, 'workloads', workloads),
    gateways: [...new Set(['router', ...chosen.filter((name) => !missing.includes(name))])],
    missingPeers: missing.map((name) => gateways[name].peer),
    measures: names(values, 'measures', { time: true, counts: true }),
    profiles,
    router,
    routerArgs: values['router-arg'],
    duration: number(values, 'duration', 0.1, 120),
    rounds: number(values, 'rounds', 1, 200, { whole: true }),
    warmup: number(values, 'warmup', 0.1, 300),
    connections: number(values, 'connections', 1, 1000, { whole: true }),
    delay: number(values, 'delay', 0, 1000),
    publish: values.publish,
  };
}
