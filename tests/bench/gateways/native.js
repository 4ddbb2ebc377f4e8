// The C programs, which `make bench` builds.
import { fileURLToPath } from 'node:url';

export const nativeProgram = (name) => fileURLToPath(new URL(`../../../build/bench/${name}`, import.meta.url));
