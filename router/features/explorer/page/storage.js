// What the page keeps in the browser. GraphiQL would store headers with its history whatever "Persist headers" says,
// so it writes through here.

const PREFIX = 'graphiql:';
const [PERSISTS, TABS] = [`${PREFIX}shouldPersistHeaders`, `${PREFIX}tabState`];
const WITH_HEADERS = [TABS, `${PREFIX}queries`, `${PREFIX}favorites`];
const EDITORS = ['query', 'variables', 'headers'].map((name) => PREFIX + name);

const ownKeys = () => Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));

function read(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

const withoutHeaders = (value) => JSON.stringify(value, (key, member) => (key === 'headers' ? null : member));

export const persistsHeaders = () => read(PERSISTS) === true;

export const storage = {
  // The editors start from the stored tab. With copies of their own that differ, GraphiQL would open another.
  getItem(key) {
    if (!EDITORS.includes(key)) return localStorage.getItem(key);
    const { tabs, activeTabIndex } = read(TABS) ?? {};
    return tabs?.[activeTabIndex]?.[key.slice(PREFIX.length)] ?? null;
  },
  setItem(key, value) {
    if (EDITORS.includes(key)) return;
    localStorage.setItem(key, WITH_HEADERS.includes(key) && !persistsHeaders() ? withoutHeaders(JSON.parse(value)) : value);
    if (key !== PERSISTS || persistsHeaders()) return;
    for (const other of WITH_HEADERS.filter(read)) localStorage.setItem(other, withoutHeaders(read(other)));
  },
  removeItem: (key) => localStorage.removeItem(key),
  clear: () => ownKeys().forEach((key) => localStorage.removeItem(key)),
  get length() {
    return ownKeys().length;
  },
};

export const recall = (name) => read(PREFIX + name);

export function remember(name, value) {
  try {
    localStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // A full store costs only this preference.
  }
}
