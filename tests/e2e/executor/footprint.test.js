// The memory that a request takes follows its answers, and not the schema.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { faults, startGraph } from '../lib/index.js';

const TYPES = Array.from({ length: 200 }, (_, index) => `T${index}`);
const peakBytes = (router) => 1024 * /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${router.child.pid}/status`, 'utf8'))[1];

test('a wide union takes less than five times its answer', async (t) => {
  const types = TYPES.map((name) => `type ${name} { a${name}: Int b${name}: Int }`).join(' ');
  const { router, subgraphs } = await startGraph(t, {
    pages: { sdl: `type Query { blocks: [Block] } union Block = ${TYPES.join(' | ')} ${types}`, resolvers: {} },
  });
  const blocks = Array.from({ length: 75_000 }, (_, index) => {
    const name = TYPES[(index * 7) % TYPES.length];
    return { __typename: name, [`a${name}`]: index % 10, [`b${name}`]: 1 };
  });
  const answer = JSON.stringify({ data: { blocks } });
  subgraphs.pages.behave(faults.reply(answer, 200));
  const before = peakBytes(router);
  const data = await router.data(`{ blocks { __typename ${TYPES.map((name) => `... on ${name} { a${name} b${name} }`).join(' ')} } }`);
  assert.deepEqual(data, { blocks });
  t.diagnostic(`${answer.length} bytes took ${peakBytes(router) - before}, and ${peakBytes(router)} in all`);
  assert.ok(peakBytes(router) - before < 5 * answer.length);
});
