// The current view and selection, kept in the URL's fragment so that Back and reload work.

/** @returns {{view: string, id?: string, email?: string, folder?: string, query?: string, key?: string}} */
export function current() {
  return { view: "mail", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

export function href(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

/** The present route with some of it changed. */
export const near = (changes) => href({ ...current(), ...changes });
