// Follows the daemon's changes for as long as the tab is in view.

import { changes, isSignedIn } from "./api.js";

const RETRY_MS = 2000;

/** What changes while `onChange` is at work is read as one change. */
export async function follow({ onChange, onLost }) {
  while (isSignedIn()) {
    // A browser allows six connections to a host, and hidden tabs must not use them up.
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const stream = await changes(hidden.signal);
      while (!(await stream.read()).done) await onChange();
    } catch {
      if (!hidden.signal.aborted) {
        onLost();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    hidden.abort();
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}
