// Instructions per value for each case of executor_bench.c, as callgrind counts them.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempPath } from '../e2e/lib/files.js';

export const MAX_COST = 2.5;
const MEASURED = 'execute_case';

/** Gives `[{ name, instructions, cost }]`, where `cost` is the multiple of the first, plain case. */
export function countShapes() {
  const file = tempPath('callgrind.out');
  const options = ['--tool=callgrind', '--quiet', `--dump-before=${MEASURED}`, `--dump-after=${MEASURED}`, `--callgrind-out-file=${file}`];
  const lines = execFileSync('valgrind', [...options, join(ROOT, 'build/release/tests/bench/executor_bench'), '--once'], { encoding: 'utf8' });
  const shapes = [...lines.matchAll(/^(\S+) +(\d+) values/gm)].map(([, name, values], index) => {
    const total = /^summary: (\d+)/m.exec(readFileSync(`${file}.${2 * index + 2}`, 'utf8'))[1];
    return { name, instructions: total / values };
  });
  return shapes.map((shape) => ({ ...shape, cost: shape.instructions / shapes[0].instructions }));
}
