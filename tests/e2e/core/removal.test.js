// A feature that nothing builds on can be deleted: its folder, and its line in router/features.c.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import test from 'node:test';
import { ROOT, startShop, tempPath } from '../lib/index.js';

const REMOVED = ['cost', 'explorer', 'compression', 'splitting', 'deduplication'];
// With the objects and their times, so that little is compiled again.
const COPIED = ['Makefile', 'base', 'schema', 'planner', 'composer', 'executor', 'net', 'router', 'tests/tools', 'build/setup', 'build/release/flags'];

function buildWithout(features) {
  const tree = tempPath('tree');
  mkdirSync(tree);
  const objects = ['base', 'schema', 'planner', 'composer', 'executor', 'net', 'router'].map((folder) => `build/release/obj/${folder}`);
  execFileSync('cp', ['-a', '--parents', ...COPIED, ...objects, tree], { cwd: ROOT });
  let list = readFileSync(`${tree}/router/features.c`, 'utf8');
  for (const name of features) {
    rmSync(`${tree}/router/features/${name}`, { recursive: true });
    list = list.replace(new RegExp(`^ +FEATURE\\(${name}\\).*\\n`, 'm'), '');
  }
  writeFileSync(`${tree}/router/features.c`, list);
  // Link-time optimization would take longer than all the rest.
  execFileSync('make', ['-s', 'WHOLE_release='], { cwd: tree, env: { PATH: process.env.PATH } });
  return `${tree}/build/router`;
}

test('without five of its features, the router builds and serves', async (t) => {
  const binary = buildWithout(REMOVED);
  const { router } = await startShop(t, { binary });
  const { me } = await router.data('{ me { name reviews { body } } }');
  assert.equal(me.name, 'Ada');
  assert.ok(me.reviews.length > 0);

  const reference = execFileSync(binary, ['config', 'reference'], { encoding: 'utf8' });
  const keys = ['demand_control.enabled', 'sandbox.enabled', 'max_entities_per_request', 'deduplicate_query', 'apq.enabled'];
  assert.deepEqual(keys.filter((key) => reference.includes(`${key}\` |`)), ['apq.enabled']);
});
