// Instructions and system calls, as callgrind counts them. Unlike times, they hardly depend on the machine's load.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

export const underCallgrind = (file, command) => [
  ...['valgrind', '--tool=callgrind', '--quiet', '--collect-systime=yes', `--callgrind-out-file=${file}`],
  ...['--compress-strings=no', '--compress-pos=no', ...command],
];

const tell = (pid, command) => execFileSync('vgdb', [`--pid=${pid}`, command], { stdio: 'pipe' });

// By the path of a function's source file. The first that matches counts.
export const PARTS = {
  Planning: /\/(schema|planner)\//,
  Scanning: /\/executor\/(scanner|matchers|leaves|envelope|rows|cells)\.|\/base\/(json_scan|simd)\./,
  Representations: /\/executor\/(entities|sorter|representations|bodies)\./,
  Writing: /\/executor\/(writer|response|reporter)\./,
  HTTP: /\/net\/|\/router\/(inbound|subgraph)\//,
  Other: /^/,
};

function instructionsByFunction(profile) {
  const functions = new Map();
  let current, file;
  let isCall = false; // the line after `calls=` holds what the callee spent
  for (const line of profile.split('\n')) {
    if (/^f[lie]=/.test(line)) file = line.slice(3);
    if (line.startsWith('fn=')) {
      if (!functions.has(line)) functions.set(line, { source: '', instructions: 0 });
      current = functions.get(line);
    } else if (/^\d/.test(line) && !isCall) {
      current.instructions += Number(line.split(' ')[1] ?? 0);
      if (file.endsWith('.c')) current.source = `/${file}`; // and not a header that it inlines
    }
    isCall = line.startsWith('calls=');
  }
  return functions.values();
}

function instructionsByPart(profile) {
  const parts = Object.fromEntries(Object.keys(PARTS).map((part) => [part, 0]));
  for (const { source, instructions } of instructionsByFunction(profile)) {
    parts[Object.keys(PARTS).find((part) => PARTS[part].test(source))] += instructions;
  }
  return parts;
}

/** Counts what the process does during `load`, which gives its number of requests. Once for each process. */
export async function countPerRequest(pid, file, load) {
  tell(pid, 'zero');
  const requests = await load();
  tell(pid, 'dump');
  const profile = readFileSync(`${file}.1`, 'utf8');
  const [, instructions, systemCalls] = /^summary: (\d+) (\d+)/m.exec(profile).map(Number);
  const shares = Object.entries(instructionsByPart(profile)).map(([part, count]) => [part, count / instructions]);
  return { requests, instructions: instructions / requests, systemCalls: systemCalls / requests, shares: Object.fromEntries(shares) };
}
