// Instructions per value for each case of executor_bench.c, as callgrind counts them.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempPath } from '../e2e/lib/files.js';

// For x86-64, about a tenth above what gcc 12 gives.
export const CEILINGS = {
  plain: 110,
  shuffled: 150,
  pretty: 185,
  'pretty-shuffled': 315,
  japanese: 195,
  escapes: 180,
  'escaped-japanese': 200,
  'escaped-keys': 375,
  aliases: 105,
  nulls: 105,
  enums: 150,
  abstract: 140,
  'shuffled-abstract': 305,
  'wide-union': 125,
  'wide-union-entities': 215,
  strings: 105,
  'unix-times': 115,
  exponents: 220,
  'long-ints': 115,
  'integer-ids': 125,
  lists: 60,
  'custom-scalars': 110,
  errors: 125,
  'equal-objects': 42,
  chunked: 130,
  entities: 195,
  'repeated-entities': 150,
  'entity-errors': 225,
};
const MEASURED = 'execute_case';

/** Gives `[{ name, instructions }]`. */
export function countShapes() {
  const file = tempPath('callgrind.out');
  const options = ['--tool=callgrind', '--quiet', `--dump-before=${MEASURED}`, `--dump-after=${MEASURED}`, `--callgrind-out-file=${file}`];
  const lines = execFileSync('valgrind', [...options, join(ROOT, 'build/release/tests/bench/executor_bench'), '--once'], { encoding: 'utf8' });
  return [...lines.matchAll(/^(\S+) +(\d+) values/gm)].map(([, name, values], index) => {
    const total = /^summary: (\d+)/m.exec(readFileSync(`${file}.${2 * index + 2}`, 'utf8'))[1];
    return { name, instructions: total / values };
  });
}
