// Reads a router's JSON log.
import { eventually } from '../lib/index.js';

export const UUID = /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/;

/** The whole lines so far, from an offset in the log. */
export const linesOf = (router, from = 0) => router.log.slice(from).split('\n').slice(0, -1).map((line) => JSON.parse(line));

/** Runs `act`, and gives the lines since its start for which `wanted` holds, once there are `count`. */
export async function linesAfter(router, act, wanted, count = 1) {
  const from = router.log.lastIndexOf('\n') + 1;
  await act();
  const found = () => linesOf(router, from).filter(wanted);
  await eventually(`${count} lines in the log`, () => found().length >= count);
  return found();
}

export const pick = (object, ...keys) => Object.fromEntries(keys.filter((key) => key in object).map((key) => [key, object[key]]));
