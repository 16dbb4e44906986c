// Texts that the owner has begun and not sent. Each is saved at every keystroke, so it outlasts a reload, a closed
// browser and the item that it was written for.

const PREFIX = "restante-unsent ";

/** The texts that the browser refused to store. They last only as long as the page, so leaving it asks first. */
const inMemory = new Map();
addEventListener("beforeunload", (event) => inMemory.size > 0 && event.preventDefault());

/** @returns {?{text: string, title: string, href: string}} */
export const load = (key) => inMemory.get(key) ?? JSON.parse(localStorage.getItem(PREFIX + key));

export function save(key, entry) {
  try {
    localStorage.setItem(PREFIX + key, JSON.stringify(entry));
    inMemory.delete(key);
  } catch {
    inMemory.set(key, entry);
  }
}

export function drop(key) {
  inMemory.delete(key);
  localStorage.removeItem(PREFIX + key);
}

export function keys() {
  const stored = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX));
  return [...new Set([...stored.map((name) => name.slice(PREFIX.length)), ...inMemory.keys()])].sort();
}
