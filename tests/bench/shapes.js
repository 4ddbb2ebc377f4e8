// Instructions per value for each case of executor_bench.c, as callgrind counts them.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempPath } from '../e2e/lib/files.js';

// For x86-64 with AVX2, about a tenth above what gcc 12 gives.
export const CEILINGS = {
  plain: 95,
  shuffled: 140,
  pretty: 175,
  'pretty-shuffled': 315,
  japanese: 195,
  escapes: 175,
  'escaped-japanese': 200,
  'escaped-keys': 375,
  aliases: 90,
  nulls: 105,
  enums: 150,
  abstract: 135,
  'shuffled-abstract': 300,
  'wide-union': 115,
  'wide-union-entities': 190,
  strings: 85,
  'unix-times': 115,
  exponents: 220,
  'long-ints': 115,
  'integer-ids': 125,
  lists: 50,
  'custom-scalars': 85,
  errors: 120,
  'equal-objects': 40,
  chunked: 115,
  entities: 160,
  'repeated-entities': 140,
  'entity-errors': 190,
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
