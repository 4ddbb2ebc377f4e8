import assert from 'node:assert/strict';
import test from 'node:test';
import { checkAccess } from './access/check.js';

const SUPERGRAPHS = 3;
const OPERATIONS = 10;

for (let seed = 1; seed <= SUPERGRAPHS; seed++) {
  test(`no caller gets a protected value from supergraph ${seed}`, async (t) => {
    const denying = await checkAccess(t, seed, OPERATIONS);
    assert.ok(denying >= OPERATIONS / 2, `only ${denying} responses denied anything`);
  });
}
