// The executor must stay fast however subgraphs spell their answers. Instructions are counted, not timed.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { CEILINGS, countShapes } from '../../bench/shapes.js';

// Other processors have narrower vectors, and check lists item by item.
const ALLOWANCE = /\bavx2\b/.test(readFileSync('/proc/cpuinfo', 'utf8')) ? 1 : 1.5;

test('no shape takes more instructions for each value than its ceiling', (t) => {
  const shapes = countShapes();
  for (const { name, instructions } of shapes) t.diagnostic(`${name}: ${instructions.toFixed(0)}`);
  assert.deepEqual(shapes.map(({ name }) => name), Object.keys(CEILINGS));
  assert.deepEqual(shapes.filter(({ name, instructions }) => !(instructions <= ALLOWANCE * CEILINGS[name])), []);
});
