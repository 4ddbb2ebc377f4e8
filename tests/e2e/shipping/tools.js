// The programs that the tests of packages and manifests run.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { ROOT } from '../lib/index.js';

export const readProjectFile = (path) => readFileSync(`${ROOT}/${path}`, 'utf8');

export const VERSION = readProjectFile('router/version.h').match(/ROUTER_VERSION "(.*)"/)[1];

/** Gives `{ status, stdout, stderr }`. The make that runs the tests does not reach one that they run. */
export function attempt([command, ...args], { cwd, env } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(MAKE|MFLAGS$|PREFIX$|DESTDIR$)/.test(name));
  return spawnSync(command, args, { cwd, env: { ...Object.fromEntries(inherited), ...env }, encoding: 'utf8' });
}

/** The output of a command that must succeed. */
export function run(command, options) {
  const { status, stdout, stderr, error } = attempt(command, options);
  assert.equal(status, 0, `${command.join(' ')}: ${error ?? stdout + stderr}`);
  return stdout;
}

/** Options that skip a test where `command` does not work. In CI nothing is skipped, so there the test fails. */
export function needing(command, reason) {
  return { skip: process.env.CI !== 'true' && attempt(command).status !== 0 && reason };
}

/** The arguments of the last `name` instruction in a file of configs/docker. */
export function dockerInstruction(file, name) {
  const [, text] = [...readProjectFile(`configs/docker/${file}`).matchAll(new RegExp(`^${name} (.*)`, 'gm'))].at(-1);
  return text.startsWith('[') ? JSON.parse(text) : text;
}
