import assert from 'node:assert/strict';
import test from 'node:test';
import { soak } from './soak.js';
import { MIX } from './traffic.js';

test('a short run of mixed traffic on four workers gets only right answers', async (t) => {
  const { counts } = await soak(t, { requests: 3000, clients: 16, workers: 4, seconds: 300 });
  assert.deepEqual(Object.keys(counts).sort(), Object.keys(MIX).sort());
});
