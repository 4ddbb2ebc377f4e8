// Measures one workload on all chosen gateways, in interleaved rounds.
import { mkdirSync } from 'node:fs';
import { Contestant } from './contestant.js';
import { gateways } from './contestants/index.js';
import { prepareProduction } from './production.js';
import { createChecker } from './reference.js';
import { startSubgraphs } from './subgraphs/index.js';
import { summarise } from './summary.js';
import { requestTemplate } from './template.js';
import { workloads } from './workloads.js';

// One gateway at a time; a failed one drops out and the others go on.
async function inTurn(contestants, step) {
  for (const contestant of contestants.filter(({ record }) => !record.failure)) {
    await step(contestant).catch((error) => contestant.fail(error));
  }
}

function progress(message) {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${message}`);
}

async function time(entered, arena) {
  const { workload: name, options } = arena;
  const contestants = entered.map((gateway) => new Contestant(gateway, arena));
  try {
    progress(`${name}: starting`);
    await inTurn(contestants, (contestant) => contestant.start());
    progress(`${name}: warming up`);
    await inTurn(contestants, (contestant) => contestant.warmUp());
    for (let round = 1; round <= options.rounds; round++) {
      progress(`${name}: round ${round} of ${options.rounds}`);
      await inTurn(contestants, (contestant) => contestant.measureRound());
    }
    if (arena.production) await inTurn(contestants, (contestant) => contestant.checkProduction());
  } finally {
    await Promise.all(contestants.map((contestant) => contestant.stop()));
  }
  return summarise(contestants.map(({ record }) => record), arena.isShared);
}

async function count(entered, arena) {
  progress(`${arena.workload}: counting`);
  const counts = {};
  for (const name of entered.filter((gateway) => gateways[gateway].isCounted)) counts[name] = await new Contestant(name, arena).count();
  return counts;
}

export async function runWorkload(name, options, directory) {
  const workload = workloads[name];
  const graph = workload.graph();
  const connections = options.connections ?? workload.connections;
  mkdirSync(directory);
  const backend = await startSubgraphs(graph, options, directory);
  const check = createChecker(backend.apiSchema, graph.root);
  const template = requestTemplate(workload.operation, workload.isShared ? 'equal' : undefined);
  const production = workload.isProduction ? prepareProduction(directory, backend.subgraphPort) : undefined;
  const beside = workload.beside && { ...workload.beside, template: requestTemplate(workload.beside.operation) };
  const arena = { workload: name, options, directory, backend, connections, rate: workload.rate, check, template, production, beside, isShared: workload.isShared };
  const entered = options.gateways.filter((gateway) => gateways[gateway].runs?.(name) ?? !(workload.isProduction || workload.isShared));

  try {
    const timed = options.measures.includes('time') ? await time(entered, arena) : {};
    const counts = options.measures.includes('counts') && !workload.rate ? await count(entered, arena) : {};
    return { name, connections, gateways: timed, counts };
  } finally {
    progress('');
    await backend.stop();
  }
}
