// Instructions and system calls, as callgrind counts them. Unlike times, they hardly depend on the machine's load.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

export const underCallgrind = (file, command) => [
  ...['valgrind', '--tool=callgrind', '--quiet', '--collect-systime=yes', `--callgrind-out-file=${file}`],
  ...['--compress-strings=no', '--compress-pos=no', ...command],
];

const tell = (pid, command) => execFileSync('vgdb', [`--pid=${pid}`, command], { stdio: 'pipe' });

/** Counts what the process does during `action`. May be called once for each process. */
export async function countDuring(pid, file, action) {
  tell(pid, 'zero');
  const result = await action();
  tell(pid, 'dump');
  const [, instructions, systemCalls] = /^summary: (\d+) (\d+)/m.exec(readFileSync(`${file}.1`, 'utf8')).map(Number);
  return { ...result, instructions, systemCalls };
}
