// The router beside other gateways and beside programs written for one operation. See docs/performance.md, or --help.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { enterIsolation } from './gateways/isolation.js';
import { parseOptions, UsageError } from './gateways/options.js';
import { publish } from './gateways/publish.js';
import { formatTargets, formatWorkload } from './gateways/report.js';
import { isSound } from './gateways/summary.js';
import { judgeTargets } from './gateways/targets.js';

async function main() {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) {
    console.log(options.help);
    return 0;
  }
  const isolation = enterIsolation();
  if ('status' in isolation) return isolation.status;

  const directory = mkdtempSync(join(tmpdir(), 'bench-'));
  process.on('exit', () => rmSync(directory, { recursive: true, force: true }));
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(130));

  const { runWorkload } = await import('./gateways/run.js'); // slow to load, so only once isolated
  for (const peer of options.missingPeers) console.log(`${peer} is not installed, and does not run.\n`);
  const workloads = [];
  for (const name of options.workloads) {
    workloads.push(await runWorkload(name, { ...options, cores: isolation.cores }, join(directory, name)));
    console.log(formatWorkload(workloads.at(-1)));
  }

  if (!options.measures.includes('time')) return 0;
  const targets = judgeTargets(workloads.filter(isSound));
  console.log(formatTargets(targets));
  if (!workloads.every(isSound)) return 1;
  if (options.publish) publish(workloads, targets, options);
  return 0;
}

try {
  process.exitCode = await main();
} catch (error) {
  if (!(error instanceof UsageError)) throw error;
  console.error(`bench: ${error.message} (see --help)`);
  process.exitCode = 2;
}
