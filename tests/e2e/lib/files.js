import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The top of the repository. */
export const ROOT = fileURLToPath(new URL('../../../', import.meta.url));

let scratch;

/** A path that ends in `name`, in a new folder that is removed when the process exits. */
export function tempPath(name) {
  if (!scratch) {
    scratch = mkdtempSync(join(tmpdir(), 'router-test-'));
    process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
  }
  return join(mkdtempSync(`${scratch}/`), name);
}

/** Writes text or bytes to a `tempPath`, and returns the path. */
export function tempFile(name, content) {
  const path = tempPath(name);
  writeFileSync(path, content);
  return path;
}
