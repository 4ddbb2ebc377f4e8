import { parseArgs } from 'node:util';

/** Reads `--name value` from the command line. `defaults` holds a whole number or `false` for each option. */
export function readOptions(defaults) {
  const types = Object.entries(defaults).map(([name, value]) => [name, { type: value === false ? 'boolean' : 'string' }]);
  const given = Object.entries(parseArgs({ options: Object.fromEntries(types) }).values).map(([name, value]) => {
    if (value !== true && !/^\d+$/.test(value)) throw new Error(`--${name} needs a whole number, not "${value}"`);
    return [name, value === true || Number(value)];
  });
  return { ...defaults, ...Object.fromEntries(given) };
}
